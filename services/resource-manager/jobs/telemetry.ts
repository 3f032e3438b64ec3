// Reports a job's end: a log line, a counter, and the root span of its trace. A mark in storage outlasts a leader that
// dies between the end and the span's export, so the span may be sent twice but is not lost.
import { errorCodeOf, stateName } from "../../../client/status.js";
import { readFinal, readSubmission, type Submission } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import type { Metrics } from "../../../cluster/telemetry/metrics.js";
import type { Tracer } from "../../../cluster/telemetry/tracer.js";
import type { Storage } from "../../../io/storage/storage.js";
import type { Job, RowProgress } from "../../../proto/generated/index.js";
import type { ActiveJob } from "./active-job.js";

function rowAttributes(rows: RowProgress | null | undefined): Record<string, number> {
  if (!rows) return {};
  return {
    "lockstep.rows": rows.done,
    "lockstep.rows.failed": rows.failed,
    "lockstep.retries": rows.retries,
    "lockstep.call_ms": Math.round(rows.callMs),
    "lockstep.rate_limit_ms": Math.round(rows.rateLimitMs),
    "lockstep.backoff_ms": Math.round(rows.backoffMs),
  };
}

export class JobTelemetry {
  private readonly endCounts: Record<string, number>;

  constructor(
    private readonly storage: Storage,
    private readonly tracer: Tracer,
    metrics: Metrics,
  ) {
    const states = ["succeeded", "failed", "cancelled"];
    this.endCounts = metrics.counters("lockstep_ended_jobs_total", "Jobs that have ended.", "state", states);
  }

  /** Call it before the job's final record is stored. */
  async markSpanPending({ jobId, traceparent }: Submission): Promise<void> {
    if (this.tracer.exports(traceparent)) await this.storage.write(keys.untraced(jobId), "");
  }

  /**
   * Call it once the final record is in storage. Only the leader whose record stands logs and counts the end. Any leader
   * exports the span, since that one may have died.
   */
  reportEnd(active: ActiveJob, job: Job, { isOwn }: { isOwn: boolean }): void {
    if (active.isEndReported) return;
    active.isEndReported = true;
    this.exportSpan(active.submission, job).catch(warnSparingly(active.log));
    if (!isOwn) return;
    const state = stateName(job.state);
    active.log.info({ state, error: job.error || undefined }, "The job has ended.");
    this.endCounts[state.toLowerCase()]!++;
  }

  /** Exports the spans that an earlier leader has left. */
  async exportPendingSpans(): Promise<void> {
    const { storage } = this;
    for (const jobId of await storage.list(keys.untraced())) {
      const final = await readFinal(storage, jobId);
      if (final) await this.exportSpan(await readSubmission(storage, jobId), final.job);
      else if (!(await storage.has(keys.submission(jobId)))) await storage.remove(keys.untraced(jobId));
    }
  }

  private async exportSpan(
    { traceparent, callerTraceparent, linkedTraceparents }: Submission,
    job: Job,
  ): Promise<void> {
    if (!this.tracer.isExporting) return;
    this.tracer.emit({
      name: "job",
      parent: callerTraceparent,
      identity: traceparent,
      startMs: job.submittedAtMs,
      endMs: job.endedAtMs + 1,
      error: job.error,
      links: linkedTraceparents,
      attributes: {
        "lockstep.job.id": job.jobId,
        "lockstep.job.name": job.name,
        "lockstep.job.state": stateName(job.state),
        "lockstep.job.error_code": errorCodeOf(job),
        "lockstep.supersteps": job.progress?.supersteps ?? 0,
        "lockstep.epochs": job.epochs,
        ...rowAttributes(job.progress?.rows),
      },
    });
    await this.tracer.flush();
    await this.storage.remove(keys.untraced(job.jobId));
  }
}
