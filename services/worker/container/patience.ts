import { hasCode, LockstepError } from "../../../sdk/errors.js";
import { formatDuration } from "../../../sdk/quantities.js";
import { whileUnavailable, type Patience } from "../../../sdk/rpc/retry.js";
import { patienceInLeases } from "../../common/failure-table.js";

/** Repeats a use of storage while storage is full or away, and in the end fails with the cause. */
export async function patiently<Value>(
  attempt: () => Promise<Value>,
  leaseMs: number,
  { signal, waiting }: Omit<Patience, "forMs">,
): Promise<Value> {
  const forMs = patienceInLeases.storage * leaseMs;
  try {
    return await whileUnavailable(attempt, {
      signal,
      forMs,
      waiting: (cause) => waiting?.(cause && `Waiting for storage. ${cause}`),
    });
  } catch (error) {
    if (!hasCode(error, "unavailable")) throw error;
    throw new LockstepError("unavailable", `Storage could not be used for ${formatDuration(forMs)}. ${error.message}`);
  }
}
