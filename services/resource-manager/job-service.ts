import { createHash } from "node:crypto";
import type { UploadRequest } from "../../proto/generated/index.js";
import { jobService } from "../../proto/schema.js";
import { LockstepError } from "../../sdk/errors.js";
import { limits } from "../../sdk/limits.js";
import { openStorage } from "../../sdk/storage/open-storage.js";
import { keys } from "../common/paths.js";
import type { Call, RpcServer } from "../common/rpc-server.js";
import { childScope, onAbort } from "../common/scope.js";
import type { Tracer } from "../common/telemetry.js";
import { isTraceparent, type Traceparent } from "../common/traceparent.js";
import { formatSize } from "../common/wording.js";
import { ActiveJob, hasEnded } from "./active-job.js";
import { notLeading, type Leadership } from "./leadership.js";
import { statusOf, Submitter } from "./submit.js";

/** W3C Trace Context says to start a new trace where the header is malformed. */
function callerSpan(call: Call<"client">): Traceparent {
  const header = call.header("traceparent") ?? "";
  return isTraceparent(header) ? header : "";
}

async function readBundle(requests: AsyncIterable<UploadRequest>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  for await (const { chunk } of requests) {
    if ((sizeBytes += chunk.length) > limits.bundleBytes) {
      throw new LockstepError(
        "too-large",
        `A bundle may be at most ${formatSize(limits.bundleBytes)}. Pass data with --input or --file.`,
      );
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function serveJobs(server: RpcServer, leadership: Leadership, location: string, tracer: Tracer): void {
  const storage = openStorage(location);
  const submitter = new Submitter(location, tracer);

  server.upload(jobService.Upload, "client", async (requests) => {
    leadership.current();
    const bundle = await readBundle(requests);
    const id = createHash("sha256").update(bundle).digest("hex");
    await storage.write(keys.upload(id), bundle);
    return { id };
  });

  server.unary(jobService.SubmitJob, "client", async (request, call) => ({
    job: await submitter.submit(leadership.current().jobs, request, callerSpan(call)),
  }));

  server.unary(jobService.ResumeJob, "client", async (request, call) => ({
    job: await submitter.resume(leadership.current().jobs, request, callerSpan(call)),
  }));

  server.unary(jobService.GetJob, "client", async ({ jobId }) => ({
    job: statusOf(await leadership.current().jobs.find(jobId)),
  }));

  server.stream(jobService.WatchJob, "client", async function* ({ jobId }, call) {
    const term = leadership.current();
    const found = await term.jobs.find(jobId);
    if (!(found instanceof ActiveJob)) return void (yield { job: found.job });
    const watching = childScope(term.signal);
    onAbort(call.signal, () => watching.abort());
    try {
      while (!watching.signal.aborted) {
        const changed = found.changes.changed(watching.signal);
        const job = found.status();
        yield { job };
        if (hasEnded(job)) return;
        await changed;
      }
    } finally {
      watching.abort();
    }
    throw notLeading();
  });

  server.unary(jobService.CancelJob, "client", async ({ jobId }) => {
    const term = leadership.current();
    const found = await term.jobs.find(jobId);
    if (found instanceof ActiveJob) await term.jobs.end(found, { state: "JOB_STATE_CANCELLED", error: "" });
    if (term.signal.aborted) throw notLeading();
    return { job: statusOf(found) };
  });

  server.stream(jobService.GetResult, "client", async function* ({ jobId }) {
    const { state, error } = statusOf(await leadership.current().jobs.find(jobId));
    if (state !== "JOB_STATE_SUCCEEDED") {
      throw new LockstepError(
        "conflict",
        `Job ${jobId} has no result: it is ${state.replace("JOB_STATE_", "")}. ${error}`.trim(),
      );
    }
    for await (const chunk of storage.stream(keys.result(jobId))) yield { chunk };
  });
}
