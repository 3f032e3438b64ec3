// The checks see what an outsider could: calls, the store, storage, the jobs' own calls, and processes that start and
// end. This file keeps the verdict, knows which faults excuse what, and passes what it sees to each job's referee.
import { records } from "../../../cluster/records.js";
import { znodes } from "../../../cluster/storage-layout.js";
import { traceIdOf, type SpanRecord } from "../../../cluster/telemetry/spans.js";
import { barrierService, resourceService, taskService, znodeService } from "../../../proto/schema.js";
import type { Cluster } from "../cluster.js";
import type { Call } from "../world/call.js";
import type { StoredFile } from "../world/storage.js";
import { leaseMs } from "../world/timeline.js";
import { GrantReferee } from "./grant-referee.js";
import { TeamReferee } from "./team-referee.js";

/** The promises that a seed can break. */
export type Check =
  | "one owner"
  | "capacity"
  | "priority"
  | "ceiling"
  | "guarantee"
  | "only loans are taken"
  | "team limits"
  | "teams apart"
  | "whole listings"
  | "each end once"
  | "size"
  | "authority"
  | "one final state"
  | "true final state"
  | "same bits"
  | "whole commits"
  | "barriers"
  | "chains"
  | "survivors keep their data"
  | "no needless kill"
  | "no repeated superstep"
  | "a reason to wait"
  | "telemetry"
  | "nothing left"
  | "an end"
  | "no exception";

export class Referee {
  /** The first promise that was broken. */
  failure: string | undefined;
  /** True while there has been no fault but drains and cancels. */
  isCalm = true;
  /** How many faults have struck so far. */
  faults = 0;
  /** For how long storage, or a part of it, has been in trouble so far. */
  storageTroubleMs = 0;
  /** True once a fault may have made a superstep pass its deadline. */
  hasHeldUpSupersteps = false;
  /** When the last fault so far is over. */
  faultsEndAtMs = 0;
  readonly grants: GrantReferee;
  readonly teams: TeamReferee | undefined;
  private excusedUntilMs = 0;

  constructor(
    private readonly cluster: Cluster,
    hasTeams: boolean,
  ) {
    this.grants = new GrantReferee(cluster, hasTeams);
    this.teams = hasTeams ? new TeamReferee(cluster) : undefined;
    this.watchEpochs();
    this.watchContainers();
    this.watchRoles();
    cluster.storage.writeListeners.push((path, file) => this.checkWrite(path, file));
    cluster.store.onEdit = (edit) => {
      const listed = edit.kind === "put" && cluster.jobWithId(edit.path.split("/")[2]);
      if (listed) cluster.chains.checkZnode(listed);
      const job = edit.kind === "put" && edit.data.length > 0 && cluster.jobWithId(edit.path.split("/")[2]);
      if (!job) return;
      if (edit.path === znodes.commit(job.id)) job.referee.checkCommit(records.commit.decode(edit.data));
      if (edit.path === znodes.epoch(job.id)) job.referee.checkFence(records.epoch.decode(edit.data));
    };
  }

  /** It does not throw, since the shipped code that the checks run inside would catch that. */
  fail(check: Check, details: string): void {
    if (this.failure) return;
    this.failure = `[${check}] ${details}`;
    this.cluster.transcript.say?.("REFEREE", this.failure);
  }

  /** True while a sound container may look dead through no fault of Lockstep's. */
  get hasExcuse(): boolean {
    return this.cluster.timeline.nowMs < this.excusedUntilMs;
  }

  /** A fault is felt until every lease and launch that it touched has run out. */
  get isDisturbed(): boolean {
    return !this.isCalm && this.cluster.timeline.nowMs < this.faultsEndAtMs + 4 * leaseMs;
  }

  /** A verdict can take a while to reach its container, so an excuse outlasts its cause. */
  excuse(forMs: number): void {
    this.hasHeldUpSupersteps = true;
    this.noteDisturbance(forMs);
    this.excusedUntilMs = Math.max(this.excusedUntilMs, this.cluster.timeline.nowMs + forMs + 3 * leaseMs);
  }

  /** Something other than a drain or a cancel has struck, and goes on for `forMs`. */
  noteDisturbance(forMs: number): void {
    this.isCalm = false;
    this.faultsEndAtMs = Math.max(this.faultsEndAtMs, this.cluster.timeline.nowMs + forMs);
  }

  checkSpan({ name, parent, identity, startMs, endMs = startMs }: SpanRecord): void {
    const job = this.cluster.jobs.find(({ referee }) => referee.traceId === traceIdOf(identity ?? parent));
    if (!job || !(startMs <= endMs))
      return this.fail("telemetry", `The span "${name}" is in no job's trace, or ends before it starts.`);
    job.referee.hasRootSpan ||= name === "job";
  }

  /** Makes the checks that are about what lasts. */
  look(): void {
    for (const job of this.cluster.jobs) job.referee.checkSilence();
    this.grants.look();
  }

  private checkWrite(path: string, file: StoredFile): void {
    const [, id, name] = /^\/storage\/jobs\/([^/]+)\/(submission|resolved|verdict|final)$/.exec(path) ?? [];
    if (!name) return;
    if (this.cluster.storage.files.has(path)) this.fail("one final state", `${path} is written again.`);
    if (name === "verdict") return this.cluster.jobWithId(id).referee.noteEnding();
    if (name === "final") return this.cluster.jobWithId(id).referee.checkFinal(records.final.decode(file.bytes));
    const submission = records.submission.decode(file.bytes);
    const job = this.cluster.jobs.find(
      ({ name }) => name === submission.spec.name + "r".repeat(submission.resumes.length),
    );
    job.id = id;
    job.spec = submission.spec;
    job.queuedAtMs = Math.max(submission.submittedAtMs, submission.waitedUntilMs);
    if (name === "submission") this.teams?.checkAcceptance(job);
    this.cluster.chains.checkStored(job, submission);
    job.referee.traceId = traceIdOf(submission.traceparent);
  }

  /** The container that makes a call. */
  private callerOf({ client }: Call) {
    for (const container of this.cluster.containers) if (container.process === client.main) return container;
    return undefined;
  }

  private watchEpochs(): void {
    const { wiretap, transcript } = this.cluster;
    wiretap.on(barrierService.OpenEpoch, () => {
      let request;
      let isOpen = false;
      const job = () => this.cluster.jobWithId(request.jobId);
      return {
        requestSent(sent) {
          request = sent;
          if (!request.follow) job().referee.checkPlacement(request.epoch);
        },
        responseSent({ superstep, reached }) {
          if (isOpen) return;
          isOpen = true;
          if (!request.follow) job().referee.checkOpening(request.epoch, reached);
          else if (superstep >= 0) transcript.reach("running epoch adopted");
        },
        ended(error) {
          if (error?.code === "already-exists") transcript.reach("owner outranked");
          if (error && isOpen && !job().final) transcript.reach("barrier lost");
        },
      };
    });
    const refusal = (error): void => {
      if (error?.message.includes("not the job's current one")) transcript.reach("stale epoch refused by the store");
    };
    wiretap.on(barrierService.PutCommit, () => ({ ended: refusal }));
    wiretap.on(barrierService.GetCommit, () => ({
      responseArrived: ({ commit }) => commit.length > 0 && transcript.reach("resumed from a commit"),
      ended: refusal,
    }));
    wiretap.on(resourceService.FinishJob, () => ({
      requestSent: ({ jobId, adoption }) => this.cluster.jobWithId(jobId).referee.noteFinish(adoption),
      requestArrived: ({ jobId }) => this.cluster.jobWithId(jobId).referee.noteEnding(),
    }));
  }

  private watchContainers(): void {
    const { wiretap, transcript } = this.cluster;
    wiretap.on(taskService.Attach, (call) => {
      const container = this.callerOf(call);
      return {
        responseSent({ task, dismissal }) {
          if (task) container?.job.referee.checkTask(task);
          if (dismissal && this.hasExcuse) container?.job.referee.forfeit(container.id);
        },
        responseArrived: ({ task }) => task && container?.job.referee.noteTask(container, task),
      };
    });
    wiretap.on(barrierService.Sync, (call) => {
      const container = this.callerOf(call);
      let epochId: string;
      return {
        requestSent({ join, arrival }) {
          if (join) epochId = join.epochId;
          if (!arrival || !container) return;
          container.job.referee.noteArrival(container, epochId, arrival.superstep);
          if (arrival.superstep >= 0)
            transcript.reach(call.socket.isFramed ? "arrival in frames" : "arrival over gRPC");
          if (call.client.parent) transcript.reach("job thread drives its supersteps");
        },
        responseSent: ({ delivery }) => delivery && container?.job.referee.noteDelivery(epochId),
      };
    });
  }

  private watchRoles(): void {
    const { wiretap, transcript } = this.cluster;
    wiretap.on(znodeService.RenewLease, () => ({
      responseArrived: ({ isAlive }) => isAlive || transcript.reach("lost lease"),
    }));
    wiretap.on(znodeService.GetZnode, () => {
      let path: string;
      return {
        requestSent: (request) => (path = request.path),
        responseArrived: ({ znode }) => path === znodes.workers && this.noteTerm(znode),
      };
    });
  }

  /** A new leader cannot wait for a worker whose registration the store never got, or has forgotten. */
  private noteTerm(znode): void {
    const known = znode?.data.length ? records.knownWorkers.decode(znode.data).workers : [];
    if (this.cluster.assigned.length > 0) this.cluster.transcript.reach("new leader over running containers");
    for (const [name, { plan }] of this.grants.workers) {
      if (known.includes(name)) continue;
      for (const { jobId, containerId } of plan) this.cluster.jobWithId(jobId).referee.forfeit(containerId);
    }
  }
}
