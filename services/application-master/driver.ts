// The shell around a job's state machine, as far as it is the same for every kind of job: the ticks, the stream to the
// resource-manager, the containers' streams and the profile. Each kind of job extends it with its own effects.
import type { Logger } from "pino";
import { hasCode, LockstepError } from "../../base/errors.js";
import { keepTrying } from "../../base/retry.js";
import { onAbort } from "../../base/scope.js";
import { Throttle } from "../../base/throttle.js";
import { tickMs } from "../../cluster/failure-table.js";
import type { LeaseSession } from "../../cluster/lease.js";
import type { KeptProfile, Submission } from "../../cluster/records.js";
import type { Session } from "../../cluster/rpc/server.js";
import type { Link } from "../../cluster/rpc/transport.js";
import type { ServiceOptions } from "../../cluster/service.js";
import { jobLogger, warnSparingly } from "../../cluster/telemetry/logging.js";
import type * as Proto from "../../proto/generated/index.js";
import { resourceService } from "../../proto/schema.js";
import type { CommonEffect, CommonEvent, JobSettings } from "./allocation.js";
import type { JobMetrics } from "./metrics.js";
import { Recorder, type RecorderContext } from "./profile/recorder.js";

export type ContainerStream = Session<"container", Proto.AttachResponseInit>;

/** What all the jobs that a replica owns under one lease have in common. */
export interface DriverContext
  extends Omit<RecorderContext, "world">, Pick<ServiceOptions, "world" | "leaseMs" | "log" | "credentials"> {
  readonly leaseSession: LeaseSession;
  readonly resourceManager: Link;
  readonly syncBarrier: Link;
  readonly jobMetrics: JobMetrics;
}

/** One application-master's time as a job's owner. */
export interface Adoption {
  readonly number: number;
  readonly submission: Submission;
  /** What earlier owners have stored, if anything. */
  readonly storedEpoch: Proto.Epoch | undefined;
  readonly storedProfile: KeptProfile | undefined;
  /** Aborts when the adoption ends. */
  readonly signal: AbortSignal;
  /** Ends the adoption. The driver calls it on hearing of a later one. */
  readonly superseded: () => void;
}

/** A status lists all containers, and changes as each reports. The resource-manager passes each on to all who watch. */
const statusRestMs = 100;

export const notOwned = (jobId: string): LockstepError =>
  new LockstepError("unavailable", `This application-master does not own job ${jobId}.`);

/** Drives one job for the length of one adoption. `Event` and `Effect` are those of the job's state machine. */
export abstract class Driver<Event = unknown, Effect = unknown> {
  protected readonly jobId: string;
  protected readonly settings: JobSettings;
  protected readonly log: Logger;
  protected readonly recorder: Recorder;
  /** The state machine's time. It is 0 at the adoption, and stands still while this process is frozen. */
  private now = (): number => 0;
  private readonly warn: (error: unknown) => void;
  private readonly streams = new Map<string, ContainerStream>();
  /** What is sent while there is no stream is dropped. The state machine sends it again on the next one. */
  private sendToResourceManager: (request: Proto.AllocateRequestInit) => void = () => undefined;
  /** The highest term of a resource-manager that has answered. */
  private term = 0;
  private statusReport: Proto.StatusReport | undefined;
  private readonly statusReports: Throttle;

  constructor(
    protected readonly context: DriverContext,
    protected readonly adoption: Adoption,
  ) {
    const { world, leaseMs } = context;
    const { submission, storedProfile, signal } = adoption;
    const { jobId, spec, submittedAtMs } = submission;
    this.jobId = jobId;
    this.settings = { spec, submittedAtMs, leaseMs, randomHex: (bytes) => world.random.hex(bytes) };
    this.log = jobLogger(context.log, submission);
    this.warn = warnSparingly(this.log);
    onAbort(signal, () => {
      for (const stream of this.streams.values()) stream.end(notOwned(jobId));
    });
    this.statusReports = new Throttle(world.clock, statusRestMs, () => {
      if (!signal.aborted) this.sendToResourceManager({ statusReport: this.statusReport });
    });
    this.recorder = new Recorder(context, submission, storedProfile, this.log, signal);
  }

  /** Starts the ticks, and registers with whichever resource-manager leads, again after every break. */
  start(): void {
    const { world, leaseMs, leaseSession } = this.context;
    this.now = world.clock.awakeTime(tickMs(leaseMs), this.adoption.signal, () =>
      this.handle({ kind: "tick", unixMs: world.clock.unixMs(), isStoreAway: leaseSession.isStoreAway() }),
    );
    const failed = (error: unknown): void => {
      // "not-found" says that the job has ended, and that its znode is about to go.
      if (!hasCode(error, "not-found")) this.noteCallFailure(error);
    };
    this.keepTrying(() => this.allocate(), failed);
  }

  /** Takes a container's stream in place of any earlier one, and returns the function that takes its reports. */
  attach(stream: ContainerStream): (report: Proto.AttachRequest) => void {
    const container = stream.caller.containerId;
    this.streams.get(container)?.end(new LockstepError("unavailable", "The container has opened another stream."));
    this.streams.set(container, stream);
    onAbort(stream.signal, () => this.streams.delete(container));
    return this.receiveReports(container, stream.signal);
  }

  /** Returns the function that takes the reports of one stream. `closed` aborts when that stream ends. */
  protected abstract receiveReports(container: string, closed: AbortSignal): (report: Proto.AttachRequest) => void;
  protected abstract step(event: Event | CommonEvent, nowMs: number): Effect[];
  protected abstract perform(effect: Effect): void;

  protected handle(event: Event | CommonEvent): void {
    if (this.adoption.signal.aborted) return;
    for (const effect of this.step(event, this.now())) this.perform(effect);
  }

  protected performCommon(effect: CommonEffect): void {
    switch (effect.kind) {
      case "demand":
        return this.sendToResourceManager({ demand: effect.demand });
      case "status-report":
        this.statusReport = effect.statusReport;
        return this.statusReports.request();
      case "dismiss":
        return this.sendToContainer(effect.container, { dismissal: effect.reason });
    }
  }

  protected sendToContainer(container: string, response: Proto.AttachResponseInit): void {
    this.streams.get(container)?.send(response);
  }

  /** Has the resource-manager store the job's end. */
  protected finishJob(end: Proto.FinishJobRequestInit): void {
    const request = { ...end, ...this.identity() };
    this.keepTrying(
      () => this.context.resourceManager.call(resourceService.FinishJob, request),
      (error) => this.noteCallFailure(error),
    );
  }

  /** Repeats `attempt` in the background until it succeeds or the adoption ends. */
  protected keepTrying(attempt: () => Promise<unknown>, onFailure: (error: unknown) => void): void {
    void keepTrying(this.context.world, this.adoption.signal, attempt, onFailure);
  }

  private identity(): { jobId: string; lease: string; adoption: number } {
    return { jobId: this.jobId, lease: this.context.leaseSession.lease, adoption: this.adoption.number };
  }

  private noteCallFailure(error: unknown): void {
    if (hasCode(error, "already-exists")) this.adoption.superseded();
    else this.warn(error);
  }

  private async allocate(): Promise<void> {
    try {
      await this.context.resourceManager.session(resourceService.Allocate, this.adoption.signal, {
        opened: (send) => {
          this.sendToResourceManager = send;
          send({ registration: { ...this.identity(), term: this.term } });
          this.handle({ kind: "resource-manager-connected" });
        },
        received: (allocation) => {
          this.term = allocation.term!;
          this.recorder.note((profiler, nowMs) => profiler.noteShortage(allocation, nowMs));
          this.handle({ kind: "allocation", allocation });
        },
      });
    } finally {
      this.handle({ kind: "resource-manager-away" });
    }
  }
}
