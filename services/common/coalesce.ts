import { untilDone } from "../../sdk/rpc/retry.js";

/**
 * Returns a function that asks for `reconcile` to run. Runs never overlap, requests made during one are met by a single
 * run after it, and a run that fails is repeated.
 */
export function coalesce(
  signal: AbortSignal,
  reconcile: () => Promise<void>,
  failed: (error: unknown) => void,
): () => void {
  let isWanted = false;
  let isRunning = false;
  const drain = async (): Promise<void> => {
    do {
      isWanted = false;
      await reconcile();
    } while (isWanted && !signal.aborted);
    isRunning = false;
  };
  return () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    void untilDone(signal, drain, failed);
  };
}
