// The public JobService: first the calls about jobs, and then those that move bytes.
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { noSuchJob } from "../../../cluster/records.js";
import type { Call } from "../../../cluster/rpc/server.js";
import { isTraceparent } from "../../../cluster/telemetry/spans.js";
import { lookUp } from "../../../io/input/files/pinned-file.js";
import { mapFiles } from "../../../io/output/listing.js";
import { checkLocation } from "../../../io/storage/location.js";
import type { PathInfo, WatchJobsRequest } from "../../../proto/generated/index.js";
import { jobService } from "../../../proto/schema.js";
import type { ReplicaContext } from "../context.js";
import { hasEnded } from "../jobs/active-job.js";
import { OutputFiles } from "../jobs/job-output.js";
import type { Requester, Submitter } from "../jobs/submission.js";
import { notLeading, type Leadership } from "../leadership.js";
import { Permissions } from "../teams/permissions.js";
import type { Holding } from "./call-gate.js";
import { checkSucceeded, Downloads } from "./downloads.js";
import { LogReader } from "./log-reader.js";
import type { PublicServer } from "./public-server.js";
import { Decoder } from "./records/decoder.js";
import { readRecords } from "./records/read-records.js";
import { watchJobs } from "./watch.js";

/** Storage announces no changes, so a log that is followed is read this often. */
const logPollMs = 200;

const oneWatch = (): Holding => ({ watchedJobs: 1 });
const oneStream = (): Holding => ({ streams: 1 });
const oneDownload = (): Holding => ({ isDownload: true });

function manyWatches({ jobIds }: WatchJobsRequest): Holding {
  if (jobIds.length <= limits.activeJobs) return { watchedJobs: jobIds.length };
  throw new LockstepError("too-large", `A watch may follow at most ${limits.activeJobs} jobs, and this one names ${jobIds.length}.`);
}

/** W3C Trace Context says to start a new trace where the header is malformed. */
function requesterOf(call: Call<"client">): Requester {
  const header = call.header("traceparent") ?? "";
  return { team: call.caller.team, traceparent: isTraceparent(header) ? header : "" };
}

export function serveJobs(server: PublicServer, submitter: Submitter): void {
  server.unary(jobService.SubmitJob, async (request, queries, call) => ({
    job: await queries.withDetails(await submitter.submit(queries.leadership.current(), request, requesterOf(call))),
  }));

  server.unary(jobService.ResumeJob, async (request, queries, call) => ({
    job: await queries.withDetails(await submitter.resume(queries.leadership.current(), request, requesterOf(call))),
  }));

  server.unary(jobService.GetJob, async ({ jobId }, queries) => ({ job: await queries.withDetails(await queries.status(jobId)) }));

  server.unary(jobService.ListJobs, (request, queries) => queries.list(request, request));

  server.unary(jobService.CancelJob, async ({ jobId }, queries) => ({ job: await queries.cancel(jobId) }));

  server.unary(jobService.DeleteJob, async ({ jobId, allowMissing }, queries) => {
    if ((await queries.delete(jobId)) || allowMissing) return {};
    throw noSuchJob(jobId);
  });

  server.unary(jobService.ExplainJob, async ({ jobId }, queries) => ({
    explanation: (await queries.explain(jobId)).explanation,
  }));

  server.stream(jobService.WatchJob, oneWatch, async function* ({ jobId }, queries, call) {
    for await (const news of watchJobs(queries, [jobId], call.signal)) {
      if (!("job" in news)) throw noSuchJob(jobId);
      yield { job: hasEnded(news.job) ? await queries.withDetails(news.job) : queries.withPageUrl(news.job) };
    }
  });

  server.stream(jobService.WatchJobs, manyWatches, async function* ({ jobIds }, queries, call) {
    for await (const news of watchJobs(queries, jobIds, call.signal)) {
      yield "job" in news ? { job: { ...queries.withPageUrl(news.job), metricHistory: [] } } : news;
    }
  });
}

/** A path that the cluster or the team may not read counts as absent, so that the client uploads its own file. */
async function describePath(path: string, permissions: Permissions): Promise<PathInfo> {
  checkLocation(path);
  const entry = (await permissions.mayRead(path)) ? await lookUp(path).catch(() => undefined) : undefined;
  return { exists: entry !== undefined, sizeBytes: 0, version: "", ...(entry?.kind === "file" && entry.file) };
}

export function serveTransfers(server: PublicServer, leadership: Leadership, context: ReplicaContext): void {
  const { world, storage } = context;
  /** Each team's files are decoded on a thread of its own, so that none waits for another's. */
  const decoders = new Map<string, Decoder>();

  server.upload(jobService.Upload, async (requests, { viewer }) => ({
    id: await leadership.current().uploads.store(requests, viewer),
  }));

  server.unary(jobService.StatPaths, async ({ paths }, { viewer }) => {
    const permissions = new Permissions(context, viewer);
    if (paths.length <= limits.listEntries) return { paths: await mapFiles(paths, (path) => describePath(path, permissions)) };
    throw new LockstepError("too-large", `StatPaths takes at most ${limits.listEntries} paths at a time.`);
  });

  server.stream(jobService.GetResult, oneDownload, async function* ({ jobId }, queries, call) {
    for await (const chunk of new Downloads(context, queries, call.signal).result(jobId)) yield { chunk };
  });

  server.stream(jobService.Download, oneDownload, async function* ({ jobId, name, offset }, queries, call) {
    for await (const chunk of new Downloads(context, queries, call.signal).file(jobId, name, offset)) yield { chunk };
  });

  server.stream(jobService.GetRecords, oneDownload, async function* (request, queries, call) {
    checkSucceeded(await queries.status(request.jobId), "records");
    const decoder = decoders.get(queries.viewer) ?? new Decoder(world.clock);
    decoders.set(queries.viewer, decoder);
    yield* readRecords(await OutputFiles.open(context, request.jobId), request, decoder, call.signal);
  });

  server.stream(jobService.GetLogs, oneStream, async function* (request, queries, call) {
    const { jobId, follow } = request;
    const { jobs, allocator, signal } = leadership.current();
    await queries.find(jobId);
    const reader = new LogReader(storage, request);
    while (!call.signal.aborted) {
      if (signal.aborted) throw notLeading();
      // A job ends before its containers do, and their last lines are stored after that.
      const isLast = jobs.active.has(jobId) ? !follow : !allocator.mayHaveProcesses(jobId);
      yield* reader.read();
      if (isLast) return;
      await world.clock.sleep(logPollMs, call.signal);
    }
  });
}
