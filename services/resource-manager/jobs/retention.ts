// Loads the jobs that have ended into the registry, and removes each once it has been over for `retentionMs`, with all
// that only it needed.
import { hasCode } from "../../../base/errors.js";
import { coalesce, keepTrying } from "../../../base/retry.js";
import { readFinal, readSubmission } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import { mapFiles } from "../../../io/output/listing.js";
import type { TermContext } from "../context.js";
import type { JobRegistry } from "./registry.js";
import type { Removal } from "./removal.js";
import type { Uploads } from "./uploads.js";

const longestPauseMs = 600_000;
/** How long a job's folder may be without a record. It is longer than any submission takes. */
const orphanGraceMs = 3_600_000;

export class Retention {
  /** Job folders with no record in them, with the time at which each was first seen. */
  private orphans = new Map<string, number>();

  constructor(
    private readonly context: TermContext,
    private readonly jobs: JobRegistry,
    private readonly uploads: Uploads,
    private readonly removal: Removal,
  ) {}

  /** Runs until the term is over. It resolves as soon as the registry knows every job that has ended. */
  async start(): Promise<void> {
    const { world, log, signal, retentionMs } = this.context;
    const warn = warnSparingly(log);
    await keepTrying(world, signal, () => this.loadEnded({ usesHistory: true }), warn);
    this.jobs.startListing();
    void keepTrying(world, signal, () => this.jobs.cleanUpAll(warn), warn);
    const tidy = async (): Promise<void> => {
      await this.loadEnded({ usesHistory: false });
      await this.jobs.history.removeUnknown();
      await this.jobs.cleanUpAgain(warn);
      await this.removeExpired();
    };
    world.clock.every(Math.min(retentionMs / 10, longestPauseMs), signal, coalesce(world, signal, tidy, warn));
  }

  /** Reads the jobs in storage that the registry does not know. */
  private async loadEnded({ usesHistory }: { usesHistory: boolean }): Promise<void> {
    const { jobs } = this;
    const { world, storage, log, signal } = this.context;
    const stored = new Set(await storage.list(keys.job()));
    if (usesHistory) await jobs.history.load((job) => stored.has(job.summary.jobId) && jobs.addEnded(job));
    const isUnknown = (jobId: string): boolean => !jobs.active.has(jobId) && !jobs.ended.has(jobId) && !signal.aborted;
    const orphans = new Map<string, number>();
    await mapFiles([...stored].filter(isUnknown), async (jobId) => {
      if (!isUnknown(jobId)) return;
      try {
        // The final record is read before the active mark, so a job that another leader is still ending counts as active.
        const final = await readFinal(storage, jobId);
        const isSubmitted = await storage.has(keys.submission(jobId));
        if (isSubmitted && (!final || (await storage.has(keys.active(jobId))))) await jobs.find(jobId);
        else if (!final) orphans.set(jobId, this.orphans.get(jobId) ?? world.clock.unixMs());
        else if (!isSubmitted) await this.removal.finish(jobId);
        else jobs.rememberEnded(final.job, await readSubmission(storage, jobId));
      } catch (error) {
        // The job has been deleted meanwhile.
        if (hasCode(error, "not-found")) return;
        if (!hasCode(error, "damaged", "conflict")) throw error;
        log.error({ jobId }, error.message);
      }
    });
    this.orphans = orphans;
  }

  private async removeExpired(): Promise<void> {
    const { removal } = this;
    const { ended, history } = this.jobs;
    const { world, log, signal, retentionMs } = this.context;
    const lastUsedAtMs = new Map<string, number>();
    const needed = new Set([...ended.values()].flatMap(({ neededJobs }) => neededJobs));
    const latestEndMs = world.clock.unixMs() - retentionMs;
    const due = [...ended.values()].filter(
      ({ summary: { jobId, endedAtMs } }) =>
        endedAtMs <= latestEndMs && !needed.has(jobId) && removal.usersOf(jobId).length === 0,
    );
    // So each segment of the history is written once, and not for each of its jobs.
    for (const { summary } of due) history.drop(summary.jobId);
    await mapFiles(due, async ({ summary: { jobId, endedAtMs }, uploads }) => {
      if (signal.aborted || !(await removal.expire(jobId))) return;
      for (const name of uploads) lastUsedAtMs.set(name, Math.max(endedAtMs, lastUsedAtMs.get(name) ?? 0));
      log.debug({ jobId }, "Removed the job, whose time has passed.");
    });
    for (const [jobId, seenAtMs] of this.orphans) {
      if (world.clock.unixMs() - seenAtMs > orphanGraceMs) await removal.removeOrphan(jobId);
    }
    if (!signal.aborted) await this.uploads.removeUnused((name) => removal.needsUpload(name), lastUsedAtMs);
  }
}
