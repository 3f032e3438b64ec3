// The internal ResourceService: workers report to it, and application-masters ask it for containers and end their jobs.
import { LockstepError } from "../../../base/errors.js";
import { childScope, onAbort } from "../../../base/scope.js";
import { records } from "../../../cluster/records.js";
import type { RpcServer } from "../../../cluster/rpc/server.js";
import { znodes as paths } from "../../../cluster/storage-layout.js";
import type { ZnodeClient } from "../../../cluster/znode-client.js";
import type { AllocateRequest, Registration } from "../../../proto/generated/index.js";
import { resourceService } from "../../../proto/schema.js";
import { ActiveJob } from "../jobs/active-job.js";
import { notLeading, type Leadership, type Term } from "../leadership.js";

export function serveResources(server: RpcServer, leadership: Leadership, znodes: ZnodeClient): void {
  /** The job that a caller asks about, or undefined if it has begun to end. It throws unless the caller owns the job. */
  async function findOwnedJob(
    { jobs, allocator }: Term,
    { jobId, lease, adoption }: Omit<Registration, "term">,
  ): Promise<ActiveJob | undefined> {
    const job = await jobs.find(jobId);
    if (!(job instanceof ActiveJob) || job.ending) return undefined;
    // A store that has been emptied no longer shows that an earlier leader had taken the job out of the backlog.
    if (!job.isActivated) allocator.handle({ kind: "job-known", jobId });
    const owner = await znodes.get(paths.owner(jobId));
    if (adoption < job.adoption) throw new LockstepError("already-exists", `Job ${jobId} has had a later owner.`);
    if (owner?.lease !== lease) throw new LockstepError("conflict", `The caller does not own job ${jobId}.`);
    job.adoption = adoption;
    job.ownerAddress = records.holder.decode(owner.data).address;
    return job;
  }

  server.session(resourceService.RegisterWorker, "service", (stream) => {
    const term = leadership.current();
    onAbort(childScope(term.signal, stream.signal).signal, () => stream.end(notLeading()));
    const takeReport = term.allocator.attachWorker(stream);
    return (report) => {
      term.checkLatest(report.term);
      takeReport(report);
    };
  });

  server.session(resourceService.Allocate, "service", (stream) => {
    const term = leadership.current();
    onAbort(childScope(term.signal, stream.signal).signal, () => stream.end(notLeading()));
    let registered: Promise<ActiveJob> | undefined;

    async function register({ registration }: AllocateRequest): Promise<ActiveJob> {
      if (!registration) throw new LockstepError("invalid", "A stream must begin with a registration.");
      term.checkLatest(registration.term);
      const job = await findOwnedJob(term, registration);
      if (!job) throw new LockstepError("not-found", `Job ${registration.jobId} has ended.`);
      if (stream.signal.aborted) return job;
      const setWaitReason = (reason: string): void => {
if (!job.ending) job.setWaitReason(reason);
};
setWaitReason("");
      term.allocator.attachOwner(registration.jobId, stream, () =>
        setWaitReason("Waiting for an application-master to adopt the job."),
      );
      return job;
    }

    return (request) => {
      registered ??= register(request);
registered.then((job) => {
        const { demand, statusReport } = request;
        if (stream.signal.aborted || job.ending) return;
        if (demand) term.allocator.handle({ kind: "demand", jobId: job.submission.jobId, demand });
        if (statusReport) job.setStatusReport(statusReport);
      }, stream.end);
    };
  });

  server.unary(resourceService.FinishJob, "service", async (request) => {
    const { state, error, errorCode, epochId, statusReport } = request;
    if (state !== "JOB_STATE_SUCCEEDED" && state !== "JOB_STATE_FAILED") {
      throw new LockstepError("invalid", "A job finishes as SUCCEEDED or FAILED.");
    }
    const term = leadership.current();
    const job = await findOwnedJob(term, request);
    if (job && !job.ending && statusReport) job.setStatusReport(statusReport);
    // The caller stops asking once this returns, so the end must be in storage by then.
    await (job ? term.jobs.end(job, { state, error, errorCode, epochId }) : term.jobs.active.get(request.jobId)?.ending);
    if (term.signal.aborted) throw notLeading();
    return {};
  });
}
