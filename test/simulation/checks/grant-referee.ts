// The checks of what resource-managers grant, from their streams with workers and with application-masters.
import { records } from "../../../cluster/records.js";
import { keys, znodes } from "../../../cluster/storage-layout.js";
import type {
  AllocateResponse,
  Demand,
  RegisterWorkerRequest,
  WorkerContainer,
} from "../../../proto/generated/index.js";
import { resourceService } from "../../../proto/schema.js";
import { launchFailuresToRest } from "../../../services/resource-manager/scheduler/state.js";
import type { Cluster } from "../cluster.js";
import { superstepsToFirstCheckpoint } from "../jobs/graph.js";
import { howManyFit, type Job } from "../jobs/job.js";
import { operator } from "../teams.js";
import type { Call } from "../world/call.js";
import type { SimulatedProcess } from "../world/process.js";
import { storageLocation } from "../world/storage.js";
import { leaseMs } from "../world/timeline.js";
import { isRightlyInBacklog } from "./backlog.js";
import type { Check } from "./referee.js";
import { ShareReferee } from "./share-referee.js";

/** The latest that a leader has heard and said on each kind of stream. */
export interface WorkerStream {
  readonly call: Call;
  report?: RegisterWorkerRequest;
  plan: readonly WorkerContainer[];
  term?: number;
}

export interface JobStream {
  readonly call: Call;
  demand?: Demand;
  allocation?: AllocateResponse;
}

export type Blemish = [check: Check, what: string, allowedMs: number];

const sumOf = (plan: readonly WorkerContainer[], kind: "cores" | "memoryBytes"): number =>
  plan.reduce((sum, { resources }) => sum + resources[kind], 0);

export class GrantReferee {
  /** The newest stream of each worker, and of each job. */
  readonly workers = new Map<string, WorkerStream>();
  readonly jobs = new Map<Job, JobStream>();
  readonly shares: ShareReferee | undefined;
  /** By container, the worker on which any leader has granted it. */
  private readonly homes = new Map<string, string>();
  private readonly sentDemands = new Map<Job, Demand["containers"]>();
  /** The highest term in which each worker's process has been given orders. */
  private readonly terms = new Map<SimulatedProcess, number>();
  /** By worker, when each of its failed launches was first reported. */
  private readonly failedLaunches = new Map<string, Map<string, number>>();
  /** Since when each blemish has been seen. */
  private blemishes = new Map<string, number>();

  constructor(
    private readonly cluster: Cluster,
    hasTeams: boolean,
  ) {
    this.shares = hasTeams ? new ShareReferee(cluster) : undefined;
    cluster.wiretap.on(resourceService.RegisterWorker, (call) => {
      const stream: WorkerStream = { call, plan: [] };
      return {
        requestArrived: (report) => {
          stream.report = report;
          this.noteFailedLaunches(report);
          // A drain takes containers back, also from an owner that is away and cannot be told.
          for (const { jobId, containerId } of report.isDraining ? report.containers : [])
            cluster.jobWithId(jobId).referee.forfeit(containerId);
        },
        responseSent: ({ containers, shouldDrain, term }) => {
          stream.term = term;
          this.workers.set(stream.report.name, stream);
          if (shouldDrain === undefined) this.checkPlan(stream, containers);
        },
        responseArrived: ({ term }) => this.checkTerm(call, term),
      };
    });
    cluster.wiretap.on(resourceService.Allocate, (call) => {
      const stream: JobStream = { call };
      let job: Job;
      return {
        requestSent: ({ registration, demand }) => {
          if (registration) job = cluster.jobWithId(registration.jobId);
          if (demand) this.noteDemand(job, demand);
        },
        requestArrived: ({ demand }) => (stream.demand = demand ?? stream.demand),
        responseSent: (allocation) => {
          this.jobs.set(job, stream);
          this.shares?.checkAllocation(job, stream, allocation);
          stream.allocation = allocation;
          this.checkAllocation(job, allocation);
        },
      };
    });
  }

  /** Finds what may be so for a moment, or under a fault that excuses it, but must not last. */
  look(): void {
    const { referee, timeline } = this.cluster;
    const before = this.blemishes;
    this.blemishes = new Map();
    for (const [check, what, allowedMs] of this.allBlemishes()) {
      const sinceMs = before.get(what) ?? timeline.nowMs;
      this.blemishes.set(what, sinceMs);
      if (timeline.nowMs - sinceMs > allowedMs) referee.fail(check, `${what}, after ${timeline.nowMs - sinceMs} ms.`);
    }
  }

  mayAnyBeResting(): boolean {
    return [...this.failedLaunches.keys()].some((name) => this.mayBeResting(name));
  }

  private *allBlemishes(): Generator<Blemish> {
    const { referee, jobs, chains } = this.cluster;
    if (!referee.hasExcuse) yield* this.keptWorkers();
    if (this.shares) yield* this.shares.blemishes();
    if (referee.isDisturbed) return;
    for (const job of jobs) {
      if (!job.id || job.referee.isEnding) continue;
      if (chains.hasStarted(job)) yield* this.blemishesOf(job);
      else if (!chains.mustWait(job))
        yield ["chains", `${job.name} waits for no job, and has not started`, 2 * leaseMs];
    }
  }

  /** A leader that has been replaced lets its workers go, even if it can reach neither the store nor storage. */
  private *keptWorkers(): Generator<Blemish> {
    const { store, storage } = this.cluster;
    for (const [name, { call, term }] of this.workers) {
      if (!call.isOpen || !storage.files.has(`${storageLocation}/${keys.terms}/${term + 1}`)) continue;
      const leader = store.isAway ? undefined : store.tree.node(znodes.leader);
      if (!leader || records.holder.decode(leader.data).address.startsWith(`${call.server.host}:`)) continue;
      yield ["authority", `${call.server.name} has been replaced and keeps ${name}`, 1.5 * leaseMs];
    }
  }

  private noteFailedLaunches({ name, containers }: RegisterWorkerRequest): void {
    for (const { containerId, exit } of containers) {
      if (exit?.code !== "FAILURE_CODE_LAUNCH_FAILED") continue;
      const failed = this.failedLaunches.get(name) ?? new Map();
      if (!failed.has(containerId)) failed.set(containerId, this.cluster.timeline.nowMs);
      this.failedLaunches.set(name, failed);
    }
  }

  /** A worker whose launches keep failing is given nothing for four leases, and until the next tick. */
  private mayBeResting(name: string): boolean {
    const timesMs = [...(this.failedLaunches.get(name)?.values() ?? [])];
    return timesMs.length >= launchFailuresToRest && this.cluster.timeline.nowMs < timesMs.at(-1) + 4.25 * leaseMs;
  }

  /** An owner whose stream breaks asks under new names, and so gives up any grant that it has not heard of. */
  private noteDemand(job: Job, { containers }: Demand): void {
    for (const { containerId, wasGranted } of this.sentDemands.get(job) ?? []) {
      if (!wasGranted && !containers.some((each) => each.containerId === containerId)) job.referee.forfeit(containerId);
    }
    this.sentDemands.set(job, containers);
  }

  /** A worker tells each leader the highest term that it knows, so one that has been replaced gives it no orders. */
  private checkTerm({ client, server }: Call, term: number): void {
    const known = this.terms.get(client) ?? 0;
    if (term >= known) this.terms.set(client, term);
    else
      this.cluster.referee.fail("authority", `${server.name} orders ${client.name} in term ${term}, after ${known}.`);
  }

  private checkPlan(stream: WorkerStream, plan: readonly WorkerContainer[]): void {
    const { referee } = this.cluster;
    const { name, capacity } = stream.report;
    for (const kind of ["cores", "memoryBytes"] as const) {
      const granted = sumOf(plan, kind);
      if (granted > capacity[kind])
        referee.fail("capacity", `${name} has ${capacity[kind]} ${kind}, and ${granted} are granted.`);
    }
    for (const { jobId, containerId } of plan) {
      // A grant counts whether or not it is heard, since only luck decides that.
      const container = `${jobId}/${containerId}`;
      const home = this.homes.get(container);
      if (home === undefined && stream.report.isDraining)
        referee.fail("capacity", `${name} is draining, and is granted ${container}.`);
      if (home !== undefined && home !== name)
        referee.fail("one owner", `${container} was granted on ${home}, and again on ${name}.`);
      this.homes.set(container, name);
    }
    for (const { jobId, containerId } of stream.plan) {
      if (!plan.some((each) => each.containerId === containerId)) this.noteTakenBack(jobId, containerId);
    }
    this.shares?.checkPlan(stream, plan);
    stream.plan = plan;
  }

  /** A job without an owner cannot be told that it is preempted, and loses its containers all the same. */
  private noteTakenBack(jobId: string, containerId: string): void {
    const job = this.cluster.jobWithId(jobId);
    const isOutranked = this.cluster.jobs.some(({ spec, final }) => !final && spec?.priority > job.spec.priority);
    // With teams, a container may also be taken for another team, or for a ceiling.
    if ((isOutranked || this.shares) && !this.jobs.get(job)?.call.isOpen) job.referee.forfeit(containerId);
  }

  private checkAllocation(job: Job, allocation: AllocateResponse): void {
    const { referee, transcript, jobs } = this.cluster;
    if (allocation.reason.includes("is resting")) transcript.reach("worker rested");
    referee.teams?.checkWords(
      job,
      [allocation.reason, ...allocation.containers.map((each) => each.reclaimedFor)].join(" "),
    );
    for (const { containerId, state, reclaimedFor } of allocation.containers) {
      if (state === "GRANT_STATE_LOST" && reclaimedFor === "") transcript.reach("worker lost");
      if (reclaimedFor === "") continue;
      job.referee.forfeit(containerId);
      const claimant = jobs.find(({ id }) => reclaimedFor.startsWith(id));
      if (claimant) transcript.reach("preemption");
      if (reclaimedFor.startsWith("the draining")) transcript.reach("container drained");
      // A job of command groups that has been short of instances for long also yields to one of its own priority.
      const least = job.spec.priority + (job.spec.commands ? 0 : 1);
      if (claimant?.spec.priority < least) {
        referee.fail("priority", `${job.name} must give a container to ${claimant.name}, whose priority is no higher.`);
      }
    }
  }

  private *blemishesOf(job: Job): Generator<Blemish> {
    const { name } = job;
    const stream = this.jobs.get(job);
    if (!stream?.call.isOpen && isRightlyInBacklog(this.cluster, job)) return;
    if (!stream?.call.isOpen || !stream.demand)
      return yield ["capacity", `No leader knows what ${name} wants`, 2 * leaseMs];

    // A demand that was lost with a stream would keep room for containers that the job has dropped.
    const wanted = stream.demand.containers.map(({ containerId }) => containerId);
    for (const { containerId, state, worker, reclaimedFor } of stream.allocation.containers) {
      if (!wanted.includes(containerId) || state === "GRANT_STATE_EXITED") {
        yield ["capacity", `Room is kept for ${name}/${containerId}`, 2 * leaseMs];
      }
      if (state === "GRANT_STATE_GRANTED" && reclaimedFor === "" && this.workers.get(worker)?.report.isDraining) {
        yield ["capacity", `${name}/${containerId} is to stay on ${worker}, which is draining`, 0];
      }
    }
    // The containers that a job was granted are put to work once they have all started, and the job can pause.
    const started = this.cluster.assigned.filter((container) => container.job === job);
    const granted = stream.allocation.containers.filter(({ state }) => state === "GRANT_STATE_GRANTED");
    // A map job has no load of its own, and has work for containers without partitions.
    const isSound = job.temper === "sound" && job.kind.name !== "map";
    const superstepsToPause = { peers: 4, graph: superstepsToFirstCheckpoint + 1 }[job.kind.name] ?? 1;
    for (const container of isSound && started.length >= granted.length ? started : []) {
      if (job.referee.hasLoaded(container)) continue;
      yield [
        "size",
        `${container.process.name} holds no partition`,
        2 * leaseMs + job.importMs + superstepsToPause * job.superstepMs,
      ];
    }
    if (this.waitsForLowerPriorities(job, stream)) {
      yield ["priority", `${name} waits, though it would fit without the jobs of lower priority`, leaseMs / 4];
    }
  }

  /** A job may be told that there is no room only if there would be none without the lower priorities either. */
  private waitsForLowerPriorities(job: Job, { allocation, demand }: JobStream): boolean {
    const holdsNone = allocation.containers.every(({ state }) => state === "GRANT_STATE_WAITING");
    if (!allocation.reason.includes("Free now") || !holdsNone || demand.isSuspect) return false;
    if (this.shares && !this.isPriorityStrict(job)) return false;
    const stays = ({ team, spec }: Job): boolean => team !== job.team || spec.priority >= job.spec.priority;
    let room = 0;
    for (const { call, report, plan } of this.workers.values()) {
      if (!call.isOpen || report.isDraining || report.isPod || this.mayBeResting(report.name)) continue;
      const staying = plan.filter(({ jobId }) => stays(this.cluster.jobWithId(jobId)));
      const free = (kind: "cores" | "memoryBytes"): number => report.capacity[kind] - sumOf(staying, kind);
      room += howManyFit(job.resources, { cores: free("cores"), memoryBytes: free("memoryBytes") });
    }
    return room >= demand.minimum;
  }

  /** False if a job of its team may have been promoted, or if room may be kept for another team's job that waits. */
  private isPriorityStrict({ team }: Job): boolean {
    if (team !== operator && this.cluster.teams.tuning.startsToPromote < Infinity) return false;
    const waits = ({ call, allocation }: JobStream): boolean =>
      call.isOpen && allocation.containers.some(({ state }) => state === "GRANT_STATE_WAITING");
    return ![...this.jobs].some(([other, stream]) => other.team !== team && waits(stream));
  }
}
