// The public JobService: first the calls about jobs, and then those that move bytes.
import { LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { childScope } from "../../../base/scope.js";
import { stateName } from "../../../client/status.js";
import { readSubmission } from "../../../cluster/records.js";
import type { Call, RpcServer } from "../../../cluster/rpc/server.js";
import { isKept, keptOutput, keys, outputOf } from "../../../cluster/storage-layout.js";
import { isTraceparent, type Traceparent } from "../../../cluster/telemetry/spans.js";
import { lookUp } from "../../../io/input/files/pinned-file.js";
import { formatListing, isInsideFolder, successFile } from "../../../io/output/listing.js";
import { checkLocation } from "../../../io/storage/location.js";
import type { Job, PathInfo } from "../../../proto/generated/index.js";
import { jobService } from "../../../proto/schema.js";
import type { ReplicaContext } from "../context.js";
import { ActiveJob, hasEnded, hasSucceeded } from "../jobs/active-job.js";
import { OutputFiles } from "../jobs/job-output.js";
import { gatherInstanceFiles } from "../jobs/publishing.js";
import type { Submitter } from "../jobs/submission.js";
import { notLeading } from "../leadership.js";
import { pageOfJobs, type JobQueries } from "./job-queries.js";
import { LogReader } from "./log-reader.js";
import { Decoder } from "./records/decoder.js";
import { readRecords } from "./records/read-records.js";

/** Storage announces no changes, so a log that is followed is read this often. */
const logPollMs = 200;
/** How often a download looks whether the job's instances have stopped. */
const stopPollMs = 20;

/** W3C Trace Context says to start a new trace where the header is malformed. */
function callerSpan(call: Call<"client">): Traceparent {
  const header = call.header("traceparent") ?? "";
  return isTraceparent(header) ? header : "";
}

export function serveJobs(server: RpcServer, queries: JobQueries, submitter: Submitter): void {
  const { leadership, withPageUrl } = queries;

  server.unary(jobService.SubmitJob, "client", async (request, call) => ({
    job: await queries.withDetails(await submitter.submit(leadership.current(), request, callerSpan(call))),
  }));

  server.unary(jobService.ResumeJob, "client", async (request, call) => ({
    job: await queries.withDetails(await submitter.resume(leadership.current(), request, callerSpan(call))),
  }));

  server.unary(jobService.GetJob, "client", async ({ jobId }) => ({ job: await queries.withDetails(await queries.status(jobId)) }));

  server.unary(jobService.ListJobs, "client", async (request) => {
    const page = pageOfJobs(await queries.all(), request);
    return { ...page, jobs: page.jobs.map(withPageUrl) };
  });

  server.unary(jobService.CancelJob, "client", async ({ jobId }) => ({ job: await queries.cancel(jobId) }));

  server.unary(jobService.DeleteJob, "client", async ({ jobId, allowMissing }) => {
    if ((await queries.delete(jobId)) || allowMissing) return {};
    throw new LockstepError("not-found", `There is no job ${JSON.stringify(jobId)}.`);
  });

  server.unary(jobService.ExplainJob, "client", async ({ jobId }) => ({
    explanation: (await queries.explain(jobId)).explanation,
  }));

  server.stream(jobService.WatchJob, "client", async function* ({ jobId }, call) {
    const term = leadership.current();
    const found = await term.jobs.find(jobId);
    if (!(found instanceof ActiveJob)) {
      yield { job: await queries.withDetails(found.job) };
      return;
    }
    const watching = childScope(term.signal, call.signal);
    try {
      while (!watching.signal.aborted) {
        const changed = found.changes.changed(watching.signal);
        const job = found.status();
        yield { job: hasEnded(job) ? await queries.withDetails(job) : withPageUrl(job) };
        if (hasEnded(job)) return;
        await changed;
      }
    } finally {
      watching.abort();
    }
    throw notLeading();
  });
}

async function describePath(path: string): Promise<PathInfo> {
  checkLocation(path);
  // A path that the cluster may not read counts as absent.
  const entry = await lookUp(path).catch(() => undefined);
  return { exists: entry !== undefined, sizeBytes: 0, version: "", ...(entry?.kind === "file" && entry.file) };
}

function checkSucceeded(job: Job, wanted: string): void {
  if (hasSucceeded(job)) return;
  const { jobId, state, error } = job;
  throw new LockstepError("conflict", `Job ${jobId} has no ${wanted}: it is ${stateName(state)}. ${error}`.trim());
}

export function serveTransfers(server: RpcServer, queries: JobQueries, context: ReplicaContext): void {
  const { world } = context;
  const decoder = new Decoder(world.clock);
  const { leadership, storage } = queries;

  /**
   * A job of command groups fails or is cancelled before its instances have stopped and stored their files. Their
   * workers bound this wait, by the job's stop grace and by how long they retry storage.
   */
  async function gatherPartialOutput(jobId: string, caller: AbortSignal): Promise<void> {
    if (await keptOutput(storage, jobId).has(successFile)) return;
    const { allocator, signal } = leadership.current();
    while (allocator.mayHaveProcesses(jobId)) {
      await world.clock.sleep(stopPollMs, caller);
      if (signal.aborted || caller.aborted) throw notLeading();
    }
    await gatherInstanceFiles(storage, jobId, { isPartial: true });
  }

  server.upload(jobService.Upload, "client", async (requests) => ({
    id: await leadership.current().uploads.store(requests),
  }));

  server.unary(jobService.StatPaths, "client", async ({ paths }) => {
    if (paths.length <= limits.listEntries) return { paths: await Promise.all(paths.map(describePath)) };
    throw new LockstepError("too-large", `StatPaths takes at most ${limits.listEntries} paths at a time.`);
  });

  server.stream(jobService.GetResult, "client", async function* ({ jobId }) {
    checkSucceeded(await queries.status(jobId), "result");
    for await (const chunk of storage.stream(keys.result(jobId))) yield { chunk };
  });

  server.stream(jobService.Download, "client", async function* ({ jobId, name, offset }, call) {
    if (!isInsideFolder(name))
      throw new LockstepError("invalid", `${JSON.stringify(name)} is not a name in an output.`);
    if (!Number.isSafeInteger(offset)) throw new LockstepError("invalid", "The offset must be below 2^53.");
    const job = await queries.status(jobId);
    const submission = await readSubmission(storage, jobId);
    let output = outputOf(world, storage, submission);
    if (submission.spec.commands && hasEnded(job) && !hasSucceeded(job)) {
      await gatherPartialOutput(jobId, call.signal);
      output = keptOutput(storage, jobId);
    } else checkSucceeded(job, "output");
    if (!job.output && submission.spec.output === "" && !submission.spec.keepOutput)
      throw new LockstepError("conflict", `Job ${jobId} has no output: it ran on Lockstep 0.1.0 without --output.`);
    // Nothing is stored for a job that wrote nothing, not even an empty listing.
    if (name === successFile && isKept(submission.spec) && !job.output && !(await output.has(name)))
      yield { chunk: Buffer.from(formatListing({ files: [] })).subarray(offset) };
    else for await (const chunk of output.stream(name, offset)) yield { chunk };
  });

  server.stream(jobService.GetRecords, "client", async function* (request, call) {
    checkSucceeded(await queries.status(request.jobId), "records");
    yield* readRecords(await OutputFiles.open(context, request.jobId), request, decoder, call.signal);
  });

  server.stream(jobService.GetLogs, "client", async function* (request, call) {
    const { jobId, follow } = request;
    const { jobs, allocator, signal } = leadership.current();
    await jobs.find(jobId);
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
