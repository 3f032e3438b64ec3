import type { Logger } from "pino";
import type { Timers } from "../../../base/retry.js";
import { onAbort } from "../../../base/scope.js";
import { readFinal, records, type KeptProfile, type Submission } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import { firstProfile, readProfile } from "../../../cluster/telemetry/profile.js";
import type { Tracer } from "../../../cluster/telemetry/tracer.js";
import type { Storage } from "../../../io/storage/storage.js";
import { Profiler } from "./profiler.js";

/** A profile is stored after a twentieth of the job's age, within these bounds. */
const storeIntervalMs = { least: 1_000, most: 5_000 };
/** A job's end waits no longer than this for its profile. */
const lastStoreTimeoutMs = 1_000;

export interface RecorderContext {
  readonly world: Timers;
  readonly storage: Storage;
  readonly tracer: Tracer;
  /** The last writes of the profiles of jobs that have been given up. The service waits for them before it stops. */
  readonly pendingProfiles: Set<Promise<void>>;
}

/**
 * Stores one job's profile now and then, until `signal` aborts. Spans go out after the profile that counts them, so
 * that the next owner repeats none.
 */
export class Recorder {
  private readonly profiler: Profiler;
  private readonly warn: (error: unknown) => void;
  private storing = Promise.resolve();
  private cancelTimer: (() => void) | undefined;
  private isOver = false;

  constructor(
    private readonly context: RecorderContext,
    private readonly submission: Submission,
    stored: KeptProfile | undefined,
    log: Logger,
    signal: AbortSignal,
  ) {
    const { traceparent } = submission;
    const jobSpan = context.tracer.exports(traceparent) ? traceparent : undefined;
    this.profiler = new Profiler(stored ?? firstProfile(submission), jobSpan, context.world.random);
    this.warn = warnSparingly(log);
    onAbort(signal, () => {
      if (this.isOver) return;
      const closed = this.end(() => this.storeOnLeaving()).finally(() => context.pendingProfiles.delete(closed));
      context.pendingProfiles.add(closed);
    });
  }

  /** Applies `change` to the profile, and has it stored soon. */
  note(change: (profiler: Profiler, nowMs: number) => void): void {
    if (this.isOver) return;
    const nowMs = this.context.world.clock.preciseUnixMs();
    change(this.profiler, nowMs);
    const { least, most } = storeIntervalMs;
    const afterMs = Math.min(most, Math.max(least, (nowMs - this.submission.submittedAtMs) / 20));
    this.cancelTimer ??= this.context.world.clock.after(afterMs, () => void this.enqueue(() => this.store()));
  }

  /** Stores the profile of a job whose end this owner has decided. */
  finish(hasSucceeded: boolean): Promise<void> {
    this.profiler.jobEnded(hasSucceeded, this.context.world.clock.preciseUnixMs());
    return this.end(() => this.store());
  }

  private async end(last: () => Promise<void>): Promise<void> {
    this.isOver = true;
    this.cancelTimer?.();
    await this.context.world.clock.waitAtMost(lastStoreTimeoutMs, this.enqueue(last));
  }

  /** Stores the profile of a job that has been cancelled, or that goes to another owner. */
  private async storeOnLeaving(): Promise<void> {
    const { storage } = this.context;
    const { jobId } = this.submission;
    const [final, stored] = await Promise.all([readFinal(storage, jobId), readProfile(storage, jobId)]);
    if ((stored?.owners ?? 0) > this.profiler.profile.owners) return;
    if (final) this.profiler.jobEnded(false, final.job.endedAtMs);
    else this.profiler.handOver();
    await this.store();
    // A cancelled job may be deleted before this write lands. Either that removes the profile, or this sees the job gone.
    if (!(await storage.has(keys.submission(jobId)))) await storage.remove(keys.profile(jobId));
  }

  private enqueue(write: () => Promise<void>): Promise<void> {
    this.storing = this.storing.then(write).catch(this.warn);
    return this.storing;
  }

  private async store(): Promise<void> {
    const { storage, tracer } = this.context;
    const spans = this.profiler.spans.splice(0);
    this.cancelTimer = undefined;
    try {
      await storage.write(keys.profile(this.submission.jobId), records.profile.encode(this.profiler.profile));
    } finally {
      for (const span of spans) tracer.emit(span);
    }
  }
}
