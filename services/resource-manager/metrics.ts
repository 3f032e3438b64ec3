import type { Job, Worker } from "../../proto/generated/index.js";
import type { Metrics } from "../common/metrics.js";
import { describeWorkers } from "./cluster-service.js";
import type { Leadership } from "./leadership.js";
import type { Clock } from "../../base/clock.js";

const stateName = (state: string): string => state.replace(/^\w+_STATE_/, "").toLowerCase();

function countByState(states: readonly string[], all: readonly { state: string }[]): Record<string, number> {
  return Object.fromEntries(states.map((name) => [name, all.filter(({ state }) => stateName(state) === name).length]));
}

/** Returns the function that counts a job's end. */
export function countEnds(metrics: Metrics): (job: Job) => void {
  const ends = metrics.counters<string>("lockstep_ended_jobs_total", "Jobs that have ended.", "state", [
    "succeeded",
    "failed",
    "cancelled",
  ]);
  return ({ state }) => void ends[stateName(state)]!++;
}

/** Only the leader tells of jobs and workers, so that a sum over the replicas is right. */
export function observeCluster(clock: Clock, metrics: Metrics, leadership: Leadership): void {
  const ofJobs =
    <Value>(read: (jobs: Job[]) => Value) =>
    (): Value | undefined =>
      leadership.term && read([...leadership.term.jobs.active.values()].map((job) => job.status()));
  const ofWorkers =
    <Value>(read: (workers: Worker[]) => Value) =>
    (): Value | undefined =>
      leadership.term && read(describeWorkers(leadership.term));
  const room = (all: "cores" | "memoryBytes", free: "freeCores" | "freeMemoryBytes") => (workers: Worker[]) => ({
    granted: workers.reduce((sum, worker) => sum + worker[all] - worker[free], 0),
    free: workers.reduce((sum, worker) => sum + (worker.state === "WORKER_STATE_READY" ? worker[free] : 0), 0),
  });
  function oldestWaitSeconds(jobs: Job[]): number {
    const pending = jobs.filter(({ state }) => state === "JOB_STATE_PENDING");
    return pending.reduce((longest, { submittedAtMs }) => Math.max(longest, clock.unixMs() - submittedAtMs), 0) / 1000;
  }

  metrics.gauge("lockstep_leading", "1 on the resource-manager that leads.", () => (leadership.term ? 1 : 0));
  metrics.gauges(
    "lockstep_jobs",
    "Jobs that have not ended.",
    "state",
    ofJobs((jobs) => countByState(["pending", "running"], jobs)),
  );
  metrics.gauge("lockstep_queue_age_seconds", "How long the oldest pending job has waited.", ofJobs(oldestWaitSeconds));
  metrics.gauges(
    "lockstep_workers",
    "Registered workers.",
    "state",
    ofWorkers((workers) => countByState(["ready", "draining", "resting", "disconnected"], workers)),
  );
  metrics.gauges("lockstep_capacity_cores", "The workers' cores.", "use", ofWorkers(room("cores", "freeCores")));
  metrics.gauges(
    "lockstep_capacity_memory_bytes",
    "The workers' memory.",
    "use",
    ofWorkers(room("memoryBytes", "freeMemoryBytes")),
  );
}
