import { MessagePort, Worker, type ResourceLimits } from "node:worker_threads";
import type { Failure } from "../../../proto/generated/index.js";
import { programPath } from "../../../sdk/package-files.js";
import type { ThreadCalls, ThreadMessage, ThreadRequest } from "./thread/protocol.js";
import { endSelf } from "./worker-pipe.js";

/** Lets the release that began the superstep leave the process, so that the barrier knows the attempt was made. */
const chaosDelayMs = 5;

/** A thread's call that ended its epoch. */
export class ThreadError extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

export interface ThreadListener {
  waiting(reason: string | undefined): void;
  uncaught(message: string): void;
}

/** The main thread's handle on one that runs the job's code. The container ends when any such thread does. */
export class JobThread {
  listener: ThreadListener | undefined;
  private readonly worker: Worker;
  /** Calls are answered in order. */
  private readonly waiting: { resolve(value: unknown): void; reject(error: ThreadError): void }[] = [];

  constructor(resourceLimits?: ResourceLimits) {
    this.worker = new Worker(programPath("job-thread"), { resourceLimits });
    this.worker.on("message", (message: ThreadMessage) => this.receive(message));
    this.worker.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code === "ERR_WORKER_OUT_OF_MEMORY")
        endSelf("ran out of memory for JavaScript objects", "FAILURE_CODE_OUT_OF_MEMORY");
      else endSelf(`crashed: ${error.message}`, "FAILURE_CODE_CRASH");
    });
    this.worker.on("exit", (status) => endSelf(`exited with status ${status}`, "FAILURE_CODE_CRASH"));
  }

  call<Name extends keyof ThreadCalls>(
    call: Name,
    ...args: Parameters<ThreadCalls[Name]>
  ): ReturnType<ThreadCalls[Name]> {
    this.worker.postMessage(
      { call, args } satisfies ThreadRequest,
      (args as unknown[]).filter((arg) => arg instanceof MessagePort),
    );
    return new Promise((resolve, reject) => this.waiting.push({ resolve, reject })) as ReturnType<ThreadCalls[Name]>;
  }

  discard(): void {
    this.worker.removeAllListeners("exit");
    void this.worker.terminate();
  }

  private receive(message: ThreadMessage): void {
    switch (message.kind) {
      case "returned":
        return this.waiting.shift()!.resolve(message.value);
      case "threw":
        return this.waiting.shift()!.reject(new ThreadError(message.failure));
      case "waiting":
        return this.listener?.waiting(message.reason);
      case "uncaught":
        return this.listener?.uncaught(message.message);
      case "chaos":
        setTimeout(() => endSelf("was crashed by --chaos", "FAILURE_CODE_STOPPED"), chaosDelayMs);
    }
  }
}
