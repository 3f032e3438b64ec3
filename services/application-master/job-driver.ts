import type { Logger } from "pino";
import type * as Proto from "../../proto/generated/index.js";
import { barrierService, resourceService } from "../../proto/schema.js";
import { hasCode, LockstepError, messageOf } from "../../sdk/errors.js";
import { splitInput, type Slice } from "../../sdk/input/split.js";
import { Link } from "../../sdk/rpc/link.js";
import { keepRunning, untilDone } from "../../sdk/rpc/retry.js";
import { awakeClock, tickMs } from "../common/clock.js";
import type { Tenure } from "../common/lease.js";
import { jobLogger, warnSparingly } from "../common/logging.js";
import type { Submission } from "../common/records.js";
import type { Session } from "../common/rpc-server.js";
import { childScope, onAbort } from "../common/scope.js";
import type { ServiceOptions } from "../common/service.js";
import { randomHex } from "../common/traceparent.js";
import { JobSpans } from "./job-spans.js";
import { adoptJob, step, type Event } from "./life/job-life.js";
import type { Effect, JobLife } from "./life/state.js";

type Stream = Session<"container", Proto.AttachResponseInit>;

export interface DriverContext extends Pick<ServiceOptions, "leaseMs" | "log" | "tracer" | "credentials"> {
  readonly resourceManager: Link;
  readonly syncBarrier: Link;
  readonly tenure: Tenure;
}

/** Connects one job's life to the resource-manager, the sync-barrier and its containers, until `signal` aborts. */
export class JobDriver {
  private readonly life: JobLife;
  private readonly now: () => number;
  private readonly log: Logger;
  private readonly spans: JobSpans;
  private readonly slices: Slice[][];
  private readonly streams = new Map<string, Stream>();
  private following = childScope();
  private tellResourceManager: (request: Proto.AllocateRequestInit) => void = () => undefined;

  constructor(
    private readonly context: DriverContext,
    private readonly submission: Submission,
    stored: Proto.Epoch | undefined,
    private readonly signal: AbortSignal,
  ) {
    const { leaseMs, tenure } = context;
    const { spec, submittedAtMs, inputs, traceparent } = submission;
    this.log = jobLogger(context.log, submission);
    this.spans = new JobSpans(context.tracer, traceparent);
    this.slices = splitInput(inputs, spec.partitions);
    this.now = awakeClock(tickMs(leaseMs), signal, () =>
      this.handle({ kind: "tick", unixMs: Date.now(), isStoreAway: tenure.isStoreAway() }),
    );
    const launchTimeoutMs = Math.max(3 * leaseMs, 15_000);
    const [life, effects] = adoptJob(
      { spec, submittedAtMs, leaseMs, launchTimeoutMs, nonce: () => randomHex(3) },
      stored,
      this.now(),
    );
    this.life = life;
    this.log.info(stored ? `Adopted the job in epoch ${stored.number}.` : "Took on the job.");
    for (const effect of effects) this.perform(effect);
    void keepRunning(signal, () => this.allocate(), warnSparingly(this.log));
    onAbort(signal, () => {
      this.spans.close();
      for (const stream of this.streams.values()) stream.end(notOwned(submission.jobId));
    });
  }

  /** Returns the function that takes the container's reports. */
  attach(stream: Stream): (report: Proto.AttachRequest) => void {
    const container = stream.caller.containerId;
    this.streams.get(container)?.end(new LockstepError("unavailable", "The container has opened another stream."));
    this.streams.set(container, stream);
    onAbort(stream.signal, () => this.streams.delete(container));
    let reports = 0;
    return (report) => this.handle({ kind: "report", container, report, isFirst: reports++ === 0 });
  }

  private handle(event: Event): void {
    if (this.signal.aborted) return;
    for (const effect of step(this.life, event, this.now())) this.perform(effect);
  }

  private perform(effect: Effect): void {
    switch (effect.kind) {
      case "demand":
        return this.tellResourceManager({ demand: effect.demand });
      case "standing":
        return this.tellResourceManager({ standing: effect.standing });
      case "open-epoch":
        this.spans.epochBegan(effect.epoch);
        return void this.followBarrier(effect.epoch, effect.follow);
      case "task": {
        const { container, epoch, reached, shouldPause } = effect;
        const { partitions } = epoch.placements.find(({ containerId }) => containerId === container)!;
        const inputs = partitions.map((partition) => ({ partition, slices: this.slices[partition] }));
        return this.streams.get(container)?.send({ task: { epoch, inputs, reached, shouldPause } });
      }
      case "dismiss":
        return this.streams.get(effect.container)?.send({ dismissal: effect.reason });
      case "epoch-ended":
        this.spans.epochEnded(effect.cause);
        return this.log.warn({ epoch: effect.epoch.number }, `${effect.cause} The job goes on from its last commit.`);
      case "finish":
        this.spans.close();
        return void this.finish({ ...effect.ending, standing: effect.standing });
    }
  }

  private async allocate(): Promise<void> {
    const { jobId } = this.submission;
    try {
      await this.context.resourceManager.session(resourceService.Allocate, this.signal, {
        opened: (send) => {
          this.tellResourceManager = send;
          send({ registration: { jobId, lease: this.context.tenure.lease } });
          this.handle({ kind: "resource-manager-connected" });
        },
        received: (allocation) => this.handle({ kind: "allocation", allocation }),
      });
    } catch (error) {
      // The job has ended, and its znode is about to go.
      if (!hasCode(error, "not-found")) throw error;
    } finally {
      this.handle({ kind: "resource-manager-away" });
    }
  }

  private async followBarrier(epoch: Proto.Epoch, follow: boolean): Promise<void> {
    const { syncBarrier, tenure, credentials, leaseMs } = this.context;
    const { jobId, traceparent } = this.submission;
    const epochId = epoch.id;
    this.following.abort();
    const { signal } = (this.following = childScope(this.signal));
    const own = follow
      ? new Link({ peer: "the sync-barrier", addresses: [epoch.barrierAddress], credentials, leaseMs })
      : undefined;
    const request = { jobId, lease: tenure.lease, epoch, follow, traceparent };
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
        // A stream ends when its token is withdrawn, which says nothing about the epoch.
        if (canRetry || token !== credentials.token) throw error;
        this.handle({ kind: "barrier-lost", epochId, cause: messageOf(error) });
      }
    };
    await untilDone(signal, watch, (error) =>
      this.handle({ kind: "barrier-obstacle", epochId, cause: messageOf(error) }),
    );
    own?.close();
  }

  private async finish(ending: Proto.FinishJobRequestInit): Promise<void> {
    const request = { ...ending, jobId: this.submission.jobId, lease: this.context.tenure.lease };
    const call = (): Promise<unknown> => this.context.resourceManager.call(resourceService.FinishJob, request);
    await untilDone(this.signal, call, warnSparingly(this.log));
  }
}

export const notOwned = (jobId: string): LockstepError =>
  new LockstepError("unavailable", `This application-master does not own job ${jobId}.`);
