// The scheduler's state, the effects that it asks for, and the few changes that all its parts make.
import type { AllocateResponse, Exit, Resources, WorkerContainer } from "../../../proto/generated/index.js";

export interface SchedulerOptions {
  readonly leaseMs: number;
  /** For how long later jobs may fill the gaps in front of one that does not fit. */
  readonly overtakeMs: number;
  /** How long a job has to give back a reclaimed container. */
  readonly reclaimMs: number;
  /** How long a worker rests after `launchFailuresToRest` failed launches in a row. */
  readonly restMs: number;
  /** Absent where the resource-manager makes no Pods. `timeoutMs` is how long a job's Pods may take to start. */
  readonly pods?: { readonly timeoutMs: number; readonly random: () => number };
}

export const launchFailuresToRest = 3;

export interface Worker {
  readonly name: string;
  readonly startedAtMs: number;
  readonly capacity: Resources;
  /** A Pod's worker is there for one container, and is no part of the room that jobs share. */
  readonly isPod: boolean;
  /** The containers that are granted here, whether they run or have exited. */
  readonly containers: Set<Container>;
  heardAtMs: number;
  isConnected: boolean;
  isDraining: boolean;
  launchFailures: number;
  /** Set while the worker gets no containers, because its last launches have failed. */
  rest?: { untilMs: number; cause: string };
  /** Jobs that have a process here, by its own report. */
  hostedJobs: Set<string>;
}

export interface Container {
  readonly id: string;
  readonly job: Job;
  readonly resources: Resources;
  /** "unseen" is a grant of an earlier leader, which no worker has reported yet. */
  state: "waiting" | "unseen" | "granted" | "exited" | "lost";
  /** The worker on which it is, or was last. */
  worker?: Worker;
  exit?: Exit;
  /** Set once the job has been asked to give it back. It is taken away at `byMs`. */
  reclaim?: { reason: string; byMs: number };
}

export interface Job {
  readonly id: string;
  readonly priority: number;
  readonly submittedAtMs: number;
  /** In the order of the demand. */
  containers: Map<string, Container>;
  /** The size of its gang. Undefined until this leader has seen a demand. */
  minimum?: number;
  /** It needs every container that it asks for, so with only some of them it may never end. */
  isRigid: boolean;
  /** It keeps losing containers, and may be crashing their workers. */
  isSuspect: boolean;
  /** Since when it has waited for room, with a gang that the cluster could hold. */
  blockedSinceMs?: number;
  /** Why it waits, or empty. */
  reason: string;
  /** Present if its containers run in Pods of their own. */
  podRequest: PodRequest | undefined;
}

/** A job's attempts to get Pods, since it was last granted any. */
export interface PodRequest {
  readonly template: string;
  /** When the current try began. */
  sinceMs?: number;
  /** No Pod is asked for until then. */
  retryAtMs: number;
  /** Its Pods did not all start in time, so it has given them back until `retryAtMs`. */
  isBackingOff: boolean;
  failures: number;
  timeouts: number;
  /** The last thing that went wrong, as a sentence. */
  lastFailure: string;
}

interface PodIdentity {
  /** Also the name of its worker. */
  readonly name: string;
  readonly jobId: string;
  readonly containerId: string;
}

export interface PodOrder extends PodIdentity {
  readonly template: string;
  readonly resources: Resources;
}

/** A Pod as Kubernetes reports it. Each reason continues the words "Pod NAME", and is empty if it does not apply. */
export interface ObservedPod extends PodIdentity {
  readonly notReadyReason: string;
  readonly deletionReason: string;
  readonly end?: Exit;
}

export interface Pod extends ObservedPod {
  /** False while it has only been asked for. */
  readonly isObserved: boolean;
  /** The scheduler no longer wants it, and has asked for its deletion. */
  isAbandoned: boolean;
}

/** Who holds which capacity. */
export interface Scheduler {
  readonly options: SchedulerOptions;
  readonly workers: Map<string, Worker>;
  readonly jobs: Map<string, Job>;
  readonly pods: Map<string, Pod>;
  /** Why `pods` may lack some. No Pod is asked for meanwhile. */
  podsUnknownReason: string;
  /** A new leader grants nothing until the last one's workers have reported, or a lease has passed. */
  takeover: { awaited: Set<string>; untilMs: number } | undefined;
  /** What has changed since effects were last taken. */
  readonly changed: { workers: Set<Worker>; jobs: Set<Job>; knownWorkers: boolean };
}

export type Effect =
  /** All the containers that a worker should have. */
  | { kind: "plan"; worker: string; containers: WorkerContainer[] }
  | { kind: "allocation"; jobId: string; allocation: AllocateResponse }
  /** The workers that the next leader should wait for. */
  | { kind: "known-workers"; workers: string[] }
  | { kind: "create-pod"; pod: PodOrder }
  | { kind: "delete-pod"; name: string }
  | { kind: "worker-lost"; worker: string }
  /** A process of a job that has ended is gone, and may have left files. */
  | { kind: "clean-up"; jobId: string };

/** True for a container that is granted, and that its job has not been asked to give back. */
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

export function setReason({ changed }: Scheduler, job: Job, reason: string): void {
  if (reason !== job.reason) changed.jobs.add(job);
  job.reason = reason;
}

export function removeWorker(scheduler: Scheduler, worker: Worker): Effect[] {
  for (const container of worker.containers) vacate(scheduler, container);
  scheduler.workers.delete(worker.name);
  scheduler.changed.workers.delete(worker);
  scheduler.changed.knownWorkers = true;
  return cleanUpsFor(scheduler, [...worker.hostedJobs]);
}

/** For jobs of which a process has just gone. Only those that have ended are cleaned up. */
export function cleanUpsFor({ jobs }: Scheduler, jobIds: readonly string[]): Effect[] {
  return jobIds.filter((jobId) => !jobs.has(jobId)).map((jobId) => ({ kind: "clean-up", jobId }));
}
