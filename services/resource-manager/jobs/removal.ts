// Removes ended jobs from storage, for `delete` and for retention. A job is gone the moment its submission is, since
// nothing finds it from then on. Its final record goes last, so whoever meets one without a submission, as after a
// leader's death, knows that a removal was cut short, and finishes it.
import { LockstepError, unlessNotFound } from "../../../base/errors.js";
import { someOf } from "../../../base/wording.js";
import { readFinal, readSubmission } from "../../../cluster/records.js";
import { keys, namePattern, znodes as paths } from "../../../cluster/storage-layout.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import { callerName } from "../../../cluster/tokens.js";
import type { TermContext } from "../context.js";
import { maySee } from "../teams/teams.js";
import { ActiveJob } from "./active-job.js";
import { neededJobsOf, type JobRegistry } from "./registry.js";
import { uploadsOf, type Uploads } from "./uploads.js";

/** Keeps jobs and uploads from being removed while a submission that needs them is on its way to storage. */
export interface Hold {
  /** Resolves once any removal of those jobs that had begun already is over. */
  add(jobIds: readonly string[], uploadNames?: readonly string[]): Promise<void>;
  release(): void;
}

interface Held {
  readonly jobId: string;
  readonly team: string;
  readonly jobs: string[];
  readonly uploads: string[];
}

export class Removal {
  private readonly held = new Set<Held>();
  /** For each job that is being worked on, the end of that work. */
  private readonly turns = new Map<string, Promise<unknown>>();

  constructor(
    private readonly context: TermContext,
    private readonly jobs: JobRegistry,
    private readonly uploads: Uploads,
  ) {}

  /** `jobId` is the job that is being submitted, by `team`. */
  hold(jobId: string, team: string): Hold {
    const held: Held = { jobId, team, jobs: [], uploads: [] };
    this.held.add(held);
    return {
      add: async (jobIds, uploadNames = []) => {
        held.jobs.push(...jobIds);
        held.uploads.push(...uploadNames);
        for (const id of jobIds) await this.turns.get(id);
      },
      release: () => void this.held.delete(held),
    };
  }

  /** True if any job needs the upload. The registry must know every job that has ended. */
  needsUpload(name: string): boolean {
    return this.jobs.index.needsUpload(name) || [...this.held].some(({ uploads }) => uploads.includes(name));
  }

  /** Removes a job at a caller's wish, with the uploads that only it has needed. Returns false if there is no such job. */
  async delete(jobId: string, viewer: string): Promise<boolean> {
    if (!namePattern.test(jobId)) return false;
    const { storage, znodes, log } = this.context;
    return this.inTurn(jobId, async () => {
      const found = await unlessNotFound(this.jobs.find(jobId));
      if (!found) {
        await this.removeRemains(jobId);
        return false;
      }
      if (found instanceof ActiveJob) {
        throw new LockstepError(
          "conflict",
          `Job ${jobId} has not ended. Wait for it or cancel it, and then delete it.`,
        );
      }
      const users = this.usersOf(jobId).map((user) =>
        maySee(viewer, user.team) ? user.jobId : "a job of the operator's",
      );
      if (users.length > 0) {
        throw new LockstepError(
          "conflict",
          `Job ${jobId} is needed by ${someOf([...new Set(users)])}. Wait for that, or cancel it.`,
        );
      }
      const submission = await readSubmission(storage, jobId);
      // Nobody would know of the job's hidden files in its output folder afterwards.
      await this.jobs.cleanUp(jobId).catch(warnSparingly(log));
      // A new job may take this id at once, and must not find the old one's commit.
      await znodes.remove(paths.job(jobId));
      await this.removeSubmission(jobId);
      await this.uploads.removeUnclaimed(uploadsOf(submission).filter((name) => !this.needsUpload(name)));
      await this.removeFiles(jobId);
      log.info({ jobId, by: callerName(viewer) }, "Deleted the job.");
      return true;
    });
  }

  /** Removes a job whose time has passed, unless one that has not ended needs it. Says whether it has done so. */
  expire(jobId: string): Promise<boolean> {
    return this.inTurn(jobId, async () => {
      const final = await readFinal(this.context.storage, jobId);
      // A replaced leader's history may tell of an earlier job with this id.
      if (final?.job.endedAtMs !== this.jobs.ended.get(jobId)?.summary.endedAtMs) this.jobs.forgetEnded(jobId);
      if (!this.jobs.ended.has(jobId) || this.usersOf(jobId).length > 0) return false;
      await this.removeSubmission(jobId);
      await this.removeFiles(jobId);
      return true;
    });
  }

  /** Finishes the removal of a job, if one has been cut short. A new job can then take its id. */
  finish(jobId: string): Promise<void> {
    return this.inTurn(jobId, () => this.removeRemains(jobId));
  }

  /** Removes the folder of a job that has no submission, and is not being submitted. */
  removeOrphan(jobId: string): Promise<void> {
    return this.inTurn(jobId, async () => {
      const isComing = [...this.held].some((held) => held.jobId === jobId);
      if (!isComing && !(await this.context.storage.has(keys.submission(jobId)))) await this.removeFiles(jobId);
    });
  }

  /** The jobs that have not ended and need this one. */
  usersOf(jobId: string): Pick<Held, "jobId" | "team">[] {
    const naming = Array.from(this.jobs.index.byNamedJob.get(jobId), ({ submission }) => submission);
    const active = naming.filter((submission) => neededJobsOf(submission).includes(jobId));
    return [...active, ...[...this.held].filter(({ jobs }) => jobs.includes(jobId))];
  }

  private async removeSubmission(jobId: string): Promise<void> {
    const { history } = this.jobs;
    history.drop(jobId);
    await history.write();
    await this.context.storage.remove(keys.submission(jobId));
    this.jobs.forgetEnded(jobId);
  }

  private async removeRemains(jobId: string): Promise<void> {
    const { storage } = this.context;
    if (!(await storage.has(keys.final(jobId))) || (await storage.has(keys.submission(jobId)))) return;
    this.jobs.forgetEnded(jobId);
    await this.removeFiles(jobId);
  }

  /** The two marks are normally long gone, but storage may have failed at that moment. */
  private async removeFiles(jobId: string): Promise<void> {
    const { storage } = this.context;
    const folder = keys.job(jobId);
    const inFolder = (await storage.list(folder)).map((name) => `${folder}/${name}`);
    const first = [keys.untraced(jobId), keys.active(jobId), keys.work(jobId), ...inFolder];
    for (const key of first) if (key !== keys.final(jobId)) await storage.remove(key);
    await storage.remove(folder);
  }

  /** Runs `work` after all earlier work on the job. */
  private async inTurn<Value>(jobId: string, work: () => Promise<Value>): Promise<Value> {
    const working = Promise.resolve(this.turns.get(jobId)).then(work);
    const turn = working.catch(() => undefined);
    this.turns.set(jobId, turn);
    await turn;
    if (this.turns.get(jobId) === turn) this.turns.delete(jobId);
    return working;
  }
}
