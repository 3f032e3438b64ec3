// What a job that does not fit may do about it: whom it may preempt, and what is kept for it once it has waited long.
import { pack, roomOn } from "./packing.js";
import { openTo, type Pass } from "./pass.js";
import { candidatesOf, chooseAmong, loansOf, planPreemption, type Claim, type Source } from "./preemption.js";
import { atCeilingReason, describeClaimant, givingBackReason, lacksRoomReason, notLentReason } from "./reasons.js";
import type { Account } from "./shares.js";
import { bySubmission, coresOf, type Container, type Job } from "./state.js";

/** A rigid job that has long had only part of its gang. Two of them could each hold what the other needs. */
const isStuck = (pass: Pass, job: Job): boolean =>
  job.isRigid && pass.isLong(job.blockedSinceMs) && job.inState("granted").length > 0;

const isAheadOfStuck = (pass: Pass, job: Job, stuck: Job): boolean =>
  pass.stranded.has(stuck) || bySubmission(job, stuck) < 0;

/** The jobs of its own team that yield to `job`. */
function ownSource(pass: Pass, job: Job): Source {
  const yields = (other: Job): boolean =>
    other.rank === job.priority ? isStuck(pass, other) && isAheadOfStuck(pass, job, other) : other.rank < job.priority;
  return { jobs: pass.accountOf(job).jobs.filter((other) => !other.podRequest && yields(other)), cores: Infinity };
}

/** The stuck jobs of other teams that yield to `job`. */
function stuckSource(pass: Pass, job: Job, isGuaranteed: boolean): Source {
  const yields = (other: Job, account: Account): boolean =>
    isGuaranteed || (!account.isGuaranteed(other.inState("waiting")) && isAheadOfStuck(pass, job, other));
  const jobs = pass
    .othersThan(pass.accountOf(job))
    .flatMap((account) =>
      account.jobs.filter((other) => !other.podRequest && isStuck(pass, other) && yields(other, account)),
    );
  return { jobs, cores: Infinity };
}

/** The ways in which a gang may get its room, in the order in which they are tried. */
function* claimsOf(pass: Pass, job: Job, gang: readonly Container[], mayBorrow: boolean): Generator<Claim> {
  const account = pass.accountOf(job);
  const others = pass.othersThan(account);
  const own = ownSource(pass, job);
  const overCeiling = coresOf(gang) - account.headroom;
  const overShare = account.borrowed + coresOf(gang);
  const common = { gang, team: job.team };
  const borrowing = { ...common, isGuaranteed: false, ownCores: overCeiling };
  if (overShare > 0 && mayBorrow) yield { ...borrowing, sources: [own, stuckSource(pass, job, false)] };
  if (coresOf(gang) <= job.team.share) {
    // A team takes back what it has lent only as far as that leaves it within its share.
    const sources = [...loansOf(others, 0, false), own, stuckSource(pass, job, true)];
    yield { ...common, isGuaranteed: true, sources, ownCores: Math.max(overShare, overCeiling) };
  }
  // Shrinking loses no work, so it also evens out what the teams have borrowed.
  if (overShare > 0 && mayBorrow && others.length > 0)
    yield { ...borrowing, sources: loansOf(others, overShare, true) };
}

/** Has jobs give back what the claim needs, and keeps that room for it. Returns false if they cannot give enough. */
function tryClaim(pass: Pass, job: Job, claim: Claim): boolean {
  const plan = planPreemption(claim, openTo(job, pass.roomSoon));
  if (!plan) return false;
  for (const victim of plan.victims) pass.preempt(victim, describeClaimant(job, victim.job, claim.isGuaranteed));
  pass.keep(plan.places);
  for (const container of claim.gang) pass.accountOf(job).expect(container, 1);
  job.isPreempting = true;
  return true;
}

/** Returns why the gang waits, or undefined if no claim gets it room. */
function preemptFor(pass: Pass, job: Job, gang: readonly Container[], mayBorrow: boolean): string | undefined {
  const account = pass.accountOf(job);
  for (const claim of claimsOf(pass, job, gang, mayBorrow)) {
    if (!tryClaim(pass, job, claim)) continue;
    const isFromOwnTeam =
      pass.accounts.length === 1 ||
      account.jobs.some((other) => other.inState("granted").some(({ reclaim }) => reclaim));
    // Within a guarantee, the team's next jobs claim their cores in the same pass, so that a borrower shrinks only once.
    if (isFromOwnTeam) account.reservedFor ??= job;
    return givingBackReason(gang, !isFromOwnTeam);
  }
  return undefined;
}

/**
 * Keeps room for a gang that has waited long. First no more idle cores are lent. Its own team's later jobs are held back
 * only once they alone are in its way, so that a wait for a loan does not leave the team's guarantee unused. Nothing is
 * kept for a gang that needs cores which other teams use within their guarantees.
 */
function reserve(pass: Pass, job: Job, gang: readonly Container[]): void {
  const account = pass.accountOf(job);
  const others = pass.othersThan(account);
  const spareCores = pass.workers.reduce((sum, { capacity }) => sum + capacity.cores, 0) - coresOf(gang);
  const fitsBeside = (coresKept: (other: Account) => number): boolean =>
    others.reduce((sum, other) => sum + coresKept(other), 0) <= spareCores;
  const isWithinShare = coresOf(gang) <= job.team.share;
  job.needsGuaranteedCores = !isWithinShare && !fitsBeside(({ onWorkers, team }) => Math.min(onWorkers, team.share));
  if (job.needsGuaranteedCores) return;

  if (pass.isLong(job.blockedSinceMs) && (isWithinShare || fitsBeside(({ onWorkers }) => onWorkers))) {
    account.reservedFor = job;
    if (!account.isUnderCeiling(gang)) account.ceilingKeptFor ??= job;
  }
  if (!account.hasFirstInLine) job.firstInLineSinceMs ??= pass.nowMs;
  account.hasFirstInLine = true;
  if (!pass.isLong(job.firstInLineSinceMs)) return;
  // A job that waits for its own team to come under the ceiling needs nothing from the others.
  const isOwnTeamEnough = !account.isUnderCeiling(gang) && fitsBeside(({ onWorkers }) => onWorkers);
  if (isOwnTeamEnough) return;
  // Other teams' guaranteed jobs may keep every worker too full for a large container, and then no loan is in its way.
  const modest = new Set(others.filter(({ borrowed }) => borrowed <= 0).map(({ team }) => team));
  const areLoansInTheWay =
    pack(
      gang,
      roomOn(pass.workers, (container) => modest.has(container.job.team)),
    ) !== undefined;
  if (areLoansInTheWay) pass.lendingStoppedFor ??= job;
  if (!areLoansInTheWay || account.isGuaranteed(gang)) pass.keepNearest(job, gang);
}

/** For a gang that has not been granted. Returns why it waits. */
export function makeRoom(pass: Pass, job: Job, gang: readonly Container[], mayBorrow: boolean): string {
  const account = pass.accountOf(job);
  const kind = JSON.stringify([
    job.team.name,
    job.priority,
    job.isSuspect && job.id,
    gang.map(({ resources }) => resources),
  ]);
  const givingBack = pass.failedClaims.has(kind) ? undefined : preemptFor(pass, job, gang, mayBorrow);
  if (givingBack) return givingBack;
  pass.failedClaims.add(kind);
  const room = openTo(job, pass.room);
  const isOnlyUnlent = !mayBorrow && !account.isGuaranteed(gang) && pack(gang, room) !== undefined;
  const lacksRoom = isOnlyUnlent ? notLentReason(gang, account) : lacksRoomReason(gang, account, room);
  const reason = account.isUnderCeiling(gang) ? lacksRoom : atCeilingReason(gang, account);
  // A job that may not borrow now is not next, and must not hold up its team's jobs that need no loan.
  if (mayBorrow || coresOf(gang) <= job.team.share) reserve(pass, job, gang);
  else if (!account.hasFirstInLine) job.firstInLineSinceMs ??= pass.nowMs;
  return reason;
}

/** Takes back lent cores for as many of a running job's further containers as can be had. */
export function reclaimToGrow(pass: Pass, job: Job, wanted: readonly Container[]): void {
  const account = pass.accountOf(job);
  const sources = loansOf(pass.othersThan(account), 0, false);
  for (let count = wanted.length; count > 0; count = Math.floor(count / 2)) {
    const gang = wanted.slice(0, count);
    const ownCores = coresOf(gang) - account.headroom;
    if (tryClaim(pass, job, { gang, team: job.team, sources, ownCores, isGuaranteed: true })) return;
  }
}

/** Brings a team under a ceiling that has been lowered. */
export function enforceCeiling(pass: Pass, account: Account): void {
  if (account.held > account.team.quota.maxCores) account.withdrawPods();
  const { team, jobs, headroom } = account;
  if (headroom >= 0) return;
  const candidates = candidatesOf([{ jobs, cores: Infinity }]);
  const victims = chooseAmong(candidates, (leaving) => coresOf(leaving) >= -headroom) ?? [];
  for (const victim of victims) pass.preempt(victim, `team ${team.name}'s ceiling, which has been lowered`);
}
