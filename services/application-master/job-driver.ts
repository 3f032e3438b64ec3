import type { Logger } from "pino";
import type * as Proto from "../../proto/generated/index.js";
import { barrierService } from "../../proto/schema.js";
import { hasCode, messageOf } from "../../sdk/errors.js";
import { splitInput, type Slice } from "../../sdk/input/split.js";
import type { Link } from "../../sdk/rpc/transport.js";
import { tickMs } from "../common/clock.js";
import { jobLogger } from "../common/logging.js";
import type { KeptProfile, Submission } from "../common/records.js";
import { childScope } from "../../base/scope.js";
import type { ServiceOptions } from "../common/service.js";
import { JobLinks, type Driver, type LinksContext, type Stream } from "./job-links.js";
import { adoptJob, step, type Event } from "./life/job-life.js";
import type { Effect, JobLife } from "./life/state.js";
import type { JobMetrics } from "./metrics.js";
import { Recorder, type RecorderContext } from "./profile/recorder.js";
import { keepTrying } from "../../base/retry.js";

export interface DriverContext
  extends LinksContext, RecorderContext, Pick<ServiceOptions, "leaseMs" | "log" | "credentials"> {
  readonly world: ServiceOptions["world"];
  readonly jobMetrics: JobMetrics;
  readonly syncBarrier: Link;
}

/** What an earlier owner has left. */
export interface Inheritance {
  readonly epoch: Proto.Epoch | undefined;
  readonly profile: KeptProfile | undefined;
}

/** Connects one job's life to the resource-manager, the sync-barrier and its containers, until `signal` aborts. */
export class JobDriver implements Driver {
  private readonly life: JobLife;
  private readonly now: () => number;
  private readonly log: Logger;
  private readonly recorder: Recorder;
  private readonly slices: Slice[][];
  private readonly links: JobLinks;
  private following = childScope();

  constructor(
    private readonly context: DriverContext,
    private readonly submission: Submission,
    { epoch: stored, profile }: Inheritance,
    private readonly signal: AbortSignal,
  ) {
    const { world, leaseMs, leaseSession, adoption } = context;
    const { spec, submittedAtMs, inputs } = submission;
    this.log = jobLogger(context.log, submission);
    this.links = new JobLinks(context, submission.jobId, this.log, signal);
    this.recorder = new Recorder(context, submission, profile, this.log, signal);
    this.slices = splitInput(inputs, spec.partitions);
    this.now = world.clock.awakeTime(tickMs(leaseMs), signal, () =>
      this.handle({ kind: "tick", unixMs: world.clock.unixMs(), isStoreAway: leaseSession.isStoreAway() }),
    );
    const recordedEpochs = profile?.epochs.at(-1)?.number ?? 0;
    const launchTimeoutMs = Math.max(3 * leaseMs, 15_000);
    const [life, effects] = adoptJob(
      {
        spec,
        submittedAtMs,
        adoption: adoption.number,
        recordedEpochs,
        leaseMs,
        launchTimeoutMs,
        nonce: () => world.random.hex(3),
      },
      stored,
      this.now(),
    );
    this.life = life;
    this.log.info(stored ? `Adopted the job in epoch ${stored.number}.` : "Took on the job.");
    for (const effect of effects) this.perform(effect);
    this.links.connect((event) => this.handle(event));
  }

  attach(stream: Stream): (report: Proto.AttachRequest) => void {
    const container = this.links.admit(stream);
    let reports = 0;
    return ({ timings, ...report }) => {
      if (timings && report.epochId === this.life.epoch?.record.id) {
        this.context.jobMetrics.measured(timings);
        this.recorder.note((record) => record.addTimings(timings));
      }
      this.handle({ kind: "report", container, report: { ...report, timings: null }, isFirst: reports++ === 0 });
    };
  }

  private handle(event: Event): void {
    if (this.signal.aborted) return;
    for (const effect of step(this.life, event, this.now())) this.perform(effect);
  }

  private perform(effect: Effect): void {
    switch (effect.kind) {
      case "demand":
        return this.links.tellResourceManager({ demand: effect.demand });
      case "statusReport":
        this.noteRoom();
        this.nameWorkers();
        return this.links.tellResourceManager({ statusReport: effect.statusReport });
      case "open-epoch":
        this.recorder.note((record, nowMs) => record.epochBegan(effect.epoch, effect.follow, nowMs));
        this.nameWorkers();
        return void this.followBarrier(effect.epoch, effect.follow);
      case "task": {
        const { container, epoch, partitions, reached, shouldPause } = effect;
        const inputs = partitions.map((partition) => ({ partition, slices: this.slices[partition] }));
        return this.links.tellContainer(container, { task: { epoch, inputs, reached, shouldPause } });
      }
      case "dismiss":
        return this.links.tellContainer(effect.container, { dismissal: effect.reason });
      case "epoch-ended":
        this.context.jobMetrics.epochEnded(effect.isPlanned);
        this.recorder.note((record, nowMs) =>
          record.epochEnded(effect.epoch.number, effect.cause, !effect.isPlanned, nowMs),
        );
        return this.log.warn({ epoch: effect.epoch.number }, `${effect.cause} The job goes on from its last commit.`);
      case "review":
        return this.context.world.clock.soon(() => this.handle(effect));
      case "outranked":
        return this.context.adoption.outranked();
      case "finish":
        return void this.recorder
          .finish(effect.ending.state === "JOB_STATE_SUCCEEDED")
          .then(() => this.links.finish({ ...effect.ending, statusReport: effect.statusReport }));
    }
  }

  private nameWorkers(): void {
    this.recorder.note((record) => record.nameWorkers((id) => this.life.members.get(id)?.worker));
  }

  /** A job that has just lost its containers is not queued unless the resource-manager says so. */
  private noteRoom(): void {
    const { members, market, epoch } = this.life;
    const hasRoom = [...members.values()].some(({ grant }) => grant === "granted");
    if (!epoch && (hasRoom || market?.reason)) this.recorder.note((record, nowMs) => record.noteRoom(hasRoom, nowMs));
  }

  private async followBarrier(epoch: Proto.Epoch, follow: boolean): Promise<void> {
    const { world, syncBarrier, leaseSession, credentials, leaseMs } = this.context;
    const { jobId, traceparent } = this.submission;
    const epochId = epoch.id;
    this.following.abort();
    const { signal } = (this.following = childScope(this.signal));
    const own = follow
      ? world.transport.link({ peer: "the sync-barrier", addresses: [epoch.barrierAddress], credentials, leaseMs })
      : undefined;
    const request = { jobId, lease: leaseSession.lease, epoch, follow, traceparent };
    // No container hears of an epoch before it has opened, so until then it can be tried again on any replica.
    let canRetry = !follow;
    const watch = async (): Promise<void> => {
      const { token } = credentials;
      try {
        for await (const status of (own ?? syncBarrier).stream(barrierService.OpenEpoch, request, signal)) {
          canRetry = false;
          this.handle({ kind: "barrier-status", epochId, status });
        }
      } catch (error) {
        if (hasCode(error, "already-exists")) return this.context.adoption.outranked();
        // A stream ends when its token is withdrawn, which says nothing about the epoch.
        if (canRetry || token !== credentials.token) throw error;
        this.handle({ kind: "barrier-lost", epochId, cause: messageOf(error) });
      }
    };
    await keepTrying(this.context.world, signal, watch, (error) =>
      this.handle({ kind: "barrier-obstacle", epochId, cause: messageOf(error) }),
    );
    own?.close();
  }
}
