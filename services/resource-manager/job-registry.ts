import type { Logger } from "pino";
import type { Job } from "../../proto/generated/index.js";
import { stateName } from "../../sdk/client/job-status.js";
import { LockstepError, messageOf } from "../../sdk/errors.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { readLedger, statusReportFrom } from "../common/command-ledger.js";
import { jobLogger, warnSparingly } from "../common/logging.js";
import { keys, namePattern, znodes as paths } from "../common/paths.js";
import { readEnd, readFinal, readSubmission, records, type Commit, type FinalRecord } from "../common/records.js";
import type { ZnodeClient } from "../common/znode-client.js";
import { ActiveJob } from "./active-job.js";
import { endedJob, type EndedJob } from "./job-history.js";
import type { JobSpans } from "./job-spans.js";
import type { Event } from "./scheduler/scheduler.js";
import { awaitsPublishing, replaceFinal, storeFinal, storeVerdict, sweep, type WindUp } from "./wind-up.js";
import { keepTrying } from "../../base/retry.js";
import type { World } from "../common/world.js";

export interface RegistryContext {
  readonly world: World;
  readonly storage: Storage;
  readonly znodes: ZnodeClient;
  readonly log: Logger;
  readonly leaseMs: number;
  readonly spans: JobSpans;
  readonly countEnd: (job: Job) => void;
  /** Aborts when this replica stops leading. */
  readonly signal: AbortSignal;
  readonly tellScheduler: (event: Event) => void;
  /** Asks for the jobs' znodes to be brought in line with `active`. */
  readonly mirror: () => void;
}

/** An end that takes longer than this gets a reason in the job's status. */
const slowEndMs = 500;

export type Verdict = Pick<Job, "state" | "error"> & { epochId?: string };

/** The jobs that have been accepted. Storage is the truth: a submission and an end are each written there first. */
export class JobRegistry {
  readonly active = new Map<string, ActiveJob>();
  /** Those that this leader has seen end, and those that `Retention` has found in storage. */
  readonly ended = new Map<string, EndedJob>();
  private readonly lookups = new Map<string, Promise<ActiveJob | FinalRecord>>();

  constructor(private readonly context: RegistryContext) {}

  /** The job, from memory or else from storage, where another leader may have put it. */
  async find(jobId: string): Promise<ActiveJob | FinalRecord> {
    if (!namePattern.test(jobId)) throw new LockstepError("not-found", `There is no job ${JSON.stringify(jobId)}.`);
    const known = this.active.get(jobId) ?? this.lookups.get(jobId);
    if (known) return known;
    const lookup = this.load(jobId).finally(() => this.lookups.delete(jobId));
    this.lookups.set(jobId, lookup);
    return lookup;
  }

  /** Ends a job, unless it has begun to end already. Resolves once its true final state can be told. */
  end(job: ActiveJob, verdict: Verdict): Promise<void> {
    job.ending ??= this.windUp(job, async (windUp) =>
      this.conclude(job, windUp, await storeVerdict(windUp, await this.recordOf(job, verdict))),
    );
    return job.ending;
  }

  /** Removes what a process of an ended job may have written after its end. */
  async sweep(jobId: string): Promise<void> {
    const { world, storage } = this.context;
    await this.active.get(jobId)?.ending;
    const final = await readFinal(storage, jobId);
    if (final && !(await storage.has(keys.active(jobId))))
      await sweep(world, storage, await readSubmission(storage, jobId), final);
  }

  private async load(jobId: string): Promise<ActiveJob | FinalRecord> {
    const { storage, log, tellScheduler, mirror } = this.context;
    // In this order: the mark goes only after the end is written and published.
    const isMarked = await storage.has(keys.active(jobId));
    const final = await readFinal(storage, jobId);
    if (final && !isMarked) return final;
    const submission = await readSubmission(storage, jobId);
    const verdict = isMarked && !final ? await readEnd(storage, keys.verdict(jobId)) : undefined;
    if (!isMarked) await storage.write(keys.active(jobId), "");

    const job = new ActiveJob(submission, jobLogger(log, submission));
    if (isMarked) await this.recallStanding(job);
    this.ended.delete(jobId);
    this.active.set(jobId, job);
    if (final && awaitsPublishing(final)) job.ending = this.windUp(job, (windUp) => replaceFinal(windUp, final));
    else if (final) job.ending = this.windUp(job, () => Promise.resolve(final));
    else if (verdict) job.ending = this.windUp(job, (windUp) => this.conclude(job, windUp, verdict));
    else
      tellScheduler({
        kind: "job-accepted",
        jobId,
        priority: submission.spec.priority,
        submittedAtMs: submission.submittedAtMs,
        podTemplate: submission.spec.podTemplate,
      });
    mirror();
    return job;
  }

  /** So that a running job does not read as pending until its owner has found the new leader. */
  private async recallStanding(job: ActiveJob): Promise<void> {
    const { jobId, spec } = job.submission;
    if (spec.commands) {
      // The job's owner reports a ledger that cannot be read.
      const ledger = await readLedger(this.context.storage, jobId).catch(() => undefined);
      return job.noteStanding(statusReportFrom(spec.commands, ledger));
    }
    const epoch = await this.context.znodes.get(paths.epoch(jobId)).catch(() => undefined);
    if (!epoch) return;
    const progress = (await this.lastCommit(jobId))?.progress ?? null;
    job.noteStanding({ progress, epochs: records.epoch.decode(epoch.data).number, reason: "", containers: [] });
  }

  /** A job can be cancelled while the store is away. It is then resumed from a commit's copy in storage. */
  private async lastCommit(jobId: string): Promise<Commit | undefined> {
    try {
      const znode = await this.context.znodes.get(paths.commit(jobId));
      return znode?.data.length ? records.commit.decode(znode.data) : undefined;
    } catch {
      return undefined;
    }
  }

  private async recordOf(job: ActiveJob, { state, error, epochId = "" }: Verdict): Promise<FinalRecord> {
    const hasSucceeded = state === "JOB_STATE_SUCCEEDED";
    const commit = hasSucceeded ? undefined : await this.lastCommit(job.submission.jobId);
    const status = job.status();
    const progress = commit?.progress ?? status.progress;
    const ended = { ...status, state, error, progress, reason: "", containers: [] };
    return { formatVersion: 0, job: ended, epochId: hasSucceeded ? epochId : "", commit: commit ?? null };
  }

  private async conclude(job: ActiveJob, windUp: WindUp, verdict: FinalRecord): Promise<FinalRecord> {
    this.context.tellScheduler({ kind: "job-ended", jobId: job.submission.jobId });
    await this.context.spans.expect(job.submission);
    return storeFinal(windUp, verdict, (ended) => this.announce(job, ended));
  }

  private announce({ submission, log }: ActiveJob, job: Job): void {
    log.info({ state: stateName(job.state), error: job.error || undefined }, "The job has ended.");
    this.context.countEnd(job);
    this.context.spans.export(submission, job).catch(warnSparingly(log));
  }

  /** No end can be told before it is stored, so this waits for as long as the cluster's storage is away, and says so. */
  private async windUp(job: ActiveJob, reachFinal: (windUp: WindUp) => Promise<FinalRecord>): Promise<void> {
    const { world, storage, leaseMs, signal, mirror } = this.context;
    const { submission } = job;
    const { jobId } = submission;
    const warn = warnSparingly(job.log);
    const windUp: WindUp = {
      world,
      storage,
      submission,
      leaseMs,
      signal,
      isCancelled: () => job.isCancelled,
      waiting: (reason) => job.noteObstacle(reason),
      lastCommit: () => this.lastCommit(jobId),
    };
    job.noteObstacle("");
    const cancelSlowNotice = world.clock.after(slowEndMs, () => {
      if (job.status().reason === "") job.noteObstacle("Storing the job's end and its output.");
    });
    const attempt = async (): Promise<void> => {
      const final = await reachFinal(windUp);
      // The end is true without this, and it is tried again when the job's last process has gone.
      await world.clock.waitAtMost(leaseMs, sweep(world, storage, submission, final).catch(warn));
      await storage.removeUnfinished?.(keys.job(jobId)).catch(warn);
      await storage.remove(keys.active(jobId));
      this.active.delete(jobId);
      this.ended.set(jobId, endedJob(final.job, submission));
      job.noteEnd(final.job);
      mirror();
    };
    await keepTrying(world, signal, attempt, (error) => {
      warn(error);
      job.noteObstacle(`The job's end is waiting to be stored. ${messageOf(error)}`);
    });
    cancelSlowNotice();
  }
}
