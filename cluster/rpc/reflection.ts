// gRPC's reflection. Loading its library and parsing the protos takes tenths of a second, in which a service would answer
// nobody, so a thread of its own does that, and runs only while it is asked.
import { Worker } from "node:worker_threads";
import { LockstepError } from "../../base/errors.js";
import { programPath } from "../../base/package-files.js";

export const reflectionPaths = ["v1", "v1alpha"].map(
  (version) => `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`,
);

/** Both hold a message as it is on the wire. Questions are answered in order. */
export type ReflectionQuestion = { path: string; request: Uint8Array };
export type ReflectionAnswer = { response: Uint8Array } | { error: string };

/** A tool asks many questions in a row, and should not start a thread for each. */
const idleMs = 10_000;

interface Thread {
  readonly worker: Worker;
  readonly unanswered: { resolve(response: Buffer): void; reject(error: Error): void }[];
}

export class Reflector {
  private thread: Thread | undefined;

  /** @param services The full names of those that it lists. */
  constructor(private readonly services: readonly string[]) {}

  answer(path: string, request: Buffer): Promise<Buffer> {
    this.thread ??= this.startThread();
    const { worker, unanswered } = this.thread;
    worker.postMessage({ path, request } satisfies ReflectionQuestion);
    return new Promise((resolve, reject) => unanswered.push({ resolve, reject }));
  }

  private startThread(): Thread {
    const worker = new Worker(programPath("reflection"), { workerData: this.services });
    const unanswered: Thread["unanswered"] = [];
    const end = (cause: string): void => {
      if (this.thread?.worker === worker) this.thread = undefined;
      void worker.terminate();
      for (const each of unanswered.splice(0))
        each.reject(new LockstepError("unavailable", `The thread that serves reflection has ended: ${cause}.`));
    };
    const idleTimer = setTimeout(() => unanswered.length === 0 && end("it was idle"), idleMs).unref();
    worker.on("message", (answer: ReflectionAnswer) => {
      idleTimer.refresh();
      const asker = unanswered.shift();
      if ("response" in answer) asker?.resolve(Buffer.from(answer.response));
      else asker?.reject(new LockstepError("invalid", `The request cannot be read: ${answer.error}.`));
    });
    worker.on("error", ({ message }) => end(message));
    worker.unref();
    return { worker, unanswered };
  }
}
