// Decides which jobs get containers, and gives each job that waits the reason. A job's gang is the least number of
// containers with which it can run.
import { enforceCeiling, makeRoom, reclaimToGrow } from "./claims.js";
import { pack, roomOn, type Room } from "./packing.js";
import { openTo, Pass } from "./pass.js";
import { lackingPods } from "./pods.js";
import * as reasons from "./reasons.js";
import type { Account } from "./shares.js";
import { isLive, type Container, type Job, type Scheduler } from "./state.js";

/** A job's turn in the pass, to get these containers. */
interface Turn {
  readonly job: Job;
  readonly wanted: readonly Container[];
  /** Returns why the job waits, or nothing if it need not. */
  readonly take: (pass: Pass, job: Job, wanted: readonly Container[]) => string;
  /** Other jobs began to give containers back for it in an earlier pass. */
  readonly wasPreempting?: boolean;
  /** Later jobs could pass it in the last pass, and it does not fit now either. */
  readonly isPassable?: boolean;
}

/**
 * Grants what can be granted. Running jobs first get back to their minimum. Then the teams take turns, each with its
 * jobs in the order of its queue: first the gangs, whole or not at all, and then growth within its guarantee. What is
 * left is lent to jobs that can grow.
 */
export function schedule(scheduler: Scheduler, nowMs: number): void {
  const pass = new Pass(scheduler, nowMs);
  const turns = new Map<Account, Turn[]>();
  for (const account of pass.accounts) {
    enforceCeiling(pass, account);
    for (const job of account.jobs.filter(canGrow)) {
      if (!job.podRequest)
        pass.grantSome(job, job.inState("waiting").slice(0, Math.max(0, job.minimum! - job.live().length)));
    }
    turns.set(account, turnsOf(pass, account).reverse());
  }
  const waits = new Map<Job, string>();
  for (let turn = nextTurn(pass, turns); turn; turn = nextTurn(pass, turns)) {
    waits.set(turn.job, turn.take(pass, turn.job, turn.wanted));
  }
  lendTheRest(pass);
  scheduler.keptWorkers = pass.keptWorkers;
  for (const { team, reservedFor } of pass.accounts) team.reservedFor = reservedFor;
  for (const job of scheduler.jobs.values()) showWait(scheduler, job, waits.get(job) ?? "");
}

const canGrow = (job: Job): boolean => !job.isRigid && job.inState("waiting").length > 0 && job.live().length > 0;

function turnsOf(pass: Pass, { jobs }: Account): Turn[] {
  const gangs: Turn[] = [];
  const growth: Turn[] = [];
  for (const job of jobs) {
    const { isPreempting: wasPreempting } = job;
    job.isPreempting = false;
    const waiting = job.podRequest ? lackingPods(job, pass.nowMs) : job.inState("waiting");
    if (waiting.length === 0) continue;
    if (job.podRequest) gangs.push({ job, wanted: [], take: () => allowPods(pass, job, waiting) });
    else if (job.live().length === 0 || job.isRigid) {
      const isStarting = job.live().length === 0;
      const wanted = isStarting ? waiting.slice(0, job.minimum) : waiting;
      const isPassable =
        job.reason !== "" && job !== job.team.reservedFor && !wasPreempting && !pack(wanted, pass.room);
      gangs.push({ job, wanted, take: isStarting ? grantGang : completeGang, wasPreempting, isPassable });
    } else growth.push({ job, wanted: waiting.slice(0, 1), take: growWithinShare, wasPreempting });
  }
  return [...gangs, ...growth];
}

/**
 * The place of a team's next turn: the end of its list, unless that job must borrow and a later one within the guarantee
 * need not wait for it. That one's cores would otherwise be lent to another team before its turn.
 */
function nextIn(account: Account, list: readonly Turn[]): number {
  const last = list.length - 1;
  if (account.borrowed >= 0) return last;
  const first = list.findLastIndex(({ wanted, isPassable }) => !isPassable || account.isGuaranteed(wanted));
  if (first >= 0 && account.isGuaranteed(list[first]!.wanted)) return first;
  const owed = list.findLastIndex(({ wanted, wasPreempting }) => wasPreempting && account.isGuaranteed(wanted));
  return owed < 0 ? last : owed;
}

/**
 * Takes the next turn from a team's list. A job within its team's guarantee goes first, then one for which
 * room is being made, then the one that has been first in line longest, if that is long, and then the team that has least.
 */
function nextTurn(pass: Pass, turns: ReadonlyMap<Account, Turn[]>): Turn | undefined {
  let best: { list: Turn[]; place: number; keys: number[] } | undefined;
  for (const [account, list] of turns) {
    if (list.length === 0) continue;
    const place = nextIn(account, list);
    const { job, wanted, wasPreempting } = list[place]!;
    const isGuaranteed = account.isGuaranteed(wanted);
    const keys = [
      isGuaranteed ? 0 : 1,
      wasPreempting ? 0 : 1,
      pass.isLong(job.firstInLineSinceMs) ? job.firstInLineSinceMs! : Infinity,
      isGuaranteed ? account.onWorkers / Math.max(1, account.team.share) : account.borrowed,
      job.submittedAtMs,
    ];
    const at = keys.findIndex((key, index) => key !== best?.keys[index]);
    if (!best || keys[at]! < best.keys[at]!) best = { list, place, keys };
  }
  return best?.list.splice(best.place, 1)[0];
}

function noteStart(job: Job): void {
  job.blockedSinceMs = undefined;
  job.firstInLineSinceMs = undefined;
  job.needsGuaranteedCores = false;
  job.team.starts++;
}

function grantGang(pass: Pass, job: Job, gang: readonly Container[]): string {
  const account = pass.accountOf(job);
  // Containers that the job has just lost are no part of its gang until its owner asks for new ones.
  if (gang.length < Math.min(job.minimum!, job.containers.size)) return reasons.incompleteReason;
  const overCeiling = reasons.overCeilingReason(gang, job.team);
  if (overCeiling) return overCeiling;
  if (!pack(gang, pass.roomIfEmpty)) return reasons.neverFitsReason(gang, pass.workers, pass.scheduler.sharedWorkers());
  if (job.isSuspect && !pack(gang, openTo(job, pass.roomIfEmpty))) return reasons.keptApartReason(gang);
  job.blockedSinceMs ??= pass.nowMs;
  if (account.reservedFor) return reasons.behindReason(gang, account.reservedFor.id, account);
  const mayBorrow = pass.lendsTo(account);
  if (!(mayBorrow || account.isGuaranteed(gang)) || !pass.tryGrant(job, gang))
    return makeRoom(pass, job, gang, mayBorrow);
  noteStart(job);
  return "";
}

/**
 * For a rigid job that holds part of its gang. It is not held back for jobs that have waited long, since they may be
 * waiting for its end. If it stays short, it is stuck, and yields to others.
 */
function completeGang(pass: Pass, job: Job, missing: readonly Container[]): string {
  const account = pass.accountOf(job);
  job.blockedSinceMs ??= pass.nowMs;
  const besideLive = (): Room => roomOn(pass.workers, (container) => container.job === job && isLive(container));
  const whole = [...job.live(), ...missing];
  const overCeiling = reasons.overCeilingReason(whole, job.team);
  if (overCeiling || (!pack(whole, pass.roomIfEmpty) && !pack(missing, besideLive()))) {
    pass.stranded.add(job);
    return overCeiling ?? reasons.neverFitsReason(whole, pass.workers, pass.scheduler.sharedWorkers());
  }
  if (account.reservedFor?.isPreempting) return reasons.behindReason(missing, account.reservedFor.id, account);
  // It may have been preempted earlier in this pass.
  if (job.live().length > 0) pass.grantSome(job, missing);
  const rest = job.inState("waiting");
  if (rest.length === 0) return "";
  if (!pack(rest, openTo(job, pass.roomIfEmpty))) return reasons.keptApartReason(rest);
  if (pass.isLong(job.blockedSinceMs) && !pack(rest, besideLive())) {
    // Its own containers are in the way of the rest.
    for (const own of job.live()) pass.preempt(own, "a placement in which the whole job fits");
  }
  return account.reservedFor ? reasons.lacksRoomReason(rest, account, pass.room) : makeRoom(pass, job, rest, true);
}

const isHeldBack = (job: Job, { reservedFor }: Account): boolean =>
  reservedFor !== undefined && job.rank <= reservedFor.rank;

/** The first of a running job's waiting containers that come to at most `cores`. They are all of one size. */
function furtherContainers(job: Job, cores: number): Container[] {
  const waiting = canGrow(job) ? job.inState("waiting") : [];
  return waiting.slice(0, Math.max(0, Math.floor(cores / (waiting[0]?.resources.cores ?? 1))));
}

function growWithinShare(pass: Pass, job: Job): string {
  const account = pass.accountOf(job);
  if (isHeldBack(job, account)) return "";
  pass.grantSome(job, furtherContainers(job, -account.borrowed));
  reclaimToGrow(pass, job, furtherContainers(job, -account.borrowed));
  return "";
}

/** Each team that can use more is offered an equal part of the idle cores, and then any may take what is left. */
function lendTheRest(pass: Pass): void {
  const growing = (account: Account): Job[] =>
    account.jobs.filter((job) => !job.podRequest && canGrow(job) && !isHeldBack(job, account));
  const takers = pass.accounts.filter((account) => pass.lendsTo(account) && growing(account).length > 0);
  const idleCores = [...pass.room.values()].reduce((sum, { cores }) => sum + Math.max(0, cores), 0);
  if (idleCores === 0) return;
  takers.sort((a, b) => a.borrowed - b.borrowed);
  for (const offered of takers.length > 1 ? [Math.ceil(idleCores / takers.length), Infinity] : [Infinity]) {
    for (const account of takers) {
      const mostCores = account.onWorkers + offered;
      for (const job of growing(account)) pass.grantSome(job, furtherContainers(job, mostCores - account.onWorkers));
    }
  }
}

/** Lets a job have Pods made for as many containers as its team's ceiling holds, but for its gang only as a whole. */
function allowPods(pass: Pass, job: Job, lacking: readonly Container[]): string {
  const account = pass.accountOf(job);
  const has = job.live().length + job.inState("waiting").length - lacking.length;
  const gang = lacking.slice(0, Math.max(0, job.minimum! - has));
  const overCeiling = reasons.overCeilingReason(gang, job.team);
  if (overCeiling) return overCeiling;
  if (account.ceilingKeptFor) return reasons.behindReason(lacking, account.ceilingKeptFor.id, account);
  if (gang.length > 0 && !account.isUnderCeiling(gang)) {
    job.blockedSinceMs ??= pass.nowMs;
    if (pass.isLong(job.blockedSinceMs)) {
      account.ceilingKeptFor = job;
      account.reservedFor ??= job;
    }
    return reasons.atCeilingReason(gang, account);
  }
  if (gang.length > 0) noteStart(job);
  for (const [at, container] of lacking.entries()) {
    if (!account.isUnderCeiling([container])) return reasons.atCeilingReason(lacking.slice(at), account);
    container.mayHavePod = true;
    account.hold(container);
  }
  return "";
}

function showWait(scheduler: Scheduler, job: Job, wait: string): void {
  const containers = [...job.containers.values()];
  if (containers.every(isLive)) job.preemptedFor = "";
  const isWaiting = containers.some(({ state }) => state === "waiting");
  if (!isWaiting && job.isRigid) {
    job.blockedSinceMs = undefined;
    job.firstInLineSinceMs = undefined;
  }
  if (job.podRequest) job.ceilingReason = wait && reasons.withPreemption(job, wait);
  else scheduler.setReason(job, isWaiting ? reasons.withPreemption(job, wait) : "");
}
