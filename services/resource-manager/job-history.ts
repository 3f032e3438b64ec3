import type { Job } from "../../proto/generated/index.js";
import type { Submission } from "../common/records.js";
import { summaryOf } from "./list-jobs.js";
import { uploadsOf } from "./uploads.js";

/** What a leader keeps in memory of a job that has ended. */
export interface EndedJob {
  readonly summary: Job;
  readonly uploads: readonly string[];
  /** The jobs whose files a resumption of this one would read. */
  readonly needs: readonly string[];
}

/** The submission is gone if the job's removal was cut short. */
export function endedJob(job: Job, submission: Submission | undefined): EndedJob {
  return {
    summary: summaryOf(job),
    uploads: submission ? uploadsOf(submission.spec) : [],
    needs: submission && job.state !== "JOB_STATE_SUCCEEDED" ? submission.resumes : [],
  };
}
