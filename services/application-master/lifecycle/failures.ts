// How containers and epochs end, which failures count against the job, and when the job itself fails.
import { limits } from "../../../base/limits.js";
import { formatDuration, formatSize } from "../../../base/quantities.js";
import { shortened } from "../../../base/wording.js";
import {
  extendStreak,
  failureTable,
  isExhausted,
  jobErrorCodes,
  lossAdvice,
  retryLimits,
  type JobErrorCode,
} from "../../../cluster/failure-table.js";
import type { Exit, Failure } from "../../../proto/generated/index.js";
import { describeLogLines, isGranted, isOverdue } from "../allocation.js";
import {
  containersOf,
  describeContainer,
  describeMissing,
  describePartitions,
  leavingOf,
  placementOf,
  waitReasonOf,
  type Effect,
  type SuperstepJob,
  type TaskContainer,
} from "./state.js";

function failJob(job: SuperstepJob, errorCode: JobErrorCode, error: string): void {
  job.finalState ??= { state: "JOB_STATE_FAILED", errorCode, error: shortened(error, 2 * limits.errorLength) };
}

/**
 * Counts a failure as the failure table says, and fails the job once its limit is used up. Containers that go down
 * together, in one attempt, count once. `details` are added to the job's error.
 */
function countFailure(job: SuperstepJob, attempt: number, failure: Failure, nowMs: number, details = ""): void {
  const { retries } = job;
  const { leaseMs } = job.settings;
  const { limit } = failureTable[failure.code];
  if (!limit) return;
  const errorCode = jobErrorCodes[failure.code];
  if (limit === retryLimits.none) return failJob(job, errorCode, failure.message);
  const before = retries.streaks.get(limit);
  if (before && attempt < before.nextAttempt) return;

  const streak = extendStreak(before, nowMs);
  retries.attempt++;
  retries.streaks.set(limit, { ...streak, nextAttempt: retries.attempt });
  retries.lastCause = failure.message;
  retries.retryAtMs = nowMs + (streak.count === 1 ? 0 : Math.min(100 * 2 ** (streak.count - 1), leaseMs));
  if (!isExhausted(streak, limit, leaseMs, nowMs)) return;
  const where = job.reached < 0 ? "before its first superstep" : `in superstep ${job.reached}`;
  failJob(job, errorCode, `The job failed ${streak.count} times in a row ${where}. ${failure.message}${details}`);
}

/** Progress forgives failures. Since it reached a new superstep, the job has had at most `kept` of each kind. */
export function noteReached(job: SuperstepJob, superstep: number, kept: number): void {
  const { retries } = job;
  if (superstep <= job.reached) return;
  job.reached = superstep;
  for (const [limit, streak] of retries.streaks)
    retries.streaks.set(limit, { ...streak, count: Math.min(streak.count, kept) });
  retries.retryAtMs = 0;
}

export function endEpoch(job: SuperstepJob, cause: string, { isPlanned = false } = {}): Effect[] {
  const { epoch } = job;
  const preemptedFor = leavingOf(job).find(({ isPreempted }) => isPreempted)?.reclaimedFor;
  job.epoch = undefined;
  for (const container of job.containers.values()) container.disconnectedSinceMs = undefined;
  return epoch ? [{ kind: "epoch-ended", epoch: epoch.record, cause, isPlanned, preemptedFor }] : [];
}

/** Ends the epoch of a master that has committed and paused, so that containers can leave or join. */
export function endPausedEpoch(job: SuperstepJob): Effect[] {
  const leaving = leavingOf(job);
  const preempted = leaving.find(({ isPreempted }) => isPreempted);
  const purpose = leaving[0] ? ` for ${leaving[0].reclaimedFor}` : "";
  const cause = preempted
    ? `The job was preempted for ${preempted.reclaimedFor}.`
    : `The job is changing its size${purpose}.`;
  return endEpoch(job, cause, { isPlanned: true });
}

/** Ends the current epoch for a failure that leaves its containers alive. */
export function failEpoch(job: SuperstepJob, failure: Failure, nowMs: number): Effect[] {
  countFailure(job, job.epoch!.attempt, failure, nowMs);
  return job.finalState ? [] : endEpoch(job, failure.message);
}

/** The subject of a sentence about a container. */
const subjectOf = (container: TaskContainer): string => describeContainer(container).replace(/^c/, "C");

/** Dismisses a container, and ends the epoch if the container was in it. */
function removeContainer(job: SuperstepJob, { id }: TaskContainer, reason: string): Effect[] {
  const ended = placementOf(job, id) ? endEpoch(job, reason) : [];
  job.containers.delete(id);
  return [{ kind: "dismiss", container: id, reason }, ...ended];
}

/** Removes a container that has not failed. `cause` completes a sentence about it, as an exit's does. */
export function releaseContainer(job: SuperstepJob, container: TaskContainer, cause: string): Effect[] {
  return removeContainer(job, container, `${subjectOf(container)} ${cause}.`);
}

const mayBeJobsDoing: Failure["code"][] = ["FAILURE_CODE_CRASH", "FAILURE_CODE_OUT_OF_MEMORY", "FAILURE_CODE_LOST"];
const keptCrashes = 256;

/** Removes a container that has failed, and counts the failure. */
export function loseContainer(
  job: SuperstepJob,
  container: TaskContainer,
  exit: Exit,
  nowMs: number,
  subject = subjectOf(container),
): Effect[] {
  const isPlaced = placementOf(job, container.id) !== undefined;
  // A container that never had a task has run none of the job's code.
  const isUnused = !isPlaced && container.partitions.length === 0 && !(job.isMap && container.report?.epochId);
  const failure: Failure = {
    code: exit.code === "FAILURE_CODE_LOST" && isUnused ? "FAILURE_CODE_LAUNCH_FAILED" : exit.code,
    message: `${subject} ${exit.message}.`,
  };
  // A job that runs on without the container has lost nothing, so a bad worker must not fail it.
  const isHarmless = job.epoch !== undefined && !isPlaced && failureTable[failure.code].owner !== "job";
  const details = describeMemoryLimit(job, failure) + describeLogLines(exit.lastLogLines);
  if (!isHarmless) countFailure(job, container.attempt, failure, nowMs, details);
  if (!isUnused && mayBeJobsDoing.includes(exit.code)) {
    job.crashes.push({ containerId: container.id, message: exit.message, code: exit.code, reached: job.reached });
    if (job.crashes.length > keptCrashes) job.crashes.shift();
  }
  return removeContainer(job, container, failure.message);
}

/** Loses a container whose worker has reported its exit, and names the partitions that may have caused that. */
export function noteExit(job: SuperstepJob, container: TaskContainer, exit: Exit, nowMs: number): Effect[] {
  const partitions = placementOf(job, container.id) ?? container.partitions;
  const held = partitions.length > 0 ? `, which held ${describePartitions(partitions)},` : "";
  return loseContainer(job, container, exit, nowMs, subjectOf(container) + held);
}

/** Empty unless a lack of memory may have caused the failure. */
function describeMemoryLimit(job: SuperstepJob, { code }: Failure): string {
  const { memoryBytes } = job.settings.spec;
  const limit = memoryBytes > 0 ? ` Its memory limit was ${formatSize(memoryBytes)}.` : " It had no memory limit.";
  if (code === "FAILURE_CODE_LOST") return `${limit} ${lossAdvice("--memory")}`;
  if (code === "FAILURE_CODE_OUT_OF_MEMORY") return `${limit} ${memoryAdvice(job)}${threadsAdvice(job)}`;
  return failureTable[code].owner === "job" ? limit : "";
}

function threadsAdvice({ settings: { spec } }: SuperstepJob): string {
  return spec.threads > 1
    ? ` Each of its ${spec.threads} threads takes memory of its own, so fewer --threads need less.`
    : "";
}

function memoryAdvice({ settings: { spec }, isMap }: SuperstepJob): string {
  const more = spec.memoryBytes > 0 ? "Raise --memory" : "Reserve what it needs with --memory";
  // A map job holds only the rows of its calls, however many containers it has.
  if (isMap) return `${more}, or have fewer rows in flight.`;
  const advice = `${more}, or spread the data over more containers and workers.`;
  if (spec.builtin) return advice;
  return `${advice} A job that reads a table with partition.batches() keeps on disk what does not fit.`;
}

const silent: Exit = { code: "FAILURE_CODE_LOST", message: "was silent for too long", lastLogLines: [] };
const cutOff: Exit = {
  code: "FAILURE_CODE_EPOCH_BROKEN",
  message: "could not reach the sync-barrier",
  lastLogLines: [],
};

/** Loses the containers that have been silent, or unable to reach the barrier, for too long. */
export function expireContainers(job: SuperstepJob, isStoreAway: boolean, nowMs: number): Effect[] {
  const { leaseMs } = job.settings;
  return containersOf(job, isGranted).flatMap((container) => {
    if (isStoreAway) {
      // A container finds its application-master through the store, so its silence proves nothing now.
      container.reportDueAtMs = Math.max(container.reportDueAtMs, nowMs + leaseMs);
      container.disconnectedSinceMs = undefined;
    }
    if (nowMs > container.reportDueAtMs) return loseContainer(job, container, silent, nowMs);
    const disconnectedMs = nowMs - (container.disconnectedSinceMs ?? nowMs);
    return disconnectedMs > leaseMs ? loseContainer(job, container, cutOff, nowMs) : [];
  });
}

export function checkSuperstepTimeout(job: SuperstepJob): void {
  const { epoch } = job;
  const timeoutMs = job.settings.spec.superstepTimeoutMs;
  if (!epoch?.status || timeoutMs === 0) return;
  const { superstep, waitedMs, missing, disconnected } = epoch.status;
  if (superstep < 0) return;
  // The deadline is for the job's code. A container that is gone will be replaced, and one that has not reported to this
  // owner may have finished, so the wait for either does not count.
  const isRunningJobCode = (id: string): boolean => {
    const report = job.containers.get(id)?.report;
    // A master that gives a reason is past its update, and waits for storage.
    const isStoring = missing.length === 0 && report?.reason !== "";
    return report?.epochId === epoch.record.id && !isStoring && !disconnected.includes(id);
  };
  const awaited = missing.length > 0 ? missing : [epoch.record.master];
  if (!awaited.some(isRunningJobCode)) epoch.clusterDelay = { superstep, waitedMs };
  const excusedMs = epoch.clusterDelay?.superstep === superstep ? epoch.clusterDelay.waitedMs : 0;
  if (waitedMs - excusedMs <= timeoutMs) return;
  failJob(
    job,
    "JOB_ERROR_CODE_SUPERSTEP_TIMEOUT",
    `Superstep ${superstep} passed its ${formatDuration(timeoutMs)} deadline waiting for ${describeMissing(job, epoch)}. ` +
      "Raise --superstep-timeout if this is expected.",
  );
}

export function checkJobTimeout(job: SuperstepJob, unixMs: number, nowMs: number): void {
  const { epoch, settings } = job;
  if (!isOverdue(settings, unixMs)) return;
  const superstep = epoch?.status?.superstep ?? -1;
  const where = epoch?.status
    ? ` ${superstep < 0 ? "while loading" : `in superstep ${superstep}`}, waiting for ${describeMissing(job, epoch)}.`
    : `. ${waitReasonOf(job, nowMs)}`;
  const timeout = formatDuration(settings.spec.timeoutMs);
  failJob(
    job,
    "JOB_ERROR_CODE_TIMEOUT",
    `The job passed its ${timeout} deadline${where} Raise --timeout if this is expected.`,
  );
}
