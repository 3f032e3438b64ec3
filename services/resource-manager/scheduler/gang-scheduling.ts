// Decides which jobs get containers on the shared workers, and gives each job that waits the reason. A job's gang is the
// least number of containers with which it can run.
import { formatSize } from "../../../base/quantities.js";
import { counted, someOf } from "../../../base/wording.js";
import type { Resources } from "../../../proto/generated/index.js";
import { bySize, chooseVictims, fits, pack, roomOn, type Room } from "./packing.js";
import { isLive, type Container, type Job, type Scheduler, type Worker } from "./state.js";

const byQueueOrder = (a: Job, b: Job): number =>
  b.priority - a.priority || a.submittedAtMs - b.submittedAtMs || (a.id < b.id ? -1 : 1);

/** A worker that has been silent for half a lease gets nothing new, since it may be dead. */
export const takesContainers = (worker: Worker, nowMs: number, leaseMs: number): boolean =>
  worker.isConnected && !worker.isDraining && !worker.rest && nowMs - worker.heardAtMs <= leaseMs / 2;

/** A suspect job may be crashing its workers. Two of them share no worker, or the sound one would fail with the other. */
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
  const { options } = scheduler;
  const queue = [...scheduler.jobs.values()].filter(({ podRequest }) => !podRequest).sort(byQueueOrder);
  const wanting = queue.filter((job) => job.inState("waiting").length > 0);
  for (const job of queue) if (job.isRigid && job.inState("waiting").length === 0) job.blockedSinceMs = undefined;
  if (wanting.length === 0) return;
  const all = [...scheduler.workers.values()].filter(({ isPod }) => !isPod);
  const workers = all.filter((worker) => takesContainers(worker, nowMs, options.leaseMs));
  const roomIfEmpty = roomOn(workers, () => false);
  const room = roomOn(workers, () => true);
  /** The job for which free room is kept. */
  let reservedFor: Job | undefined;
  /** Whether other jobs are giving containers back for `reservedFor`. */
  let isPreempting = false;
  /** Rigid jobs that hold part of a gang which the cluster can no longer hold. */
  const stranded = new Set<Job>();
  const hasWaitedLong = (job: Job): boolean => nowMs - (job.blockedSinceMs ?? nowMs) >= options.overtakeMs;

  function yieldsTo(job: Job, other: Job): boolean {
    if (other.priority !== job.priority) return other.priority < job.priority;
    const isStuck = other.isRigid && hasWaitedLong(other) && other.inState("granted").length > 0;
    return isStuck && (stranded.has(other) || byQueueOrder(job, other) < 0);
  }

  function tryGrant(job: Job, containers: readonly Container[]): boolean {
    const packed = pack(containers, openTo(job, room));
    if (!packed) return false;
    packed.places.forEach((worker, container) => scheduler.grant(container, worker));
    packed.left.forEach((left, worker) => room.set(worker, left));
    return true;
  }

  /** Grants waiting containers to a running job until it has `size`, together if they fit, and else one by one. */
  function growTo(job: Job, size: number): void {
    const live = job.live().length;
    if (live === 0) return;
    const wanted = job.inState("waiting").slice(0, Math.max(0, size - live));
    if (!tryGrant(job, wanted)) for (const container of wanted) if (!tryGrant(job, [container])) break;
  }

  /** Returns why the gang waits, or nothing once it is granted. */
  function grantGang(job: Job, gang: readonly Container[]): string {
    // Containers that the job has just lost are no part of its gang until its owner asks for new ones.
    if (gang.length < Math.min(job.minimum!, job.containers.size)) return incompleteReason;
    if (!pack(gang, roomIfEmpty)) return neverFitsReason(gang, workers, all);
    if (!pack(gang, openTo(job, roomIfEmpty))) return keptApartReason(gang);
    job.blockedSinceMs ??= nowMs;
    if (reservedFor) return behindReason(gang, reservedFor.id);
    if (tryGrant(job, gang)) {
      job.blockedSinceMs = undefined;
      return "";
    }
    return makeRoom(job, gang);
  }

  /** Preempts jobs that yield to this one, or after a long wait keeps room that comes free. Returns why it waits. */
  function makeRoom(job: Job, wanted: readonly Container[]): string {
    const yielding = queue.filter((other) => yieldsTo(job, other));
    const victims = chooseVictims(wanted, yielding, [...openTo(job, room).keys()]);
    for (const victim of victims ?? []) {
      const why = victim.job.priority < job.priority ? "has a higher priority" : "can run whole";
      scheduler.reclaim(victim, `${job.id}, which ${why}`, nowMs);
    }
    if (victims || hasWaitedLong(job)) {
      reservedFor = job;
      isPreempting = victims !== undefined;
    }
    if (victims) return `${waitingFor(wanted)}, which jobs of lower priority are giving back.`;
    return lacksRoomReason(wanted, openTo(job, room));
  }

  /** For a rigid job that holds part of its gang. Returns why the rest waits, or nothing once it is granted. */
  function completeGang(job: Job): string {
    job.blockedSinceMs ??= nowMs;
    const live = job.live();
    const besideLive = (): Room => roomOn(workers, (container) => container.job === job && isLive(container));
    const whole = [...live, ...job.inState("waiting")];
    if (!pack(whole, roomIfEmpty) && !pack(job.inState("waiting"), besideLive())) {
      stranded.add(job);
      return neverFitsReason(whole, workers, all);
    }
    if (isPreempting) return behindReason(job.inState("waiting"), reservedFor!.id);
    growTo(job, Infinity);
    const rest = job.inState("waiting");
    if (rest.length === 0) {
      job.blockedSinceMs = undefined;
      return "";
    }
    if (!pack(rest, openTo(job, roomIfEmpty))) return keptApartReason(rest);
    if (hasWaitedLong(job) && !pack(rest, besideLive())) {
      // Its own containers are in the way of the rest.
      for (const own of job.live()) scheduler.reclaim(own, "a placement in which the whole job fits", nowMs);
    }
    return reservedFor ? lacksRoomReason(rest, room) : makeRoom(job, rest);
  }

  for (const job of wanting) if (!job.isRigid) growTo(job, job.minimum ?? 0);
  for (const job of wanting) {
    const isRunning = job.live().length > 0;
    if (isRunning) scheduler.setReason(job, job.isRigid ? completeGang(job) : "");
    else scheduler.setReason(job, grantGang(job, job.inState("waiting").slice(0, job.minimum)));
  }
  for (const job of wanting) if (!reservedFor || job.priority > reservedFor.priority) growTo(job, Infinity);
}

// The reasons that a job's status gives for its wait.

function describeResources({ cores, memoryBytes }: Resources, withMemory: boolean): string {
  return counted(cores, "core") + (withMemory ? ` and ${formatSize(memoryBytes)} of memory` : "");
}

const total = (all: readonly Resources[]): Resources => ({
  cores: all.reduce((sum, { cores }) => sum + cores, 0),
  memoryBytes: all.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0),
});

const wantsMemory = (gang: readonly Container[]): boolean => gang.some(({ resources }) => resources.memoryBytes > 0);

function waitingFor(gang: readonly Container[]): string {
  const sum = describeResources(total(gang.map(({ resources }) => resources)), wantsMemory(gang));
  return `Waiting for ${counted(gang.length, "container")} (${sum}${gang.length > 1 ? " in all" : ""})`;
}

function whyUnusable({ name, isDraining, rest }: Worker): string {
  if (isDraining) return `${name} is draining`;
  return rest ? `${name} is resting, as its last container ${rest.cause}` : `${name} is silent`;
}

/** For a gang that would not fit even if `usable` were empty. */
function neverFitsReason(gang: readonly Container[], usable: readonly Worker[], all: readonly Worker[]): string {
  const unusable = all.filter((worker) => !usable.includes(worker));
  const aside = unusable.length === 0 ? "" : ` Worker ${someOf(unusable.map(whyUnusable))}.`;
  if (usable.length === 0) return `Waiting for a worker.${aside || " None has registered."}`;
  const capacities = usable.map(({ capacity }) => capacity).sort(bySize);
  const withMemory = wantsMemory(gang);
  const tooLarge = gang.find(({ resources }) => !capacities.some((capacity) => fits(resources, capacity)));
  if (tooLarge) {
    const wanted = describeResources(tooLarge.resources, withMemory);
    const largest = describeResources(capacities[0]!, withMemory);
    return `A container needs ${wanted}, and the largest worker offers ${largest}.${aside}`;
  }
  const offered = `${describeResources(total(capacities), withMemory)} on ${counted(usable.length, "worker")}`;
  return `${waitingFor(gang)}, more than the cluster holds: it has ${offered}. Add workers or ask for less.${aside}`;
}

const lacksRoomReason = (gang: readonly Container[], room: Room): string =>
  `${waitingFor(gang)}. Free now: ${describeResources(total([...room.values()]), wantsMemory(gang))}.`;

const behindReason = (gang: readonly Container[], jobId: string): string =>
  `${waitingFor(gang)}, behind ${jobId}, for which room is being kept.`;

const keptApartReason = (gang: readonly Container[]): string =>
  `${waitingFor(gang)}, apart from other jobs that keep losing their workers.`;

const incompleteReason = "Waiting for its application-master to ask for containers in place of those that it has lost.";
