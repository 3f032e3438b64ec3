// The shell around the pure scheduler. It turns the streams of workers and application-masters, the clock and
// Kubernetes into events, and carries out the effects that come back.
import { LockstepError } from "../../base/errors.js";
import { coalesce } from "../../base/retry.js";
import { Notifier, onAbort } from "../../base/scope.js";
import { tickMs } from "../../cluster/failure-table.js";
import type { LeaseSession } from "../../cluster/lease.js";
import { records, unlessDamaged } from "../../cluster/records.js";
import type { Session } from "../../cluster/rpc/server.js";
import { znodes as paths } from "../../cluster/storage-layout.js";
import { warnSparingly } from "../../cluster/telemetry/logging.js";
import type { ZnodeClient } from "../../cluster/znode-client.js";
import type * as Proto from "../../proto/generated/index.js";
import type { TermContext } from "./context.js";
import type { PodScheduler } from "./pods/pod-provider.js";
import { whyInBacklog } from "./scheduler/backlog.js";
import { step, type Event } from "./scheduler/scheduler.js";
import { Scheduler, type Effect, type Team, type Worker } from "./scheduler/state.js";
import type { Teams } from "./teams/teams.js";

type WorkerStream = Session<"service", Proto.RegisterWorkerResponseInit>;
type OwnerStream = Session<"service", Proto.AllocateResponseInit>;

interface AllocatorContext extends TermContext {
  /** This leader's term. Every message to a worker or an application-master carries it. */
  readonly term: number;
  readonly session: LeaseSession;
  /** The job has left the backlog. */
  readonly onActivated: (jobId: string) => void;
  /** Hears why a job that runs lacks containers, or an empty text. */
  readonly onShortfall: (jobId: string, shortfall: string) => void;
  readonly ownerAddressOf: (jobId: string) => string | undefined;
  /** Removes the files that a process of an ended job may have left. It never rejects. */
  readonly cleanUp: (jobId: string) => Promise<void>;
}

/** The names of the last leader's workers, which a new leader waits for before it grants anything. */
export async function readKnownWorkers(znodes: ZnodeClient): Promise<readonly string[]> {
  return unlessDamaged(records.knownWorkers, (await znodes.get(paths.workers))?.data)?.workers ?? [];
}

export class Allocator {
  /** Asks for the workers' names to be written to the store, for the next leader. */
  readonly storeKnownWorkers: () => void;
  private readonly scheduler: Scheduler;
  private readonly podScheduler: PodScheduler;
  /** The scheduler's time. It begins at `start`, so the time that a leader takes to read its jobs costs no worker its lease. */
  private awakeMs = (): number => 0;
  /** The events from before `start`. */
  private early: Event[] | undefined = [];
  private knownTeams: Teams | undefined;
  private readonly workerStreams = new Map<string, WorkerStream>();
  private readonly ownerStreams = new Map<string, OwnerStream>();
  private readonly workerReports = new Notifier();

  constructor(
    private readonly context: AllocatorContext,
    private knownWorkers: readonly string[],
  ) {
    const { world, log, leaseMs, session, signal, tuning } = context;
    this.storeKnownWorkers = coalesce(world, signal, () => this.writeKnownWorkers(), warnSparingly(log));
    const pods = context.pods && { timeoutMs: context.pods.settings.timeoutMs, random: () => world.random.fraction() };
    const times = { overtakeMs: 4 * leaseMs, reclaimMs: 3 * leaseMs, restMs: 4 * leaseMs, promotionMs: 75 * leaseMs };
    this.scheduler = new Scheduler({ ...tuning, ...times, leaseMs, pods }, knownWorkers, 0);
    this.podScheduler = {
      signal,
      handle: (event) => this.handle(event),
      isWanted: (name) => this.scheduler.pods.has(name),
      isLeading: () => session.claim(paths.leader),
    };
  }

  get teams(): ReadonlyMap<string, Team> {
    return this.scheduler.teams;
  }

  /** Call it once every active job is known, since the Pods of any other job are deleted. */
  start(): void {
    const { world, leaseMs, session, signal, pods } = this.context;
    this.awakeMs = world.clock.awakeTime(tickMs(leaseMs), signal, (gapMs) =>
      this.handle({ kind: "tick", gapMs, isStoreAway: session.isStoreAway() }),
    );
    const early = this.early!;
    this.early = undefined;
    this.step([...this.changedQuotas(), ...early]);
    pods?.follow(this.podScheduler);
  }

  handle(event: Event): void {
    if (this.early) this.early.push(event);
    else this.step([...this.changedQuotas(), event]);
  }

  /** Gives the scheduler a teams' file that has changed, as the next event would. */
  followTeams(): void {
    this.step(this.changedQuotas());
  }

  whyInBacklog(jobId: string): string | undefined {
    return whyInBacklog(this.scheduler, jobId, this.awakeMs());
  }

  workers(): Worker[] {
    return [...this.scheduler.workers.values()];
  }

  /** True while a worker may still have a process of the job. */
  mayHaveProcesses(jobId: string): boolean {
    return this.scheduler.takeover !== undefined || this.workers().some(({ hostedJobs }) => hostedJobs.has(jobId));
  }

  /** Resolves once the worker reports the change. The worker remembers it, so it outlasts this leader. */
  async drain(name: string, shouldDrain: boolean): Promise<Worker> {
    const { world, leaseMs, term } = this.context;
    const { workers } = this.scheduler;
    this.workerStreams.get(name)?.send({ shouldDrain, term });
    const isSettled = (): boolean => !workers.has(name) || workers.get(name)!.isDraining === shouldDrain;
    await this.workerReports.waitUntil(isSettled, world.clock, leaseMs);
    if (!isSettled()) throw new LockstepError("conflict", `Worker ${name} does not answer, or is stopping.`);
    if (!workers.has(name)) throw new LockstepError("not-found", `There is no worker ${JSON.stringify(name)}.`);
    return workers.get(name)!;
  }

  /** Takes a worker's new stream, and returns the function that takes its reports. */
  attachWorker(stream: WorkerStream): (report: Proto.RegisterWorkerRequest) => void {
    let isFirst = true;
    return (report) => {
      if (isFirst) this.registerWorker(stream, report);
      this.handle({ kind: "worker-report", report, isFirst });
      isFirst = false;
      this.workerReports.notify();
    };
  }

  /** Takes the stream of a job's application-master. `onDetached` is called if it ends and no other has replaced it. */
  attachOwner(jobId: string, stream: OwnerStream, onDetached: () => void): void {
    replaceStream(this.ownerStreams, jobId, stream, onDetached);
    this.handle({ kind: "owner-registered", jobId });
  }

  private step(events: readonly Event[]): void {
    if (this.context.signal.aborted) return;
    for (const effect of step(this.scheduler, events, this.awakeMs())) this.perform(effect);
  }

  private changedQuotas(): Event[] {
    const teams = this.context.teams?.();
    if (!teams || teams === this.knownTeams) return [];
    this.knownTeams = teams;
    return [{ kind: "quotas", quotas: teams.byName }];
  }

  private registerWorker(stream: WorkerStream, { name, startedAtMs, capacity }: Proto.RegisterWorkerRequest): void {
    if (this.workerStreams.has(name) && (this.scheduler.workers.get(name)?.startedAtMs ?? 0) > startedAtMs) {
      throw new LockstepError("already-exists", `A worker that started later has taken the name ${name}.`);
    }
    replaceStream(this.workerStreams, name, stream, () => this.handle({ kind: "worker-disconnected", worker: name }));
    this.context.log.info({ worker: name, ...capacity }, "A worker has registered.");
  }

  private async writeKnownWorkers(): Promise<void> {
    const { znodes } = this.context;
    await znodes.ensure(paths.workers);
    const data = records.knownWorkers.encode({ workers: [...this.knownWorkers] });
    await znodes.transact([{ kind: "OPERATION_KIND_SET", path: paths.workers, data }]);
  }

  private perform(effect: Effect): void {
    const { term, log, pods, cleanUp, onActivated, onShortfall, ownerAddressOf } = this.context;
    switch (effect.kind) {
      case "plan": {
        const containers = effect.containers.map((each) => ({ ...each, ownerAddress: ownerAddressOf(each.jobId) }));
        return this.workerStreams.get(effect.worker)?.send({ containers, term });
      }
      case "activated":
        return onActivated(effect.jobId);
      case "allocation":
        onShortfall(effect.jobId, effect.shortfall);
        return this.ownerStreams.get(effect.jobId)?.send({ ...effect.allocation, term });
      case "known-workers":
        this.knownWorkers = effect.workers;
        return this.storeKnownWorkers();
      case "clean-up":
        return void cleanUp(effect.jobId);
      case "create-pod":
        return pods!.create(effect.pod, this.podScheduler);
      case "delete-pod":
        return pods!.delete(effect.name, this.podScheduler);
      case "worker-lost": {
        log.warn({ worker: effect.worker }, "A worker was silent for its whole lease. Its containers are lost.");
        const stream = this.workerStreams.get(effect.worker);
        this.workerStreams.delete(effect.worker);
        return stream?.end(new LockstepError("unavailable", "The worker's lease has ended."));
      }
    }
  }
}

/** Makes `stream` the one for `key`, and ends the one before. `onEnded` is called if it ends while it is still the one. */
function replaceStream<Stream extends WorkerStream | OwnerStream>(
  streams: Map<string, Stream>,
  key: string,
  stream: Stream,
  onEnded: () => void,
): void {
  const old = streams.get(key);
  streams.set(key, stream);
  old?.end(new LockstepError("unavailable", "A newer stream has taken this one's place."));
  onAbort(stream.signal, () => {
    if (streams.get(key) !== stream) return;
    streams.delete(key);
    onEnded();
  });
}
