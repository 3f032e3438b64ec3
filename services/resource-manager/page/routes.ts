// The JSON calls that the tracking page makes. They are no public API.
import { toExplanation, toJobStatus, toLogLine, toWorkerStatus, type JobStatus } from "../../../client/status.js";
import type { Job } from "../../../proto/generated/index.js";
import { describeWorkers } from "../api/cluster-status.js";
import type { JobQueries } from "../api/job-queries.js";
import { LogReader } from "../api/log-reader.js";
import { lanesOf, type JobView, type LogView, type Overview } from "./views.js";

const jobsPerPage = 50;

interface PageCall {
  /** As the caller may see them. */
  readonly queries: JobQueries;
  /** Empty unless the path names one. */
  readonly jobId: string;
  readonly query: URLSearchParams;
  readonly traceUrl: string | undefined;
}

async function overview({ queries, query }: PageCall): Promise<Overview> {
  const states = query.get("state") ? [`JOB_STATE_${query.get("state")}` as Job["state"]] : [];
  const filter = { states, labels: [], team: "", text: (query.get("search") ?? "").trim().toLowerCase() };
  const pageToken = query.get("page") ?? "";
  const page = await queries.list(filter, { pageSize: jobsPerPage, pageToken });
  const isOnlyPage = pageToken === "" && page.nextPageToken === "";
  return {
    jobs: page.jobs.map(toJobStatus),
    nextPageToken: page.nextPageToken,
    matching: isOnlyPage ? page.jobs.length : await queries.count(filter),
    workers: describeWorkers(queries.leadership.current()).map(toWorkerStatus),
    nowMs: queries.clock.unixMs(),
  };
}

async function jobView({ queries, jobId, traceUrl }: PageCall): Promise<JobView> {
  const { job, profile, explanation } = await queries.explain(jobId);
  return {
    job: toJobStatus(job),
    explanation: toExplanation(explanation),
    series: profile.series,
    ...lanesOf(profile),
    traceUrl: traceUrl?.replaceAll("{traceId}", job.traceId),
    nowMs: queries.clock.unixMs(),
  };
}

async function logView({ queries, jobId, query }: PageCall): Promise<LogView> {
  const cursor = query.get("cursor") ?? "";
  await queries.find(jobId);
  const batches = new LogReader(queries.storage, { jobId, cursor, containerId: "" }).read();
  const first = await batches.next();
  if (first.done) return { lines: [], cursor, hasMore: false };
  return {
    lines: first.value.entries.map(toLogLine),
    cursor: first.value.cursor,
    hasMore: !(await batches.next()).done,
  };
}

const cancel = async ({ queries, jobId }: PageCall): Promise<JobStatus> => toJobStatus(await queries.cancel(jobId));

/** By method and path, with ID for a job's id. */
export const pageRoutes = new Map<string, (call: PageCall) => Promise<object>>([
  ["GET /api/overview", overview],
  ["GET /api/jobs/ID", jobView],
  ["GET /api/jobs/ID/logs", logView],
  ["POST /api/jobs/ID/cancel", cancel],
]);
