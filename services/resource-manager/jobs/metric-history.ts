// The history of a job's metrics, which its profile holds.
import type { Clock } from "../../../base/clock.js";
import { readProfile } from "../../../cluster/telemetry/profile.js";
import type { Storage } from "../../../io/storage/storage.js";
import type { Job, MetricHistory } from "../../../proto/generated/index.js";

/** A status is wanted most when storage is in trouble, so it goes without the history after this long. */
const readWithinMs = 1_000;

/**
 * An application-master stores a job's profile before it ends the job, but hears of a cancel only afterwards. A final
 * status must not change, so that of a cancelled job keeps the history as it stood at the end.
 */
export const hasOwnHistory = ({ state }: Job): boolean => state === "JOB_STATE_CANCELLED";

export async function readMetricHistory(
  clock: Clock,
  storage: Storage,
  { jobId, progress }: Job,
): Promise<MetricHistory[]> {
  if (!progress?.metrics.length) return [];
  const reading = readProfile(storage, jobId).catch(() => undefined);
  const isRead = await clock.waitAtMost(readWithinMs, reading);
  return isRead ? ((await reading)?.series ?? []) : [];
}
