// Keeps the `--timeout` of a job that no application-master has yet: one that waits for other jobs, or is in the backlog.
import type { Clock } from "../../../base/clock.js";
import { limits } from "../../../base/limits.js";
import { formatDuration } from "../../../base/quantities.js";
import { shortened } from "../../../base/wording.js";
import type { ActiveJob } from "./active-job.js";
import type { Verdict } from "./finalization.js";

/** Resolves with the job's end once it is overdue, but not within `graceMs`, or with nothing if that is not its to give. */
export async function awaitDeadline(clock: Clock, job: ActiveJob, graceMs: number): Promise<Verdict | undefined> {
  const { signal } = job.beforeEnd;
  const { submittedAtMs, spec } = job.submission;
  const leftMs = (): number => submittedAtMs + spec.timeoutMs - clock.unixMs();
  const isOurs = (): boolean => !signal.aborted && !job.isActivated;
  if (graceMs > 0) await clock.sleep(graceMs, signal);
  while (leftMs() > 0 && isOurs()) await clock.sleep(leftMs(), signal);
  if (!isOurs()) return undefined;
  const passed = `The job passed its ${formatDuration(spec.timeoutMs)} deadline before it could start.`;
  const error = `${passed} ${job.status().reason} Raise --timeout if this is expected.`;
  return {
    state: "JOB_STATE_FAILED",
    errorCode: "JOB_ERROR_CODE_TIMEOUT",
    error: shortened(error, 2 * limits.errorLength),
  };
}
