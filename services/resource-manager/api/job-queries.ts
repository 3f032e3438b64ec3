// What both the gRPC API and the tracking page ask about jobs: one job's status, a listing, an explanation, a cancel
// and a deletion.
import type { Clock } from "../../../base/clock.js";
import { hasCode, LockstepError } from "../../../base/errors.js";
import { limits } from "../../../base/limits.js";
import { readSubmission, type KeptProfile, type Submission } from "../../../cluster/records.js";
import { firstProfile, readProfile } from "../../../cluster/telemetry/profile.js";
import type { Storage } from "../../../io/storage/storage.js";
import type { Explanation, Job, JobRequest, JobSpec, ListJobsRequest, ListJobsResponse } from "../../../proto/generated/index.js";
import { explain } from "../explain/explain.js";
import { ActiveJob, hasEnded, statusOf, summaryOf } from "../jobs/active-job.js";
import { hasOwnHistory, readMetricHistory } from "../jobs/metric-history.js";
import { notLeading, type Leadership, type Term } from "../leadership.js";

/** For how long a call waits for storage before it answers with the reason. */
const answerWithinMs = 10_000;
const defaultPageSize = 100;
/** How often a deletion looks whether the job's containers have stopped. */
const stopPollMs = 20;

/** It names its fields one by one, since a spec also holds the values of variables. */
function requestOf(spec: JobSpec): JobRequest {
  const { paramsJson, partitionBy, after, interceptors, commands } = spec;
  const { inputs, files, tables, output } = spec.givenPaths ?? spec;
  return { paramsJson, inputs, files, tables, partitionBy, after, interceptors, output, outputFormat: commands ? "" : spec.outputFormat };
}

export class JobQueries {
  /** @param pageUrl The tracking page's address, if there is one. */
  constructor(
    readonly clock: Clock,
    readonly leadership: Leadership,
    readonly storage: Storage,
    private readonly pageUrl: string | undefined,
  ) {}

  /** Adds the address of the job's page. It depends on the replica that leads, so it is not stored with the job. */
  readonly withPageUrl = (job: Job): Job => ({
    ...job,
    pageUrl: this.pageUrl ? `${this.pageUrl}/#/jobs/${job.jobId}` : "",
  });

  async status(jobId: string): Promise<Job> {
    return this.withPageUrl(statusOf(await this.leadership.current().jobs.find(jobId)));
  }

  /** Adds all that is too large for a listing, or for each message of a watch. */
  async withDetails(job: Job): Promise<Job> {
    const history = hasOwnHistory(job) ? job.metricHistory : readMetricHistory(this.clock, this.storage, job);
    const [spec, metricHistory] = await Promise.all([this.specOf(job.jobId), history]);
    return { ...this.withPageUrl(job), request: spec && requestOf(spec), metricHistory };
  }

  /** All the jobs that the cluster keeps, in no order. */
  async all(): Promise<Job[]> {
    const { jobs } = await this.termWithHistory();
    const active = [...jobs.active.values()].map((job) => job.status());
    return [...active, ...[...jobs.ended.values()].map(({ summary }) => summary)];
  }

  /** Returns the job's final status, which is not "cancelled" if it had begun to end in another way. */
  async cancel(jobId: string): Promise<Job> {
    const term = this.leadership.current();
    const found = await term.jobs.find(jobId);
    if (found instanceof ActiveJob) {
      found.isCancelled = true;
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
    // A job ends before its containers do, and they would store their last log lines after its removal.
    const giveUpAtMs = this.clock.now() + answerWithinMs;
    while (jobs.ended.has(jobId) && allocator.mayHaveProcesses(jobId)) {
      if (this.clock.now() > giveUpAtMs) {
        throw new LockstepError("conflict", `Job ${jobId} has ended, but its containers may still be stopping. Try again later.`);
      }
      await this.clock.sleep(stopPollMs, signal);
      if (signal.aborted) throw notLeading();
    }
    return removal.delete(jobId);
  }

  async explain(jobId: string): Promise<{ job: Job; profile: KeptProfile; explanation: Explanation }> {
    const job = await this.status(jobId);
    const submission = await this.submissionOf(jobId);
    const profile = (await readProfile(this.storage, jobId)) ?? firstProfile(submission);
    return { job, profile, explanation: explain(job, submission, profile, this.clock.unixMs()) };
  }

  /** The current term, once it knows every job that has ended. */
  private async termWithHistory(): Promise<Term> {
    const term = this.leadership.current();
    const isLoaded = await this.clock.waitAtMost(answerWithinMs, term.historyLoaded);
    if (term.signal.aborted) throw notLeading();
    if (isLoaded) return term;
    throw new LockstepError("unavailable", "The resource-manager is still reading its jobs from storage.");
  }

  private async submissionOf(jobId: string): Promise<Submission> {
    return this.leadership.term?.jobs.active.get(jobId)?.submission ?? readSubmission(this.storage, jobId);
  }

  /** Undefined if the job has been removed since its status was taken. */
  private async specOf(jobId: string): Promise<JobSpec | undefined> {
    try {
      return (await this.submissionOf(jobId)).spec;
    } catch (error) {
      if (hasCode(error, "not-found")) return undefined;
      throw error;
    }
  }
}

type SortKey = Pick<Job, "submittedAtMs" | "jobId">;

const newestFirst = (a: SortKey, b: SortKey): number =>
  b.submittedAtMs - a.submittedAtMs || Number(a.jobId < b.jobId) - Number(a.jobId > b.jobId);

function parsePageToken(pageToken: string): SortKey {
  const [, time, jobId] = /^(\d+):(\S+)$/.exec(pageToken) ?? [];
  if (jobId) return { submittedAtMs: Number(time), jobId };
  throw new LockstepError("invalid", "The page token did not come from ListJobs.");
}

/** A page token names a place in the order, so jobs that come or go between two pages shift nothing. */
export function pageOfJobs(
  all: readonly Job[],
  { states = [], labels = [], pageSize, pageToken = "" }: Partial<ListJobsRequest>,
): ListJobsResponse {
  if (labels.length > limits.labels) {
    throw new LockstepError("too-large", `A filter may have at most ${limits.labels} labels.`);
  }
  const after = pageToken === "" ? undefined : parsePageToken(pageToken);
  const wanted = new Set(states);
  const matching = all.filter(
    (job) =>
      (wanted.size === 0 || wanted.has(job.state)) &&
      labels.every(({ name, value }) => job.labels.some((own) => own.name === name && own.value === value)) &&
      (!after || newestFirst(after, job) < 0),
  );
  const jobs = matching.sort(newestFirst).slice(0, Math.min(pageSize || defaultPageSize, limits.jobsPerPage));
  const last = jobs.length < matching.length && jobs.at(-1)!;
  return { jobs: jobs.map(summaryOf), nextPageToken: last ? `${last.submittedAtMs}:${last.jobId}` : "" };
}
