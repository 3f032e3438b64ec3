// The scheduler's state, the effects that it asks for, and the few changes that all its parts make.
import type { SortedList } from "../../../base/sorted-list.js";
import type { AllocateResponse, Exit, Resources, WorkerContainer } from "../../../proto/generated/index.js";
import type { GangShape } from "./gang-shape.js";

export interface SchedulerOptions {
  readonly leaseMs: number;
  /** For how long later jobs may fill the gaps in front of one that does not fit. */
  readonly overtakeMs: number;
  /** How long a job has to give back a reclaimed container. */
  readonly reclaimMs: number;
  /** How long a worker rests after `launchFailuresToRest` failed launches in a row. */
  readonly restMs: number;
  /** How many waiting jobs of one lane of the backlog are with the application-masters. */
  readonly windowJobs: number;
  /** A team's oldest waiting job is promoted once this many others have started, for `promotionMs` at first. */
  readonly startsToPromote: number;
  readonly promotionMs: number;
  /** Absent where the resource-manager makes no Pods. `timeoutMs` is how long a job's Pods may take to start. */
  readonly pods?: { readonly timeoutMs: number; readonly random: () => number };
}

export const launchFailuresToRest = 3;

/** A team's limits, in cores. */
export interface Quota {
  /** The guarantee. */
  readonly cores: number;
  /** The ceiling, which may be Infinity. */
  readonly maxCores: number;
}

/** For the operator's jobs, and those of a team that has left the teams' file. They only borrow. */
export const noQuota: Quota = { cores: 0, maxCores: Infinity };

export class Team {
  quota = noQuota;
  /** Its guarantee, cut in proportion while the workers have fewer cores than all teams are guaranteed. */
  share = 0;
  /** What its containers held after the last step, and the sum of that over time. */
  usedCores = 0;
  coreMs = 0;
  /** The job for which its later jobs were held back in the last scheduling pass. */
  reservedFor: Job | undefined;
  /** Its part of the backlog, by lane. */
  readonly lanes = new Map<string, SortedList<Job>>();
  /** The jobs that have started since it was last searched for one that starves, and the oldest that was waiting then. */
  starts = 0;
  oldestWaiting: Job | undefined;

  /** @param name Empty for the operator, who has all the jobs of a cluster without teams. */
  constructor(readonly name: string) {}
}

export class Worker {
  /** The containers that are granted here, whether they run or have exited. */
  readonly containers = new Set<Container>();
  heardAtMs = 0;
  isConnected = true;
  isDraining = false;
  launchFailures = 0;
  /** Set while the worker gets no containers, because its last launches have failed. */
  rest?: { untilMs: number; cause: string };
  /** Jobs that have a process here, by its own report. */
  hostedJobs = new Set<string>();

  constructor(
    readonly name: string,
    readonly startedAtMs: number,
    readonly capacity: Resources,
    /** A Pod's worker is there for one container, and is no part of the room that jobs share. */
    readonly isPod: boolean,
  ) {}
}

/** A worker that has been silent for half a lease gets nothing new, since it may be dead. */
export const takesContainers = (worker: Worker, nowMs: number, leaseMs: number): boolean =>
  worker.isConnected && !worker.isDraining && !worker.rest && nowMs - worker.heardAtMs <= leaseMs / 2;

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
  reclaim?: Reclaim & { byMs: number };
  /** Its team's ceiling has room for its Pod, and counts it from now on. */
  mayHavePod?: boolean;
}

/** Why a job must give a container back. */
interface Reclaim {
  readonly reason: string;
  /** False for a drain. */
  readonly isPreempted: boolean;
}

/** True for a container that is granted, and that its job has not been asked to give back. */
export const isLive = (container: Container): boolean => container.state === "granted" && !container.reclaim;

/** True for a container that takes up room on a worker. One that has exited does so until its job lets it go. */
export const holdsRoom = (container: Container): boolean => container.worker?.containers.has(container) ?? false;

export const coresOf = (containers: readonly Pick<Container, "resources">[]): number =>
  containers.reduce((sum, { resources }) => sum + resources.cores, 0);

export interface AcceptedJob {
  readonly jobId: string;
  readonly team: string;
  readonly priority: number;
  readonly submittedAtMs: number;
  readonly shape: GangShape;
  /** Empty for a job that runs on the shared workers. */
  readonly podTemplate: string;
}

export class Job {
  readonly id: string;
  readonly priority: number;
  readonly submittedAtMs: number;
  readonly shape: GangShape;
  /** Present if its containers run in Pods of their own. */
  podRequest: PodRequest | undefined;
  /** Its lane of the backlog, also once it has left that. */
  lane = "";
  /** In the order of the demand. */
  containers = new Map<string, Container>();
  /** The size of its gang. Undefined until this leader has seen a demand. */
  minimum?: number;
  /** It needs every container that it asks for, so with only some of them it may never end. */
  isRigid = false;
  /** It keeps losing containers, and may be crashing their workers. */
  isSuspect = false;
  /** Since when it has waited for room, with a gang that the cluster could hold. */
  blockedSinceMs?: number;
  /** Since when it has been the first of its team to wait for room. */
  firstInLineSinceMs?: number;
  /** It waits for cores that other teams use within their guarantees, so nothing that is kept for it would help. */
  needsGuaranteedCores = false;
  /** Other jobs are giving containers back for it. */
  isPreempting = false;
  /** For whom it has had to give back containers, until it has them all again. */
  preemptedFor = "";
  /** While this is set, it goes before every priority of its team. */
  promotedUntilMs?: number;
  promotions = 0;
  /** Why its team's ceiling has no room for its Pods, or empty. */
  ceilingReason = "";
  /** Why it waits, or empty. */
  reason = "";

  constructor(
    { jobId, priority, submittedAtMs, shape, podTemplate }: AcceptedJob,
    readonly team: Team,
  ) {
    this.id = jobId;
    this.priority = priority;
    this.submittedAtMs = submittedAtMs;
    this.shape = shape;
    this.podRequest = podTemplate ? new PodRequest(podTemplate) : undefined;
  }

  /** The priority by which it takes its turn and keeps its containers. */
  get rank(): number {
    return this.promotedUntilMs === undefined ? this.priority : Number.MAX_SAFE_INTEGER;
  }

  inState(wanted: Container["state"]): Container[] {
    return [...this.containers.values()].filter(({ state }) => state === wanted);
  }

  live(): Container[] {
    return [...this.containers.values()].filter(isLive);
  }
}

export const bySubmission = (a: Job, b: Job): number =>
  a.submittedAtMs - b.submittedAtMs || Number(a.id > b.id) - Number(a.id < b.id);

/** The order of one team's jobs. */
export const byQueueOrder = (a: Job, b: Job): number => b.rank - a.rank || bySubmission(a, b);

/** A job's attempts to get Pods, since it was last granted any. */
export class PodRequest {
  /** When the current try began. */
  sinceMs?: number;
  /** Its Pods did not all start in time, so it has given them back until `retryAtMs`. */
  isBackingOff = false;
  failures = 0;
  timeouts = 0;
  /** The last thing that went wrong, as a sentence. */
  lastFailure = "";

  constructor(
    readonly template: string,
    /** No Pod is asked for until then. */
    public retryAtMs = 0,
  ) {}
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

export type Effect =
  /** All the containers that a worker should have. */
  | { kind: "plan"; worker: string; containers: WorkerContainer[] }
  /** The job has left the backlog, and needs an application-master. */
  | { kind: "activated"; jobId: string }
  /** `shortfall` says why a job that runs has fewer containers than it wants, if its user should know. */
  | { kind: "allocation"; jobId: string; allocation: AllocateResponse; shortfall: string }
  /** The workers that the next leader should wait for. */
  | { kind: "known-workers"; workers: string[] }
  | { kind: "create-pod"; pod: PodOrder }
  | { kind: "delete-pod"; name: string }
  | { kind: "worker-lost"; worker: string }
  /** A process of a job that has ended is gone, and may have left files. */
  | { kind: "clean-up"; jobId: string };

/** Who holds which capacity. */
export class Scheduler {
  readonly workers = new Map<string, Worker>();
  readonly teams = new Map<string, Team>();
  /** The jobs that application-masters know of. Only these are scheduled. */
  readonly jobs = new Map<string, Job>();
  /** All other jobs. Each is also in a lane of its team. */
  readonly backlog = new Map<string, Job>();
  /** The workers on which the last scheduling pass has kept cores for a gang. */
  keptWorkers: ReadonlySet<Worker> = new Set();
  /** The capacities and quotas by which jobs were put into lanes. */
  laneBasis = "";
  /** The time up to which the teams' `coreMs` have been summed. */
  countedUntilMs = 0;
  readonly pods = new Map<string, Pod>();
  /** Why `pods` may lack some. No Pod is asked for meanwhile. */
  podsUnknownReason = "The resource-manager has no --pod-namespace.";
  /** A new leader grants nothing until the last one's workers have reported, or a lease has passed. */
  takeover: { awaited: Set<string>; untilMs: number } | undefined;
  /** What has changed since effects were last taken. */
  readonly changed = { workers: new Set<Worker>(), jobs: new Set<Job>(), knownWorkers: false };
  /** What the current step has asked for so far. */
  readonly effects: Effect[] = [];

  /** `knownWorkers` are the names of the last leader's workers. */
  constructor(
    readonly options: SchedulerOptions,
    knownWorkers: readonly string[],
    nowMs: number,
  ) {
    if (options.pods) this.podsUnknownReason = "Its Pods have not been listed yet.";
    this.takeover = { awaited: new Set(knownWorkers), untilMs: nowMs + options.leaseMs };
  }

  teamNamed(name: string): Team {
    if (!this.teams.has(name)) this.teams.set(name, new Team(name));
    return this.teams.get(name)!;
  }

  /** The workers whose room jobs share. */
  sharedWorkers(): Worker[] {
    return [...this.workers.values()].filter(({ isPod }) => !isPod);
  }

  usableWorkers(nowMs: number): Worker[] {
    return this.sharedWorkers().filter((worker) => takesContainers(worker, nowMs, this.options.leaseMs));
  }

  /** Takes a job out of the backlog, if it is there. Returns the job, if there is one. */
  activate(jobId: string): Job | undefined {
    const job = this.takeFromBacklog(jobId);
    if (!job) return this.jobs.get(jobId);
    this.jobs.set(jobId, job);
    this.effects.push({ kind: "activated", jobId });
    return job;
  }

  takeFromBacklog(jobId: string): Job | undefined {
    const job = this.backlog.get(jobId);
    this.backlog.delete(jobId);
    job?.team.lanes.get(job.lane)?.delete(job);
    return job;
  }

  grant(container: Container, worker: Worker): void {
    container.state = "granted";
    container.worker = worker;
    worker.containers.add(container);
    this.changed.workers.add(worker);
    this.changed.jobs.add(container.job);
  }

  /** Frees a container's room, and takes it out of its worker's plan. */
  vacate(container: Container): void {
    if (container.worker?.containers.delete(container)) this.changed.workers.add(container.worker);
    // The cause of an exit is worth more than the later loss of its worker.
    if (container.state !== "exited") container.state = "lost";
    this.changed.jobs.add(container.job);
  }

  reclaim(container: Container, why: Reclaim, nowMs: number): void {
    if (!isLive(container)) return;
    container.reclaim = { ...why, byMs: nowMs + this.options.reclaimMs };
    this.changed.jobs.add(container.job);
  }

  setReason(job: Job, reason: string): void {
    if (reason !== job.reason) this.changed.jobs.add(job);
    job.reason = reason;
  }

  removeWorker(worker: Worker): void {
    for (const container of worker.containers) this.vacate(container);
    this.workers.delete(worker.name);
    this.changed.workers.delete(worker);
    this.changed.knownWorkers = true;
    this.cleanUpAfter(worker.hostedJobs);
  }

  /** For jobs of which a process has just gone. Only those that have ended are cleaned up. */
  cleanUpAfter(jobIds: Iterable<string>): void {
    for (const jobId of jobIds) if (!this.jobs.has(jobId)) this.effects.push({ kind: "clean-up", jobId });
  }
}
