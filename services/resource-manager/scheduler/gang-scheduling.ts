import { pack, roomOn, type Room } from "./packing.js";
import { chooseVictims } from "./preemption.js";
import * as reasons from "./reasons.js";
import {
  containersOf,
  grant,
  isLive,
  reclaim,
  type Container,
  type Job,
  type Scheduler,
  type Worker,
} from "./state.js";

const inTurn = (a: Job, b: Job): number =>
  b.priority - a.priority || a.submittedAtMs - b.submittedAtMs || (a.id < b.id ? -1 : 1);

const waitingOf = (job: Job): Container[] => containersOf(job, ({ state }) => state === "waiting");

const isHeld = ({ state }: Container): boolean => state === "granted";

export const takesContainers = (worker: Worker, nowMs: number, leaseMs: number): boolean =>
  worker.isConnected && !worker.isDraining && !worker.rest && nowMs - worker.heardAtMs <= leaseMs / 2;

/** Two jobs that may each be ending their workers get no worker in common, or the sound one would fail with the other. */
export const isOpenTo = (job: Job, { containers }: Worker): boolean =>
  !job.isSuspect || [...containers].every((container) => container.job === job || !container.job.isSuspect);

const openTo = (job: Job, room: Room): Room =>
  job.isSuspect ? new Map([...room].filter(([worker]) => isOpenTo(job, worker))) : room;

/**
 * Grants what can be granted. Running jobs first get back to their minimum; then jobs that hold nothing get their
 * gangs, whole or not at all; and what is left goes to jobs that can grow.
 *
 * A rigid job that has lost part of its gang asks for the rest in its turn. If it stays short it is stuck, and yields
 * to jobs that are ahead of it, so two such jobs cannot each hold what the other needs.
 */
export function schedule(scheduler: Scheduler, nowMs: number): void {
  const { options, changed } = scheduler;
  const queue = [...scheduler.jobs.values()].filter(({ quest }) => !quest).sort(inTurn);
  const wanting = queue.filter((job) => waitingOf(job).length > 0);
  for (const job of queue) if (job.isRigid && waitingOf(job).length === 0) job.blockedSinceMs = undefined;
  if (wanting.length === 0) return;
  const all = [...scheduler.workers.values()].filter(({ isPod }) => !isPod);
  const workers = all.filter((worker) => takesContainers(worker, nowMs, options.leaseMs));
  const emptied = roomOn(workers, () => false);
  const room = roomOn(workers, () => true);
  /** The job for which free room is kept. */
  let blocker: Job | undefined;
  /** Whether others are giving containers back for it. */
  let isBlockerTaking = false;
  /** Rigid jobs that hold part of a gang which the cluster can no longer hold. */
  const stranded = new Set<Job>();
  const hasWaitedLong = (job: Job): boolean => nowMs - (job.blockedSinceMs ?? nowMs) >= options.overtakeMs;

  function yieldsTo(job: Job, other: Job): boolean {
    if (other.priority !== job.priority) return other.priority < job.priority;
    const isStuck = other.isRigid && hasWaitedLong(other) && containersOf(other, isHeld).length > 0;
    return isStuck && (stranded.has(other) || inTurn(job, other) < 0);
  }

  function tryGrant(job: Job, containers: readonly Container[]): boolean {
    const packed = pack(containers, openTo(job, room));
    if (!packed) return false;
    packed.places.forEach((worker, container) => grant(scheduler, container, worker));
    packed.left.forEach((left, worker) => room.set(worker, left));
    return true;
  }

  function growTo(job: Job, size: number): void {
    const live = containersOf(job, isLive).length;
    if (live === 0) return;
    const wanted = waitingOf(job).slice(0, Math.max(0, size - live));
    if (!tryGrant(job, wanted)) for (const container of wanted) if (!tryGrant(job, [container])) break;
  }

  /** Returns why the gang waits, or nothing once it is granted. */
  function admit(job: Job, gang: readonly Container[]): string {
    // What it has just lost is no part of the gang until its owner asks anew.
    if (gang.length < Math.min(job.minimum!, job.containers.size)) return reasons.incomplete;
    if (!pack(gang, emptied)) return reasons.neverFits(gang, workers, all);
    if (!pack(gang, openTo(job, emptied))) return reasons.keptApart(gang);
    job.blockedSinceMs ??= nowMs;
    if (blocker) return reasons.behind(gang, blocker.id);
    if (tryGrant(job, gang)) {
      job.blockedSinceMs = undefined;
      return "";
    }
    return makeRoom(job, gang);
  }

  /** Takes room from those who yield, or in the end keeps what comes free. Returns why `wanted` waits. */
  function makeRoom(job: Job, wanted: readonly Container[]): string {
    const yielding = queue.filter((other) => yieldsTo(job, other));
    const victims = chooseVictims(wanted, yielding, [...openTo(job, room).keys()]);
    for (const victim of victims ?? []) {
      const why = victim.job.priority < job.priority ? "has a higher priority" : "can run whole";
      reclaim(scheduler, victim, `${job.id}, which ${why}`, nowMs);
    }
    if (victims || hasWaitedLong(job)) [blocker, isBlockerTaking] = [job, victims !== undefined];
    return victims ? reasons.preempting(wanted) : reasons.lacksRoom(wanted, openTo(job, room));
  }

  /** For a rigid job that holds part of its gang. Returns why the rest waits, or nothing once it is granted. */
  function mend(job: Job): string {
    job.blockedSinceMs ??= nowMs;
    const live = containersOf(job, isLive);
    const besideLive = (): Room => roomOn(workers, (container) => container.job === job && isLive(container));
    const whole = [...live, ...waitingOf(job)];
    if (!pack(whole, emptied) && !pack(waitingOf(job), besideLive())) {
      stranded.add(job);
      return reasons.neverFits(whole, workers, all);
    }
    if (isBlockerTaking) return reasons.behind(waitingOf(job), blocker!.id);
    growTo(job, Infinity);
    const rest = waitingOf(job);
    if (rest.length === 0) {
      job.blockedSinceMs = undefined;
      return "";
    }
    if (!pack(rest, openTo(job, emptied))) return reasons.keptApart(rest);
    if (hasWaitedLong(job) && !pack(rest, besideLive())) {
      // Its own containers are in the way of the rest.
      for (const own of containersOf(job, isLive))
        reclaim(scheduler, own, "a placement in which the whole job fits", nowMs);
    }
    return blocker ? reasons.lacksRoom(rest, room) : makeRoom(job, rest);
  }

  for (const job of wanting) if (!job.isRigid) growTo(job, job.minimum ?? 0);
  for (const job of wanting) {
    const isRunning = containersOf(job, isLive).length > 0;
    const reason = !isRunning ? admit(job, waitingOf(job).slice(0, job.minimum)) : job.isRigid ? mend(job) : "";
    if (reason !== job.reason) changed.jobs.add(job);
    job.reason = reason;
  }
  for (const job of wanting) if (!blocker || job.priority > blocker.priority) growTo(job, Infinity);
}
