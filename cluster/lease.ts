// A replica's lease in the store, under which it may hold roles such as the leader's or a job's owner's.
import type { Logger } from "pino";
import { messageOf } from "../base/errors.js";
import { keepTrying, type Timers } from "../base/retry.js";
import { childScope } from "../base/scope.js";
import { heartbeatMs, tickMs } from "./failure-table.js";
import { records } from "./records.js";
import { warnSparingly } from "./telemetry/logging.js";
import type { ZnodeClient } from "./znode-client.js";

/** The time for which a replica holds one lease. */
export interface LeaseSession {
  readonly lease: string;
  /** Aborts once the store says that the lease has ended, or after a freeze. A store that is away does not end it. */
  readonly signal: AbortSignal;
  /** True while renewals go unanswered. */
  isStoreAway(): boolean;
  /** Takes the ephemeral node at `path` if it is free, and says whether this session holds it. */
  claim(path: string): Promise<boolean>;
  /** Frees the node at `path` for another replica, if this session holds it. */
  release(path: string): Promise<void>;
}

export interface LeaseOptions {
  readonly world: Timers;
  readonly znodes: ZnodeClient;
  /** This replica's advertised address. */
  readonly address: string;
  readonly leaseMs: number;
  readonly log: Logger;
}

async function claim({ znodes, address }: LeaseOptions, lease: string, path: string): Promise<boolean> {
  const data = records.holder.encode({ address, lease });
  const { refusal } = await znodes.transact([{ kind: "OPERATION_KIND_CREATE", path, data, lease }], lease);
  if (refusal !== "node-exists") return refusal === "";
  const held = await znodes.get(path);
  if (held?.lease === lease) return true;
  // Only one process can listen at an address, so this holder is dead and its lease need not be waited out.
  if (held && records.holder.decode(held.data).address === address) await znodes.revokeLease(held.lease);
  // The node's deletion reaches the caller's watch, which then claims again.
  return false;
}

async function release({ znodes, address }: LeaseOptions, lease: string, path: string): Promise<void> {
  await znodes.transact([
    { kind: "OPERATION_KIND_CHECK", path, data: records.holder.encode({ address, lease }) },
    { kind: "OPERATION_KIND_DELETE", path },
  ]);
}

export interface HeldLease {
  /** Why there is no lease, or its renewals fail. */
  readonly notReadyReason: () => string | undefined;
  readonly givenUp: Promise<void>;
}

/** Holds a lease, and takes a new one whenever it is lost, until `signal` aborts. */
export function holdLease(
  options: LeaseOptions,
  signal: AbortSignal,
  begin: (session: LeaseSession) => void,
): HeldLease {
  const { world, znodes, leaseMs, log } = options;
  const { clock, random } = world;
  const warn = warnSparingly(log);
  let held: { lease: string; scope: AbortController } | undefined;
  let renewedAtMs = -Infinity;
  let lastFailure = "";
  const isStoreAway = (): boolean => clock.now() - renewedAtMs > 2 * heartbeatMs(leaseMs);

  function resign(why: string): void {
    if (held) log.warn(`${why} Taking a new lease.`);
    held?.scope.abort();
    held = undefined;
  }

  // Another replica may have held the role meanwhile, and what is decided without knowing of its containers would end
  // them. Asking the store is not enough: its answer comes too late, and a roll-back can bring the lease back to life.
  clock.awakeTime(tickMs(leaseMs), signal, (gapMs) => {
    if (gapMs > (3 * leaseMs) / 4) resign("This process was frozen for most of its lease.");
  });

  async function takeLease(): Promise<void> {
    const lease = random.hex(16);
    await znodes.grantLease(lease, leaseMs);
    held = { lease, scope: childScope(signal) };
    begin({
      lease,
      signal: held.scope.signal,
      isStoreAway,
      claim: (path) => claim(options, lease, path),
      release: (path) => release(options, lease, path),
    });
  }

  async function keepLease(): Promise<void> {
    while (!signal.aborted) {
      if (held === undefined) await takeLease();
      else if (!(await znodes.renewLease(held.lease, leaseMs / 3))) {
        resign("The lease has ended.");
        continue;
      }
      renewedAtMs = clock.now();
      lastFailure = "";
      await clock.sleep(heartbeatMs(leaseMs), signal);
    }
  }

  function noteFailure(error: unknown): void {
    lastFailure = messageOf(error);
    warn(error);
  }

  return {
    notReadyReason: () => (held && !isStoreAway() ? undefined : `It has no lease in the store. ${lastFailure}`.trim()),
    givenUp: keepTrying(world, signal, keepLease, noteFailure).then(async () => {
      // Another replica can take over at once. If the store is away, it waits for the lease to run out instead.
      if (held) await znodes.revokeLease(held.lease).catch(() => undefined);
    }),
  };
}
