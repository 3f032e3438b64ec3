import type { RegisterWorkerRequest, WorkerContainer } from "../../../proto/generated/index.js";
import {
  grant,
  launchFailuresToRest,
  reclaim,
  vacate,
  type Container,
  type Effect,
  type Scheduler,
  type Worker,
} from "./state.js";

const noResources = { cores: 0, memoryBytes: 0 };

/** Registers the worker if it is new, and takes note of what has happened to its containers. */
export function hearWorker(
  scheduler: Scheduler,
  report: RegisterWorkerRequest,
  isFirst: boolean,
  nowMs: number,
): Effect[] {
  const known = scheduler.workers.get(report.name);
  const isSame = known?.startedAtMs === report.startedAtMs;
  const effects = known && !isSame ? removeWorker(scheduler, known) : [];
  const worker = isSame ? known : register(scheduler, report);
  worker.heardAtMs = nowMs;
  worker.isConnected = true;
  if (isFirst) scheduler.changed.workers.add(worker);
  if (report.isDraining) drain(scheduler, worker, nowMs);
  else worker.isDraining = false;

  for (const { jobId, containerId, exit } of report.containers) {
    const container = scheduler.jobs.get(jobId)?.containers.get(containerId);
    if (!exit || container?.worker !== worker || container.state !== "granted") continue;
    container.state = "exited";
    container.exit = exit;
    scheduler.changed.jobs.add(container.job);
    worker.launchFailures = exit.code === "FAILURE_CODE_LAUNCH_FAILED" ? worker.launchFailures + 1 : 0;
    if (worker.launchFailures >= launchFailuresToRest) {
      worker.rest = { untilMs: nowMs + scheduler.options.restMs, cause: exit.cause };
    }
  }

  const hosted = new Set([...report.containers.map(({ jobId }) => jobId), ...report.stoppingJobs]);
  effects.push(
    ...sweepsFor(
      scheduler,
      [...worker.hostedJobs].filter((jobId) => !hosted.has(jobId)),
    ),
  );
  worker.hostedJobs = hosted;
  return effects;
}

function drain(scheduler: Scheduler, worker: Worker, nowMs: number): void {
  worker.isDraining = true;
  for (const container of worker.containers) reclaim(scheduler, container, `the draining of ${worker.name}`, nowMs);
}

export function removeWorker(scheduler: Scheduler, worker: Worker): Effect[] {
  for (const container of worker.containers) vacate(scheduler, container);
  scheduler.workers.delete(worker.name);
  scheduler.changed.workers.delete(worker);
  scheduler.changed.roster = true;
  return sweepsFor(scheduler, [...worker.hostedJobs]);
}

function sweepsFor({ jobs }: Scheduler, jobIds: readonly string[]): Effect[] {
  return jobIds.filter((jobId) => !jobs.has(jobId)).map((jobId) => ({ kind: "sweep", jobId }));
}

function register(scheduler: Scheduler, report: RegisterWorkerRequest): Worker {
  const worker: Worker = {
    name: report.name,
    startedAtMs: report.startedAtMs,
    capacity: report.capacity ?? noResources,
    isPod: report.isPod,
    containers: new Set(),
    heardAtMs: 0,
    isConnected: true,
    isDraining: false,
    launchFailures: 0,
    rest: undefined,
    hostedJobs: new Set(),
  };
  scheduler.workers.set(worker.name, worker);
  scheduler.settling?.awaited.delete(worker.name);
  scheduler.changed.roster = true;
  for (const reported of report.containers) adopt(scheduler, worker, reported);
  return worker;
}

/** Grants are not stored, so an earlier leader's are learnt from the workers that hold them. */
function adopt(scheduler: Scheduler, worker: Worker, { jobId, containerId: id, resources }: WorkerContainer): void {
  const job = scheduler.jobs.get(jobId);
  if (!job) return;
  if (job.minimum === undefined && !job.containers.has(id)) {
    const unseen: Container = {
      id,
      job,
      resources: resources ?? noResources,
      state: "unseen",
      worker,
      exit: undefined,
      reclaim: undefined,
    };
    job.containers.set(id, unseen);
  }
  const container = job.containers.get(id);
  if (container?.state === "unseen" || container?.state === "waiting") grant(scheduler, container, worker);
}
