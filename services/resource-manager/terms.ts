// A leader's term is a number in storage, with the name of the store that elected it. So a leader can learn that it has
// been replaced while the store is out of its reach, and two stores cannot both elect one for the same jobs.
import type { Logger } from "pino";
import { LockstepError } from "../../sdk/errors.js";
import { formatDuration } from "../../sdk/quantities.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { highestNumber, takeNumber } from "../common/authority.js";
import { heartbeatMs, tickMs } from "../common/clock.js";
import type { LeaseSession } from "../common/lease.js";
import { warnSparingly } from "../common/logging.js";
import { keys, znodes as paths } from "../common/paths.js";
import { records, unlessDamaged } from "../common/records.js";
import type { ZnodeClient } from "../common/znode-client.js";
import { keepTrying, type Timers } from "../../base/retry.js";

const probePrefix = "probe-";
const longestPollMs = 4_000;
/** A leader that has missed this many polls is taken for dead. */
const probePolls = 3;

export interface TermContext {
  readonly world: Timers;
  readonly hostname: string;
  readonly storage: Storage;
  readonly znodes: ZnodeClient;
  readonly log: Logger;
  /** This replica's advertised address. */
  readonly address: string;
  readonly leaseMs: number;
}

export interface HeldTerm {
  readonly number: number;
  readonly storeId: string;
}

/** Storage is in use by a running cluster with another store. */
export class StorageTaken extends LockstepError {
  constructor(leader: string) {
    super(
      "conflict",
      `This storage belongs to a running cluster with another store, led by ${leader}. ` +
        "Give this cluster a --storage of its own, or point it at that cluster's sync-barriers.",
    );
  }
}

const pollMsOf = (leaseMs: number): number => Math.ceil(Math.min(leaseMs / 2, longestPollMs));

async function nameStore({ world, znodes }: TermContext): Promise<string> {
  await znodes.transact([
    { kind: "OPERATION_KIND_CREATE", path: paths.storeId, data: Buffer.from(world.random.hex(16)) },
  ]);
  const stored = await znodes.get(paths.storeId);
  if (!stored) throw new LockstepError("unavailable", "The store has just lost its data.");
  return stored.data.toString();
}

/** Leaves a probe in storage, which the leader of term `latest` removes if it is alive. A later term is a sign too. */
async function isAlive(
  { world, storage }: TermContext,
  latest: number,
  pollMs: number,
  signal: AbortSignal,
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
 * or two clusters share the storage. It rejects with `StorageTaken` if that leader turns out to be alive.
 */
export async function takeTerm(context: TermContext, signal: AbortSignal): Promise<HeldTerm> {
  const { storage, log, address, hostname, leaseMs } = context;
  const own = { storeId: await nameStore(context), leader: `${address} on ${hostname}`, pollMs: pollMsOf(leaseMs) };
  const number = await takeNumber(storage, keys.terms, async (latest) => {
    const last = unlessDamaged(records.term, await storage.read(`${keys.terms}/${latest}`));
    // Only one process can listen at an address, so an earlier leader at this one is gone.
    if (last && last.storeId !== own.storeId && last.leader !== own.leader) {
      const wait = formatDuration(probePolls * last.pollMs);
      log.warn(`Storage was last used with another store. Waiting ${wait} for a sign of its leader, ${last.leader}.`);
      if (await isAlive(context, latest, last.pollMs, signal)) throw new StorageTaken(last.leader);
    }
    return records.term.encode(own);
  });
  return { number, storeId: own.storeId };
}

/**
 * Answers probes until `signal` aborts. It calls `stepDown` once storage shows a later term, or once neither the store
 * nor storage has answered for most of a lease, since another replica may then lead.
 */
export function watchTerm(
  { world, storage, znodes, log, leaseMs }: TermContext,
  { number, storeId }: HeldTerm,
  leaseSession: Pick<LeaseSession, "isStoreAway">,
  signal: AbortSignal,
  stepDown: (why: string) => void,
): void {
  let confirmedAtMs = 0;
  const now = world.clock.awakeTime(tickMs(leaseMs), signal, () => {
    if (!leaseSession.isStoreAway()) confirmedAtMs = now();
    else if (now() - confirmedAtMs > leaseMs) stepDown("Neither the store nor storage answers.");
  });

  async function answer(probes: readonly string[]): Promise<void> {
    // A probe may come from a replica of this very cluster, whose store has been emptied. Only the store can tell.
    if ((await znodes.get(paths.storeId))?.data.toString() !== storeId) return stepDown("The store has lost its data.");
    for (const probe of probes) await storage.remove(`${keys.terms}/${probe}`);
  }

  async function poll(): Promise<void> {
    await world.clock.sleep(leaseSession.isStoreAway() ? heartbeatMs(leaseMs) : pollMsOf(leaseMs), signal);
    if (signal.aborted) return;
    const names = await storage.list(keys.terms);
    if (highestNumber(names) > number) return stepDown("Storage shows a later term.");
    confirmedAtMs = now();
    const probes = names.filter((name) => name.startsWith(probePrefix));
    if (probes.length > 0) await answer(probes);
  }
  async function keepPolling(): Promise<void> {
    while (!signal.aborted) await poll();
  }
  void keepTrying(world, signal, keepPolling, warnSparingly(log));
}
