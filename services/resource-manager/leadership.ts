import { LockstepError, messageOf } from "../../sdk/errors.js";
import { coalesce, keepTrying } from "../../base/retry.js";
import type { LeaseSession } from "../common/lease.js";
import { warnSparingly } from "../common/logging.js";
import { keys, znodes as paths } from "../common/paths.js";
import { records, unlessDamaged } from "../common/records.js";
import { childScope, onAbort } from "../../base/scope.js";
import { Capacity } from "./capacity.js";
import { loadActiveJobs, mirrorJobs } from "./job-mirror.js";
import { JobRegistry, type RegistryContext } from "./job-registry.js";
import type { PodProvider } from "./pods/pod-provider.js";
import { Retention } from "./retention.js";
import { StorageTaken, takeTerm, watchTerm } from "./terms.js";
import { Uploads } from "./uploads.js";

const longestTidyPauseMs = 600_000;

export type LeaderContext = Pick<RegistryContext, "world" | "storage" | "znodes" | "log" | "spans" | "countEnd"> & {
  /** This replica's advertised address. */
  address: string;
  hostname: string;
  leaseMs: number;
  retentionMs: number;
  pods: PodProvider | undefined;
};

/** The time for which this replica leads. */
export interface Term {
  readonly number: number;
  /** Ends the term, if a caller has heard of a later one. It then throws as "unavailable". */
  readonly checkLatest: (heardOf: number) => void;
  readonly jobs: JobRegistry;
  readonly capacity: Capacity;
  readonly uploads: Uploads;
  /** Resolves once `jobs` knows every job that has ended, or the term is over. */
  readonly surveyed: Promise<void>;
  readonly signal: AbortSignal;
}

export const notLeading = (): LockstepError =>
  new LockstepError(
    "unavailable",
    "This resource-manager is not leading: it is a standby, or it is waiting for the store.",
  );

async function beginTerm(
  context: LeaderContext,
  leaseSession: LeaseSession,
  signal: AbortSignal,
  stepDown: (why: string) => void,
): Promise<Term> {
  const { world, storage, znodes, log, leaseMs, retentionMs, pods } = context;
  const warn = warnSparingly(log);
  const held = await takeTerm(context, signal);
  // A replica that was replaced while it took its number must not use it.
  if (!(await leaseSession.claim(paths.leader))) throw notLeading();
  watchTerm(context, held, leaseSession, signal, stepDown);
  const checkLatest = (heardOf: number): void => {
    if (heardOf <= held.number) return;
    stepDown(`A caller knows of term ${heardOf}.`);
    throw notLeading();
  };

  let roster = unlessDamaged(records.roster, (await znodes.get(paths.workers))?.data)?.workers ?? [];
  const writeRoster = coalesce(
    world,
    signal,
    async () => {
      await znodes.ensure(paths.workers);
      await znodes.transact([
        { kind: "OPERATION_KIND_SET", path: paths.workers, data: records.roster.encode({ workers: roster }) },
      ]);
    },
    warn,
  );
  const storeRoster = (workers: string[]): void => ((roster = workers), writeRoster());
  const sweep = (jobId: string): void => void jobs.sweep(jobId).catch(warn);
  const isLeading = (): Promise<boolean> => leaseSession.claim(paths.leader);
  const isStoreAway = (): boolean => leaseSession.isStoreAway();
  const capacity = new Capacity(
    { world, term: held.number, leaseMs, log, signal, storeRoster, sweep, pods, isLeading, isStoreAway },
    roster,
  );

  const mirror = coalesce(world, signal, () => mirrorJobs(jobs, registry), warn);
  const registry: RegistryContext = { ...context, signal, mirror, tellScheduler: (event) => capacity.handle(event) };
  const jobs = new JobRegistry(registry);
  for (const folder of [keys.terms, keys.active(), keys.untraced()])
    await storage.removeUnfinished?.(folder).catch(warn);
  await loadActiveJobs(jobs, registry);
  capacity.followPods();
  for (const jobId of await storage.list(keys.work())) if (!jobs.active.has(jobId)) await jobs.sweep(jobId).catch(warn);

  void keepTrying(world, signal, () => context.spans.catchUp(), warn);

  // A leader that has not yet learnt of its own fall may still accept a job.
  world.clock.every(
    leaseMs,
    signal,
    coalesce(world, signal, () => loadActiveJobs(jobs, registry), warn),
  );
  znodes.watch(
    { path: paths.jobs, depth: 1 },
    signal,
    ({ kind }) => (mirror(), kind === "CHANGE_KIND_RESET" && writeRoster()),
    warn,
  );

  const uploads = new Uploads(world, storage);
  const retention = new Retention(jobs, uploads, registry, retentionMs);
  const surveyed = keepTrying(world, signal, () => retention.survey(), warn);
  const tidy = coalesce(world, signal, () => retention.survey().then(() => retention.removeExpired()), warn);
  void surveyed.then(() => world.clock.every(Math.min(retentionMs / 10, longestTidyPauseMs), signal, tidy));
  return { number: held.number, checkLatest, jobs, capacity, uploads, surveyed, signal };
}

/** Whether this replica leads, and its state while it does. */
export class Leadership {
  /** Undefined on a standby. */
  term: Term | undefined;
  /** Why a replica that has been elected does not lead yet. */
  notReadyReason: string | undefined;

  /** @param refused Hears that this replica must not lead, since its storage is another cluster's. */
  constructor(
    private readonly context: LeaderContext,
    private readonly refused: (error: LockstepError) => void,
  ) {}

  /** The current term. It throws as "unavailable" on a standby. */
  current(): Term {
    if (this.term) return this.term;
    if (!this.notReadyReason) throw notLeading();
    throw new LockstepError("unavailable", `This resource-manager cannot begin to lead. ${this.notReadyReason}`);
  }

  /** Leads whenever the leader's znode can be had, for the length of one tenure. */
  contend(leaseSession: LeaseSession): void {
    const { znodes, log } = this.context;
    let leading: AbortController | undefined;
    const reconcile = async (): Promise<void> => {
      if (!(await leaseSession.claim(paths.leader))) {
        this.notReadyReason = undefined;
        return leading?.abort();
      }
      if (leading) return;
      const scope = (leading = childScope(leaseSession.signal));
      onAbort(scope.signal, () => {
        leading = undefined;
        if (this.term?.signal === scope.signal) this.term = undefined;
      });
      const stepDown = (why: string): void => {
        if (scope.signal.aborted) return;
        log.warn(`${why} Stepping down.`);
        scope.abort();
        contendAgain();
      };
      try {
        const term = await beginTerm(this.context, leaseSession, scope.signal, stepDown);
        if (scope.signal.aborted) return;
        this.term = term;
        this.notReadyReason = undefined;
        log.info({ term: term.number }, "Leading.");
      } catch (error) {
        scope.abort();
        this.notReadyReason = messageOf(error);
        if (!(error instanceof StorageTaken)) throw error;
        this.refused(error);
      }
    };
    const warn = warnSparingly(log);
    const contendAgain = coalesce(this.context.world, leaseSession.signal, reconcile, warn);
    znodes.watch({ path: paths.leader, depth: 0 }, leaseSession.signal, contendAgain, warn);
  }
}
