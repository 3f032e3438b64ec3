// A job ends in two steps, each a create-if-absent, so that leaders that race or die agree on one true end. The verdict
// says how its work has ended, and only a stored verdict of success lets anyone touch the output folder. The final
// record follows once the result and output are in place, or could not be put there.
import { hasCode, LockstepError, messageOf } from "../../../base/errors.js";
import { formatDuration } from "../../../base/quantities.js";
import { retry } from "../../../base/retry.js";
import { patienceInLeases } from "../../../cluster/failure-table.js";
import { readEnd, readFinal, records, type Commit, type FinalRecord } from "../../../cluster/records.js";
import { isKept, keys, znodes as paths } from "../../../cluster/storage-layout.js";
import type { ZnodeClient } from "../../../cluster/znode-client.js";
import { stagedFolder } from "../../../io/output/listing.js";
import { joinLocation } from "../../../io/storage/location.js";
import type { Job, JobOutput } from "../../../proto/generated/index.js";
import type { TermContext } from "../context.js";
import { hasSucceeded, type ActiveJob } from "./active-job.js";
import { hasOwnHistory, readMetricHistory } from "./metric-history.js";
import { hasStagedFiles, publishFiles, publishOldFiles, publishResult } from "./publishing.js";

/** How a job's work has ended. A success names the epoch that has staged the result and the output. */
export type Verdict = Pick<Job, "state" | "error"> & Partial<Pick<Job, "errorCode">> & { epochId?: string };

/** True for a final record that 0.1.0 wrote before it published. No client saw it while the job was marked active. */
export const awaitsPublishing = (final: FinalRecord): boolean => hasSucceeded(final.job) && final.epochId !== "";

/** Undefined also while the store is away. A job that ends then is resumed from a commit's copy in storage. */
export async function readLastCommit(znodes: ZnodeClient, jobId: string): Promise<Commit | undefined> {
  try {
    const znode = await znodes.get(paths.commit(jobId));
    return znode?.data.length ? records.commit.decode(znode.data) : undefined;
  } catch {
    return undefined;
  }
}

/** The steps of one job's end. Each is safe to repeat, and returns the record that stands, whoever has stored it. */
export class Finalizer {
  private readonly jobId: string;
  /** For how long the publishing of the job's output is retried. */
  private readonly publishingMs: number;

  constructor(
    private readonly context: TermContext,
    private readonly job: ActiveJob,
  ) {
    this.jobId = job.submission.jobId;
    this.publishingMs = patienceInLeases.storage * context.leaseMs;
  }

  async storeVerdict({
    state,
    error,
    errorCode = "JOB_ERROR_CODE_UNSPECIFIED",
    epochId = "",
  }: Verdict): Promise<FinalRecord> {
    const { storage, znodes } = this.context;
    const isSuccess = hasSucceeded({ state });
    const commit = isSuccess ? undefined : await readLastCommit(znodes, this.jobId);
    const status = this.job.status();
    const job = {
      ...status,
      state,
      error,
      errorCode,
      cancelledBy: state === "JOB_STATE_CANCELLED" ? this.job.cancelledBy : undefined,
      progress: commit?.progress ?? status.progress,
      reason: "",
      containers: [],
    };
    const verdict = { formatVersion: 0, job, epochId: isSuccess ? epochId : "", commit: commit ?? null };
    // A success with no files has nothing to race over, and so saves the write.
    if (isSuccess && !(await hasStagedFiles(storage, this.job.submission, epochId))) return verdict;
    return this.storeOnce(keys.verdict(this.jobId), verdict);
  }

  /** Publishes what a verdict calls for, and stores the final record. */
  async storeFinal(verdict: FinalRecord): Promise<FinalRecord> {
    const { world, storage, telemetry } = this.context;
    await telemetry.markSpanPending(this.job.submission);
    const end = await this.publish(verdict, publishFiles);
    const metricHistory = hasOwnHistory(end.job) ? await readMetricHistory(world.clock, storage, end.job) : [];
    const earlierMs = this.job.proposedEndMs;
    this.job.proposedEndMs ??= world.clock.unixMs();
    const proposed = { ...end, job: { ...end.job, metricHistory, endedAtMs: this.job.proposedEndMs } };
    const final = await this.storeOnce(keys.final(this.jobId), proposed);
    telemetry.reportEnd(this.job, final.job, { isOwn: final === proposed || final.job.endedAtMs === earlierMs });
    return final;
  }

  /** For a record that `awaitsPublishing`. Leaders agree on the true end at the verdict's key, which 0.1.0 left free. */
  async replaceOldFinal(old: FinalRecord): Promise<FinalRecord> {
    const { storage } = this.context;
    const key = keys.verdict(this.jobId);
    const final =
      (await readEnd(storage, key)) ?? (await this.storeOnce(key, await this.publish(old, publishOldFiles)));
    await storage.write(keys.final(this.jobId), records.final.encode(final));
    return final;
  }

  private async storeOnce(key: string, end: FinalRecord): Promise<FinalRecord> {
    const { storage } = this.context;
    if (await storage.create(key, records.final.encode(end))) return end;
    const first = await readEnd(storage, key);
    if (!first) throw new LockstepError("unavailable", `${key} has gone from storage.`);
    return first;
  }

  /** Puts a successful job's result and output in place, and returns the end that is then true. */
  private async publish(verdict: FinalRecord, publishOutput: typeof publishFiles): Promise<FinalRecord> {
    if (!hasSucceeded(verdict.job)) return verdict;
    const { context, job } = this;
    const isFinal = async (): Promise<boolean> => {
      const final = await readFinal(context.storage, this.jobId);
      return final !== undefined && !awaitsPublishing(final);
    };
    const attempt = async (): Promise<JobOutput | undefined> => {
      try {
        await publishResult(context.storage, this.jobId, verdict.epochId);
        return await publishOutput(context, job.submission, verdict.epochId, isFinal);
      } catch (error) {
        // Any failure may pass: a file that seems missing may be on a disk that is away, or be moved by another leader.
        const isFutile = job.isCancelled || (await isFinal());
        throw new LockstepError(isFutile ? "conflict" : "unavailable", messageOf(error));
      }
    };
    try {
      const output = await retry(context.world, attempt, {
        signal: context.signal,
        forMs: this.publishingMs,
        onFailure: (error) => job.setWaitReason(`Waiting to put the output in place. ${messageOf(error)}`),
      });
      return { ...verdict, job: { ...verdict.job, output }, epochId: "" };
    } catch (error) {
      if (!hasCode(error, "conflict", "unavailable")) throw error;
      return this.unpublishedEnd(verdict, error.message);
    }
  }

  /** The end of a job whose work has succeeded, and whose result or output could not be put in place. */
  private async unpublishedEnd(verdict: FinalRecord, cause: string): Promise<FinalRecord> {
    const { jobId, spec } = this.job.submission;
    const commit = (await readLastCommit(this.context.znodes, jobId)) ?? null;
    const job = { ...verdict.job, progress: commit?.progress ?? verdict.job.progress };
    const { isCancelled, cancelledBy } = this.job;
    if (isCancelled) return { ...verdict, commit, job: { ...job, state: "JOB_STATE_CANCELLED", cancelledBy } };
    const waited = formatDuration(this.publishingMs);
    let error = `The job has done its work, but its output could not be put in place for ${waited}. ${cause}`;
    if (!isKept(spec) && !spec.commands) {
      error += ` The files that it staged stay in ${joinLocation(spec.output, stagedFolder(jobId, verdict.epochId))}.`;
    }
    return {
      ...verdict,
      commit,
      job: { ...job, state: "JOB_STATE_FAILED", error, errorCode: "JOB_ERROR_CODE_STORAGE_ERROR" },
    };
  }
}
