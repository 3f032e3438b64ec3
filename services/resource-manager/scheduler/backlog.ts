// The backlog holds the jobs that are too far back in the queue to start soon. They have no application-master, and no
// scheduling pass looks at them, so a long queue costs an event nothing.
//
// A team's backlog has a lane for each kind of gang, and the first few waiting jobs of every lane are outside it. So
// jobs that wait for cores hide neither a much smaller job nor one that needs no loan.
import { SortedList } from "../../../base/sorted-list.js";
import { coresIn, gangOf } from "./gang-shape.js";
import { pack, roomOn, type Room } from "./packing.js";
import { backlogReason, neverFitsReason, overCeilingReason } from "./reasons.js";
import { byQueueOrder, type Job, type Scheduler } from "./state.js";

/** The lane of the jobs that neither the workers nor their team's ceiling can hold. */
export const tooLarge = "too large";
/** Pods take far longer to start than containers, and an autoscaler goes by how many are pending. */
const podWindowFactor = 8;

const roomIfEmpty = (scheduler: Scheduler, nowMs: number): Room => roomOn(scheduler.usableWorkers(nowMs), () => false);

function laneOf({ shape, team, podRequest }: Job, room: Room): string {
  const cores = coresIn(shape);
  if (cores > team.quota.maxCores || (!podRequest && !pack(gangOf(shape), room))) return tooLarge;
  return [podRequest?.template, cores <= team.share, Math.ceil(Math.log2(cores))].join();
}

function enterLane(job: Job): void {
  const { lanes } = job.team;
  if (!lanes.has(job.lane)) lanes.set(job.lane, new SortedList(byQueueOrder));
  lanes.get(job.lane)!.add(job);
}

export function addToBacklog(scheduler: Scheduler, job: Job, nowMs: number): void {
  job.lane = laneOf(job, roomIfEmpty(scheduler, nowMs));
  scheduler.backlog.set(job.id, job);
  enterLane(job);
}

/** Sorts all jobs into lanes again, if the workers or the quotas have changed. */
function updateLanes(scheduler: Scheduler, nowMs: number): void {
  const { teams, jobs, backlog } = scheduler;
  const capacities = scheduler.usableWorkers(nowMs).map(({ capacity }) => `${capacity.cores} ${capacity.memoryBytes}`);
  const basis = [
    ...capacities,
    ...Array.from(teams.values(), ({ share, quota }) => `${share}/${quota.maxCores}`),
  ].join();
  if (basis === scheduler.laneBasis) return;
  scheduler.laneBasis = basis;
  const room = roomIfEmpty(scheduler, nowMs);
  const known = new Map<string, string>();
  for (const job of [...jobs.values(), ...backlog.values()]) {
    const kind = JSON.stringify([job.team.name, job.podRequest?.template, job.shape]);
    job.lane = known.get(kind) ?? laneOf(job, room);
    known.set(kind, job.lane);
  }
  for (const team of teams.values()) team.lanes.clear();
  for (const job of [...backlog.values()].sort(byQueueOrder)) enterLane(job);
}

/** True for a job outside the backlog that waits to start, for no cause that is its own. */
const isInLine = (job: Job): boolean =>
  !job.isPreempting && !job.isSuspect && !job.podRequest?.timeouts && job.live().length === 0;

/** Takes jobs out of the backlog, until each that stays has a whole window of its lane waiting ahead of it. */
export function advanceBacklog(scheduler: Scheduler, nowMs: number): void {
  updateLanes(scheduler, nowMs);
  if (scheduler.backlog.size === 0) return;
  const inLine = [...scheduler.jobs.values()].filter(isInLine);
  for (const team of scheduler.teams.values()) {
    for (const [name, lane] of team.lanes) {
      const waiting = inLine.filter((job) => job.team === team && job.lane === name);
      for (let next = lane.items[0]; next; next = lane.items[0]) {
        const windowJobs = scheduler.options.windowJobs * (next.podRequest ? podWindowFactor : 1);
        if (waiting.filter((job) => byQueueOrder(job, next) < 0).length >= windowJobs) break;
        scheduler.activate(next.id);
        waiting.push(next);
      }
      if (lane.items.length === 0) team.lanes.delete(name);
    }
  }
}

/** Why a job in the backlog waits. It is worked out when someone asks, since every start would change it. */
export function whyInBacklog(scheduler: Scheduler, jobId: string, nowMs: number): string | undefined {
  const job = scheduler.backlog.get(jobId);
  if (!job) return undefined;
  const { team, shape } = job;
  if (job.lane === tooLarge) {
    const gang = gangOf(shape);
    return (
      overCeilingReason(gang, team) ?? neverFitsReason(gang, scheduler.usableWorkers(nowMs), scheduler.sharedWorkers())
    );
  }
  let ahead = 0;
  for (const [name, lane] of team.lanes) if (name !== tooLarge) ahead += lane.countBefore(job);
  for (const other of scheduler.jobs.values()) {
    if (other.team === team && other.lane !== tooLarge && byQueueOrder(other, job) < 0 && isInLine(other)) ahead++;
  }
  return backlogReason(ahead, team);
}
