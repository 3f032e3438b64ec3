// Serves the tracking page: its files, and the JSON calls that it makes. Those calls are no public API.
import { readFile } from "node:fs/promises";
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import type { TLSSocket } from "node:tls";
import { LockstepError, messageOf, type ErrorCode } from "../../../base/errors.js";
import { toExplanation, toJobStatus, toLogLine, toWorkerStatus } from "../../../client/status.js";
import type { ServiceOptions } from "../../../cluster/service.js";
import { admitCaller } from "../../../cluster/tokens.js";
import { describeWorkers } from "../api/cluster-status.js";
import { pageOfJobs, type JobQueries } from "../api/job-queries.js";
import { LogReader } from "../api/log-reader.js";
import { lanesOf, type JobView, type LogView, type Overview } from "./views.js";

const jobsPerPage = 50;

/** The build puts these files into `public`. They hold nothing of the cluster, so they need no token. */
const files = new Map<string, [name: string, type: string]>([
  ["/", ["index.html", "text/html"]],
  ["/main.js", ["main.js", "text/javascript"]],
  ["/main.css", ["main.css", "text/css"]],
  ["/icon.svg", ["icon.svg", "image/svg+xml"]],
]);

const headers = {
  // Trusted types make the browser refuse any text that is given to it as markup.
  "content-security-policy":
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

const statusOfCode: Partial<Record<ErrorCode, number>> = {
  invalid: 400,
  unauthenticated: 401,
  forbidden: 403,
  "not-found": 404,
  conflict: 409,
  unavailable: 503,
};

function send(response: ServerResponse, status: number, type: string, body: string | Buffer): void {
  response.writeHead(status, { ...headers, "content-type": `${type}; charset=utf-8` }).end(body);
}

export function servePage(queries: JobQueries, options: ServiceOptions & { traceUrl?: string }): RequestListener {
  async function respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = URL.parse(request.url ?? "", "http://page");
    if (!url) throw new LockstepError("invalid", "The address is malformed.");
    const [name, type] = files.get(url.pathname) ?? [];
    if (name && type) return send(response, 200, type, await readFile(new URL(`public/${name}`, import.meta.url)));
    if (options.isMutualTls && !(request.socket as TLSSocket).authorized) {
      throw new LockstepError("forbidden", "This cluster uses mutual TLS. Give the browser a client certificate.");
    }
    admitCaller(request.headers.authorization, options, "client", "The page");
    const body = await answer(queries, request.method!, url, options.traceUrl);
    send(response, 200, "application/json", JSON.stringify(body));
  }

  return (request, response) =>
    void respond(request, response).catch((error: unknown) => {
      const status = error instanceof LockstepError ? statusOfCode[error.code] : undefined;
      if (status === undefined) options.log.error({ err: error }, `The page failed: ${messageOf(error)}`);
      // Behind a load balancer, the next connection may reach the leader.
      if (status === 503) response.setHeader("connection", "close");
      send(response, status ?? 500, "application/json", JSON.stringify({ error: messageOf(error) }));
    });
}

async function overview(queries: JobQueries, query: URLSearchParams): Promise<Overview> {
  const text = (query.get("search") ?? "").trim().toLowerCase();
  const state = query.get("state");
  const matching = (await queries.all()).filter(
    (job) =>
      (!state || job.state === `JOB_STATE_${state}`) &&
      [job.jobId, job.name, ...job.labels.map(({ name, value }) => `${name}=${value}`)].some((each) =>
        each.toLowerCase().includes(text),
      ),
  );
  const page = pageOfJobs(matching, { pageSize: jobsPerPage, pageToken: query.get("page") ?? "" });
  return {
    jobs: page.jobs.map(toJobStatus),
    nextPageToken: page.nextPageToken,
    matching: matching.length,
    workers: describeWorkers(queries.leadership.current()).map(toWorkerStatus),
    nowMs: queries.clock.unixMs(),
  };
}

async function jobView(queries: JobQueries, jobId: string, traceUrl: string | undefined): Promise<JobView> {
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

async function logView(queries: JobQueries, jobId: string, cursor: string): Promise<LogView> {
  await queries.status(jobId);
  const batches = new LogReader(queries.storage, { jobId, cursor, containerId: "" }).read();
  const first = await batches.next();
  if (first.done) return { lines: [], cursor, hasMore: false };
  return {
    lines: first.value.entries.map(toLogLine),
    cursor: first.value.cursor,
    hasMore: !(await batches.next()).done,
  };
}

async function answer(queries: JobQueries, method: string, url: URL, traceUrl: string | undefined): Promise<object> {
  const [, jobId = "", action = ""] = /^\/api\/jobs\/([^/]+)(\/\w+)?$/.exec(url.pathname) ?? [];
  switch (`${method} ${jobId ? `/api/jobs/ID${action}` : url.pathname}`) {
    case "GET /api/overview":
      return overview(queries, url.searchParams);
    case "GET /api/jobs/ID":
      return jobView(queries, jobId, traceUrl);
    case "GET /api/jobs/ID/logs":
      return logView(queries, jobId, url.searchParams.get("cursor") ?? "");
    case "POST /api/jobs/ID/cancel":
      return toJobStatus(await queries.cancel(jobId));
    default:
      throw new LockstepError("not-found", "There is no such call.");
  }
}
