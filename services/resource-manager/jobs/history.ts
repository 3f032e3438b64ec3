// Keeps the summaries of ended jobs in storage, some hundreds to a file, so that a new leader need not read the records
// of each. Those records stay the truth: a job that no segment has is read from them, and a segment may be lost at any
// time. A job leaves its segment before it is removed, since a new job may then take its id.
import { coalesce } from "../../../base/retry.js";
import { records, unlessDamaged, type EndedJob } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import { mapFiles } from "../../../io/output/listing.js";
import type { TermContext } from "../context.js";

interface Segment {
  readonly name: string;
  readonly jobs: Map<string, EndedJob>;
}

export class History {
  private readonly segmentOf = new Map<string, Segment>();
  /** The names of the segments that storage has, or is about to get. */
  private readonly names = new Set<string>();
  /** The jobs that will make the next segment. */
  private unstored = new Map<string, EndedJob>();
  /** The segments that differ from their files. */
  private readonly stale = new Set<Segment>();
  private writing = Promise.resolve();
  private readonly writeSoon: () => void;

  constructor(private readonly context: TermContext) {
    const { world, signal, log } = context;
    this.writeSoon = coalesce(world, signal, () => this.write(), warnSparingly(log));
  }

  /** Reads the stored segments, and offers each job to `take`, which says whether the cluster still has it so. */
  async load(take: (job: EndedJob) => boolean): Promise<void> {
    const { storage } = this.context;
    const unread = (await storage.list(keys.history())).filter((name) => !this.names.has(name));
    await mapFiles(unread, async (name) => {
      const stored = unlessDamaged(records.history, await storage.read(keys.history(name)))?.jobs ?? [];
      const segment = { name, jobs: new Map(stored.filter(take).map((job) => [job.summary.jobId, job])) };
      this.register(segment);
      if (segment.jobs.size < Math.max(1, stored.length)) this.stale.add(segment);
    });
    this.writeSoon();
  }

  add(job: EndedJob): void {
    const { world, tuning } = this.context;
    this.unstored.set(job.summary.jobId, job);
    if (this.unstored.size < tuning.segmentJobs) return;
    const segment = { name: world.random.hex(16), jobs: this.unstored };
    this.unstored = new Map();
    this.register(segment);
    this.stale.add(segment);
    this.writeSoon();
  }

  /** Storage follows with the next `write`. */
  drop(jobId: string): void {
    const segment = this.segmentOf.get(jobId);
    this.unstored.delete(jobId);
    this.segmentOf.delete(jobId);
    if (segment?.jobs.delete(jobId)) this.stale.add(segment);
  }

  /** Resolves once storage has every change that was made before the call. */
  write(): Promise<void> {
    const writing = this.writing.then(() => this.writeStale());
    this.writing = writing.catch(() => undefined);
    return writing;
  }

  /** Removes the segments that a replaced leader has written after this one had read them all. */
  async removeUnknown(): Promise<void> {
    const { storage } = this.context;
    for (const name of await storage.list(keys.history()))
      if (!this.names.has(name)) await storage.remove(keys.history(name));
  }

  private register(segment: Segment): void {
    this.names.add(segment.name);
    for (const jobId of segment.jobs.keys()) this.segmentOf.set(jobId, segment);
  }

  private async writeStale(): Promise<void> {
    const { storage } = this.context;
    for (const segment of [...this.stale]) {
      const { name, jobs } = segment;
      this.stale.delete(segment);
      if (jobs.size === 0) this.names.delete(name);
      try {
        if (jobs.size === 0) await storage.remove(keys.history(name));
        else await storage.write(keys.history(name), records.history.encode({ jobs: [...jobs.values()] }));
      } catch (error) {
        this.stale.add(segment);
        throw error;
      }
    }
  }
}
