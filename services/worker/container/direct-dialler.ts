import { MessageChannel, type MessagePort } from "node:worker_threads";
import { LockstepError } from "../../../sdk/errors.js";
import { whileUnavailable } from "../../../sdk/rpc/retry.js";
import { onAbort } from "../../common/scope.js";
import type { SyncTarget } from "../../common/sync/dial.js";
import type { Release } from "../../common/sync/messages.js";
import { ThreadError } from "./job-thread.js";
import type { MasterRun } from "./master-run.js";
import type { FromDirectLine, ToDirectLine } from "./thread/protocol.js";

/** The main thread's end of a direct line. It keeps the thread dialling until `signal` aborts, and returns the thread's end. */
export function keepDirectLine(
  target: SyncTarget,
  master: MasterRun | undefined,
  signal: AbortSignal,
  fail: (error: unknown) => void,
): MessagePort {
  const { port1: own, port2: theirs } = new MessageChannel();
  const post = (message: ToDirectLine): void => own.postMessage(message);
  const answered = (release: Release | undefined): void => release && post({ kind: "answered", release });
  let lost: (error: LockstepError) => void;
  own.on("message", (message: FromDirectLine) => {
    if (message.kind === "updated") master!.accept(message.updated).then(answered, fail);
    else if (message.kind === "loaded") master!.answer(message.delivery).then(answered, fail);
    else if (message.kind === "lost") lost(new LockstepError(message.code, message.message));
    else fail(new ThreadError(message.setback));
  });
  const dial = (): Promise<never> =>
    new Promise((_resolve, reject) => {
      lost = reject;
      post({ kind: "dial", target: { ...target, isDirect: true } });
    });
  whileUnavailable(dial, { signal }).catch(fail);
  onAbort(signal, () => own.close());
  return theirs;
}
