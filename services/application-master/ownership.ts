import { takeNumber } from "../common/authority.js";
import { coalesce } from "../../base/retry.js";
import { warnSparingly } from "../common/logging.js";
import { keys, znodes as paths } from "../common/paths.js";
import { readSubmission, records, unlessDamaged, type Submission } from "../common/records.js";
import { childScope, onAbort } from "../../base/scope.js";
import { readProfile } from "../common/stored-profile.js";
import type { ZnodeClient } from "../common/znode-client.js";
import { CommandDriver } from "./command-driver.js";
import { JobDriver, type DriverContext } from "./job-driver.js";
import type { Driver } from "./job-links.js";

interface Candidate {
  readonly scope: AbortController;
  readonly reconcile: () => void;
  submission?: Submission;
  driving?: AbortController;
}

/** For the length of one tenure, claims every job that has no owner, and keeps a driver in `drivers` for each. */
export function ownJobs(
  context: Omit<DriverContext, "adoption">,
  znodes: ZnodeClient,
  drivers: Map<string, Driver>,
): void {
  const { world, leaseSession, log, storage } = context;
  const candidates = new Map<string, Candidate>();

  async function reconcile(jobId: string): Promise<void> {
    const candidate = candidates.get(jobId)!;
    // Read before the claim, so that a replica with the wrong storage never takes a job.
    candidate.submission ??= await readSubmission(storage, jobId);
    const { submission } = candidate;
    if (!(await leaseSession.claim(paths.owner(jobId)))) {
      candidate.driving?.abort();
      candidate.driving = undefined;
      return;
    }
    if (candidate.driving) return;
    const [number, stored, profile] = await Promise.all([
      takeNumber(storage, keys.adoptions(jobId)),
      znodes.get(paths.epoch(jobId)),
      readProfile(storage, jobId),
    ]).catch(async (error: unknown) => {
      // Another replica may have the use of storage that this one lacks.
      await leaseSession.release(paths.owner(jobId));
      throw error;
    });
    const inheritance = { epoch: unlessDamaged(records.epoch, stored?.data), profile };
    if (candidate.scope.signal.aborted) return;
    const driving = childScope(candidate.scope.signal);
    const Kind = submission.spec.commands ? CommandDriver : JobDriver;
    const outranked = (): void => {
      if (driving.signal.aborted) return;
      log.warn({ jobId }, "The job has had a later owner. Claiming it anew.");
      driving.abort();
      candidate.driving = undefined;
      candidate.reconcile();
    };
    drivers.set(
      jobId,
      new Kind({ ...context, adoption: { number, outranked } }, submission, inheritance, driving.signal),
    );
    candidate.driving = driving;
    onAbort(driving.signal, () => drivers.delete(jobId));
  }

  function consider(jobId: string): void {
    if (!candidates.has(jobId)) {
      const scope = childScope(leaseSession.signal);
      const failed = warnSparingly(log.child({ jobId }));
      candidates.set(jobId, { scope, reconcile: coalesce(world, scope.signal, () => reconcile(jobId), failed) });
      onAbort(scope.signal, () => candidates.delete(jobId));
    }
    candidates.get(jobId)?.reconcile();
  }

  // A job that a roll-back has removed is put back by the resource-manager, so only the record of its end counts.
  async function dropIfEnded(jobId: string): Promise<void> {
    if (await storage.has(keys.final(jobId))) candidates.get(jobId)?.scope.abort();
  }

  const readAll = coalesce(
    world,
    leaseSession.signal,
    async () => {
      const present = new Set(await znodes.children(paths.jobs));
      present.forEach(consider);
      for (const jobId of candidates.keys()) if (!present.has(jobId)) await dropIfEnded(jobId);
    },
    warnSparingly(log),
  );

  znodes.watch(
    { path: paths.jobs, depth: 2 },
    leaseSession.signal,
    ({ kind, path }) => {
      const [, , jobId] = path.split("/");
      if (kind === "CHANGE_KIND_RESET") readAll();
      else if (jobId === undefined) return;
      else if (path === paths.job(jobId) && kind === "CHANGE_KIND_DELETED") candidates.get(jobId)?.scope.abort();
      else if (path === paths.job(jobId)) consider(jobId);
      else if (path === paths.owner(jobId) && kind === "CHANGE_KIND_DELETED") candidates.get(jobId)?.reconcile();
    },
    warnSparingly(log),
  );
}
