// Tells the unhandled rejections of a job that runs in the caller's process from those of the rest of that process.
import { AsyncLocalStorage } from "node:async_hooks";

const rejectionHandlers = new AsyncLocalStorage<{ rejected: ((reason: unknown) => void) | undefined }>();
let activeRuns = 0;

/** Node calls this in the asynchronous context of the promise that was rejected. */
function onUnhandledRejection(reason: unknown): void {
  const rejected = rejectionHandlers.getStore()?.rejected;
  if (rejected) return rejected(reason);
  // Adding a listener turns off Node's default of crashing, so it is restored here for the rest of the process.
  if (process.listenerCount("unhandledRejection") === 1) throw reason;
}

/** Runs `work`, and gives `rejected` the unhandled rejections of the promises that it makes, but no others. */
export async function withOwnRejections<Value>(
  rejected: (reason: unknown) => void,
  work: () => Promise<Value>,
): Promise<Value> {
  const store: { rejected: typeof rejected | undefined } = { rejected };
  activeRuns++;
  if (activeRuns === 1) process.on("unhandledRejection", onUnhandledRejection);
  try {
    return await rejectionHandlers.run(store, work);
  } finally {
    store.rejected = undefined;
    activeRuns--;
    if (activeRuns === 0) {
      process.off("unhandledRejection", onUnhandledRejection);
      rejectionHandlers.disable();
    }
  }
}
