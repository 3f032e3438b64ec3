// The shell of a job that runs in supersteps. It adds the sync-barrier's epochs and the containers' tasks to the driver.
import { hasCode, messageOf } from "../../../base/errors.js";
import { keepTrying } from "../../../base/retry.js";
import { childScope } from "../../../base/scope.js";
import { launchTimeoutMs } from "../../../cluster/failure-table.js";
import { layoutOf } from "../../../cluster/layout.js";
import { records } from "../../../cluster/records.js";
import { splitInput, type Slice } from "../../../io/input/files/split.js";
import type { AttachRequest, Epoch, Layout } from "../../../proto/generated/index.js";
import { barrierService } from "../../../proto/schema.js";
import { isGranted } from "../allocation.js";
import { Driver, type Adoption, type DriverContext } from "../driver.js";
import { adoptJob, step } from "./lifecycle.js";
import { containersOf, type Effect, type Event, type SuperstepJob } from "./state.js";

/** Reconciling goes over all containers. In a large job it waits for more reports, so that it takes a small share of the time. */
const containersPerPauseMs = 50;

/** What the tasks of one epoch have in common, which is worked out once. */
interface SharedPart {
  /** Encoded, and without its placements. */
  readonly shortEpoch: Buffer;
  readonly layout: Layout;
  /** Each container's index among the placements. */
  readonly indexes: ReadonlyMap<string, number>;
}

export class LifecycleDriver extends Driver<Event, Effect> {
  private readonly job: SuperstepJob;
  /** The input of each partition. */
  private readonly slices: Slice[][];
  /** The scope of the stream on which the sync-barrier reports the current epoch. */
  private epochScope = childScope();
  private readonly sharedParts = new WeakMap<Epoch, SharedPart>();

  constructor(context: DriverContext, adoption: Adoption) {
    super(context, adoption);
    const { submission, storedEpoch, storedProfile } = adoption;
    const settings = {
      ...this.settings,
      adoption: adoption.number,
      recordedEpochs: storedProfile?.epochs.at(-1)?.number ?? 0,
      launchTimeoutMs: launchTimeoutMs(context.leaseMs),
    };
    this.slices = splitInput(submission.inputs, submission.spec.partitions);
    const [job, effects] = adoptJob(settings, storedEpoch);
    this.job = job;
    this.log.info(storedEpoch ? `Adopted the job in epoch ${storedEpoch.number}.` : "Took on the job.");
    for (const effect of effects) this.perform(effect);
  }

  protected receiveReports(container: string): (report: AttachRequest) => void {
    let isFirst = true;
    return ({ timings, ...report }) => {
      if (timings && report.epochId === this.job.epoch?.record.id) {
        this.context.jobMetrics.addTimings(timings);
        this.recorder.note((profiler) => profiler.addTimings(timings));
      }
      this.handle({ kind: "report", container, report: { ...report, timings: null }, isFirst });
      isFirst = false;
    };
  }

  protected step(event: Event, nowMs: number): Effect[] {
    return step(this.job, event, nowMs);
  }

  protected perform(effect: Effect): void {
    switch (effect.kind) {
      case "demand":
      case "dismiss":
        return this.performCommon(effect);
      case "status-report":
        this.recordQueueing();
        this.recordWorkers();
        return this.performCommon(effect);
      case "open-epoch":
        this.recorder.note((profiler, nowMs) => profiler.epochBegan(effect.epoch, effect.follow, nowMs));
        this.recordWorkers();
        return void this.watchEpoch(effect.epoch, effect.follow);
      case "task": {
        const { container, partitions, reached, shouldPause } = effect;
        const { shortEpoch, layout, indexes } = this.sharedPartOf(effect.epoch);
        const isMaster = container === effect.epoch.master;
        const task = {
          epoch: isMaster ? records.epoch.encode(effect.epoch) : shortEpoch,
          layout,
          index: indexes.get(container)!,
          inputs: partitions.map((partition) => ({ partition, slices: this.slices[partition] })),
          crashes: isMaster ? this.job.crashes : [],
          reached,
          shouldPause,
        };
        return this.sendToContainer(container, { task });
      }
      case "epoch-ended": {
        const { epoch, cause, isPlanned, preemptedFor } = effect;
        this.context.jobMetrics.epochEnded(isPlanned);
        this.recorder.note((profiler, nowMs) =>
          profiler.epochEnded(epoch.number, cause, !isPlanned, nowMs, preemptedFor),
        );
        return this.log.warn({ epoch: epoch.number }, `${cause} The job goes on from its last commit.`);
      }
      case "reconcile": {
        const { clock } = this.context.world;
        const pauseMs = Math.floor(this.job.containers.size / containersPerPauseMs);
        return pauseMs === 0
          ? clock.soon(() => this.handle(effect))
          : void clock.after(pauseMs, () => this.handle(effect));
      }
      case "superseded":
        return this.adoption.superseded();
      case "finish":
        return void this.recorder
          .finish(effect.finalState.state === "JOB_STATE_SUCCEEDED")
          .then(() => this.finishJob({ ...effect.finalState, statusReport: effect.statusReport }));
    }
  }

  private sharedPartOf(epoch: Epoch): SharedPart {
    const part = this.sharedParts.get(epoch) ?? {
      shortEpoch: records.epoch.encode({ ...epoch, placements: [] }),
      layout: layoutOf(epoch),
      indexes: new Map(epoch.placements.map(({ containerId }, index) => [containerId, index])),
    };
    this.sharedParts.set(epoch, part);
    return part;
  }

  private recordWorkers(): void {
    this.recorder.note((profiler) => profiler.nameWorkers((id) => this.job.containers.get(id)?.worker));
  }

  /** A job that has just lost its containers does not count as queued unless the resource-manager says why it waits. */
  private recordQueueing(): void {
    if (this.job.epoch) return;
    const hasRoom = containersOf(this.job, isGranted).length > 0;
    if (hasRoom || this.job.allocation.latest?.reason)
      this.recorder.note((profiler, nowMs) => profiler.noteRoom(hasRoom, nowMs));
  }

  /** Opens an epoch on any sync-barrier, or with `follow` rejoins it on the one that has it, and passes on its status. */
  private async watchEpoch(epoch: Epoch, follow: boolean): Promise<void> {
    const { world, syncBarrier, leaseSession, credentials, leaseMs } = this.context;
    const { jobId, traceparent } = this.adoption.submission;
    const epochId = epoch.id;
    this.epochScope.abort();
    this.epochScope = childScope(this.adoption.signal);
    const { signal } = this.epochScope;
    const directLink = follow
      ? world.transport.link({ peer: "the sync-barrier", addresses: [epoch.barrierAddress], credentials, leaseMs })
      : undefined;
    const request = { jobId, lease: leaseSession.lease, epoch, follow, traceparent };
    // No container hears of an epoch before it has opened, so until then it can be tried again on any replica.
    let openAt = follow ? epoch.barrierAddress : undefined;
    const watch = async (): Promise<void> => {
      const { token } = credentials;
      try {
        for await (const status of (directLink ?? syncBarrier).stream(barrierService.OpenEpoch, request, signal)) {
          openAt = status.barrierAddress;
          this.handle({ kind: "barrier-status", epochId, status });
        }
      } catch (error) {
        if (hasCode(error, "already-exists")) return this.adoption.superseded();
        if (openAt === undefined) throw error;
        if (token === credentials.token) return this.handle({ kind: "barrier-lost", epochId, cause: messageOf(error) });
        // A stream ends when its token is withdrawn, which says nothing about the epoch. That is still open on its replica.
        if (!signal.aborted) void this.watchEpoch({ ...epoch, barrierAddress: openAt }, true);
      }
    };
    await keepTrying(world, signal, watch, (error) =>
      this.handle({ kind: "barrier-not-ready", epochId, cause: messageOf(error) }),
    );
    directLink?.close();
  }
}
