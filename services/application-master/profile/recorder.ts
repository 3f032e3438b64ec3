import type { Logger } from "pino";
import type { Storage } from "../../../sdk/storage/storage.js";
import { warnSparingly } from "../../common/logging.js";
import { keys } from "../../common/paths.js";
import { readFinal, records, type KeptProfile, type Submission } from "../../common/records.js";
import { onAbort } from "../../../base/scope.js";
import { newProfile, readProfile } from "../../common/stored-profile.js";
import type { Tracer } from "../../common/tracer.js";
import { JobRecord } from "./job-record.js";
import type { Timers } from "../../../base/retry.js";

/** A profile is stored after a twentieth of the job's age, within these bounds. */
const storeEveryMs = { least: 1_000, most: 5_000 };
/** A job's end waits no longer than this for its profile. */
const patienceMs = 1_000;

export interface RecorderContext {
  readonly world: Timers;
  readonly storage: Storage;
  readonly tracer: Tracer;
  /** The service waits for these before it stops. */
  readonly closing: Set<Promise<void>>;
}

/**
 * Stores one job's record now and then, until `signal` aborts. Spans go out after the profile that counts them, so
 * that the next owner repeats none.
 */
export class Recorder {
  private readonly record: JobRecord;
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
    const { traceparent, submittedAtMs } = submission;
    const isTraced = context.tracer.exports(traceparent);
    this.record = new JobRecord(
      stored ?? newProfile(submittedAtMs),
      isTraced ? traceparent : undefined,
      context.world.random,
    );
    this.warn = warnSparingly(log);
    onAbort(signal, () => {
      if (this.isOver) return;
      const closed = this.end(() => this.leave()).finally(() => context.closing.delete(closed));
      context.closing.add(closed);
    });
  }

  note(change: (record: JobRecord, nowMs: number) => void): void {
    if (this.isOver) return;
    const nowMs = this.context.world.clock.preciseUnixMs();
    change(this.record, nowMs);
    const { least, most } = storeEveryMs;
    const afterMs = Math.min(most, Math.max(least, (nowMs - this.submission.submittedAtMs) / 20));
    this.cancelTimer ??= this.context.world.clock.after(afterMs, () => void this.queue(() => this.store()));
  }

  /** For an end that this owner has decided. */
  finish(hasSucceeded: boolean): Promise<void> {
    this.record.jobEnded(hasSucceeded, this.context.world.clock.preciseUnixMs());
    return this.end(() => this.store());
  }

  private async end(last: () => Promise<void>): Promise<void> {
    this.isOver = true;
    this.cancelTimer?.();
    await this.context.world.clock.waitAtMost(patienceMs, this.queue(last));
  }

  /** Either the job was cancelled, or it goes to another owner. */
  private async leave(): Promise<void> {
    const { storage } = this.context;
    const { jobId } = this.submission;
    const [final, stored] = await Promise.all([readFinal(storage, jobId), readProfile(storage, jobId)]);
    if ((stored?.owners ?? 0) > this.record.profile.owners) return;
    if (final) this.record.jobEnded(false, final.job.endedAtMs);
    else this.record.handOver();
    await this.store();
  }

  private queue(write: () => Promise<void>): Promise<void> {
    return (this.storing = this.storing.then(write).catch(this.warn));
  }

  private async store(): Promise<void> {
    const { storage, tracer } = this.context;
    const spans = this.record.spans.splice(0);
    this.cancelTimer = undefined;
    try {
      await storage.write(keys.profile(this.submission.jobId), records.profile.encode(this.record.profile));
    } finally {
      for (const span of spans) tracer.emit(span);
    }
  }
}
