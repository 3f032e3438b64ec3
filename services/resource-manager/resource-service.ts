import type { AllocateRequest, Registration } from "../../proto/generated/index.js";
import { resourceService } from "../../proto/schema.js";
import { LockstepError } from "../../sdk/errors.js";
import { znodes as paths } from "../common/paths.js";
import type { RpcServer, Session } from "../common/rpc-server.js";
import { childScope, onAbort } from "../../base/scope.js";
import type { ZnodeClient } from "../common/znode-client.js";
import { ActiveJob } from "./active-job.js";
import { notLeading, type Leadership, type Term } from "./leadership.js";

function endWithTerm(stream: Pick<Session<"service", never>, "signal" | "end">, term: Term): void {
  const both = childScope(term.signal);
  onAbort(stream.signal, () => both.abort());
  onAbort(both.signal, () => stream.end(notLeading()));
}

export function serveResources(server: RpcServer, leadership: Leadership, znodes: ZnodeClient): void {
  /** The job, if `lease` owns it; undefined if it has begun to end. */
  async function owned(
    { jobs }: Term,
    { jobId, lease, adoption }: Omit<Registration, "term">,
  ): Promise<ActiveJob | undefined> {
    const job = await jobs.find(jobId);
    if (!(job instanceof ActiveJob) || job.ending) return undefined;
    const isOwner = (await znodes.get(paths.owner(jobId)))?.lease === lease;
    if (adoption < job.adoption) throw new LockstepError("already-exists", `Job ${jobId} has had a later owner.`);
    if (!isOwner) throw new LockstepError("conflict", `The caller does not own job ${jobId}.`);
    job.adoption = adoption;
    return job;
  }

  server.session(resourceService.RegisterWorker, "service", (stream) => {
    const term = leadership.current();
    endWithTerm(stream, term);
    const hear = term.capacity.attachWorker(stream);
    return (report) => {
      term.checkLatest(report.term);
      hear(report);
    };
  });

  server.session(resourceService.Allocate, "service", (stream) => {
    const term = leadership.current();
    endWithTerm(stream, term);
    let registered: Promise<ActiveJob> | undefined;

    async function register({ registration }: AllocateRequest): Promise<ActiveJob> {
      if (!registration) throw new LockstepError("invalid", "A stream must begin with a registration.");
      term.checkLatest(registration.term);
      const job = await owned(term, registration);
      if (!job) throw new LockstepError("not-found", `Job ${registration.jobId} has ended.`);
      if (stream.signal.aborted) return job;
      const wait = (obstacle: string): void => void (job.ending || job.noteObstacle(obstacle));
      wait("");
      term.capacity.attachOwner(registration.jobId, stream, () =>
        wait("Waiting for an application-master to adopt the job."),
      );
      return job;
    }

    return (request) => {
      (registered ??= register(request)).then((job) => {
        const { demand, statusReport } = request;
        if (stream.signal.aborted || job.ending) return;
        if (demand) term.capacity.handle({ kind: "demand", jobId: job.submission.jobId, demand });
        if (statusReport) job.noteStanding(statusReport);
      }, stream.end);
    };
  });

  server.unary(resourceService.FinishJob, "service", async (request) => {
    const { state, error, epochId, statusReport } = request;
    if (state !== "JOB_STATE_SUCCEEDED" && state !== "JOB_STATE_FAILED") {
      throw new LockstepError("invalid", "A job finishes as SUCCEEDED or FAILED.");
    }
    const term = leadership.current();
    const job = await owned(term, request);
    if (job && !job.ending && statusReport) job.noteStanding(statusReport);
    // The caller stops asking once this returns, so the end must be in storage by then.
    await (job ? term.jobs.end(job, { state, error, epochId }) : term.jobs.active.get(request.jobId)?.ending);
    if (term.signal.aborted) throw notLeading();
    return {};
  });
}
