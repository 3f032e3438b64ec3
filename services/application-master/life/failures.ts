import type { Exit, Failure } from "../../../proto/generated/index.js";
import { formatDuration, formatSize } from "../../../sdk/quantities.js";
import {
  extendStreak,
  failureTable,
  isExhausted,
  lossAdvice,
  retryLimits,
  type FailureCode,
} from "../../common/failure-table.js";
import { nameOf, partitionsNamed, whoIsMissing } from "./standing.js";
import { dropMember, endEpoch, fail, membersOf, placeOf, type Effect, type JobLife, type Member } from "./state.js";

const capitalised = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * Counts a failure as the table says, and fails the job once its limit is used up. Containers that go down together,
 * in one attempt, count once. `details` are shown only then.
 */
export function countFailure(life: JobLife, attempt: number, failure: Failure, nowMs: number, details = ""): void {
  const { failures, options } = life;
  const { limit } = failureTable[failure.code];
  if (!limit) return;
  if (limit === retryLimits.none) return fail(life, failure.message);
  const before = failures.streaks.get(limit);
  if (before && attempt < before.nextAttempt) return;

  const streak = extendStreak(before, nowMs);
  failures.attempt++;
  failures.streaks.set(limit, { ...streak, nextAttempt: failures.attempt });
  failures.cause = failure.message;
  failures.retryAtMs = nowMs + (streak.count === 1 ? 0 : Math.min(100 * 2 ** (streak.count - 1), options.leaseMs));
  if (!isExhausted(streak, limit, options.leaseMs, nowMs)) return;
  const where = life.reached < 0 ? "before its first superstep" : `in superstep ${life.reached}`;
  fail(life, `The job failed ${streak.count} times in a row ${where}. ${failure.message}${details}`);
}

/** The job has reached a new superstep, since when it has had at most `kept` failures of each kind. */
export function forgetFailures({ failures }: JobLife, kept: number): void {
  for (const [limit, streak] of failures.streaks)
    failures.streaks.set(limit, { ...streak, count: Math.min(streak.count, kept) });
  failures.retryAtMs = 0;
}

/** Ends the current epoch, for a failure that leaves its containers alive. */
export function failEpoch(life: JobLife, failure: Failure, nowMs: number): Effect[] {
  countFailure(life, life.epoch!.attempt, failure, nowMs);
  return life.ending ? [] : endEpoch(life, failure.message);
}

/** Drops a container for which the job has no more use. */
export function release(life: JobLife, member: Member, what: string): Effect[] {
  return dropMember(life, member, `${capitalised(nameOf(member))} ${what}.`);
}

export function noteExit(life: JobLife, member: Member, exit: Exit, nowMs: number): Effect[] {
  const partitions = placeOf(life, member.id) ?? member.partitions;
  const held = partitions.length > 0 ? `, which held ${partitionsNamed(partitions)},` : "";
  return lose(life, member, { ...exit, cause: `${held} ${exit.cause}` }, nowMs);
}

/** For a container that has left no exit status. */
export function noteLoss(life: JobLife, member: Member, code: FailureCode, what: string, nowMs: number): Effect[] {
  return lose(life, member, { code, cause: ` ${what}`, lastLogLines: [] }, nowMs);
}

function lose(life: JobLife, member: Member, exit: Exit, nowMs: number): Effect[] {
  const isPlaced = placeOf(life, member.id) !== undefined;
  // A container that never had a task has run none of the job's code.
  const isUnused = !isPlaced && member.partitions.length === 0;
  const code = exit.code === "FAILURE_CODE_LOST" && isUnused ? "FAILURE_CODE_LAUNCH_FAILED" : exit.code;
  const message = `${capitalised(nameOf(member))}${exit.cause}.`;
  // A job that runs on without the container has lost nothing, so a bad worker must not fail it.
  const isHarmless = life.epoch !== undefined && !isPlaced && failureTable[code].owner !== "job";
  if (!isHarmless) countFailure(life, member.attempt, { code, message }, nowMs, detailsOf(life, { ...exit, code }));
  return dropMember(life, member, message);
}

function detailsOf({ options }: JobLife, { code, lastLogLines }: Exit): string {
  const { memoryBytes } = options.spec;
  const limit = memoryBytes > 0 ? ` Its memory limit was ${formatSize(memoryBytes)}.` : " It had no memory limit.";
  const memory =
    code === "FAILURE_CODE_LOST"
      ? `${limit} ${lossAdvice("--memory")}`
      : failureTable[code].owner === "job"
        ? limit
        : "";
  const lines = lastLogLines.map((line) => `\n    ${line}`).join("");
  return memory + (lines && ` Its last log lines:${lines}`);
}

/** Replaces containers that are silent, or that cannot reach the barrier. */
export function expireMembers(life: JobLife, isStoreAway: boolean, nowMs: number): Effect[] {
  const { leaseMs } = life.options;
  return membersOf(life, ({ grant }) => grant === "granted").flatMap((member) => {
    if (isStoreAway) {
      // A container finds its application-master through the store, so its silence proves nothing now.
      member.dueAtMs = Math.max(member.dueAtMs, nowMs + leaseMs);
      member.cutOffSinceMs = undefined;
    }
    if (nowMs > member.dueAtMs) return noteLoss(life, member, "FAILURE_CODE_LOST", "was silent for too long", nowMs);
    return nowMs - (member.cutOffSinceMs ?? nowMs) > leaseMs
      ? noteLoss(life, member, "FAILURE_CODE_EPOCH_BROKEN", "could not reach the sync-barrier", nowMs)
      : [];
  });
}

export function checkSuperstepTimeout(life: JobLife): void {
  const { epoch } = life;
  const timeoutMs = life.options.spec.superstepTimeoutMs;
  if (!epoch?.status || timeoutMs === 0) return;
  const { superstep, waitedMs, missing, disconnected } = epoch.status;
  if (superstep < 0) return;
  // The deadline is for the job's code. One that is gone is replaced, and one that has not reported may have finished.
  const isAtWork = (id: string): boolean => {
    const report = life.members.get(id)?.report;
    // A master that gives a reason is past its update, and waits for storage.
    const isStoring = missing.length === 0 && report?.reason !== "";
    return report?.epochId === epoch.record.id && !isStoring && !disconnected.includes(id);
  };
  if (!(missing.length > 0 ? missing : [epoch.record.master]).some(isAtWork)) epoch.heldUp = { superstep, waitedMs };
  if (waitedMs - (epoch.heldUp?.superstep === superstep ? epoch.heldUp.waitedMs : 0) <= timeoutMs) return;
  fail(
    life,
    `Superstep ${superstep} passed its ${formatDuration(timeoutMs)} deadline waiting for ${whoIsMissing(life, epoch)}. ` +
      "Raise --superstep-timeout if this is expected.",
  );
}

export function failByTimeout(life: JobLife, reason: string): void {
  const { epoch } = life;
  const superstep = epoch?.status?.superstep ?? -1;
  const where = epoch?.status
    ? ` ${superstep < 0 ? "while loading" : `in superstep ${superstep}`}, waiting for ${whoIsMissing(life, epoch)}.`
    : `. ${reason}`;
  fail(
    life,
    `The job passed its ${formatDuration(life.options.spec.timeoutMs)} deadline${where} Raise --timeout if this is expected.`,
  );
}
