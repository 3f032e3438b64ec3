import { AsyncLocalStorage } from "node:async_hooks";

const owner = new AsyncLocalStorage<{ rejected: ((reason: unknown) => void) | undefined }>();
let running = 0;

/** Node calls this in the asynchronous context of the promise that was rejected. */
function onUnhandledRejection(reason: unknown): void {
  const rejected = owner.getStore()?.rejected;
  if (rejected) return rejected(reason);
  // Any listener turns off Node's default, which the rest of the process must keep.
  if (process.listenerCount("unhandledRejection") === 1) throw reason;
}

/** Runs `work`, and gives `rejected` the unhandled rejections of the promises that it makes, but no others. */
export async function withOwnRejections<Value>(
  rejected: (reason: unknown) => void,
  work: () => Promise<Value>,
): Promise<Value> {
  const store: { rejected: typeof rejected | undefined } = { rejected };
  if (running++ === 0) process.on("unhandledRejection", onUnhandledRejection);
  try {
    return await owner.run(store, work);
  } finally {
    store.rejected = undefined;
    if (--running === 0) {
      process.off("unhandledRejection", onUnhandledRejection);
      owner.disable();
    }
  }
}
