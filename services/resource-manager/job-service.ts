import { jobService } from "../../proto/schema.js";
import type { Call, RpcServer } from "../common/rpc-server.js";
import { childScope, onAbort } from "../../base/scope.js";
import { isTraceparent, type Traceparent } from "../common/traceparent.js";
import { ActiveJob, hasEnded } from "./active-job.js";
import type { JobDesk } from "./job-desk.js";
import { notLeading } from "./leadership.js";
import type { Submitter } from "./submit.js";

/** W3C Trace Context says to start a new trace where the header is malformed. */
function callerSpan(call: Call<"client">): Traceparent {
  const header = call.header("traceparent") ?? "";
  return isTraceparent(header) ? header : "";
}

export function serveJobs(server: RpcServer, desk: JobDesk, submitter: Submitter): void {
  const { leadership, withPage } = desk;

  server.unary(jobService.SubmitJob, "client", async (request, call) => ({
    job: withPage(await submitter.submit(leadership.current(), request, callerSpan(call))),
  }));

  server.unary(jobService.ResumeJob, "client", async (request, call) => ({
    job: withPage(await submitter.resume(leadership.current(), request, callerSpan(call))),
  }));

  server.unary(jobService.GetJob, "client", async ({ jobId }) => ({ job: await desk.status(jobId) }));

  server.unary(jobService.ListJobs, "client", (request) => desk.list(request));

  server.unary(jobService.ExplainJob, "client", async ({ jobId }) => ({
    explanation: (await desk.explain(jobId)).explanation,
  }));

  server.stream(jobService.WatchJob, "client", async function* ({ jobId }, call) {
    const term = leadership.current();
    const found = await term.jobs.find(jobId);
    if (!(found instanceof ActiveJob)) return void (yield { job: withPage(found.job) });
    const watching = childScope(term.signal);
    onAbort(call.signal, () => watching.abort());
    try {
      while (!watching.signal.aborted) {
        const changed = found.changes.changed(watching.signal);
        const job = withPage(found.status());
        yield { job };
        if (hasEnded(job)) return;
        await changed;
      }
    } finally {
      watching.abort();
    }
    throw notLeading();
  });

  server.unary(jobService.CancelJob, "client", async ({ jobId }) => ({ job: await desk.cancel(jobId) }));
}
