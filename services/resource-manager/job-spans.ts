import type { Job } from "../../proto/generated/index.js";
import { stateName } from "../../sdk/client/job-status.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { keys } from "../common/paths.js";
import { readFinal, readSubmission, type Submission } from "../common/records.js";
import type { Tracer } from "../common/tracer.js";

/**
 * Exports the root of each job's trace. A mark in storage outlasts a leader that dies between a job's end and that
 * export, so the root may be sent twice but is not lost.
 */
export class JobSpans {
  constructor(
    private readonly storage: Storage,
    private readonly tracer: Tracer,
  ) {}

  /** Call it before the job's end is stored. */
  async expect({ jobId, traceparent }: Submission): Promise<void> {
    if (this.tracer.exports(traceparent)) await this.storage.write(keys.untraced(jobId), "");
  }

  async export({ traceparent, callerTraceparent }: Submission, job: Job): Promise<void> {
    if (!this.tracer.isExporting) return;
    this.tracer.emit({
      name: "job",
      parent: callerTraceparent,
      identity: traceparent,
      startMs: job.submittedAtMs,
      endMs: job.endedAtMs + 1,
      error: job.error,
      attributes: {
        "lockstep.job.id": job.jobId,
        "lockstep.job.name": job.name,
        "lockstep.job.state": stateName(job.state),
        "lockstep.supersteps": job.progress?.supersteps ?? 0,
        "lockstep.epochs": job.epochs,
      },
    });
    await this.tracer.flush();
    await this.storage.remove(keys.untraced(job.jobId));
  }

  /** Exports those that an earlier leader has left. */
  async catchUp(): Promise<void> {
    const { storage } = this;
    for (const jobId of await storage.list(keys.untraced())) {
      const final = await readFinal(storage, jobId);
      if (final) await this.export(await readSubmission(storage, jobId), final.job);
      else if (!(await storage.has(keys.submission(jobId)))) await storage.remove(keys.untraced(jobId));
    }
  }
}
