import type * as Proto from "../../../proto/generated/index.js";
import { createScheduler, step, type Event } from "../../../services/resource-manager/scheduler/scheduler.js";
import type { Effect, Scheduler } from "../../../services/resource-manager/scheduler/state.js";
import type { Reply } from "../engine/link.js";
import type { Scope } from "../engine/scope.js";
import type { StreamEnd } from "../engine/stream.js";
import { leaseMs } from "../engine/timers.js";
import type { Final, Job } from "../job.js";
import type { ResourceManager } from "./resource-manager.js";

export type AllocateUp = { demand?: Proto.Demand; statusReport?: Proto.StatusReport };
export type Owner = { lease: string; adoption: number };
export type Plan = { term: number; containers: Proto.WorkerContainer[] };
type OwnerStream = StreamEnd<Proto.AllocateResponse, AllocateUp>;
type WorkerStream = StreamEnd<Plan, Proto.RegisterWorkerRequest>;

/** One leader's time: capacity.ts, resource-service.ts and job-registry.ts, around the real scheduler. */
export class Term {
  readonly scheduler: Scheduler;
  /** Each job's `reason`, as its owner last gave it. */
  readonly active = new Map<Job, string>();
  readonly owners = new Map<string, OwnerStream>();
  private readonly workers = new Map<string, WorkerStream>();
  private readonly adoptions = new Map<Job, number>();
  private readonly number: number;
  private readonly now: () => number;

  /** @param mirror Asks for the store to be brought in line with `roster` and `active`. */
  constructor(
    private readonly leader: ResourceManager,
    readonly scope: Scope,
    public roster: readonly string[],
    private readonly mirror: () => void,
  ) {
    this.number = ++leader.world.terms;
    this.now = leader.awakeClock(scope, (gapMs) =>
      this.handle({ kind: "tick", gapMs, isStoreAway: leader.isStoreAway }),
    );
    leader.every(leaseMs / 2, scope, () => this.isLatest(leader.world.terms));
    const options = { leaseMs, overtakeMs: 4 * leaseMs, reclaimMs: 3 * leaseMs, restMs: 4 * leaseMs };
    this.scheduler = createScheduler(options, roster, this.now());
    // A leader that has not yet learnt of its own fall may still accept a job, or end one.
    const loadActiveJobs = (): void => {
      for (const job of leader.world.jobs) if (this.find(job) && job.final) this.end(job, job.final);
    };
    loadActiveJobs();
    leader.every(leaseMs, scope, loadActiveJobs);
  }

  /** Ends this term if `heardOf` is a later one. */
  private isLatest(heardOf: number): boolean {
    if (heardOf <= this.number) return true;
    this.leader.say?.(`hears of term ${heardOf}, and steps down`);
    this.leader.world.reach("leader outranked");
    this.scope.close();
    return false;
  }

  /** Takes the job on from storage if need be, and says whether it is active. */
  find(job: Job): boolean {
    if (job.isSubmitted && !job.final && !this.active.has(job)) {
      this.active.set(job, "");
      this.handle({ kind: "job-accepted", jobId: job.id, priority: job.spec.priority, submittedAtMs: job.submitAtMs });
      this.leader.after(0, this.mirror);
    }
    return this.active.has(job);
  }

  end(job: Job, final: Final): void {
    if (!job.final) {
      this.leader.say?.(`ends ${job.id}: ${final.state} ${final.error ?? ""}`);
      job.referee.checkFinal((job.final = final));
    }
    this.handle({ kind: "job-ended", jobId: job.id });
    this.active.delete(job);
    this.mirror();
  }

  registerWorker(stream: WorkerStream): void {
    this.scope.onClose(() => stream.end());
    let isFirst = true;
    stream.received = (report) => {
      const { name } = report;
      if (!this.isLatest(report.term)) return;
      if (isFirst) {
        const old = this.workers.get(name);
        if (old && this.scheduler.workers.get(name)!.startedAtMs > report.startedAtMs) return stream.end("conflict");
        this.workers.set(name, stream);
        old?.end();
        stream.ended = () => {
          if (this.workers.get(name) !== stream) return;
          this.workers.delete(name);
          this.handle({ kind: "worker-disconnected", worker: name });
        };
      }
      this.handle({ kind: "worker-report", report, isFirst });
      isFirst = false;
    };
  }

  allocate(job: Job, owner: Owner, heardOf: number, stream: OwnerStream): void {
    this.scope.onClose(() => stream.end());
    if (!this.isLatest(heardOf)) return;
    const early: AllocateUp[] = [];
    stream.received = (request) => void early.push(request);
    this.checkOwner(job, owner, (outcome) => {
      if (typeof outcome === "string") return stream.end(outcome);
      if (!stream.isOpen) return;
      const old = this.owners.get(job.id);
      this.owners.set(job.id, stream);
      old?.end();
      stream.ended = () => this.owners.get(job.id) === stream && this.owners.delete(job.id);
      this.handle({ kind: "registered", jobId: job.id });
      stream.received = ({ demand, statusReport }) => {
        if (!this.active.has(job)) return;
        if (demand) this.handle({ kind: "demand", jobId: job.id, demand });
        if (statusReport) this.active.set(job, statusReport.reason);
      };
      for (const request of early) stream.received(request);
    });
  }

  finishJob(job: Job, owner: Owner, final: Final, reply: Reply<void>): void {
    this.checkOwner(job, owner, (outcome) => {
      if (!this.scope.isOpen) return reply("unavailable");
      if (typeof outcome !== "string") this.end(job, final);
      reply(outcome === "not-found" ? { value: undefined } : outcome);
    });
  }

  private checkOwner(job: Job, { lease, adoption }: Owner, reply: Reply<void>): void {
    if (!this.find(job)) return reply("not-found");
    this.leader.useStore(
      (store) => store.holders.get(job.id)?.lease === lease,
      (outcome) => {
        if (typeof outcome === "string") return reply(outcome);
        if (adoption < (this.adoptions.get(job) ?? 0)) return reply("already-exists");
        if (!outcome.value) return reply("conflict");
        this.adoptions.set(job, adoption);
        reply({ value: undefined });
      },
    );
  }

  private handle(event: Event): void {
    if (!this.scope.isOpen) return;
    for (const effect of step(this.scheduler, event, this.now())) this.perform(effect);
  }

  private perform(effect: Effect): void {
    const { referee } = this.leader.world;
    switch (effect.kind) {
      case "plan":
        if (effect.containers.length > 0) this.leader.world.noteDelicateMoment();
        referee.checkPlan(this.scheduler, effect.worker, effect.containers);
        return this.workers.get(effect.worker)?.send({ term: this.number, containers: effect.containers });
      case "allocation":
        referee.checkAllocation(this.scheduler, effect.jobId, effect.allocation, this.now());
        return this.owners.get(effect.jobId)?.send({ ...effect.allocation, term: this.number });
      case "roster":
        this.roster = effect.workers;
        return this.mirror();
      case "worker-lost": {
        this.leader.say?.(`gives up on ${effect.worker}`);
        this.leader.world.reach("worker lost");
        const stream = this.workers.get(effect.worker);
        this.workers.delete(effect.worker);
        return stream?.end();
      }
      case "sweep":
    }
  }
}
