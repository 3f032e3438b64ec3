import { pack, roomOn } from "./packing.js";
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

export const takesContainers = (worker: Worker, nowMs: number, leaseMs: number): boolean =>
  worker.isConnected && !worker.isDraining && !worker.rest && nowMs - worker.heardAtMs <= leaseMs / 2;

/**
 * Grants what can be granted. Running jobs first get back to their minimum; then jobs that hold nothing get their
 * gangs, whole or not at all; and what is left goes to jobs that can grow.
 */
export function schedule(scheduler: Scheduler, nowMs: number): void {
  const { options, changed } = scheduler;
  const queue = [...scheduler.jobs.values()].sort(inTurn);
  const wanting = queue.filter((job) => waitingOf(job).length > 0);
  if (wanting.length === 0) return;
  const all = [...scheduler.workers.values()];
  const workers = all.filter((worker) => takesContainers(worker, nowMs, options.leaseMs));
  const emptied = roomOn(workers, () => false);
  let room = roomOn(workers, () => true);
  /** The job for which free room is kept. */
  let blocker: Job | undefined;

  function tryGrant(containers: readonly Container[]): boolean {
    const packed = pack(containers, room);
    if (!packed) return false;
    packed.places.forEach((worker, container) => grant(scheduler, container, worker));
    room = packed.left;
    return true;
  }

  function growTo(job: Job, size: number): void {
    const live = containersOf(job, isLive).length;
    if (live === 0) return;
    const wanted = waitingOf(job).slice(0, Math.max(0, size - live));
    if (!tryGrant(wanted)) for (const container of wanted) if (!tryGrant([container])) break;
  }

  /** Returns why the gang waits, or nothing once it is granted. */
  function admit(job: Job, gang: readonly Container[]): string {
    if (!pack(gang, emptied)) return reasons.neverFits(gang, workers, all);
    job.blockedSinceMs ??= nowMs;
    if (blocker) return reasons.behind(gang, blocker.id);
    if (tryGrant(gang)) {
      job.blockedSinceMs = undefined;
      return "";
    }
    const victims = chooseVictims(gang, job.priority, queue, workers);
    for (const victim of victims ?? []) reclaim(scheduler, victim, `${job.id}, which has a higher priority`, nowMs);
    if (victims || nowMs - job.blockedSinceMs >= options.overtakeMs) blocker = job;
    return victims ? reasons.preempting(gang) : reasons.lacksRoom(gang, room);
  }

  for (const job of wanting) growTo(job, job.minimum ?? 0);
  for (const job of wanting) {
    const isRunning = containersOf(job, isLive).length > 0;
    const reason = isRunning ? "" : admit(job, waitingOf(job).slice(0, job.minimum));
    if (reason !== job.reason) changed.jobs.add(job);
    job.reason = reason;
  }
  for (const job of wanting) if (!blocker || job.priority > blocker.priority) growTo(job, Infinity);
}
