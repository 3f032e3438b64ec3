// Keeps a stream of higher priorities from starving a team's other jobs. A job that stays the team's oldest waiting one
// while many others start is promoted: for a while it goes first, and its team does not preempt it. Each promotion of
// a job lasts twice as long as the one before, so one that cannot keep its work between them ends too.
import { tooLarge } from "./backlog.js";
import { bySubmission, type Job, type Scheduler, type Team } from "./state.js";

/** A job that is too large for the cluster, or for what the other teams' guarantees leave of it, would gain nothing. */
function oldestWaiting({ jobs }: Scheduler, team: Team): Job | undefined {
  const active = [...jobs.values()].filter((job) => job.team === team && job.live().length === 0);
  const waiting = [...active, ...[...team.lanes.values()].flatMap(({ items }) => items)].filter(
    ({ lane, needsGuaranteedCores }) => lane !== tooLarge && !needsGuaranteedCores,
  );
  return waiting.reduce<Job | undefined>((a, b) => (a && bySubmission(a, b) < 0 ? a : b), undefined);
}

export function promoteStarving(scheduler: Scheduler, nowMs: number): void {
  const { startsToPromote, promotionMs } = scheduler.options;
  for (const job of scheduler.jobs.values()) {
    if (job.needsGuaranteedCores || nowMs >= (job.promotedUntilMs ?? Infinity)) job.promotedUntilMs = undefined;
    // One job of a team is promoted at a time, and the count for the next begins afterwards.
    if (job.promotedUntilMs !== undefined) job.team.starts = 0;
  }
  for (const team of scheduler.teams.values()) {
    // Among the operator's jobs, as on a cluster without teams, priority is strict.
    if (team.name === "" || team.starts < startsToPromote) continue;
    const oldest = oldestWaiting(scheduler, team);
    if (oldest && oldest === team.oldestWaiting) {
      scheduler.activate(oldest.id);
      oldest.promotedUntilMs = nowMs + promotionMs * 2 ** oldest.promotions;
      oldest.promotions++;
    }
    team.starts = 0;
    team.oldestWaiting = oldest;
  }
}
