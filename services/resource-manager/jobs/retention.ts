// Loads the jobs that have ended into the registry, and removes each once it has been over for `retentionMs`, with all
// that only it needed.
import { hasCode } from "../../../base/errors.js";
import { coalesce, keepTrying } from "../../../base/retry.js";
import { readFinal, readSubmission } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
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
    await keepTrying(world, signal, () => this.loadEnded(), warn);
    const tidy = async (): Promise<void> => {
      await this.loadEnded();
      await this.jobs.cleanUpAgain(warn);
      await this.removeExpired();
    };
    world.clock.every(Math.min(retentionMs / 10, longestPauseMs), signal, coalesce(world, signal, tidy, warn));
  }

  /** Reads the jobs in storage that the registry does not know. */
  private async loadEnded(): Promise<void> {
    const { jobs } = this;
    const { world, storage, log, signal } = this.context;
    const orphans = new Map<string, number>();
    for (const jobId of await storage.list(keys.job())) {
      if (jobs.active.has(jobId) || jobs.ended.has(jobId) || signal.aborted) continue;
      try {
        // The final record is read before the active mark, so a job that another leader is still ending counts as active.
        const final = await readFinal(storage, jobId);
        const isSubmitted = await storage.has(keys.submission(jobId));
        if (isSubmitted && (!final || (await storage.has(keys.active(jobId))))) await jobs.find(jobId);
        else if (!final) orphans.set(jobId, this.orphans.get(jobId) ?? world.clock.unixMs());
        else if (!isSubmitted) await this.removal.finish(jobId);
        else jobs.rememberEnded(jobId, final.job, await readSubmission(storage, jobId));
      } catch (error) {
        // The job has been deleted meanwhile.
        if (hasCode(error, "not-found")) continue;
        if (!hasCode(error, "damaged", "conflict")) throw error;
        log.error({ jobId }, error.message);
      }
    }
    this.orphans = orphans;
  }

  private async removeExpired(): Promise<void> {
    const { removal } = this;
    const { ended } = this.jobs;
    const { world, log, signal, retentionMs } = this.context;
    const lastUsedAtMs = new Map<string, number>();
    const needed = new Set([...ended.values()].flatMap(({ neededJobs }) => neededJobs));
    for (const [jobId, { summary, uploads }] of ended) {
      if (world.clock.unixMs() - summary.endedAtMs < retentionMs || needed.has(jobId) || signal.aborted) continue;
      if (!(await removal.expire(jobId))) continue;
      for (const id of uploads) lastUsedAtMs.set(id, Math.max(summary.endedAtMs, lastUsedAtMs.get(id) ?? 0));
      log.debug({ jobId }, "Removed the job, whose time has passed.");
    }
    for (const [jobId, seenAtMs] of this.orphans) {
      if (world.clock.unixMs() - seenAtMs > orphanGraceMs) await removal.removeOrphan(jobId);
    }
    if (!signal.aborted) await this.uploads.removeUnused(removal.neededUploads(), lastUsedAtMs);
  }
}
