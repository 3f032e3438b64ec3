import { MessageChannel, type MessagePort } from "node:worker_threads";
import { hasCode, LockstepError } from "../../../sdk/errors.js";
import { formatDuration } from "../../../sdk/quantities.js";
import { whileUnavailable } from "../../../sdk/rpc/retry.js";
import { patienceInLeases } from "../../common/failure-table.js";
import { onAbort } from "../../../base/scope.js";
import type { SyncTarget } from "./dial.js";
import type { Release } from "./dial.js";
import { ThreadError } from "./job-thread.js";
import type { MasterRun } from "./master-run.js";
import type { FromDirectLine, ToDirectLine } from "./thread/protocol.js";

export interface DirectLineListener {
  /** Why the line cannot be had, or nothing once it can. */
  readonly waiting: (reason: string | undefined) => void;
  readonly failed: (error: unknown) => void;
}

/**
 * The main thread's end of a direct line. It keeps the thread dialling until `signal` aborts, and returns the thread's
 * end. The application-master watches only a container's other line, so it is here that a dead one ends the epoch.
 */
export function keepDirectLine(
  target: SyncTarget,
  master: MasterRun | undefined,
  signal: AbortSignal,
  { waiting, failed }: DirectLineListener,
): MessagePort {
  const { port1: own, port2: theirs } = new MessageChannel();
  const post = (message: ToDirectLine): void => own.postMessage(message);
  const answered = (release: Release | undefined): void => release && post({ kind: "answered", release });
  let dialling: { resolve(): void; reject(error: LockstepError): void } | undefined;

  function dial(): Promise<void> {
    return new Promise((resolve, reject) => {
      dialling = { resolve, reject };
      post({ kind: "dial", target: { ...target, isDirect: true } });
    });
  }

  function connect(): void {
    const forMs = patienceInLeases.peer * target.leaseMs;
    const what = `direct line to the sync-barrier at ${target.address}`;
    const patience = {
      signal,
      forMs,
      waiting: (cause?: string) => waiting(cause && `Waiting for a ${what}. ${cause}`),
    };
    whileUnavailable(dial, patience).catch((error: unknown) => {
      if (!hasCode(error, "unavailable")) return failed(error);
      const message = `A container had no ${what} for ${formatDuration(forMs)}. ${error.message}`;
      failed(new ThreadError({ code: "FAILURE_CODE_EPOCH_BROKEN", message }));
    });
  }

  function lost(error: LockstepError): void {
    if (dialling) dialling.reject(error);
    else if (error.code === "unavailable") connect();
    else failed(error);
  }

  own.on("message", (message: FromDirectLine) => {
    if (message.kind === "updated") master!.accept(message.updated).then(answered, failed);
    else if (message.kind === "loaded") master!.answer(message.delivery).then(answered, failed);
    else if (message.kind === "lost") lost(new LockstepError(message.code, message.message));
    else if (message.kind === "threw") failed(new ThreadError(message.failure));
    else {
      dialling!.resolve();
      dialling = undefined;
    }
  });
  connect();
  onAbort(signal, () => own.close());
  return theirs;
}
