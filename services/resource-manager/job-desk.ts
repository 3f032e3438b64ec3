import type { Explanation, Job, ListJobsRequest, ListJobsResponse } from "../../proto/generated/index.js";
import { LockstepError } from "../../sdk/errors.js";
import type { Storage } from "../../sdk/storage/storage.js";
import type { KeptProfile } from "../common/records.js";
import { newProfile, readProfile } from "../common/stored-profile.js";
import { ActiveJob, hasEnded } from "./active-job.js";
import { explain } from "./explain/explain.js";
import { notLeading, type Leadership } from "./leadership.js";
import { listJobs } from "./list-jobs.js";
import { statusOf } from "./submit.js";
import type { Clock } from "../../base/clock.js";

/** For how long a call waits for storage before it answers with the reason. */
const answerWithinMs = 10_000;

/** What both the gRPC API and the tracking page ask about jobs. */
export class JobDesk {
  /** @param pageUrl The tracking page's address, if there is one. */
  constructor(
    private readonly clock: Clock,
    readonly leadership: Leadership,
    readonly storage: Storage,
    private readonly pageUrl: string | undefined,
  ) {}

  /** The address is this replica's, so it is not stored with the job. */
  readonly withPage = (job: Job): Job => ({
    ...job,
    pageUrl: this.pageUrl ? `${this.pageUrl}/#/jobs/${job.jobId}` : "",
  });

  async status(jobId: string): Promise<Job> {
    return this.withPage(statusOf(await this.leadership.current().jobs.find(jobId)));
  }

  /** All that the cluster keeps, in no order. */
  async all(): Promise<Job[]> {
    const { jobs, surveyed, signal } = this.leadership.current();
    const isSurveyed = await this.clock.waitAtMost(answerWithinMs, surveyed);
    if (signal.aborted) throw notLeading();
    if (!isSurveyed)
      throw new LockstepError("unavailable", "The resource-manager is still reading its jobs from storage.");
    const active = [...jobs.active.values()].map((job) => job.status());
    return [...active, ...[...jobs.ended.values()].map(({ summary }) => summary)];
  }

  async list(request: ListJobsRequest): Promise<ListJobsResponse> {
    const page = listJobs(await this.all(), request);
    return { ...page, jobs: page.jobs.map(this.withPage) };
  }

  async cancel(jobId: string): Promise<Job> {
    const term = this.leadership.current();
    const found = await term.jobs.find(jobId);
    if (found instanceof ActiveJob) {
      found.isCancelled = true;
      await this.clock.waitAtMost(answerWithinMs, term.jobs.end(found, { state: "JOB_STATE_CANCELLED", error: "" }));
    }
    if (term.signal.aborted) throw notLeading();
    const job = statusOf(found);
    if (hasEnded(job)) return this.withPage(job);
    throw new LockstepError("conflict", `Job ${jobId} is ending, but has not ended yet. ${job.reason}`);
  }

  async explain(jobId: string): Promise<{ job: Job; profile: KeptProfile; explanation: Explanation }> {
    const job = await this.status(jobId);
    const profile = (await readProfile(this.storage, jobId)) ?? newProfile(job.submittedAtMs);
    return { job, profile, explanation: explain(job, profile, this.clock.unixMs()) };
  }
}
