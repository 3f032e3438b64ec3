import type {
  AllocateResponse,
  Demand,
  Grant,
  RegisterWorkerRequest,
  Resources,
} from "../../../proto/generated/index.js";
import { schedule } from "./gang-scheduling.js";
import { bySize } from "./packing.js";
import { newQuest, notePods, provision, type PodEvent } from "./pods.js";
import {
  containersOf,
  vacate,
  type Container,
  type Effect,
  type Job,
  type Scheduler,
  type SchedulerOptions,
} from "./state.js";
import { hearWorker, removeWorker } from "./worker-reports.js";

export type Event =
  | { kind: "job-accepted"; jobId: string; priority: number; submittedAtMs: number; podTemplate?: string }
  | { kind: "job-ended"; jobId: string }
  /** An application-master has a new stream, and needs the job's allocation. */
  | { kind: "registered"; jobId: string }
  | { kind: "demand"; jobId: string; demand: Demand }
  /** `isFirst` on a new stream. */
  | { kind: "worker-report"; report: RegisterWorkerRequest; isFirst: boolean }
  | { kind: "worker-disconnected"; worker: string }
  /** `gapMs` is the real time since the tick before, with any freeze. */
  | { kind: "tick"; gapMs: number; isStoreAway?: boolean }
  | PodEvent;

/** `roster` names the workers that the last leader knew. */
export function createScheduler(options: SchedulerOptions, roster: readonly string[], nowMs: number): Scheduler {
  return {
    options,
    workers: new Map(),
    jobs: new Map(),
    pods: new Map(),
    podsObstacle: options.pods ? "Its Pods have not been listed yet." : "The resource-manager has no --pod-namespace.",
    settling: { awaited: new Set(roster), untilMs: nowMs + options.leaseMs },
    changed: { workers: new Set(), jobs: new Set(), roster: false },
  };
}

export function step(scheduler: Scheduler, event: Event, nowMs: number): Effect[] {
  const effects = apply(scheduler, event, nowMs);
  const { settling, changed } = scheduler;
  if (settling && (settling.awaited.size === 0 || nowMs >= settling.untilMs)) settle(scheduler);
  const isMereHeartbeat = event.kind === "worker-report" && changed.workers.size + changed.jobs.size === 0;
  if (!scheduler.settling && !isMereHeartbeat) {
    schedule(scheduler, nowMs);
    effects.push(...provision(scheduler, nowMs));
  }
  return [...effects, ...takeChanges(scheduler)];
}

function apply(scheduler: Scheduler, event: Event, nowMs: number): Effect[] {
  const { jobs, workers, changed } = scheduler;
  const job = "jobId" in event ? jobs.get(event.jobId) : undefined;
  switch (event.kind) {
    case "job-accepted": {
      const { jobId: id, priority, submittedAtMs } = event;
      const fresh = {
        containers: new Map(),
        minimum: undefined,
        isRigid: false,
        isSuspect: false,
        blockedSinceMs: undefined,
        reason: "",
        quest: event.podTemplate ? newQuest(event.podTemplate) : undefined,
      };
      jobs.set(id, job ?? { id, priority, submittedAtMs, ...fresh });
      return [];
    }
    case "job-ended":
      if (!job) return [];
      for (const container of job.containers.values()) {
        // A container that lasts until it is released reports no exit, so this is where a good launch shows.
        if (container.state === "granted") container.worker!.launchFailures = 0;
        vacate(scheduler, container);
      }
      jobs.delete(job.id);
      changed.jobs.delete(job);
      return [];
    case "registered":
      if (job) changed.jobs.add(job);
      return [];
    case "demand":
      if (job) setDemand(scheduler, job, event.demand);
      return [];
    case "worker-report":
      return hearWorker(scheduler, event.report, event.isFirst, nowMs);
    case "worker-disconnected": {
      const worker = workers.get(event.worker);
      if (!worker) return [];
      worker.isConnected = false;
      // It has left in good order, so there is nothing to wait for.
      return worker.isDraining && worker.containers.size === 0 ? removeWorker(scheduler, worker) : [];
    }
    case "tick":
      // Without the store, this replica may be the one that is cut off, and a worker's silence proves nothing.
      if (event.isStoreAway || event.gapMs > scheduler.options.leaseMs / 2) restartLeases(scheduler, nowMs);
      return expire(scheduler, nowMs);
    default:
      return notePods(scheduler, event, nowMs);
  }
}

function setDemand(scheduler: Scheduler, job: Job, demand: Demand): void {
  const before = job.containers;
  job.containers = new Map();
  job.minimum = Math.max(1, demand.minimum);
  job.isRigid = demand.isRigid ?? false;
  job.isSuspect = demand.isSuspect ?? false;
  for (const { containerId: id, resources, wasGranted } of demand.containers) {
    const container: Container = before.get(id) ?? {
      id,
      job,
      resources: resources ?? { cores: 1, memoryBytes: 0 },
      state: "waiting",
      worker: undefined,
      exit: undefined,
      reclaim: undefined,
    };
    if (wasGranted && container.state === "waiting") container.state = scheduler.settling ? "unseen" : "lost";
    job.containers.set(id, container);
  }
  for (const [id, container] of before) if (!job.containers.has(id)) vacate(scheduler, container);
  scheduler.changed.jobs.add(job);
}

/** A worker waits half a lease for a replica. After a longer freeze it is trying another, and needs time to come back. */
function restartLeases({ settling, workers, options }: Scheduler, nowMs: number): void {
  if (settling) settling.untilMs = nowMs + options.leaseMs;
  for (const worker of workers.values()) worker.heardAtMs = nowMs;
}

function expire(scheduler: Scheduler, nowMs: number): Effect[] {
  const effects: Effect[] = [];
  for (const worker of scheduler.workers.values()) {
    if (worker.rest && nowMs >= worker.rest.untilMs) worker.rest = undefined;
    for (const container of worker.containers) {
      if (container.reclaim && nowMs >= container.reclaim.byMs) vacate(scheduler, container);
    }
    if (nowMs - worker.heardAtMs > scheduler.options.leaseMs) {
      effects.push({ kind: "worker-lost", worker: worker.name }, ...removeWorker(scheduler, worker));
    }
  }
  return effects;
}

function settle(scheduler: Scheduler): void {
  scheduler.settling = undefined;
  scheduler.changed.roster = true;
  for (const job of scheduler.jobs.values()) {
    for (const container of containersOf(job, ({ state }) => state === "unseen")) vacate(scheduler, container);
  }
}

function takeChanges({ changed, settling, workers, jobs }: Scheduler): Effect[] {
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
  if (changed.roster) effects.unshift({ kind: "roster", workers: [...workers.keys(), ...(settling?.awaited ?? [])] });
  // A change of workers may change the largest container to be had.
  if (changed.roster) for (const job of jobs.values()) changed.jobs.add(job);
  changed.roster = false;
  if (settling || changed.jobs.size === 0) return effects;

  const [largest = null] = [...workers.values()].flatMap(({ isPod, capacity }) => (isPod ? [] : capacity)).sort(bySize);
  for (const job of changed.jobs)
    effects.push({ kind: "allocation", jobId: job.id, allocation: allocationOf(job, job.quest ? null : largest) });
  changed.jobs.clear();
  return effects;
}

const grantStates: Record<Container["state"], Grant["state"]> = {
  waiting: "GRANT_STATE_WAITING",
  unseen: "GRANT_STATE_LOST",
  granted: "GRANT_STATE_GRANTED",
  exited: "GRANT_STATE_EXITED",
  lost: "GRANT_STATE_LOST",
};

function allocationOf({ containers, reason }: Job, largest: Resources | null): AllocateResponse {
  return {
    containers: [...containers.values()].map(({ id, state, worker, exit, reclaim }) => ({
      containerId: id,
      state: grantStates[state],
      worker: worker?.name ?? "",
      exit: exit ?? null,
      reclaimedFor: reclaim?.reason ?? "",
    })),
    largest,
    reason,
  };
}
