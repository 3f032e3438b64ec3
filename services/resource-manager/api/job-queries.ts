// What both the gRPC API and the tracking page ask about jobs: one job's status, a listing, an explanation, a cancel
// and a deletion. Every answer is for one caller, and holds only the jobs that the caller may see.
import type { Clock } from "../../../base/clock.js";
import { LockstepError, unlessNotFound } from "../../../base/errors.js";
import { readSubmission, type FinalRecord, type KeptProfile, type Submission } from "../../../cluster/records.js";
import { firstProfile, readProfile } from "../../../cluster/telemetry/profile.js";
import { callerName } from "../../../cluster/tokens.js";
import type { Storage } from "../../../io/storage/storage.js";
import type { Explanation, Job, JobRequest, JobSpec, ListJobsResponse } from "../../../proto/generated/index.js";
import type { ReplicaContext } from "../context.js";
import { explain } from "../explain/explain.js";
import { ActiveJob, hasEnded, statusOf, teamOf } from "../jobs/active-job.js";
import type { Filter, PageRequest } from "../jobs/listing.js";
import { hasOwnHistory, readMetricHistory } from "../jobs/metric-history.js";
import { notLeading, type Leadership, type Term } from "../leadership.js";
import { maySee } from "../teams/teams.js";

/** For how long a call waits for storage before it answers with the reason. */
const answerWithinMs = 10_000;
/** How often a deletion looks whether the job's containers have stopped. */
const stopPollMs = 20;

/** It names its fields one by one, since a spec also holds the values of variables. */
export function requestOf(spec: JobSpec): JobRequest {
  const { paramsJson, partitionBy, after, interceptors, commands } = spec;
  const { inputs, files, tables, output } = spec.givenPaths ?? spec;
  return { paramsJson, inputs, files, tables, partitionBy, after, interceptors, output, outputFormat: commands ? "" : spec.outputFormat };
}

export class JobQueries {
  readonly clock: Clock;
  readonly storage: Storage;

  /**
   * @param viewer The caller's team. It is empty for the operator, who sees every job.
   * @param pageUrl The tracking page's address, if there is one.
   */
  constructor(
    private readonly context: ReplicaContext,
    readonly leadership: Leadership,
    readonly viewer: string,
    private readonly pageUrl: string | undefined,
  ) {
    this.clock = context.world.clock;
    this.storage = context.storage;
  }

  /** Adds the address of the job's page. It depends on the replica that leads, so it is not stored with the job. */
  readonly withPageUrl = (job: Job): Job => ({
    ...job,
    pageUrl: this.pageUrl ? `${this.pageUrl}/#/jobs/${job.jobId}` : "",
  });

  /** Every call that names a job begins here. */
  find(jobId: string, term = this.leadership.current()): Promise<ActiveJob | FinalRecord> {
    return term.jobs.findFor(this.viewer, jobId);
  }

  async status(jobId: string): Promise<Job> {
    return this.withPageUrl(statusOf(await this.find(jobId)));
  }

  /** Adds all that is too large for a listing, or for each message of a watch. */
  async withDetails(job: Job): Promise<Job> {
    const history = hasOwnHistory(job) ? job.metricHistory : readMetricHistory(this.clock, this.storage, job);
    const [spec, metricHistory] = await Promise.all([this.specOf(job.jobId), history]);
    return { ...this.withPageUrl(job), request: spec && requestOf(spec), metricHistory };
  }

  async list(filter: Filter, request: PageRequest): Promise<ListJobsResponse> {
    const { listing } = (await this.termWithHistory()).jobs.index;
    if (!maySee(this.viewer, filter.team || this.viewer)) return { jobs: [], nextPageToken: "" };
    const page = await listing!.page({ ...filter, team: this.viewer || filter.team }, request);
    return { ...page, jobs: page.jobs.map(this.withPageUrl) };
  }

  async count(filter: Filter): Promise<number> {
    const { listing } = (await this.termWithHistory()).jobs.index;
    if (!maySee(this.viewer, filter.team || this.viewer)) return 0;
    return listing!.count({ ...filter, team: this.viewer || filter.team });
  }

  /** Returns the job's final status, which is not "cancelled" if it had begun to end in another way. */
  async cancel(jobId: string): Promise<Job> {
    const term = this.leadership.current();
    const found = await this.find(jobId, term);
    if (found instanceof ActiveJob) {
      if (!found.isCancelled) {
        const by = callerName(this.viewer);
        found.isCancelled = true;
        if (this.context.teams) found.cancelledBy = by;
        found.log.info({ by }, "Asked to cancel the job.");
      }
      await this.clock.waitAtMost(answerWithinMs, term.jobs.end(found, { state: "JOB_STATE_CANCELLED", error: "" }));
    }
    if (term.signal.aborted) throw notLeading();
    const job = statusOf(found);
    if (hasEnded(job)) return this.withDetails(job);
    throw new LockstepError("conflict", `Job ${jobId} is ending, but has not ended yet. ${job.reason}`);
  }

  /** Returns false if there is no such job. */
  async delete(jobId: string): Promise<boolean> {
    const { jobs, allocator, removal, signal } = await this.termWithHistory();
    // A job that is missing may have left files, whose removal any caller's retry may finish.
    const found = await unlessNotFound(jobs.find(jobId));
    if (found && !maySee(this.viewer, teamOf(found))) return false;
    // A job ends before its containers do, and they would store their last log lines after its removal.
    const giveUpAtMs = this.clock.now() + answerWithinMs;
    while (jobs.ended.has(jobId) && allocator.mayHaveProcesses(jobId)) {
      if (this.clock.now() > giveUpAtMs) {
        throw new LockstepError("conflict", `Job ${jobId} has ended, but its containers may still be stopping. Try again later.`);
      }
      await this.clock.sleep(stopPollMs, signal);
      if (signal.aborted) throw notLeading();
    }
    return removal.delete(jobId, this.viewer);
  }

  async explain(jobId: string): Promise<{ job: Job; submission: Submission; profile: KeptProfile; explanation: Explanation }> {
    const found = await this.find(jobId);
    const job = this.withPageUrl(statusOf(found));
    const heldUp = found instanceof ActiveJob ? found.status({ withShortfall: false }) : job;
    const submission = await this.submissionOf(jobId);
    const profile = (await readProfile(this.storage, jobId)) ?? firstProfile(submission);
    return { job, submission, profile, explanation: explain(heldUp, submission, profile, this.clock.unixMs()) };
  }

  /** Call it only for a job that `find` has given. */
  async submissionOf(jobId: string): Promise<Submission> {
    return this.leadership.term?.jobs.active.get(jobId)?.submission ?? readSubmission(this.storage, jobId);
  }

  /** The current term, once it knows every job that has ended. */
  private async termWithHistory(): Promise<Term> {
    const term = this.leadership.current();
    const isLoaded = await this.clock.waitAtMost(answerWithinMs, term.historyLoaded);
    if (term.signal.aborted) throw notLeading();
    if (isLoaded) return term;
    throw new LockstepError("unavailable", "The resource-manager is still reading its jobs from storage.");
  }

  /** Undefined if the job has been removed since its status was taken. */
  private async specOf(jobId: string): Promise<JobSpec | undefined> {
    return (await unlessNotFound(this.submissionOf(jobId)))?.spec;
  }
}

