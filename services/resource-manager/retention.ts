import { hasCode } from "../../sdk/errors.js";
import { keys } from "../common/paths.js";
import { readFinal, readSubmission, type Submission } from "../common/records.js";
import { endedJob } from "./job-history.js";
import type { JobRegistry, RegistryContext } from "./job-registry.js";
import { uploadsOf, type Uploads } from "./uploads.js";

/** Longer than any submission takes. */
const strayGraceMs = 3_600_000;

/** Removes jobs once they have been over for `retentionMs`, with all that only they needed. */
export class Retention {
  /** Job folders with no record in them, by when each was first seen. */
  private strays = new Map<string, number>();

  constructor(
    private readonly jobs: JobRegistry,
    private readonly uploads: Uploads,
    private readonly context: Pick<RegistryContext, "world" | "storage" | "log" | "signal">,
    private readonly retentionMs: number,
  ) {}

  /** Reads the ends of the jobs that this leader has not seen end. */
  async survey(): Promise<void> {
    const { jobs, strays } = this;
    const { world, storage, log, signal } = this.context;
    const found = new Map<string, number>();
    for (const jobId of await storage.list(keys.job())) {
      if (jobs.active.has(jobId) || jobs.ended.has(jobId) || signal.aborted) continue;
      try {
        // In this order, a job that another leader is ending is not taken for one that it has wound up.
        const final = await readFinal(storage, jobId);
        const isSubmitted = await storage.has(keys.submission(jobId));
        if (isSubmitted && (!final || (await storage.has(keys.active(jobId))))) await jobs.find(jobId);
        else if (!final) found.set(jobId, strays.get(jobId) ?? world.clock.unixMs());
        else jobs.ended.set(jobId, endedJob(final.job, isSubmitted ? await readSubmission(storage, jobId) : undefined));
      } catch (error) {
        if (!hasCode(error, "damaged", "conflict")) throw error;
        log.error({ jobId }, error.message);
      }
    }
    this.strays = found;
  }

  async removeExpired(): Promise<void> {
    const { active, ended } = this.jobs;
    const { world, storage, log, signal } = this.context;
    const lastUsedAtMs = new Map<string, number>();
    const submissions = (): Submission[] => [...active.values()].map(({ submission }) => submission);
    const needed = new Set([...ended.values()].flatMap(({ needs }) => needs));
    for (const [jobId, { summary, uploads }] of ended) {
      if (world.clock.unixMs() - summary.endedAtMs < this.retentionMs || needed.has(jobId) || signal.aborted) continue;
      if (submissions().some(({ resumes }) => resumes.includes(jobId))) continue;
      await this.remove(jobId);
      ended.delete(jobId);
      for (const id of uploads) lastUsedAtMs.set(id, Math.max(summary.endedAtMs, lastUsedAtMs.get(id) ?? 0));
      log.debug({ jobId }, "Removed the job, whose time has passed.");
    }
    for (const [jobId, seenAtMs] of this.strays) {
      if (world.clock.unixMs() - seenAtMs > strayGraceMs && !(await storage.has(keys.submission(jobId))))
        await this.remove(jobId);
    }
    const inUse = [
      ...submissions().map(({ spec }) => uploadsOf(spec)),
      ...[...ended.values()].map(({ uploads }) => uploads),
    ];
    if (!signal.aborted) await this.uploads.collect(new Set(inUse.flat()), lastUsedAtMs);
  }

  /** A submission without its end would run again, so it goes first. */
  private async remove(jobId: string): Promise<void> {
    for (const key of [keys.submission, keys.work, keys.job]) await this.context.storage.remove(key(jobId));
  }
}
