// Which jobs this replica owns. It watches the jobs' znodes, claims each job that has no owner, and drives it.
import { coalesce } from "../../base/retry.js";
import { childScope, onAbort } from "../../base/scope.js";
import { takeNumber } from "../../cluster/authority.js";
import { readSubmission, records, unlessDamaged, type Submission } from "../../cluster/records.js";
import { keys, znodes as paths } from "../../cluster/storage-layout.js";
import { warnSparingly } from "../../cluster/telemetry/logging.js";
import { readProfile } from "../../cluster/telemetry/profile.js";
import type { ZnodeClient } from "../../cluster/znode-client.js";
import { CommandDriver } from "./command-groups/driver.js";
import type { Driver, DriverContext } from "./driver.js";
import { LifecycleDriver } from "./lifecycle/driver.js";

/** A job that has not ended, whichever replica owns it. */
interface WatchedJob {
  readonly scope: AbortController;
  /** Asks for the job to be claimed if it is free, and given up if another replica has it. */
  readonly reconcile: () => void;
  submission?: Submission;
  /** The scope of this replica's latest adoption of the job. */
  adoptionScope?: AbortController;
}

/** For the length of one lease session, keeps a driver in `drivers` for each job that this replica can claim. */
export function ownJobs(context: DriverContext, znodes: ZnodeClient, drivers: Map<string, Driver>): void {
  const { world, leaseSession, log, storage } = context;
  const jobs = new Map<string, WatchedJob>();
  let isAnyMissing = false;

  async function reconcile(jobId: string): Promise<void> {
    const job = jobs.get(jobId)!;
    // The submission is read before the claim, so that a replica with the wrong storage never takes a job.
    job.submission ??= await readSubmission(storage, jobId);
    const isOwner = await leaseSession.claim(paths.owner(jobId));
    if (!isOwner) job.adoptionScope?.abort();
    else if (!job.adoptionScope || job.adoptionScope.signal.aborted) await adopt(job, job.submission);
  }

  async function adopt(job: WatchedJob, submission: Submission): Promise<void> {
    const { jobId } = submission;
    const [number, epochNode, storedProfile] = await Promise.all([
      takeNumber(storage, keys.adoptions(jobId)),
      znodes.get(paths.epoch(jobId)),
      readProfile(storage, jobId),
    ]).catch(async (error: unknown) => {
      // Another replica may be able to use storage while this one cannot.
      await leaseSession.release(paths.owner(jobId));
      throw error;
    });
    const storedEpoch = unlessDamaged(records.epoch, epochNode?.data);
    if (job.scope.signal.aborted) return;
    const scope = childScope(job.scope.signal);
    const { signal } = scope;
    const superseded = (): void => {
      if (signal.aborted) return;
      log.warn({ jobId }, "The job has had a later owner. Claiming it anew.");
      scope.abort();
      job.reconcile();
    };
    const adoption = { number, submission, storedEpoch, storedProfile, signal, superseded };
    const driver = new (submission.spec.commands ? CommandDriver : LifecycleDriver)(context, adoption);
    job.adoptionScope = scope;
    drivers.set(jobId, driver);
    onAbort(signal, () => drivers.delete(jobId));
    driver.start();
  }

  function watchJob(jobId: string): void {
    if (!jobs.has(jobId)) {
      const scope = childScope(leaseSession.signal);
      const failed = warnSparingly(log.child({ jobId }));
      jobs.set(jobId, { scope, reconcile: coalesce(world, scope.signal, () => reconcile(jobId), failed) });
      onAbort(scope.signal, () => jobs.delete(jobId));
    }
    jobs.get(jobId)?.reconcile();
  }

  async function readAllJobs(): Promise<void> {
    const present = new Set(await znodes.children(paths.jobs));
    present.forEach(watchJob);
    for (const [jobId, job] of jobs) {
      // The resource-manager puts back a job that a roll-back has removed, so only the record of its end counts.
      if (!present.has(jobId) && (await storage.has(keys.final(jobId)))) job.scope.abort();
    }
    isAnyMissing = [...jobs.keys()].some((jobId) => !present.has(jobId));
  }

  const resync = coalesce(world, leaseSession.signal, readAllJobs, warnSparingly(log));
  // A job that had begun to end is not put back, so no change in the store will tell of its end.
  world.clock.every(context.leaseMs, leaseSession.signal, () => {
    if (isAnyMissing) resync();
  });
  znodes.watch(
    { path: paths.jobs, depth: 2 },
    leaseSession.signal,
    ({ kind, path }) => {
      const [, , jobId] = path.split("/");
      if (kind === "CHANGE_KIND_RESET") resync();
      else if (jobId === undefined) return;
      else if (path === paths.job(jobId) && kind === "CHANGE_KIND_DELETED") jobs.get(jobId)?.scope.abort();
      else if (path === paths.job(jobId)) watchJob(jobId);
      else if (path === paths.owner(jobId) && kind === "CHANGE_KIND_DELETED") jobs.get(jobId)?.reconcile();
    },
    warnSparingly(log),
  );
}
