// Sends bytes to the cluster, again from the first whenever a resource-manager is lost on the way.
import { createHash } from "node:crypto";
import { hasCode } from "../base/errors.js";
import { retry, systemTimers } from "../base/retry.js";
import { childScope, onAbort } from "../base/scope.js";
import type { Link } from "../cluster/rpc/transport.js";
import { jobService } from "../proto/schema.js";
import { Spool } from "./spool.js";

const messageBytes = 1024 * 1024;

/** It is asked again for each try. */
export type Chunks = () => Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** The uploads of one submission. Each method returns the upload's id. */
export class Uploader {
  constructor(
    private readonly link: Pick<Link, "upload">,
    private readonly patienceMs: number,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** An upload may last for hours, so its patience starts anew whenever it has come further than before. */
  async upload(chunks: Chunks): Promise<string> {
    const { link, patienceMs, signal } = this;
    let furthestBytes = 0;
    async function* requests(): AsyncGenerator<{ chunk: Uint8Array }> {
      let sentBytes = 0;
      for await (const bytes of chunks()) {
        for (let start = 0; start < bytes.length; start += messageBytes) {
          signal?.throwIfAborted();
          yield { chunk: bytes.subarray(start, start + messageBytes) };
        }
        sentBytes += bytes.length;
        furthestBytes = Math.max(furthestBytes, sentBytes);
      }
      signal?.throwIfAborted();
    }
    const attempt = (): Promise<{ id: string }> => link.upload(jobService.Upload, requests);
    for (;;) {
      const beforeBytes = furthestBytes;
      try {
        return (await retry(systemTimers, attempt, { signal, forMs: patienceMs })).id;
      } catch (error) {
        if (!hasCode(error, "unavailable") || furthestBytes === beforeBytes || patienceMs === 0) throw error;
      }
    }
  }

  /** For a source that can be read only once. What that throws is passed on as it is. */
  async uploadOnce(source: AsyncIterable<Uint8Array>): Promise<string> {
    const spool = await Spool.open(source);
    try {
      return await this.upload(() => untilAborted(spool.chunks(), this.signal));
    } catch (error) {
      throw spool.failure ? spool.failure.thrown : error;
    } finally {
      await spool.close();
    }
  }
}

const maxRememberedBundles = 256;

/** Sends a bundle's bytes, and returns its id. */
type SendBundle = (code: Uint8Array) => Promise<string>;

/** The bundles that one connection has sent. An upload's id is the hash of its bytes, so changed code is never taken for old. */
export class SentBundles {
  private readonly ids = new Set<string>();

  /**
   * Calls `attempt` with a `send` that leaves out what has been sent before. The cluster may have removed that since, and
   * then refuses the job as invalid, so after such a refusal all is sent and the attempt is made once more.
   */
  async submit<Value>(send: SendBundle, attempt: (send: SendBundle) => Promise<Value>): Promise<Value> {
    const leftOut: string[] = [];
    const sendIfNew: SendBundle = async (code) => {
      const id = createHash("sha256").update(code).digest("hex");
      if (this.ids.has(id)) leftOut.push(id);
      else this.remember(await send(code));
      return id;
    };
    try {
      return await attempt(sendIfNew);
    } catch (error) {
      if (leftOut.length === 0 || !hasCode(error, "invalid")) throw error;
      return attempt(send);
    }
  }

  private remember(id: string): void {
    this.ids.add(id);
    if (this.ids.size > maxRememberedBundles) this.ids.delete(this.ids.values().next().value!);
  }
}

/** Throws as soon as `signal` aborts, also while it waits for an item. */
async function* untilAborted<Item>(items: AsyncIterator<Item>, signal: AbortSignal | undefined): AsyncGenerator<Item> {
  for (;;) {
    const step = childScope(signal);
    const aborted = new Promise<undefined>((resolve) => onAbort(step.signal, () => resolve(undefined)));
    const next = await Promise.race([items.next(), aborted]).finally(() => step.abort());
    signal?.throwIfAborted();
    if (!next || next.done) return;
    yield next.value;
  }
}
