// The calls of JobService that move bytes.
import type { PathInfo } from "../../proto/generated/index.js";
import { jobService } from "../../proto/schema.js";
import { stateName } from "../../sdk/client/job-status.js";
import { LockstepError } from "../../sdk/errors.js";
import { lookUp } from "../../sdk/input/byte-source.js";
import { limits } from "../../sdk/limits.js";
import { checkLocation } from "../../sdk/location.js";
import { isInsideFolder } from "../../sdk/output/names.js";
import { pause } from "../../sdk/rpc/retry.js";
import { openOutput } from "../../sdk/storage/open-storage.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { keys } from "../common/paths.js";
import { readSubmission } from "../common/records.js";
import type { RpcServer } from "../common/rpc-server.js";
import { notLeading, type Leadership } from "./leadership.js";
import { LogReader } from "./log-reader.js";
import { statusOf } from "./submit.js";

/** Storage announces no changes, so a log that is followed is read this often. */
const followEveryMs = 200;

async function describePath(path: string): Promise<PathInfo> {
  checkLocation(path);
  // What the cluster may not read is as good as absent.
  const entry = await lookUp(path).catch(() => undefined);
  return { exists: entry !== undefined, sizeBytes: 0, version: "", ...(entry?.kind === "file" && entry.file) };
}

export function serveTransfers(server: RpcServer, leadership: Leadership, storage: Storage): void {
  async function checkSucceeded(jobId: string, wanted: string): Promise<void> {
    const { state, error } = statusOf(await leadership.current().jobs.find(jobId));
    if (state === "JOB_STATE_SUCCEEDED") return;
    const now = stateName(state);
    throw new LockstepError("conflict", `Job ${jobId} has no ${wanted}: it is ${now}. ${error}`.trim());
  }

  server.upload(jobService.Upload, "client", async (requests) => ({
    id: await leadership.current().uploads.store(requests),
  }));

  server.unary(jobService.StatPaths, "client", async ({ paths }) => {
    if (paths.length <= limits.listEntries) return { paths: await Promise.all(paths.map(describePath)) };
    throw new LockstepError("too-large", `StatPaths takes at most ${limits.listEntries} paths at a time.`);
  });

  server.stream(jobService.GetResult, "client", async function* ({ jobId }) {
    await checkSucceeded(jobId, "result");
    for await (const chunk of storage.stream(keys.result(jobId))) yield { chunk };
  });

  server.stream(jobService.Download, "client", async function* ({ jobId, name, offset }) {
    if (!isInsideFolder(name))
      throw new LockstepError("invalid", `${JSON.stringify(name)} is not a name in an output.`);
    if (!Number.isSafeInteger(offset)) throw new LockstepError("invalid", "The offset must be below 2^53.");
    await checkSucceeded(jobId, "output");
    const { output } = (await readSubmission(storage, jobId)).spec;
    if (output === "") throw new LockstepError("conflict", `Job ${jobId} has no output: it ran without --output.`);
    for await (const chunk of openOutput(output).stream(name, offset)) yield { chunk };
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
      await pause(followEveryMs, call.signal);
    }
  });
}
