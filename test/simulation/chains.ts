// Which of a seed's jobs wait for each other, and the promises that such a chain must keep.
import { isDeepStrictEqual } from "node:util";
import type { FinalRecord, Submission } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { isRecordsFile } from "../../io/output/listing.js";
import type { Job as Status, JobSpecInit } from "../../proto/generated/index.js";
import type { Cluster } from "./cluster.js";
import type { Job } from "./jobs/job.js";
import { storageLocation } from "./world/storage.js";

interface Link {
  readonly before: Job;
  /** True if it is named as an input, and false if in `after`. */
  readonly isRead: boolean;
}

const hasSucceeded = ({ final }: Job): boolean => final?.job.state === "JOB_STATE_SUCCEEDED";

/** True if it runs whatever its input is. Another job's output can be pinned in the simulator, but not read. */
const ignoresInput = ({ kind, has }: Job): boolean => ["iterative", "peers"].includes(kind.name) && !has.keys;

const writesRecords = ({ kind, has }: Job): boolean => ["iterative", "peers"].includes(kind.name) && has.output;

export class Chains {
  private readonly links = new Map<Job, Link[]>();
  /** The jobs whose wait is over, or that never had one. */
  private readonly started = new Set<Job>();

  constructor(private readonly cluster: Cluster) {}

  /** Perhaps has a new job wait for some of its team's jobs before it. */
  draw(job: Job): void {
    const { random, teams } = this.cluster;
    const jobs = this.cluster.jobs.filter(({ team }) => team === job.team);
    if (jobs.length === 0 || !random.chance(teams ? 0.1 : 0.35)) return;
    const chosen = random.chance(0.3) ? jobs : jobs.slice(-1);
    const canRead = (before: Job): boolean => ignoresInput(job) && writesRecords(before);
    this.links.set(
      job,
      chosen.map((before) => ({ before, isRead: canRead(before) })),
    );
  }

  linksOf(job: Job): Link[] {
    return job.resumes ? this.linksOf(job.resumes) : (this.links.get(job) ?? []);
  }

  specOf(job: Job): JobSpecInit {
    const ids = (isRead: boolean): string[] =>
      this.linksOf(job).flatMap((link) => (link.isRead === isRead ? link.before.id : []));
    return { after: ids(false), inputs: ids(true).map((id) => `job:${id}`) };
  }

  hasStarted(job: Job): boolean {
    return this.started.has(job);
  }

  /** True while one of those before it has not ended, and none has ended badly. */
  mustWait(job: Job): boolean {
    const open = this.linksOf(job).filter(({ before }) => !hasSucceeded(before));
    return open.length > 0 && open.every(({ before }) => !before.final);
  }

  /** A resume is refused if a job that the old one waited for has not succeeded by its end. */
  allowsResuming(job: Job): boolean {
    return this.linksOf(job).every(({ before }) => hasSucceeded(before));
  }

  /** For a submission, and for its resolved form. */
  checkStored(job: Job, { isWaiting, inputs, spec, waitedUntilMs }: Submission): void {
    const links = this.linksOf(job);
    if (isWaiting) return;
    this.started.add(job);
    const early = links.find(({ before }) => !hasSucceeded(before));
    if (early) return this.fail(job, `is queued before ${early.before.name} has succeeded.`);
    if (waitedUntilMs > 0) this.cluster.transcript.reach("wait for a job ended");
    const expected = links.filter(({ isRead }) => isRead).flatMap(({ before }) => this.recordsOf(before));
    if (expected.length > 0) this.cluster.transcript.reach("output of a job pinned");
    const pinned = inputs.filter(({ sourceJobId }) => sourceJobId).map(({ path }) => path);
    if (!isDeepStrictEqual(pinned, expected) || (!spec.commands && spec.partitions === 0)) {
      this.fail(job, `has the input ${pinned} in ${spec.partitions} partitions, in place of ${expected}.`);
    }
  }

  /** An application-master may hear of a job only once its wait is over. */
  checkZnode(job: Job): void {
    if (!this.started.has(job)) this.fail(job, "has a znode while it waits.");
  }

  checkStatus(job: Job, { waitingFor, state, reason, containers }: Status): void {
    if (waitingFor.length === 0) return;
    const named = this.linksOf(job).map(({ before }) => before.id);
    const isTrue = state === "JOB_STATE_PENDING" && reason !== "" && containers.length === 0;
    if (!isTrue || waitingFor.some((id) => !named.includes(id)))
      this.fail(job, `is ${state} and waits for ${waitingFor}.`);
  }

  /** True if the job has rightly failed of its wait, so that its own temper says nothing of its end. */
  explains(job: Job, { job: { errorCode, error } }: FinalRecord): boolean {
    const links = this.linksOf(job);
    if (errorCode === "JOB_ERROR_CODE_TIMEOUT") return links.length > 0 && job.spec.timeoutMs > 0;
    if (errorCode !== "JOB_ERROR_CODE_DEPENDENCY_FAILED") return false;
    const isCause = ({ before }: Link): boolean =>
      before.final && !hasSucceeded(before) && error.includes(before.id) && error.includes(before.final.job.error);
    this.cluster.transcript.reach("job failed with its dependency");
    return links.some(isCause);
  }

  private recordsOf({ id, spec }: Job): string[] {
    const folder = spec.output || `${storageLocation}/${keys.output(id)}`;
    return this.cluster.storage
      .pathsBelow(folder)
      .filter((path) => isRecordsFile(path.slice(folder.length + 1)))
      .sort();
  }

  private fail(job: Job, predicate: string): void {
    this.cluster.referee.fail("chains", `${job.name} ${predicate}`);
  }
}
