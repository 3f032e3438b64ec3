import { ChangeLog, type Change } from "../change-log.js";
import type { WatchRequest } from "../requests.js";
import type { WatchEvent } from "../store.js";
import { Connection, type ConnectionOptions } from "./connection.js";
import { keyOf } from "./keys.js";
import { keepTrying, retry, systemTimers } from "../../../../base/retry.js";

/** A blocked read returns at once on a change. This bound only lets a dead connection show itself. */
const blockMs = 1_000;

/** Copies Redis's change log into memory over one connection, however many watches read it. */
export class ChangeFeed {
  private readonly log = new ChangeLog();
  private readonly scope = new AbortController();
  private readonly blocking: Connection;
  private readonly streamKey: string;

  constructor(
    private readonly commands: Connection,
    options: ConnectionOptions,
  ) {
    this.blocking = new Connection({ ...options, timeoutMs: options.timeoutMs + blockMs });
    this.streamKey = keyOf(options.namespace, "changes");
  }

  async start(): Promise<void> {
    await this.blocking.start();
    // The lease sweep meets the same outages, and logs them.
    void keepTrying(
      systemTimers,
      this.scope.signal,
      () => this.follow(),
      () => undefined,
    );
  }

  async *watch(request: WatchRequest, signal: AbortSignal): AsyncGenerator<WatchEvent> {
    // The cursor may come from a replica that is further on, and a first reset must not lie before earlier writes.
    const catchUp = async (): Promise<void> => {
      if (!this.scope.signal.aborted) await this.pull(this.commands);
    };
    await retry(systemTimers, catchUp, { signal }).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    yield* this.log.watch(request, signal);
  }

  close(): void {
    this.scope.abort();
    this.blocking.close();
    this.log.close();
  }

  private async follow(): Promise<never> {
    await this.pull(this.blocking);
    for (;;) {
      const after = `0-${this.log.head.position}`;
      // Redis holds the pull until the read before it returns, so a change costs no further round trip.
      await Promise.all([
        this.blocking.use(({ client }) => client.xread("COUNT", 1, "BLOCK", blockMs, "STREAMS", this.streamKey, after)),
        this.pull(this.blocking),
      ]);
    }
  }

  /** Pulls may overlap, and their answers may come in any order. */
  private async pull(connection: Connection): Promise<void> {
    const asked = this.log.head;
    const [name, after, changes] = await connection.run("read-changes", asked.generation, asked.position);
    const generation = name.toString();
    const { head } = this.log;
    // Another pull has brought a third generation, and only Redis knows which is the later.
    if (head.generation !== asked.generation && head.generation !== generation) return this.pull(connection);
    if (generation !== head.generation || after > head.position) this.log.restart({ generation, position: after });
    for (const [kind, path] of changes.slice(this.log.head.position - after)) {
      this.log.append({ kind: kind.toString() as Change["kind"], path: path.toString() });
    }
  }
}
