// What operators see of the cluster as a whole: the public ClusterService, and the gauges of workers and jobs.
import type { Clock } from "../../../base/clock.js";
import { LockstepError } from "../../../base/errors.js";
import type { Metrics } from "../../../cluster/telemetry/metrics.js";
import type { Resources, Worker } from "../../../proto/generated/index.js";
import { clusterService } from "../../../proto/schema.js";
import type { Leadership, Term } from "../leadership.js";
import { freeOn } from "../scheduler/packing.js";
import type { Worker as SchedulerWorker } from "../scheduler/state.js";
import type { CurrentTeams } from "../teams/teams.js";
import type { PublicServer } from "./public-server.js";
import { describeTeams } from "./team-status.js";

function stateOf({ isConnected, isDraining, rest }: SchedulerWorker): Worker["state"] {
  if (!isConnected) return "WORKER_STATE_DISCONNECTED";
  if (isDraining) return "WORKER_STATE_DRAINING";
  return rest ? "WORKER_STATE_RESTING" : "WORKER_STATE_READY";
}

function describeWorker(worker: SchedulerWorker): Worker {
  const { name, capacity, containers, rest } = worker;
  const { cores: freeCores, memoryBytes: freeMemoryBytes } = freeOn(worker, () => true);
  const reason = rest ? `A container ${rest.cause}.` : "";
  return { name, state: stateOf(worker), reason, ...capacity, freeCores, freeMemoryBytes, containers: containers.size };
}

export const describeWorkers = ({ allocator }: Term): Worker[] =>
  allocator
    .workers()
    .map(describeWorker)
    .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));

export function serveCluster(server: PublicServer, leadership: Leadership, teams: CurrentTeams | undefined): void {
  server.unary(clusterService.ListWorkers, () => ({ workers: describeWorkers(leadership.current()) }));

  server.unary(clusterService.DrainWorker, async ({ name, undo }, { viewer }) => {
    if (viewer !== "") throw new LockstepError("forbidden", "Only the operator may drain a worker, with the cluster's own token.");
    return { worker: describeWorker(await leadership.current().allocator.drain(name, !undo)) };
  });

  server.unary(clusterService.ListTeams, (_request, { viewer }) => ({
    teams: describeTeams(leadership.current(), teams, viewer),
    fileError: viewer === "" ? teams?.().fileError : "",
  }));
}

function countByState(states: readonly string[], all: readonly { state: string }[]): Record<string, number> {
  const count = (name: string): number => all.filter(({ state }) => state.endsWith(`_${name.toUpperCase()}`)).length;
  return Object.fromEntries(states.map((name) => [name, count(name)]));
}

/** How much of one resource is granted, and how much is free on the workers that are ready. */
function usageOf(term: Term, resource: keyof Resources): { granted: number; free: number } {
  const usage = { granted: 0, free: 0 };
  for (const worker of term.allocator.workers()) {
    const free = freeOn(worker, () => true)[resource];
    usage.granted += worker.capacity[resource] - free;
    if (stateOf(worker) === "WORKER_STATE_READY") usage.free += free;
  }
  return usage;
}

/** Only the leader reports jobs and workers, so that a sum over the replicas is right. */
export function observeCluster(metrics: Metrics, leadership: Leadership, clock: Clock): void {
  const gauges = (name: string, help: string, label: string, read: (term: Term) => Record<string, number>): void =>
    metrics.gauges(name, help, label, () => leadership.term && read(leadership.term));
  const jobCounts = (term: Term): Record<string, number> => countByState(["pending", "running"], [...term.jobs.active.values()]);
  const workerCounts = (term: Term): Record<string, number> =>
    countByState(["ready", "draining", "resting", "disconnected"], describeWorkers(term));

  metrics.gauge("lockstep_leading", "1 on the resource-manager that leads.", () => (leadership.term ? 1 : 0));
  gauges("lockstep_jobs", "Jobs that have not ended.", "state", jobCounts);
  metrics.gauge("lockstep_queue_age_seconds", "How long the oldest pending job has waited.", () => {
    const jobs = leadership.term && [...leadership.term.jobs.active.values()];
    const queued = jobs?.filter((job) => !job.submission.isWaiting && job.state === "JOB_STATE_PENDING");
    return queued?.reduce((longest, job) => Math.max(longest, (clock.unixMs() - job.queuedAtMs) / 1000), 0);
  });
  gauges("lockstep_workers", "Registered workers.", "state", workerCounts);
  gauges("lockstep_capacity_cores", "The workers' cores.", "use", (term) => usageOf(term, "cores"));
  gauges("lockstep_capacity_memory_bytes", "The workers' memory.", "use", (term) => usageOf(term, "memoryBytes"));
}
