// Pages of the list of jobs, the newest first.
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import type { Job, ListJobsRequest, ListJobsResponse } from "../../../proto/generated/index.js";
import { ActiveJob, summaryOf } from "../jobs/active-job.js";
import type { JobIndex, SortKey } from "../jobs/job-index.js";

const defaultPageSize = 100;

/** Picks jobs by what is known of each without making its status. */
export type JobTest = (job: Pick<Job, "jobId" | "name" | "state" | "labels" | "team">) => boolean;

export type PageRequest = Partial<Pick<ListJobsRequest, "pageSize" | "pageToken">>;

export function filterOf({ states, labels, team }: ListJobsRequest): JobTest {
  if (labels.length > limits.labels) {
    throw new LockstepError("too-large", `A filter may have at most ${limits.labels} labels.`);
  }
  const wanted = new Set(states);
  return (job) =>
    (wanted.size === 0 || wanted.has(job.state)) &&
    (team === "" || job.team === team) &&
    labels.every(({ name, value }) => job.labels.some((own) => own.name === name && own.value === value));
}

function parsePageToken(pageToken: string): SortKey {
  const [, time, jobId] = /^(\d+):(\S+)$/.exec(pageToken) ?? [];
  if (jobId) return { submittedAtMs: Number(time), jobId };
  throw new LockstepError("invalid", "The page token did not come from ListJobs.");
}

/** A page token names a place in the order, so jobs that come or go between two pages shift nothing. */
export function pageOfJobs({ bySubmission }: JobIndex, matches: JobTest, { pageSize, pageToken }: PageRequest): ListJobsResponse {
  const { items } = bySubmission;
  const size = Math.min(pageSize || defaultPageSize, limits.jobsPerPage);
  const jobs: Job[] = [];
  for (let at = (pageToken ? bySubmission.countBefore(parsePageToken(pageToken)) : items.length) - 1; at >= 0; at--) {
    const job = items[at]!;
    if (!matches(job)) continue;
    if (jobs.length === size) return { jobs, nextPageToken: `${jobs.at(-1)!.submittedAtMs}:${jobs.at(-1)!.jobId}` };
    jobs.push(job instanceof ActiveJob ? summaryOf(job.status()) : job);
  }
  return { jobs, nextPageToken: "" };
}
