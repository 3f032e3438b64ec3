import type { Logger } from "pino";
import type {
  AllocateResponseInit,
  RegisterWorkerRequest,
  RegisterWorkerResponseInit,
} from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import { tickMs } from "../common/clock.js";
import type { Session } from "../common/rpc-server.js";
import { Notifier, onAbort } from "../../base/scope.js";
import type { PodProvider, PodTerm } from "./pods/pod-provider.js";
import { createScheduler, step, type Event } from "./scheduler/scheduler.js";
import type { Effect, Scheduler, Worker } from "./scheduler/state.js";
import type { Timers } from "../../base/retry.js";

type WorkerStream = Session<"service", RegisterWorkerResponseInit>;
type OwnerStream = Session<"service", AllocateResponseInit>;

export interface CapacityContext {
  readonly world: Timers;
  /** This leader's. Every message to a worker or an application-master carries it. */
  readonly term: number;
  readonly leaseMs: number;
  readonly log: Logger;
  /** Aborts when this replica stops leading. */
  readonly signal: AbortSignal;
  readonly storeRoster: (workers: string[]) => void;
  readonly sweep: (jobId: string) => void;
  readonly pods: PodProvider | undefined;
  readonly isStoreAway: () => boolean;
  readonly isLeading: PodTerm["isLeading"];
}

const replaced = (): LockstepError => new LockstepError("unavailable", "A newer stream has taken this one's place.");

/** Connects the scheduler to the streams of workers and application-masters, and to Kubernetes. */
export class Capacity {
  private readonly scheduler: Scheduler;
  private readonly podTerm: PodTerm;
  private readonly now: () => number;
  private readonly workers = new Map<string, WorkerStream>();
  private readonly reports = new Notifier();
  private readonly owners = new Map<string, OwnerStream>();

  constructor(
    private readonly context: CapacityContext,
    roster: readonly string[],
  ) {
    const { world, leaseMs, signal, isLeading } = context;
    const pods = context.pods && { timeoutMs: context.pods.settings.timeoutMs, random: () => world.random.fraction() };
    this.now = world.clock.awakeTime(tickMs(leaseMs), signal, (gapMs) =>
      this.handle({ kind: "tick", gapMs, isStoreAway: context.isStoreAway() }),
    );
    this.scheduler = createScheduler(
      { leaseMs, overtakeMs: 4 * leaseMs, reclaimMs: 3 * leaseMs, restMs: 4 * leaseMs, pods },
      roster,
      this.now(),
    );
    const isWanted = (name: string): boolean => this.scheduler.pods.has(name);
    this.podTerm = { signal, isLeading, isWanted, handle: (event) => this.handle(event) };
  }

  /** Call it once every active job is known, since the Pods of any other are deleted. */
  followPods(): void {
    this.context.pods?.follow(this.podTerm);
  }

  handle(event: Event): void {
    if (this.context.signal.aborted) return;
    for (const effect of step(this.scheduler, event, this.now())) this.perform(effect);
  }

  registered(): Worker[] {
    return [...this.scheduler.workers.values()];
  }

  /** True while a worker may still have a process of the job. */
  hosts(jobId: string): boolean {
    return this.scheduler.settling !== undefined || this.registered().some(({ hostedJobs }) => hostedJobs.has(jobId));
  }

  /** Resolves once the worker's own report says so, which is how the order outlasts this leader. */
  async drain(name: string, shouldDrain: boolean): Promise<Worker> {
    const deadline = new AbortController();
    const overdue = deadline.signal;
    const cancelDeadline = this.context.world.clock.after(this.context.leaseMs, () => deadline.abort());
    this.workers.get(name)?.send({ shouldDrain, term: this.context.term });
    try {
      for (;;) {
        const worker = this.scheduler.workers.get(name);
        if (!worker) throw new LockstepError("not-found", `There is no worker ${JSON.stringify(name)}.`);
        if (worker.isDraining === shouldDrain) return worker;
        if (overdue.aborted) throw new LockstepError("conflict", `Worker ${name} does not answer, or is stopping.`);
        await this.reports.changed(overdue);
      }
    } finally {
      cancelDeadline();
    }
  }

  /** Returns the function that takes the worker's reports. */
  attachWorker(stream: WorkerStream): (report: RegisterWorkerRequest) => void {
    let isRegistered = false;
    return (report) => {
      const { name, startedAtMs } = report;
      const isFirst = !isRegistered;
      if (isFirst) {
        if (this.workers.has(name) && (this.scheduler.workers.get(name)?.startedAtMs ?? 0) > startedAtMs) {
          throw new LockstepError("already-exists", `A worker that started later has taken the name ${name}.`);
        }
        const old = this.workers.get(name);
        this.workers.set(name, stream);
        old?.end(replaced());
        onAbort(stream.signal, () => {
          if (this.workers.get(name) !== stream) return;
          this.workers.delete(name);
          this.handle({ kind: "worker-disconnected", worker: name });
        });
        this.context.log.info({ worker: name, ...report.capacity }, "A worker has registered.");
        isRegistered = true;
      }
      this.handle({ kind: "worker-report", report, isFirst });
      this.reports.notify();
    };
  }

  /** `detached` is called if the stream ends and no other has taken its place. */
  attachOwner(jobId: string, stream: OwnerStream, detached: () => void): void {
    const old = this.owners.get(jobId);
    this.owners.set(jobId, stream);
    old?.end(replaced());
    onAbort(stream.signal, () => {
      if (this.owners.get(jobId) !== stream) return;
      this.owners.delete(jobId);
      detached();
    });
    this.handle({ kind: "registered", jobId });
  }

  private perform(effect: Effect): void {
    const { term } = this.context;
    switch (effect.kind) {
      case "plan":
        return this.workers.get(effect.worker)?.send({ containers: effect.containers, term });
      case "allocation":
        return this.owners.get(effect.jobId)?.send({ ...effect.allocation, term });
      case "roster":
        return this.context.storeRoster(effect.workers);
      case "sweep":
        return this.context.sweep(effect.jobId);
      case "create-pod":
        return this.context.pods!.create(effect.pod, this.podTerm);
      case "delete-pod":
        return this.context.pods!.delete(effect.name, this.podTerm);
      case "worker-lost": {
        this.context.log.warn(
          { worker: effect.worker },
          "A worker was silent for its whole lease. Its containers are lost.",
        );
        const stream = this.workers.get(effect.worker);
        this.workers.delete(effect.worker);
        return stream?.end(new LockstepError("unavailable", "The worker's lease has ended."));
      }
    }
  }
}
