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
  /** It is there for one container, and is no part of the room that jobs share. */
  readonly isPod: boolean;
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
  /** As in Demand. */
  isSuspect: boolean;
  blockedSinceMs: number | undefined;
  reason: string;
  /** Present if its containers run in Pods of their own. */
  quest: PodQuest | undefined;
}

/** How a job's search for Pods stands since it was last granted any. */
export interface PodQuest {
  readonly template: string;
  /** When the current try began. */
  sinceMs: number | undefined;
  /** No Pod is asked for until then. */
  retryAtMs: number;
  /** It has given its Pods back. */
  isResting: boolean;
  setbacks: number;
  timeouts: number;
  /** The last thing that went wrong, as a sentence. */
  trouble: string;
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

/** A Pod as Kubernetes tells of it. Each text goes on from "Pod NAME", and is empty if it does not apply. */
export interface PodSight extends PodIdentity {
  /** Why it does not start. */
  readonly obstacle: string;
  /** Why it is being deleted. */
  readonly leaving: string;
  readonly end: Exit | undefined;
}

export interface Pod extends PodSight {
  /** False while it has only been asked for. */
  readonly isSeen: boolean;
  isGivenUp: boolean;
}

/** Who holds which capacity. It is a pure state machine: time comes in as an argument, and effects go out. */
export interface Scheduler {
  readonly options: SchedulerOptions;
  readonly workers: Map<string, Worker>;
  readonly jobs: Map<string, Job>;
  readonly pods: Map<string, Pod>;
  /** Why `pods` may lack some. No Pod is asked for meanwhile. */
  podsObstacle: string;
  /** A new leader grants nothing until the last one's workers have reported, or a lease has passed. */
  settling: { awaited: Set<string>; untilMs: number } | undefined;
  /** What has changed since effects were last taken. */
  readonly changed: { workers: Set<Worker>; jobs: Set<Job>; roster: boolean };
}

export type Effect =
  | { kind: "plan"; worker: string; containers: WorkerContainer[] }
  | { kind: "allocation"; jobId: string; allocation: AllocateResponse }
  | { kind: "roster"; workers: string[] }
  | { kind: "create-pod"; pod: PodOrder }
  | { kind: "delete-pod"; name: string }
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
