import type { AllocateResponse, Exit, Resources, WorkerContainer } from "../../../proto/generated/index.js";

export interface SchedulerOptions {
  readonly leaseMs: number;
  /** For how long later jobs may fill the gaps in front of one that does not fit. */
  readonly overtakeMs: number;
  /** How long a job has to give back a reclaimed container. */
  readonly reclaimMs: number;
  /** How long a worker rests after `launchFailuresToRest` failed launches in a row. */
  readonly restMs: number;
}

export const launchFailuresToRest = 3;

export interface Worker {
  readonly name: string;
  readonly startedAtMs: number;
  readonly capacity: Resources;
  /** Granted here, whether they run or have exited. */
  readonly containers: Set<Container>;
  heardAtMs: number;
  isConnected: boolean;
  isDraining: boolean;
  launchFailures: number;
  rest: { untilMs: number; cause: string } | undefined;
  /** Jobs that have a process here, by its own report. */
  hostedJobs: Set<string>;
}

export interface Container {
  readonly id: string;
  readonly job: Job;
  readonly resources: Resources;
  /** "unseen" is a grant of an earlier leader, which no worker has reported yet. */
  state: "waiting" | "unseen" | "granted" | "exited" | "lost";
  /** Where it is or was. */
  worker: Worker | undefined;
  exit: Exit | undefined;
  reclaim: { reason: string; byMs: number } | undefined;
}

export interface Job {
  readonly id: string;
  readonly priority: number;
  readonly submittedAtMs: number;
  /** In the order of the demand. */
  containers: Map<string, Container>;
  /** Undefined until this leader has seen a demand. */
  minimum: number | undefined;
  /** It needs every container that it asks for, so with only some of them it may never end. */
  isRigid: boolean;
  blockedSinceMs: number | undefined;
  reason: string;
}

/** Who holds which capacity. It is a pure state machine: time comes in as an argument, and effects go out. */
export interface Scheduler {
  readonly options: SchedulerOptions;
  readonly workers: Map<string, Worker>;
  readonly jobs: Map<string, Job>;
  /** A new leader grants nothing until the last one's workers have reported, or a lease has passed. */
  settling: { awaited: Set<string>; untilMs: number } | undefined;
  /** What has changed since effects were last taken. */
  readonly changed: { workers: Set<Worker>; jobs: Set<Job>; roster: boolean };
}

export type Effect =
  | { kind: "plan"; worker: string; containers: WorkerContainer[] }
  | { kind: "allocation"; jobId: string; allocation: AllocateResponse }
  | { kind: "roster"; workers: string[] }
  | { kind: "worker-lost"; worker: string }
  /** A process of a job that has ended is gone, and may have left files. */
  | { kind: "sweep"; jobId: string };

export const isLive = (container: Container): boolean => container.state === "granted" && !container.reclaim;

export const containersOf = (job: Job, test: (container: Container) => boolean): Container[] =>
  [...job.containers.values()].filter(test);

export function grant({ changed }: Scheduler, container: Container, worker: Worker): void {
  container.state = "granted";
  container.worker = worker;
  worker.containers.add(container);
  changed.workers.add(worker);
  changed.jobs.add(container.job);
}

/** Frees a container's room, and takes it out of its worker's plan. */
export function vacate({ changed }: Scheduler, container: Container): void {
  if (container.worker?.containers.delete(container)) changed.workers.add(container.worker);
  // The cause of an exit is worth more than the later loss of its worker.
  if (container.state !== "exited") container.state = "lost";
  changed.jobs.add(container.job);
}

export function reclaim(scheduler: Scheduler, container: Container, reason: string, nowMs: number): void {
  if (!isLive(container)) return;
  container.reclaim = { reason, byMs: nowMs + scheduler.options.reclaimMs };
  scheduler.changed.jobs.add(container.job);
}
