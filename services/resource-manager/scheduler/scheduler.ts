// The scheduler is a pure state machine: `step` takes an event and the time, and returns effects. It applies the event,
// grants what can be granted, and tells each worker and job that is affected its whole new state.
import type * as Proto from "../../../proto/generated/index.js";
import { addToBacklog, advanceBacklog } from "./backlog.js";
import { schedule } from "./gang-scheduling.js";
import { bySize } from "./packing.js";
import { applyPodEvent, schedulePods, type PodEvent } from "./pods.js";
import { promoteStarving } from "./promotion.js";
import { countUsage, divideShares } from "./shares.js";
import { coresOf, Job, launchFailuresToRest, noQuota, Worker } from "./state.js";
import type { AcceptedJob, Container, Effect, Quota, Scheduler } from "./state.js";

/** `isFirst` is true for the first report of a stream. */
type WorkerReport = { kind: "worker-report"; report: Proto.RegisterWorkerRequest; isFirst: boolean };

export type Event =
  | ({ kind: "job-accepted" } & AcceptedJob)
  | { kind: "job-ended"; jobId: string }
  /** An earlier leader has given the job to the application-masters. */
  | { kind: "job-known"; jobId: string }
  /** An application-master has a new stream, and needs the job's allocation. */
  | { kind: "owner-registered"; jobId: string }
  /** Those of all teams, by name. */
  | { kind: "quotas"; quotas: ReadonlyMap<string, Quota> }
  | { kind: "demand"; jobId: string; demand: Proto.Demand }
  | WorkerReport
  | { kind: "worker-disconnected"; worker: string }
  /** `gapMs` is the real time since the tick before, with any freeze. */
  | { kind: "tick"; gapMs: number; isStoreAway?: boolean }
  | PodEvent;

const noResources = { cores: 0, memoryBytes: 0 };
const oneCore = { cores: 1, memoryBytes: 0 };

export function step(scheduler: Scheduler, events: readonly Event[], nowMs: number): Effect[] {
  for (const event of events) apply(scheduler, event, nowMs);
  const { takeover, changed } = scheduler;
  if (takeover && (takeover.awaited.size === 0 || nowMs >= takeover.untilMs)) endTakeover(scheduler);
  const isMereHeartbeat =
    events.every(({ kind }) => kind === "worker-report") && changed.workers.size + changed.jobs.size === 0;
  if (!isMereHeartbeat) {
    divideShares(scheduler);
    if (!scheduler.takeover) {
      promoteStarving(scheduler, nowMs);
      schedule(scheduler, nowMs);
      schedulePods(scheduler, nowMs);
    }
    advanceBacklog(scheduler, nowMs);
    countUsage(scheduler, nowMs);
  }
  return [...scheduler.effects.splice(0), ...takeChanges(scheduler)];
}

function apply(scheduler: Scheduler, event: Event, nowMs: number): void {
  const { jobs, workers, changed } = scheduler;
  switch (event.kind) {
    case "job-accepted":
      if (jobs.has(event.jobId) || scheduler.backlog.has(event.jobId)) return;
      return addToBacklog(scheduler, new Job(event, scheduler.teamNamed(event.team)), nowMs);
    case "job-ended":
      return endJob(scheduler, event.jobId);
    case "job-known":
      return void scheduler.activate(event.jobId);
    case "owner-registered":
    case "demand": {
      const job = scheduler.activate(event.jobId);
      if (job) changed.jobs.add(job);
      if (job && event.kind === "demand") setDemand(scheduler, job, event.demand);
      return;
    }
    case "quotas":
      for (const name of [...event.quotas.keys(), ...scheduler.teams.keys()])
        scheduler.teamNamed(name).quota = event.quotas.get(name) ?? noQuota;
      return;
    case "worker-report":
      return applyWorkerReport(scheduler, event, nowMs);
    case "worker-disconnected": {
      const worker = workers.get(event.worker);
      if (!worker) return;
      worker.isConnected = false;
      // A drained worker has left in good order, so there is nothing to wait for.
      if (worker.isDraining && worker.containers.size === 0) scheduler.removeWorker(worker);
      return;
    }
    case "tick":
      // Without the store, this replica may be the one that is cut off, and a worker's silence proves nothing.
      if (event.isStoreAway || event.gapMs > scheduler.options.leaseMs / 2) restartLeases(scheduler, nowMs);
      return expire(scheduler, nowMs);
    default:
      return applyPodEvent(scheduler, event, nowMs);
  }
}

function endJob(scheduler: Scheduler, jobId: string): void {
  scheduler.takeFromBacklog(jobId);
  const job = scheduler.jobs.get(jobId);
  if (!job) return;
  for (const container of job.containers.values()) {
    // A container that lasts until it is released reports no exit, so this is where a good launch shows.
    if (container.state === "granted") container.worker!.launchFailures = 0;
    scheduler.vacate(container);
  }
  scheduler.jobs.delete(jobId);
  scheduler.changed.jobs.delete(job);
}

/** Registers the worker if it is new, and takes note of what has happened to its containers. */
function applyWorkerReport(scheduler: Scheduler, { report, isFirst }: WorkerReport, nowMs: number): void {
  const known = scheduler.workers.get(report.name);
  const isSame = known?.startedAtMs === report.startedAtMs;
  if (known && !isSame) scheduler.removeWorker(known);
  const worker = isSame ? known : registerWorker(scheduler, report);
  worker.heardAtMs = nowMs;
  worker.isConnected = true;
  if (isFirst) scheduler.changed.workers.add(worker);
  worker.isDraining = report.isDraining;
  if (worker.isDraining)
    for (const each of worker.containers)
      scheduler.reclaim(each, { reason: `the draining of ${worker.name}`, isPreempted: false }, nowMs);

  for (const { jobId, containerId, exit } of report.containers) {
    const container = scheduler.jobs.get(jobId)?.containers.get(containerId);
    if (!exit || container?.worker !== worker || container.state !== "granted") continue;
    container.state = "exited";
    container.exit = exit;
    scheduler.changed.jobs.add(container.job);
    worker.launchFailures = exit.code === "FAILURE_CODE_LAUNCH_FAILED" ? worker.launchFailures + 1 : 0;
    if (worker.launchFailures >= launchFailuresToRest) {
      worker.rest = { untilMs: nowMs + scheduler.options.restMs, cause: exit.message };
    }
  }

  const hosted = new Set([...report.containers.map(({ jobId }) => jobId), ...report.stoppingJobs]);
  scheduler.cleanUpAfter([...worker.hostedJobs].filter((jobId) => !hosted.has(jobId)));
  worker.hostedJobs = hosted;
}

function registerWorker(scheduler: Scheduler, report: Proto.RegisterWorkerRequest): Worker {
  const worker = new Worker(report.name, report.startedAtMs, report.capacity ?? noResources, report.isPod);
  scheduler.workers.set(worker.name, worker);
  scheduler.takeover?.awaited.delete(worker.name);
  scheduler.changed.knownWorkers = true;
  for (const reported of report.containers) adopt(scheduler, worker, reported);
  return worker;
}

/** Grants are not stored, so an earlier leader's are learnt from the workers that hold them. */
function adopt(
  scheduler: Scheduler,
  worker: Worker,
  { jobId, containerId: id, resources }: Proto.WorkerContainer,
): void {
  const job = scheduler.activate(jobId);
  if (!job) return;
  if (job.minimum === undefined && !job.containers.has(id)) {
    job.containers.set(id, { id, job, resources: resources ?? noResources, state: "unseen" });
  }
  const container = job.containers.get(id);
  if (container?.state === "unseen" || container?.state === "waiting") scheduler.grant(container, worker);
}

function setDemand(scheduler: Scheduler, job: Job, demand: Proto.Demand): void {
  const before = job.containers;
  job.containers = new Map();
  job.minimum = Math.max(1, demand.minimum);
  job.isRigid = demand.isRigid ?? false;
  job.isSuspect = demand.isSuspect ?? false;
  for (const { containerId: id, resources, wasGranted } of demand.containers) {
    const container: Container = before.get(id) ?? { id, job, resources: resources ?? oneCore, state: "waiting" };
    if (wasGranted && container.state === "waiting") container.state = scheduler.takeover ? "unseen" : "lost";
    job.containers.set(id, container);
  }
  for (const [id, container] of before) if (!job.containers.has(id)) scheduler.vacate(container);
}

/** A worker waits half a lease for a replica. After a longer freeze it is trying another, and needs time to come back. */
function restartLeases({ takeover, workers, options }: Scheduler, nowMs: number): void {
  if (takeover) takeover.untilMs = nowMs + options.leaseMs;
  for (const worker of workers.values()) worker.heardAtMs = nowMs;
}

/** Ends the rests, the reclaimed containers and the leases whose time has run out. */
function expire(scheduler: Scheduler, nowMs: number): void {
  for (const worker of scheduler.workers.values()) {
    if (worker.rest && nowMs >= worker.rest.untilMs) worker.rest = undefined;
    for (const container of worker.containers) {
      if (container.reclaim && nowMs >= container.reclaim.byMs) scheduler.vacate(container);
    }
    if (nowMs - worker.heardAtMs > scheduler.options.leaseMs) {
      scheduler.effects.push({ kind: "worker-lost", worker: worker.name });
      scheduler.removeWorker(worker);
    }
  }
}

/** Grants of the last leader that no worker has reported by now are lost. */
function endTakeover(scheduler: Scheduler): void {
  scheduler.takeover = undefined;
  scheduler.changed.knownWorkers = true;
  for (const job of scheduler.jobs.values()) {
    for (const container of job.inState("unseen")) scheduler.vacate(container);
  }
}

function takeChanges({ changed, takeover, workers, jobs }: Scheduler): Effect[] {
  const effects: Effect[] = [...changed.workers].map(({ name, containers }) => ({
    kind: "plan",
    worker: name,
    containers: [...containers].map(({ id, job, resources }) => ({
      containerId: id,
      jobId: job.id,
      resources,
      exit: null,
    })),
  }));
  changed.workers.clear();
  if (changed.knownWorkers) {
    effects.unshift({ kind: "known-workers", workers: [...workers.keys(), ...(takeover?.awaited ?? [])] });
    // A change of workers may change the largest container to be had.
    for (const job of jobs.values()) changed.jobs.add(job);
  }
  changed.knownWorkers = false;
  if (takeover || changed.jobs.size === 0) return effects;

  const room = roomOf([...workers.values()].flatMap(({ isPod, capacity }) => (isPod ? [] : capacity)));
  for (const job of changed.jobs) {
    const allocation = allocationOf(job, job.podRequest ? noRoom : room);
    // A rigid job's application-master says which of its commands wait, and why.
    const shortfall = !job.isRigid && job.live().length > 0 ? job.reason : "";
    effects.push({ kind: "allocation", jobId: job.id, allocation, shortfall });
  }
  changed.jobs.clear();
  return effects;
}

const grantStates: Record<Container["state"], Proto.Grant["state"]> = {
  waiting: "GRANT_STATE_WAITING",
  unseen: "GRANT_STATE_LOST",
  granted: "GRANT_STATE_GRANTED",
  exited: "GRANT_STATE_EXITED",
  lost: "GRANT_STATE_LOST",
};

type Room = Pick<Proto.AllocateResponse, "largest" | "total">;

const noRoom: Room = { largest: null };

function roomOf(capacities: Proto.Resources[]): Room {
  const [largest] = capacities.sort(bySize);
  const sumOf = (resource: keyof Proto.Resources): number => capacities.reduce((sum, each) => sum + each[resource], 0);
  return largest ? { largest, total: { cores: sumOf("cores"), memoryBytes: sumOf("memoryBytes") } } : noRoom;
}

/** True if the fewest containers that would help a job that waits would take its team past its ceiling. */
function isAtCeiling(job: Job): boolean {
  const wanted = job.inState("waiting").slice(0, Math.max(1, (job.minimum ?? 0) - job.live().length));
  return job.team.usedCores + coresOf(wanted) > job.team.quota.maxCores;
}

function allocationOf(job: Job, room: Room): Proto.AllocateResponse {
  const { containers, reason } = job;
  return {
    containers: [...containers.values()].map(({ id, state, worker, exit, reclaim }) => ({
      containerId: id,
      state: grantStates[state],
      worker: worker?.name ?? "",
      exit: exit ?? null,
      reclaimedFor: reclaim?.reason ?? "",
      isPreempted: reclaim?.isPreempted,
    })),
    ...room,
    reason,
    ...(reason !== "" && isAtCeiling(job) && { isAtCeiling: true }),
  };
}
