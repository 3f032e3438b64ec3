import type { Exit } from "../../../proto/generated/index.js";
import { limits } from "../../../sdk/limits.js";
import { formatDuration, formatSize } from "../../../sdk/quantities.js";
import { nameOf, partitionsNamed, whoIsMissing } from "./standing.js";
import { dropMember, fail, membersOf, placeOf, type Effect, type JobLife, type Member } from "./state.js";

const capitalised = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** Counts a failure of the job's own making. Containers that go down together, in one attempt, count once. */
export function countFailure(life: JobLife, attempt: number, cause: string, details: string, nowMs: number): void {
  const { failures } = life;
  if (attempt < failures.attempt) return;
  const count = failures.count + 1;
  life.failures = {
    count,
    attempt: attempt + 1,
    cause,
    retryAtMs: count === 1 ? nowMs : nowMs + 100 * 2 ** (count - 1),
  };
  if (count < limits.consecutiveFailures) return;
  const where = life.reached < 0 ? "before its first superstep" : `in superstep ${life.reached}`;
  fail(life, `The job failed ${count} times in a row ${where}. ${cause}${details}`);
}

export function lose(life: JobLife, member: Member, what: string): Effect[] {
  return dropMember(life, member, `${capitalised(nameOf(member))} ${what}.`);
}

export function noteExit(life: JobLife, member: Member, exit: Exit, nowMs: number): Effect[] {
  const { memoryBytes } = life.options.spec;
  const who = capitalised(nameOf(member));
  const partitions = placeOf(life, member.id) ?? member.partitions;
  const held = partitions.length > 0 ? `, which held ${partitionsNamed(partitions)},` : "";
  const cause = `${who}${held} ${exit.cause}.`;
  if (exit.blame === "BLAME_REQUEST") fail(life, `${who} ${exit.cause}.`);
  if (exit.blame === "BLAME_JOB") {
    const limit = memoryBytes > 0 ? ` Its memory limit was ${formatSize(memoryBytes)}.` : " It had no memory limit.";
    const lines = exit.lastLogLines.map((line) => `\n    ${line}`).join("");
    countFailure(life, member.attempt, cause, limit + (lines && ` Its last log lines:${lines}`), nowMs);
  }
  return dropMember(life, member, cause);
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
    if (nowMs > member.dueAtMs) return lose(life, member, "was silent for too long");
    return nowMs - (member.cutOffSinceMs ?? nowMs) > leaseMs
      ? lose(life, member, "could not reach the sync-barrier")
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
