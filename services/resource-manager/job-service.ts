import { jobService } from "../../proto/schema.js";
import type { Call, RpcServer } from "../common/rpc-server.js";
import { childScope, onAbort } from "../common/scope.js";
import type { Tracer } from "../common/telemetry.js";
import { isTraceparent, type Traceparent } from "../common/traceparent.js";
import { ActiveJob, hasEnded } from "./active-job.js";
import { notLeading, type Leadership } from "./leadership.js";
import { listJobs } from "./list-jobs.js";
import { statusOf, Submitter } from "./submit.js";

/** W3C Trace Context says to start a new trace where the header is malformed. */
function callerSpan(call: Call<"client">): Traceparent {
  const header = call.header("traceparent") ?? "";
  return isTraceparent(header) ? header : "";
}

export function serveJobs(server: RpcServer, leadership: Leadership, location: string, tracer: Tracer): void {
  const submitter = new Submitter(location, tracer);

  server.unary(jobService.SubmitJob, "client", async (request, call) => ({
    job: await submitter.submit(leadership.current(), request, callerSpan(call)),
  }));

  server.unary(jobService.ResumeJob, "client", async (request, call) => ({
    job: await submitter.resume(leadership.current(), request, callerSpan(call)),
  }));

  server.unary(jobService.GetJob, "client", async ({ jobId }) => ({
    job: statusOf(await leadership.current().jobs.find(jobId)),
  }));

  server.unary(jobService.ListJobs, "client", async (request) => {
    const { jobs, surveyed, signal } = leadership.current();
    await surveyed;
    if (signal.aborted) throw notLeading();
    const active = [...jobs.active.values()].map((job) => job.status());
    return listJobs([...active, ...[...jobs.ended.values()].map(({ summary }) => summary)], request);
  });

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
}
