// Has output files decoded on a thread of their own, so that no file can stall the resource-manager or use up its heap.
// All readers of one team share the thread, which runs only while there are any.
import { MessageChannel, Worker } from "node:worker_threads";
import type { Clock } from "../../../../base/clock.js";
import { LockstepError } from "../../../../base/errors.js";
import { limits } from "../../../../base/limits.js";
import { programPath } from "../../../../base/package-files.js";
import { Notifier } from "../../../../base/scope.js";
import type { Batch, DecodeReply, DecodeRequest } from "./batch.js";

const heapMiB = 2_048;
/** A reader goes from file to file, and should not start a thread for each. */
const idleMs = 5_000;

class DecoderThread {
  readonly worker = new Worker(programPath("record-decoder"), { resourceLimits: { maxOldGenerationSizeMb: heapMiB } });
  /** Is notified of each reply, and of the thread's end. */
  readonly changes = new Notifier();
  /** Why the thread has ended, once it has. */
  endCause: string | undefined;

  constructor() {
    const ended = (cause: string): void => {
      this.endCause ??= cause;
      this.changes.notify();
    };
    this.worker.on("error", ({ message }) => ended(message));
    this.worker.on("exit", () => ended("it has exited"));
    this.worker.unref();
  }
}

export class Decoder {
  private thread: DecoderThread | undefined;
  private readers = 0;
  private cancelIdleTimer: (() => void) | undefined;

  constructor(private readonly clock: Clock) {}

  /** Decodes no further than its caller has asked. It rejects once `signal` aborts. */
  async *decode(request: Omit<DecodeRequest, "port">, signal: AbortSignal): AsyncGenerator<Batch> {
    const thread = this.acquire();
    const { port1: port, port2 } = new MessageChannel();
    const replies: DecodeReply[] = [];
    port.on("message", (reply: DecodeReply) => {
      replies.push(reply);
      thread.changes.notify();
    });
    try {
      thread.worker.postMessage({ ...request, port: port2 } satisfies DecodeRequest, [port2]);
      for (;;) {
        port.postMessage("next");
        while (replies.length === 0 && thread.endCause === undefined && !signal.aborted) await thread.changes.changed(signal);
        signal.throwIfAborted();
        const reply = replies.shift();
        // The cause may lie with another reader's file, so this one may well try again.
        if (!reply) throw new LockstepError("unavailable", `The thread that decodes records has ended: ${thread.endCause}.`);
        if (reply.error) throw new LockstepError(reply.error.code, reply.error.message);
        if (!reply.batch) return;
        yield reply.batch;
      }
    } finally {
      port.close();
      this.release();
    }
  }

  private acquire(): DecoderThread {
    if (this.readers >= limits.recordReaders) {
      throw new LockstepError("unavailable", `${limits.recordReaders} callers are reading records of CSV or Parquet, which is the limit.`);
    }
    if (!this.thread || this.thread.endCause !== undefined) this.thread = new DecoderThread();
    this.readers++;
    this.cancelIdleTimer?.();
    return this.thread;
  }

  private release(): void {
    this.readers--;
    if (this.readers > 0) return;
    this.cancelIdleTimer = this.clock.after(idleMs, () => {
      void this.thread?.worker.terminate();
      this.thread = undefined;
    });
  }
}
