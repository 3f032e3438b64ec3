// The calls of JobService that move bytes.
import type { Job, PathInfo } from "../../proto/generated/index.js";
import { jobService } from "../../proto/schema.js";
import { stateName } from "../../sdk/client/job-status.js";
import { LockstepError } from "../../sdk/errors.js";
import { lookUp } from "../../sdk/input/byte-source.js";
import { limits } from "../../sdk/limits.js";
import { checkLocation } from "../../sdk/location.js";
import { formatListing } from "../../sdk/output/listing.js";
import { isInsideFolder, successFile } from "../../sdk/output/names.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { isKept, keptOutput, outputOf } from "../common/job-output.js";
import { keys } from "../common/paths.js";
import { readSubmission } from "../common/records.js";
import type { RpcServer } from "../common/rpc-server.js";
import { hasEnded } from "./active-job.js";
import { gatherInstanceFiles } from "./instance-files.js";
import { notLeading, type Leadership } from "./leadership.js";
import { LogReader } from "./log-reader.js";
import { statusOf } from "./submit.js";
import type { World } from "../common/world.js";

/** Storage announces no changes, so a log that is followed is read this often. */
const followEveryMs = 200;
/** How often a download looks whether the job's instances have stopped. */
const stoppedEveryMs = 20;

async function describePath(path: string): Promise<PathInfo> {
  checkLocation(path);
  // What the cluster may not read is as good as absent.
  const entry = await lookUp(path).catch(() => undefined);
  return { exists: entry !== undefined, sizeBytes: 0, version: "", ...(entry?.kind === "file" && entry.file) };
}

function checkSucceeded({ jobId, state, error }: Job, wanted: string): void {
  if (state === "JOB_STATE_SUCCEEDED") return;
  throw new LockstepError("conflict", `Job ${jobId} has no ${wanted}: it is ${stateName(state)}. ${error}`.trim());
}

export function serveTransfers(world: World, server: RpcServer, leadership: Leadership, storage: Storage): void {
  const statusById = async (jobId: string): Promise<Job> => statusOf(await leadership.current().jobs.find(jobId));

  /**
   * A job of command groups fails or is cancelled before its instances have stopped and stored their files. Their
   * workers bound this wait, by the job's stop grace and their patience with storage.
   */
  async function gatherFilesLeft(jobId: string, caller: AbortSignal): Promise<void> {
    if (await keptOutput(storage, jobId).has(successFile)) return;
    const { capacity, signal } = leadership.current();
    while (capacity.hosts(jobId)) {
      await world.clock.sleep(stoppedEveryMs, caller);
      if (signal.aborted || caller.aborted) throw notLeading();
    }
    await gatherInstanceFiles(storage, jobId, { hasSucceeded: false });
  }

  server.upload(jobService.Upload, "client", async (requests) => ({
    id: await leadership.current().uploads.store(requests),
  }));

  server.unary(jobService.StatPaths, "client", async ({ paths }) => {
    if (paths.length <= limits.listEntries) return { paths: await Promise.all(paths.map(describePath)) };
    throw new LockstepError("too-large", `StatPaths takes at most ${limits.listEntries} paths at a time.`);
  });

  server.stream(jobService.GetResult, "client", async function* ({ jobId }) {
    checkSucceeded(await statusById(jobId), "result");
    for await (const chunk of storage.stream(keys.result(jobId))) yield { chunk };
  });

  server.stream(jobService.Download, "client", async function* ({ jobId, name, offset }, call) {
    if (!isInsideFolder(name))
      throw new LockstepError("invalid", `${JSON.stringify(name)} is not a name in an output.`);
    if (!Number.isSafeInteger(offset)) throw new LockstepError("invalid", "The offset must be below 2^53.");
    const job = await statusById(jobId);
    const submission = await readSubmission(storage, jobId);
    let output = outputOf(world, storage, submission);
    if (submission.spec.commands && hasEnded(job) && job.state !== "JOB_STATE_SUCCEEDED") {
      await gatherFilesLeft(jobId, call.signal);
      output = keptOutput(storage, jobId);
    } else checkSucceeded(job, "output");
    if (!job.output && submission.spec.output === "" && !submission.spec.keepOutput)
      throw new LockstepError("conflict", `Job ${jobId} has no output: it ran on Lockstep 0.1.0 without --output.`);
    // Nothing is stored for a job that wrote nothing, not even an empty listing.
    if (name === successFile && isKept(submission.spec) && !job.output && !(await output.has(name)))
      yield { chunk: Buffer.from(formatListing({ files: [] })).subarray(offset) };
    else for await (const chunk of output.stream(name, offset)) yield { chunk };
  });

  server.stream(jobService.GetLogs, "client", async function* (request, call) {
    const { jobId, follow } = request;
    const { jobs, capacity, signal } = leadership.current();
    await jobs.find(jobId);
    const reader = new LogReader(storage, request);
    while (!call.signal.aborted) {
      if (signal.aborted) throw notLeading();
      // A job ends before its containers do, and their last lines are stored after that.
      const isLast = jobs.active.has(jobId) ? !follow : !capacity.hosts(jobId);
      yield* reader.read();
      if (isLast) return;
      await world.clock.sleep(followEveryMs, call.signal);
    }
  });
}
