// Leader election, and the state that a leader builds when its term begins and drops when it ends. The store elects the
// leader, whose term is then a number in storage, with the id of that store. So a leader can learn that it has been
// replaced while the store is out of its reach, and two stores cannot both elect one for the same jobs.
import { LockstepError, messageOf } from "../../base/errors.js";
import { formatDuration } from "../../base/quantities.js";
import { coalesce, keepTrying } from "../../base/retry.js";
import { childScope, onAbort } from "../../base/scope.js";
import { highestNumber, takeNumber } from "../../cluster/authority.js";
import { heartbeatMs, tickMs } from "../../cluster/failure-table.js";
import type { LeaseSession } from "../../cluster/lease.js";
import { records, unlessDamaged } from "../../cluster/records.js";
import { keys, znodes as paths } from "../../cluster/storage-layout.js";
import { warnSparingly } from "../../cluster/telemetry/logging.js";
import { Allocator, readKnownWorkers } from "./allocator.js";
import type { ReplicaContext, TermContext } from "./context.js";
import { JobRegistry } from "./jobs/registry.js";
import { Removal } from "./jobs/removal.js";
import { Retention } from "./jobs/retention.js";
import { Uploads } from "./jobs/uploads.js";
import { keepUsage } from "./teams/usage.js";

const probePrefix = "probe-";
const longestPollMs = 4_000;
/** A leader that has missed this many polls is taken for dead. */
const probePolls = 3;

interface HeldTerm {
  readonly number: number;
  readonly storeId: string;
}

/** Storage is in use by a running cluster with another store. */
class StorageTakenError extends LockstepError {
  constructor(leader: string) {
    super(
      "conflict",
      `This storage belongs to a running cluster with another store, led by ${leader}. ` +
        "Give this cluster a --storage of its own, or point it at that cluster's sync-barriers.",
    );
  }
}

const pollMsOf = (leaseMs: number): number => Math.ceil(Math.min(leaseMs / 2, longestPollMs));

/** The random id of the store, which is given to it by the first replica that asks. */
async function ensureStoreId({ world, znodes }: TermContext): Promise<string> {
  await znodes.transact([
    { kind: "OPERATION_KIND_CREATE", path: paths.storeId, data: Buffer.from(world.random.hex(16)) },
  ]);
  const stored = await znodes.get(paths.storeId);
  if (!stored) throw new LockstepError("unavailable", "The store has just lost its data.");
  return stored.data.toString();
}

/** Leaves a probe in storage, which the leader of term `latest` removes if it is alive. A later term ends the wait. */
async function isLeaderAlive(
  { world, storage, signal }: TermContext,
  latest: number,
  pollMs: number,
): Promise<boolean> {
  const probe = probePrefix + world.random.hex(16);
  await storage.write(`${keys.terms}/${probe}`, "");
  try {
    for (let poll = 0; poll < probePolls; poll++) {
      await world.clock.sleep(pollMs, signal);
      signal.throwIfAborted();
      const names = await storage.list(keys.terms);
      if (highestNumber(names) > latest) return false;
      if (!names.includes(probe)) return true;
    }
    return false;
  } finally {
    await storage.remove(`${keys.terms}/${probe}`);
  }
}

/**
 * Takes the next term. If another store elected the last leader, then either this store has been emptied or replaced,
 * or two clusters share the storage. It rejects with `StorageTakenError` if that leader turns out to be alive.
 */
async function takeTerm(context: TermContext): Promise<HeldTerm> {
  const { storage, log, address, machine, leaseMs } = context;
  const own = {
    storeId: await ensureStoreId(context),
    leader: `${address} on ${machine.hostname}`,
    pollMs: pollMsOf(leaseMs),
  };
  const number = await takeNumber(storage, keys.terms, async (latest) => {
    const last = unlessDamaged(records.term, await storage.read(`${keys.terms}/${latest}`));
    // Only one process can listen at an address, so an earlier leader at this one is gone.
    if (last && last.storeId !== own.storeId && last.leader !== own.leader) {
      const wait = formatDuration(probePolls * last.pollMs);
      log.warn(`Storage was last used with another store. Waiting ${wait} for a sign of its leader, ${last.leader}.`);
      if (await isLeaderAlive(context, latest, last.pollMs)) {
        // If this replica's store has been emptied since, that leader may be one of its own cluster.
        throw (await ensureStoreId(context)) === own.storeId ? new StorageTakenError(last.leader) : notLeading();
      }
    }
    return records.term.encode(own);
  });
  return { number, storeId: own.storeId };
}

/**
 * Answers probes until `signal` aborts. It calls `stepDown` once storage shows a later term, or once neither the store
 * nor storage has answered for most of a lease, since another replica may then lead.
 */
function watchTerm(
  { world, storage, znodes, log, leaseMs, signal }: TermContext,
  { number, storeId }: HeldTerm,
  session: Pick<LeaseSession, "isStoreAway">,
  stepDown: (why: string) => void,
): void {
  let confirmedAtMs = 0;
  const awakeMs = world.clock.awakeTime(tickMs(leaseMs), signal, () => {
    if (!session.isStoreAway()) confirmedAtMs = awakeMs();
    else if (awakeMs() - confirmedAtMs > leaseMs) stepDown("Neither the store nor storage answers.");
  });

  async function answerProbes(probes: readonly string[]): Promise<void> {
    // A probe may come from a replica of this very cluster, whose store has been emptied. Only the store can tell.
    if ((await znodes.get(paths.storeId))?.data.toString() !== storeId) return stepDown("The store has lost its data.");
    for (const probe of probes) await storage.remove(`${keys.terms}/${probe}`);
  }

  async function poll(): Promise<void> {
    while (!signal.aborted) {
      await world.clock.sleep(session.isStoreAway() ? heartbeatMs(leaseMs) : pollMsOf(leaseMs), signal);
      if (signal.aborted) return;
      const names = await storage.list(keys.terms);
      if (highestNumber(names) > number) return stepDown("Storage shows a later term.");
      confirmedAtMs = awakeMs();
      const probes = names.filter((name) => name.startsWith(probePrefix));
      if (probes.length > 0) await answerProbes(probes);
    }
  }
  void keepTrying(world, signal, poll, warnSparingly(log));
}

/** What this replica holds while it leads. */
export interface Term {
  readonly number: number;
  /** Aborts when this replica stops leading. */
  readonly signal: AbortSignal;
  /** Takes the highest term that a caller knows of. If that is a later one, it steps down and throws as "unavailable". */
  readonly checkLatest: (knownTerm: number) => void;
  readonly jobs: JobRegistry;
  readonly allocator: Allocator;
  readonly uploads: Uploads;
  readonly removal: Removal;
  /** Resolves once `jobs` knows every job that has ended, or the term is over. */
  readonly historyLoaded: Promise<void>;
  /** What each team has used over all time. */
  readonly coreSeconds: () => Map<string, number>;
}

export const notLeading = (): LockstepError =>
  new LockstepError(
    "unavailable",
    "This resource-manager is not leading: it is a standby, or it is waiting for the store.",
  );

async function beginTerm(context: TermContext, session: LeaseSession, stepDown: (why: string) => void): Promise<Term> {
  const { world, storage, znodes, log, telemetry, leaseMs, signal } = context;
  const warn = warnSparingly(log);
  const held = await takeTerm(context);
  // A replica that was replaced while it took its number must not use it.
  if (!(await session.claim(paths.leader))) throw notLeading();
  watchTerm(context, held, session, stepDown);
  const checkLatest = (knownTerm: number): void => {
    if (knownTerm <= held.number) return;
    stepDown(`A caller knows of term ${knownTerm}.`);
    throw notLeading();
  };

  const cleanUp = (jobId: string): Promise<void> => jobs.cleanUp(jobId).catch(warn);
  const onActivated = (jobId: string): void => jobs.activate(jobId);
  const ownerAddressOf = (jobId: string): string | undefined => jobs.active.get(jobId)?.ownerAddress;
  const onShortfall = (jobId: string, shortfall: string): void => jobs.active.get(jobId)?.setShortfall(shortfall);
  const allocator: Allocator = new Allocator(
    { ...context, term: held.number, session, cleanUp, onActivated, onShortfall, ownerAddressOf },
    await readKnownWorkers(znodes),
  );
  const jobs: JobRegistry = new JobRegistry(context, allocator);
  const coreSeconds = await keepUsage(context, allocator.teams);
  for (const folder of [keys.terms, keys.active(), keys.untraced(), keys.history()]) {
    await storage.removeUnfinished?.(folder).catch(warn);
  }
  await jobs.loadActive(new Set(await znodes.children(paths.jobs)));
  allocator.start();
  void keepTrying(world, signal, () => telemetry.exportPendingSpans(), warn);

  // An earlier leader that has not yet learnt of its replacement may still accept a job, or end one.
  const reloadJobs = coalesce(world, signal, () => jobs.loadActive(), warn);
  world.clock.every(leaseMs, signal, reloadJobs);
  const repairStore = ({ kind, path }: { kind: string; path: string }): void => {
    // A znode that this leader has just made needs no repair.
    const isExpected = kind === "CHANGE_KIND_CREATED" && jobs.active.get(path.split("/")[2] ?? "")?.isActivated;
    if (!isExpected) jobs.syncZnodes();
    if (kind === "CHANGE_KIND_RESET") allocator.storeKnownWorkers();
  };
  znodes.watch({ path: paths.jobs, depth: 1 }, signal, repairStore, warn);

  const uploads = new Uploads(world, storage);
  const removal = new Removal(context, jobs, uploads);
  const historyLoaded = new Retention(context, jobs, uploads, removal).start();
  return { number: held.number, signal, checkLatest, jobs, allocator, uploads, removal, historyLoaded, coreSeconds };
}

/** Whether this replica leads, and its term while it does. */
export class Leadership {
  /** Undefined on a standby. */
  term: Term | undefined;
  /** Why a replica that has been elected does not lead yet. */
  notReadyReason: string | undefined;

  /** @param onStorageTaken Called if this replica must not lead, since its storage is another cluster's. */
  constructor(
    private readonly context: ReplicaContext,
    private readonly onStorageTaken: (error: LockstepError) => void,
  ) {}

  /** The current term. It throws as "unavailable" on a standby. */
  current(): Term {
    if (this.term) return this.term;
    if (!this.notReadyReason) throw notLeading();
    throw new LockstepError("unavailable", `This resource-manager cannot begin to lead. ${this.notReadyReason}`);
  }

  /** Leads whenever the leader's znode can be claimed, for as long as `session` lasts. */
  contend(session: LeaseSession): void {
    const { world, znodes, log } = this.context;
    let leading: AbortController | undefined;
    const reconcile = async (): Promise<void> => {
      if (!(await session.claim(paths.leader))) {
        this.notReadyReason = undefined;
        return leading?.abort();
      }
      if (leading) return;
      const scope = childScope(session.signal);
      leading = scope;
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
        const term = await beginTerm({ ...this.context, signal: scope.signal }, session, stepDown);
        if (scope.signal.aborted) return;
        this.term = term;
        this.notReadyReason = undefined;
        log.info({ term: term.number }, "Leading.");
      } catch (error) {
        scope.abort();
        this.notReadyReason = messageOf(error);
        if (!(error instanceof StorageTakenError)) throw error;
        this.onStorageTaken(error);
      }
    };
    const warn = warnSparingly(log);
    const contendAgain = coalesce(world, session.signal, reconcile, warn);
    znodes.watch({ path: paths.leader, depth: 0 }, session.signal, contendAgain, warn);
  }
}
