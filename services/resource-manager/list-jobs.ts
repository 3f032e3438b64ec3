import type { Job, ListJobsRequest, ListJobsResponse } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import { limits } from "../../sdk/limits.js";

type Position = Pick<Job, "submittedAtMs" | "jobId">;

const defaultPageSize = 100;
const shownLength = 300;

const shortened = (text: string): string =>
  text.length > shownLength ? `${text.slice(0, shownLength).toWellFormed()}...` : text;

/** Small enough that a full page fits in one message. */
export function summaryOf(job: Job): Job {
  const progress = job.progress && { ...job.progress, counters: [], metrics: [], warnings: [] };
  return { ...job, progress, containers: [], error: shortened(job.error), reason: shortened(job.reason) };
}

const newestFirst = (a: Position, b: Position): number =>
  b.submittedAtMs - a.submittedAtMs || Number(a.jobId < b.jobId) - Number(a.jobId > b.jobId);

function positionOf(pageToken: string): Position {
  const [, time, jobId] = /^(\d+):(\S+)$/.exec(pageToken) ?? [];
  if (jobId) return { submittedAtMs: Number(time), jobId };
  throw new LockstepError("invalid", "The page token did not come from ListJobs.");
}

/** A token names a place in the order, so jobs that come or go between two pages shift nothing. */
export function listJobs(
  all: readonly Job[],
  { states, labels, pageSize, pageToken }: ListJobsRequest,
): ListJobsResponse {
  if (labels.length > limits.labels) {
    throw new LockstepError("too-large", `A filter may have at most ${limits.labels} labels.`);
  }
  const after = pageToken === "" ? undefined : positionOf(pageToken);
  const wanted = new Set(states);
  const passing = all.filter(
    (job) =>
      (wanted.size === 0 || wanted.has(job.state)) &&
      labels.every(({ name, value }) => job.labels.some((own) => own.name === name && own.value === value)) &&
      (!after || newestFirst(after, job) < 0),
  );
  const jobs = passing.sort(newestFirst).slice(0, Math.min(pageSize || defaultPageSize, limits.jobsPerPage));
  const last = jobs.length < passing.length && jobs.at(-1)!;
  return { jobs: jobs.map(summaryOf), nextPageToken: last ? `${last.submittedAtMs}:${last.jobId}` : "" };
}
