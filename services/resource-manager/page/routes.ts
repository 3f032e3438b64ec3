// The JSON calls that the tracking page makes. They are no public API.
import { LockstepError } from "../../../base/errors.js";
import { parseDuration, parseSize } from "../../../base/quantities.js";
import { quote } from "../../../base/wording.js";
import { toResumeRequest } from "../../../client/job-options.js";
import { toExplanation, toJobStatus, toLogLine } from "../../../client/status.js";
import type { Explanation, JobStatus, LogLine } from "../../../client/status.js";
import type { Job, ResumeJobRequest, Series } from "../../../proto/generated/index.js";
import { checkSucceeded, type Downloads } from "../api/downloads.js";
import type { JobQueries } from "../api/job-queries.js";
import { LogReader } from "../api/log-reader.js";
import type { Submitter } from "../jobs/submission.js";
import type { CurrentTeams } from "../teams/teams.js";
import { chainOf, type Chain } from "./chain.js";
import { clusterViewOf, type ClusterView } from "./cluster-view.js";
import type { DownloadLinks } from "./download-links.js";
import { detailsOf } from "./job-details.js";
import { lanesOf, type Timeline } from "./lanes.js";

export interface JobList {
  /** One page of the jobs that match. */
  jobs: JobStatus[];
  nextPageToken: string;
  matching: number;
  nowMs: number;
}

/** All that changes while a job runs. */
export interface JobView extends Timeline {
  job: JobStatus;
  explanation: Explanation;
  series: Series[];
  chain: Chain;
  traceUrl: string | undefined;
  nowMs: number;
}

export interface LogView {
  lines: LogLine[];
  cursor: string;
  hasMore: boolean;
}

interface PageCall {
  /** These two give the jobs as the caller may see them. */
  readonly queries: JobQueries;
  readonly downloads: Downloads;
  readonly submitter: Submitter;
  readonly links: DownloadLinks;
  readonly teams: CurrentTeams | undefined;
  readonly traceUrl: string | undefined;
  /** Empty unless the path names one. */
  readonly jobId: string;
  readonly query: URLSearchParams;
}

const jobsPerPage = 50;
const maxSearchWords = 20;

async function jobList({ queries, query }: PageCall): Promise<JobList> {
  const states = query.get("state") ? [`JOB_STATE_${query.get("state")!.toUpperCase()}` as Job["state"]] : [];
  const words = query.get("search")?.toLowerCase().match(/\S+/g) ?? [];
  if (words.length > maxSearchWords)
    throw new LockstepError("invalid", `A search may have ${maxSearchWords} words at most.`);
  const filter = { states, labels: [], team: query.get("team") ?? "", words };
  const pageToken = query.get("page") ?? "";
  const page = await queries.list(filter, { pageSize: jobsPerPage, pageToken });
  const isOnlyPage = pageToken === "" && page.nextPageToken === "";
  return {
    jobs: page.jobs.map(toJobStatus),
    nextPageToken: page.nextPageToken,
    matching: isOnlyPage ? page.jobs.length : await queries.count(filter),
    nowMs: queries.clock.unixMs(),
  };
}

const clusterView = ({ queries, teams }: PageCall): ClusterView =>
  clusterViewOf(queries.leadership.current(), teams, queries.viewer, queries.clock.unixMs());

async function jobView({ queries, jobId, traceUrl }: PageCall): Promise<JobView> {
  const { job, submission, profile, explanation } = await queries.explain(jobId);
  const status = toJobStatus(job);
  return {
    job: status,
    explanation: toExplanation(explanation),
    series: profile.series,
    chain: chainOf(queries.leadership.current().jobs, submission, status.state, queries.viewer),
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

async function downloadLink({ queries, downloads, links, jobId, query }: PageCall): Promise<{ link: string }> {
  const name = query.get("name") ?? undefined;
  if (name === undefined) checkSucceeded(await queries.status(jobId), "result");
  else await downloads.find(jobId, name);
  return { link: links.make({ team: queries.viewer, jobId, name }) };
}

const cancel = async ({ queries, jobId }: PageCall): Promise<JobStatus> => toJobStatus(await queries.cancel(jobId));

const parseCount = (text: string): number | undefined => (/^[1-9]\d*$/.test(text) ? Number(text) : undefined);

async function resume({ queries, submitter, jobId, query }: PageCall): Promise<JobStatus> {
  function field(name: string, parse: (text: string) => number | undefined, rule: string): number | undefined {
    const text = query.get(name)?.trim();
    if (text && !parse(text)) throw new LockstepError("invalid", `${quote(text)} is not ${rule}.`);
    return text ? parse(text) : undefined;
  }
  const changes = toResumeRequest({
    containers: field("containers", parseCount, "a number of containers"),
    memoryBytes: field("memory", parseSize, "a size such as 512Mi or 2Gi"),
    maxSupersteps: field("maxSupersteps", parseCount, "a number of supersteps"),
    timeoutMs: field("timeout", parseDuration, "a time such as 30s or 1h30m"),
  });
  const request = { ...changes, jobId, requestId: query.get("requestId") ?? "" } as ResumeJobRequest;
  const requester = { team: queries.viewer, traceparent: "" };
  return toJobStatus(await submitter.resume(queries.leadership.current(), request, requester));
}

/** By method and path, with ID for a job's id. */
export const pageRoutes = new Map<string, (call: PageCall) => object | Promise<object>>([
  ["GET /api/jobs", jobList],
  ["GET /api/cluster", clusterView],
  ["GET /api/jobs/ID", jobView],
  ["GET /api/jobs/ID/details", ({ queries, downloads, jobId }) => detailsOf(queries, downloads, jobId)],
  ["GET /api/jobs/ID/logs", logView],
  ["POST /api/jobs/ID/link", downloadLink],
  ["POST /api/jobs/ID/cancel", cancel],
  ["POST /api/jobs/ID/resume", resume],
]);
