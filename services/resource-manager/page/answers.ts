// The calls that the page makes. They are its own, and no public API.
import { toExplanation } from "../../../sdk/client/explanation.js";
import { toJobStatus } from "../../../sdk/client/job-status.js";
import { toLogLine } from "../../../sdk/client/log-line.js";
import { toWorkerStatus } from "../../../sdk/client/worker-status.js";
import { LockstepError } from "../../../sdk/errors.js";
import { describeWorkers } from "../cluster-service.js";
import type { JobDesk } from "../job-desk.js";
import { listJobs } from "../list-jobs.js";
import { LogReader } from "../log-reader.js";
import { lanesOf } from "./lanes.js";
import type { JobView, LogView, Overview } from "./views.js";

const jobsPerPage = 50;

async function overview(desk: JobDesk, query: URLSearchParams): Promise<Overview> {
  const [text, state] = [(query.get("search") ?? "").trim().toLowerCase(), query.get("state")];
  const matching = (await desk.all()).filter(
    (job) =>
      (!state || job.state === `JOB_STATE_${state}`) &&
      [job.jobId, job.name, ...job.labels.map(({ name, value }) => `${name}=${value}`)].some((each) =>
        each.toLowerCase().includes(text),
      ),
  );
  const page = listJobs(matching, {
    states: [],
    labels: [],
    pageSize: jobsPerPage,
    pageToken: query.get("page") ?? "",
  });
  return {
    jobs: page.jobs.map(toJobStatus),
    nextPageToken: page.nextPageToken,
    matching: matching.length,
    workers: describeWorkers(desk.leadership.current()).map(toWorkerStatus),
    nowMs: Date.now(),
  };
}

async function jobView(desk: JobDesk, jobId: string, traceUrl: string | undefined): Promise<JobView> {
  const { job, profile, explanation } = await desk.explain(jobId);
  return {
    job: toJobStatus(job),
    explanation: toExplanation(explanation),
    series: profile.series,
    ...lanesOf(profile),
    traceUrl: traceUrl?.replaceAll("{traceId}", job.traceId),
    nowMs: Date.now(),
  };
}

async function logView(desk: JobDesk, jobId: string, cursor: string): Promise<LogView> {
  await desk.status(jobId);
  const batches = new LogReader(desk.storage, { jobId, cursor, containerId: "" }).read();
  const first = await batches.next();
  if (first.done) return { lines: [], cursor, hasMore: false };
  return {
    lines: first.value.entries.map(toLogLine),
    cursor: first.value.cursor,
    hasMore: !(await batches.next()).done,
  };
}

export async function answer(desk: JobDesk, method: string, url: URL, traceUrl: string | undefined): Promise<object> {
  const [, jobId = "", deed = ""] = /^\/api\/jobs\/([^/]+)(\/\w+)?$/.exec(url.pathname) ?? [];
  switch (`${method} ${jobId ? `/api/jobs/ID${deed}` : url.pathname}`) {
    case "GET /api/overview":
      return overview(desk, url.searchParams);
    case "GET /api/jobs/ID":
      return jobView(desk, jobId, traceUrl);
    case "GET /api/jobs/ID/logs":
      return logView(desk, jobId, url.searchParams.get("cursor") ?? "");
    case "POST /api/jobs/ID/cancel":
      return toJobStatus(await desk.cancel(jobId));
    default:
      throw new LockstepError("not-found", "There is no such call.");
  }
}
