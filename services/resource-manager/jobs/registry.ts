// The jobs that the cluster has accepted, as the leader knows them. Storage is the truth: a submission and an end are
// each written there first, and the scheduler and the jobs' znodes follow. So a new leader rebuilds all of it by reading.
import { hasCode, messageOf } from "../../../base/errors.js";
import { coalesce, keepTrying } from "../../../base/retry.js";
import { onAbort } from "../../../base/scope.js";
import { readLedger, statusReportFrom } from "../../../cluster/command-ledger.js";
import {
  noSuchJob,
  readEnd,
  readFinal,
  readSubmission,
  records,
  type EndedJob,
  type FinalRecord,
  type Submission,
} from "../../../cluster/records.js";
import { keys, namePattern, znodes as paths } from "../../../cluster/storage-layout.js";
import { dependenciesOf, sourcesOf } from "../../../cluster/submission.js";
import { jobLogger, warnSparingly } from "../../../cluster/telemetry/logging.js";
import { mapFiles } from "../../../io/output/listing.js";
import type { Job } from "../../../proto/generated/index.js";
import type { TermContext } from "../context.js";
import { shapeOf } from "../scheduler/gang-shape.js";
import type { Event } from "../scheduler/scheduler.js";
import { maySee } from "../teams/teams.js";
import { ActiveJob, summaryOf, teamOf } from "./active-job.js";
import { awaitDeadline } from "./deadline.js";
import { awaitsPublishing, Finalizer, readLastCommit, type Verdict } from "./finalization.js";
import { History } from "./history.js";
import { JobIndex, linksOf } from "./job-index.js";
import { Listing } from "./listing.js";
import { removeLeftovers } from "./publishing.js";
import { uploadsOf } from "./uploads.js";
import { DependencyWait } from "./waiting.js";

/** What the registry needs of the scheduler. */
export interface Queue {
  handle(event: Event): void;
  whyInBacklog(jobId: string): string | undefined;
}

/** The jobs whose records or files a job needs until it has succeeded. */
export function neededJobsOf({ spec, resumes, isWaiting }: Submission): string[] {
  return [...resumes, ...(isWaiting ? dependenciesOf(spec) : sourcesOf(spec))];
}

/** An end that takes longer than this gets a reason in the job's status. */
const slowEndMs = 500;

export class JobRegistry {
  readonly active = new Map<string, ActiveJob>();
  /** The jobs that this leader has seen end, and those that `Retention` has found in storage. */
  readonly ended = new Map<string, EndedJob>();
  readonly index = new JobIndex();
  readonly history: History;
  /** Asks for the jobs' znodes to be brought in line with `activated`. */
  readonly syncZnodes: () => void;
  /** The active jobs that have left the backlog. */
  private readonly activated = new Set<ActiveJob>();
  private readonly lookups = new Map<string, Promise<ActiveJob | FinalRecord>>();
  /** The jobs whose leftovers could not be removed at the last try. */
  private readonly uncleaned = new Set<string>();

  constructor(
    private readonly context: TermContext,
    private readonly queue: Queue,
  ) {
    const { world, signal, log } = context;
    this.syncZnodes = coalesce(world, signal, () => this.writeZnodes(), warnSparingly(log));
    this.history = new History(context);
    // A signal is slow to add a listener once it has thousands, so the jobs share this one.
    onAbort(signal, () => this.active.forEach((job) => job.beforeEnd.abort()));
  }

  /** The job, from memory or else from storage. One that is found there and has not ended becomes active. */
  async find(jobId: string, mayHaveRun = true): Promise<ActiveJob | FinalRecord> {
    if (!namePattern.test(jobId)) throw noSuchJob(jobId);
    const known = this.active.get(jobId) ?? this.lookups.get(jobId);
    if (known) return known;
    const lookup = this.load(jobId, mayHaveRun).finally(() => this.lookups.delete(jobId));
    this.lookups.set(jobId, lookup);
    return lookup;
  }

  /** As `find`, for a caller. Another team's job is one that does not exist. */
  async findFor(viewer: string, jobId: string): Promise<ActiveJob | FinalRecord> {
    const found = await this.find(jobId);
    if (!maySee(viewer, teamOf(found))) throw noSuchJob(jobId);
    return found;
  }

  /**
   * Brings `active` in line with the marks in storage. A job that cannot be read does not hold up the others. With
   * `withZnodes`, the store is asked about no other job.
   */
  async loadActive(withZnodes?: ReadonlySet<string>): Promise<void> {
    const { storage, log } = this.context;
    const marked = new Set(await storage.list(keys.active()));
    const differing = [...marked, ...this.active.keys()].filter((id) => marked.has(id) !== this.active.has(id));
    await mapFiles(differing, async (jobId) => {
      try {
        await (marked.has(jobId) ? this.find(jobId, withZnodes?.has(jobId)) : this.takeStoredEnd(jobId));
      } catch (error) {
        if (!hasCode(error, "damaged", "conflict", "not-found")) throw error;
        log.error({ jobId }, error.message);
      }
    });
  }

  /** Hands a job that waits for no other to the scheduler. */
  enqueue(job: ActiveJob): void {
    const { jobId, team, spec } = job.submission;
    const { priority, podTemplate } = spec;
    this.queue.handle({
      kind: "job-accepted",
      jobId,
      team,
      priority,
      podTemplate,
      shape: shapeOf(spec),
      submittedAtMs: job.queuedAtMs,
    });
  }

  /** Hands a job that has left the backlog to the application-masters. */
  activate(jobId: string): void {
    const job = this.active.get(jobId);
    if (!job) return;
    job.isActivated = true;
    job.changes.notify();
    this.activated.add(job);
    if (job.ending) return;
    // Nearly always this one call does it. A store that is new, or away, takes the longer way.
    this.context.znodes.ensure(paths.job(jobId)).then((exists) => exists || this.syncZnodes(), this.syncZnodes);
  }

  /** Ends a job, unless it has begun to end already. Resolves once its final state is stored, or the term is over. */
  end(job: ActiveJob, verdict: Verdict): Promise<void> {
    return this.finalize(job, async (finalizer) =>
      this.conclude(job, finalizer, await finalizer.storeVerdict(verdict)),
    );
  }

  /** Removes what a process of an ended job may have written after its end. */
  async cleanUp(jobId: string): Promise<void> {
    const { storage } = this.context;
    await this.active.get(jobId)?.ending;
    // The job counts as uncleaned until this has succeeded.
    this.uncleaned.add(jobId);
    const final = await readFinal(storage, jobId);
    if (final && !(await storage.has(keys.active(jobId))) && (await storage.has(keys.submission(jobId)))) {
      await removeLeftovers(this.context, await readSubmission(storage, jobId), final);
    }
    this.uncleaned.delete(jobId);
  }

  /** Cleans up after the ended jobs that have kept their work, which an earlier leader may have left half done. */
  async cleanUpAll(onFailure: (error: unknown) => void): Promise<void> {
    const { storage, signal } = this.context;
    for (const jobId of await storage.list(keys.work())) {
      if (!this.active.has(jobId) && !signal.aborted) await this.cleanUp(jobId).catch(onFailure);
    }
  }

  /** Cleans up after the jobs for which that has failed, and after those that have had files written to them since. */
  async cleanUpAgain(onFailure: (error: unknown) => void): Promise<void> {
    const withWork = await this.context.storage.list(keys.work());
    const succeeded = withWork.filter((jobId) => this.ended.get(jobId)?.summary.state === "JOB_STATE_SUCCEEDED");
    for (const jobId of new Set([...this.uncleaned, ...succeeded])) await this.cleanUp(jobId).catch(onFailure);
  }

  rememberEnded(job: Job, submission: Submission): void {
    const ended = {
      summary: summaryOf(job),
      uploads: uploadsOf(submission),
      neededJobs: job.state === "JOB_STATE_SUCCEEDED" ? [] : neededJobsOf(submission),
      ...linksOf(submission),
    };
    if (this.addEnded(ended)) this.history.add(ended);
  }

  /** Returns false if the job is known already. */
  addEnded(ended: EndedJob): boolean {
    const { jobId } = ended.summary;
    if (this.active.has(jobId) || this.ended.has(jobId)) return false;
    this.ended.set(jobId, ended);
    this.index.updateEnded(ended, "add");
    return true;
  }

  /** Call it once every job that has ended is known. */
  startListing(): void {
    const summaries = Array.from(this.ended.values(), ({ summary }) => summary);
    this.index.listing = new Listing(this.context.world.clock, [...summaries, ...this.active.values()]);
  }

  forgetEnded(jobId: string): void {
    const ended = this.ended.get(jobId);
    if (ended) this.index.updateEnded(ended, "delete");
    this.ended.delete(jobId);
    this.history.drop(jobId);
  }

  /** A leader that has been replaced unawares may have ended a job, and then nobody asks this one to. */
  private async takeStoredEnd(jobId: string): Promise<void> {
    const job = this.active.get(jobId);
    if (!job || job.ending) return;
    const final = await readFinal(this.context.storage, jobId);
    if (!final) return;
    this.queue.handle({ kind: "job-ended", jobId });
    void this.finalize(job, () => Promise.resolve(final));
  }

  private async load(jobId: string, mayHaveRun: boolean): Promise<ActiveJob | FinalRecord> {
    const { world, storage, log, leaseMs, signal } = this.context;
    // The active mark is read first, since it is removed only after the final record is written.
    const isMarked = await storage.has(keys.active(jobId));
    const final = await readFinal(storage, jobId);
    // A final record without a submission is what is left of a job that is being removed.
    if (final && !isMarked && (await storage.has(keys.submission(jobId)))) return final;
    const submission = await readSubmission(storage, jobId);
    const verdict = isMarked && !final ? await readEnd(storage, keys.verdict(jobId)) : undefined;
    if (!isMarked) await storage.write(keys.active(jobId), "");

    const job = new ActiveJob(submission, jobLogger(log, submission), this.queue);
    if (isMarked && !submission.isWaiting) await this.restoreProgress(job, mayHaveRun);
    if (signal.aborted) job.beforeEnd.abort();
    this.forgetEnded(jobId);
    this.active.set(jobId, job);
    this.index.updateActive(job, "add");
    // An earlier leader may have died at any step of the job's end.
    if (final && awaitsPublishing(final)) void this.finalize(job, (finalizer) => finalizer.replaceOldFinal(final));
    else if (final) void this.finalize(job, () => Promise.resolve(final));
    else if (verdict) void this.finalize(job, (finalizer) => this.conclude(job, finalizer, verdict));
    else if (submission.isWaiting) new DependencyWait(this.context, this, job).start();
    else this.enqueue(job);
    if (submission.spec.timeoutMs > 0) {
      // An earlier leader may have given the job to an application-master, which needs time to come back and say so.
      const graceMs = isMarked && !submission.isWaiting ? 2 * leaseMs : 0;
      void awaitDeadline(world.clock, job, graceMs).then((overdue) => overdue && this.end(job, overdue));
    }
    return job;
  }

  /** Reads how far a job has come, so that it does not show as pending until its owner has found the new leader. */
  private async restoreProgress(job: ActiveJob, mayHaveRun: boolean): Promise<void> {
    const { storage, znodes } = this.context;
    const { jobId, spec } = job.submission;
    if (spec.commands) {
      // If the ledger cannot be read, the job's owner reports that.
      const ledger = await readLedger(storage, jobId).catch(() => undefined);
      return job.setStatusReport(statusReportFrom(spec.commands, ledger));
    }
    const epoch = mayHaveRun && (await znodes.get(paths.epoch(jobId)).catch(() => undefined));
    if (!epoch) return;
    const progress = (await readLastCommit(znodes, jobId))?.progress ?? null;
    job.setStatusReport({ progress, epochs: records.epoch.decode(epoch.data).number, reason: "", containers: [] });
  }

  /**
   * Gives each activated job a znode, through which application-masters find it, and removes those of jobs that have ended.
   * This also repairs a store that has rolled back or lost its data.
   */
  private async writeZnodes(): Promise<void> {
    const { znodes } = this.context;
    const present = new Set(await znodes.children(paths.jobs));
    const missing = [...this.activated].filter(({ jobId, ending }) => !ending && !present.has(jobId));
    if (present.size === 0 && missing.length > 0) await znodes.ensure(paths.jobs);
    await Promise.all(missing.map(({ jobId }) => znodes.ensure(paths.job(jobId))));
    for (const jobId of present) {
      const isGone = await this.find(jobId).then(
        () => !this.active.has(jobId),
        (error: Error) => (hasCode(error, "unavailable") ? Promise.reject(error) : hasCode(error, "not-found")),
      );
      if (isGone) await znodes.remove(paths.job(jobId));
      else if (this.active.get(jobId)?.isActivated === false) this.queue.handle({ kind: "job-known", jobId });
    }
  }

  /** Once a verdict is stored, the job's containers can be freed, and its final record can follow. */
  private conclude(job: ActiveJob, finalizer: Finalizer, verdict: FinalRecord): Promise<FinalRecord> {
    this.queue.handle({ kind: "job-ended", jobId: job.submission.jobId });
    return finalizer.storeFinal(verdict);
  }

  /**
   * Repeats `storeEnd` until it succeeds, and then moves the job from `active` to `ended`. Nobody may see an end before
   * it is stored, so this waits for as long as the cluster's storage is away, and says so in the job's status.
   */
  private finalize(job: ActiveJob, storeEnd: (finalizer: Finalizer) => Promise<FinalRecord>): Promise<void> {
    if (job.ending) return job.ending;
    const { world, storage, leaseMs, signal } = this.context;
    const { submission } = job;
    const { jobId } = submission;
    const warn = warnSparingly(job.log);
    job.beforeEnd.abort();
    job.setWaitReason("");
    const cancelSlowNotice = world.clock.after(slowEndMs, () => {
      if (job.status().reason === "") job.setWaitReason("Storing the job's end and its output.");
    });
    const attempt = async (): Promise<void> => {
      const final = await storeEnd(new Finalizer(this.context, job));
      // The end does not depend on this removal, which `cleanUp` repeats when the job's last process has gone.
      const removing = removeLeftovers(this.context, submission, final).catch((error: unknown) => {
        this.uncleaned.add(jobId);
        warn(error);
      });
      await world.clock.waitAtMost(leaseMs, removing);
      await storage.removeUnfinished?.(keys.job(jobId)).catch(warn);
      await storage.remove(keys.active(jobId));
      this.active.delete(jobId);
      this.activated.delete(job);
      this.index.updateActive(job, "delete");
      this.rememberEnded(final.job, submission);
      job.setFinal(final.job);
      this.syncZnodes();
    };
    job.ending = keepTrying(world, signal, attempt, (error) => {
      warn(error);
      job.setWaitReason(`The job's end is waiting to be stored. ${messageOf(error)}`);
    }).finally(cancelSlowNotice);
    return job.ending;
  }
}
