// A job's wait for the jobs that it names. The job is in no queue and has no znode meanwhile, and the wait stores nothing
// until it is over, so a new leader simply begins it again. It ends in a verdict, or in a resolved submission. Each is
// stored by create-if-absent, so leaders that race agree.
import { hasCode, LockstepError, messageOf } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { keepTrying, retry } from "../../../base/retry.js";
import { childScope } from "../../../base/scope.js";
import { shortened, someOf } from "../../../base/wording.js";
import { storageRetry, type JobErrorCode } from "../../../cluster/failure-table.js";
import { readSubmission, records, type FinalRecord, type Submission } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { dependenciesOf } from "../../../cluster/submission.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import type { Job } from "../../../proto/generated/index.js";
import type { TermContext } from "../context.js";
import { ActiveJob, hasEnded, hasSucceeded, statusOf } from "./active-job.js";
import { admitAfterWait, type Admitted } from "./admission.js";
import type { Verdict } from "./finalization.js";
import { LostOutputError } from "./job-output.js";

/** What a wait needs of the registry. */
export interface WaitHost {
  find(jobId: string): Promise<ActiveJob | FinalRecord>;
  end(job: ActiveJob, verdict: Verdict): Promise<void>;
  /** Puts the job in the queue. */
  enqueue(job: ActiveJob): void;
}

class DependencyError extends LockstepError {
  constructor({ jobId, state, error }: Job) {
    const how = state === "JOB_STATE_FAILED" ? `has failed: ${error}` : "was cancelled.";
    super("conflict", `Job ${jobId}, which this job waited for, ${how}`);
  }
}

function errorCodeOf(error: unknown): JobErrorCode {
  const isOfDependency =
    error instanceof DependencyError || error instanceof LostOutputError || hasCode(error, "not-found");
  if (isOfDependency) return "JOB_ERROR_CODE_DEPENDENCY_FAILED";
  if (hasCode(error, "unavailable", "damaged")) return "JOB_ERROR_CODE_STORAGE_ERROR";
  return error instanceof LockstepError ? "JOB_ERROR_CODE_INVALID" : "JOB_ERROR_CODE_CLUSTER_ERROR";
}

export class DependencyWait {
  /** Aborts once the wait is over, the job has begun to end, or the term is over. */
  private readonly scope: AbortController;
  /** The jobs that are not known to have succeeded. */
  private open: string[];

  constructor(
    private readonly context: TermContext,
    private readonly jobs: WaitHost,
    private readonly job: ActiveJob,
  ) {
    this.scope = childScope(job.beforeEnd.signal);
    this.open = dependenciesOf(job.submission.spec);
  }

  start(): void {
    const warn = warnSparingly(this.job.log);
    this.showOpen();
    void keepTrying(
      this.context.world,
      this.scope.signal,
      () => this.run(),
      (error) => {
        warn(error);
        this.show(`Waiting for storage. ${messageOf(error)}`);
      },
    );
  }

  /** It rejects only while the cluster's storage is away, and is then repeated. */
  private async run(): Promise<void> {
    const { storage } = this.context;
    const { jobId } = this.job.submission;
    const failure = await this.resolve();
    // What another leader has resolved stands, whatever this one has found since.
    const stored = await readSubmission(storage, jobId);
    if (this.scope.signal.aborted) return;
    if (failure && stored.isWaiting) return this.fail(errorCodeOf(failure.error), messageOf(failure.error));
    if (stored.isWaiting) throw new LockstepError("unavailable", `${keys.resolved(jobId)} has gone from storage.`);
    this.scope.abort();
    this.job.resolve(stored);
    this.jobs.enqueue(this.job);
  }

  /** Waits, and then stores the resolved submission. Returns what keeps the job from starting, if anything does. */
  private async resolve(): Promise<{ error: unknown } | undefined> {
    const { world, leaseMs } = this.context;
    const { signal } = this.scope;
    try {
      await this.awaitDependencies();
    } catch (error) {
      if (hasCode(error, "unavailable")) throw error;
      return { error };
    }
    this.show("Checking the job's files, now that its wait is over.");
    let admitted: Admitted;
    try {
      const policy = storageRetry(leaseMs, (reason) => reason && this.show(reason), signal);
      admitted = await retry(world, () => admitAfterWait(this.context, this.job.submission), policy);
    } catch (error) {
      return { error };
    }
    if (!signal.aborted) await this.store(admitted);
    return undefined;
  }

  /** Resolves once all have succeeded, and rejects as soon as one has not. */
  private async awaitDependencies(): Promise<void> {
    const found = await Promise.all(this.open.map((jobId) => this.jobs.find(jobId)));
    const note = (status: Job): void => {
      if (!hasEnded(status)) return;
      if (!hasSucceeded(status)) throw new DependencyError(status);
      this.open = this.open.filter((jobId) => jobId !== status.jobId);
    };
    for (const each of found) note(statusOf(each));
    this.showOpen();
    const ends = found
      .filter((each) => each instanceof ActiveJob)
      .map(async (other) => {
        await other.ended;
        note(other.status());
        this.showOpen();
      });
    await Promise.all(ends);
  }

  private async store(admitted: Admitted): Promise<void> {
    const { world, storage, tracer } = this.context;
    const { submission } = this.job;
    const { jobId, traceparent, submittedAtMs, linkedTraceparents } = submission;
    const waitedUntilMs = Math.max(submittedAtMs, world.clock.unixMs());
    const resolved: Submission = { ...submission, ...admitted, isWaiting: false, waitedUntilMs };
    if (!(await storage.create(keys.resolved(jobId), records.submission.encode(resolved)))) return;
    tracer.emit({
      name: "dependency",
      parent: traceparent,
      startMs: submittedAtMs,
      endMs: waitedUntilMs,
      links: linkedTraceparents,
    });
  }

  private fail(errorCode: JobErrorCode, error: string): void {
    void this.jobs.end(this.job, {
      state: "JOB_STATE_FAILED",
      errorCode,
      error: shortened(error, 2 * limits.errorLength),
    });
  }

  private showOpen(): void {
    const { open } = this;
    if (open.length > 0) this.show(`Waiting for ${open.length === 1 ? "job" : "jobs"} ${someOf(open)} to succeed.`);
  }

  private show(reason: string): void {
    if (!this.scope.signal.aborted) this.job.setWaitReason(reason, this.open);
  }
}
