import { limits } from "../base/limits.js";
import type { Storage } from "../io/storage/storage.js";
import type { CommandGroups, GroupProgress, InstanceEnd, LedgerEntry, StatusReport } from "../proto/generated/index.js";
import { groupAndIndexOf, instanceOf } from "./command-groups.js";
import { records } from "./records.js";
import { keys } from "./storage-layout.js";

/**
 * What is known for good about a job of command groups: the sum of its stored entries. It lies in storage, and not in
 * a znode, so that a store that rolls back can neither close a barrier nor run a finished instance again.
 */
export interface Ledger {
  /** How many entries it has. */
  length: number;
  /** By instance. */
  readonly ends: Map<string, InstanceEnd>;
  readonly openedBarriers: Set<string>;
  /** Containers. */
  readonly interrupted: Set<string>;
  /** By instance, in the order of their latest interruptions. */
  readonly restarts: Map<string, Restarts>;
  /** The Unix time of the first entry, if that has one. */
  startedAtMs?: number;
}

/** How one instance has been interrupted. */
interface Restarts {
  readonly count: number;
  /** Of the latest. */
  readonly cause: string | undefined;
  /** True until it has a container again. */
  isWaiting: boolean;
  /** How long after the job's start it started again or, while it waits, was stopped. */
  lostMs: number;
}

export const emptyLedger = (): Ledger => ({
  length: 0,
  ends: new Map(),
  openedBarriers: new Set(),
  interrupted: new Set(),
  restarts: new Map(),
});

/** An instance's first end stands. */
export function addEntry(ledger: Ledger, entry: LedgerEntry): void {
  if (ledger.length === 0) ledger.startedAtMs = entry.atMs;
  ledger.length++;
  for (const end of entry.ends) if (!ledger.ends.has(end.instance)) ledger.ends.set(end.instance, end);
  for (const barrier of entry.openedBarriers) ledger.openedBarriers.add(barrier);
  addRestarts(ledger, entry);
}

/** Two owners may both store one interruption, which counts once. */
function addRestarts({ interrupted, restarts, startedAtMs }: Ledger, entry: LedgerEntry): void {
  const lostMs = startedAtMs && entry.atMs ? Math.max(0, entry.atMs - startedAtMs) : 0;
  for (const [at, container] of entry.interrupted.entries()) {
    if (interrupted.has(container)) continue;
    interrupted.add(container);
    const instance = instanceOf(container);
    const count = (restarts.get(instance)?.count ?? 0) + 1;
    restarts.delete(instance);
    restarts.set(instance, { count, cause: entry.causes[at], isWaiting: true, lostMs });
  }
  for (const instance of entry.restarted) {
    const earlier = restarts.get(instance);
    if (earlier?.isWaiting) Object.assign(earlier, { isWaiting: false, lostMs });
  }
}

export async function readEntry(storage: Storage, jobId: string, index: number): Promise<LedgerEntry | undefined> {
  const bytes = await storage.read(keys.ledgerEntry(jobId, index));
  return bytes && records.ledgerEntry.decode(bytes);
}

export async function readLedger(storage: Storage, jobId: string): Promise<Ledger> {
  const ledger = emptyLedger();
  for (let entry; (entry = await readEntry(storage, jobId, ledger.length));) addEntry(ledger, entry);
  return ledger;
}

export const failuresIn = ({ ends }: Ledger): InstanceEnd[] =>
  [...ends.values()].filter(({ failure }) => failure !== "");

/** The part of the job's status that its ledger settles. */
export function statusReportFrom(commands: CommandGroups, ledger = emptyLedger()): StatusReport {
  const nothingYet = { finished: 0, failures: 0, restarts: 0, lostMs: 0 };
  const groups = new Map<string, GroupProgress>(
    commands.groups.map(({ name, instances }) => [name, { name, requested: instances, ...nothingYet }]),
  );
  for (const [instance, { count, cause, lostMs }] of ledger.restarts) {
    const group = groups.get(groupAndIndexOf(instance).group)!;
    group.restarts += count;
    group.lostMs = Math.max(group.lostMs, lostMs);
    group.restartCause = cause?.slice(0, limits.warningLength);
  }
  for (const { instance, failure } of ledger.ends.values()) {
    const group = groups.get(groupAndIndexOf(instance).group)!;
    group.finished++;
    if (failure !== "") group.failures++;
  }
  const failures = failuresIn(ledger);
  const tolerated = failures.slice(0, Math.min(commands.toleratedFailures, limits.warnings));
  const restarts = ledger.interrupted.size;
  return {
    epochs: ledger.length === 0 ? 0 : 1 + restarts,
    reason: "",
    containers: [],
    progress: {
      ...{ supersteps: 0, uncommittedSupersteps: 0, counters: [], metrics: [] },
      warnings: tolerated.map(({ failure }) => failure.slice(0, limits.warningLength)),
      commands: {
        requested: commands.groups.reduce((sum, { instances }) => sum + instances, 0),
        finished: ledger.ends.size,
        failures: failures.length,
        toleratedFailures: commands.toleratedFailures,
        restarts,
        groups: [...groups.values()],
      },
    },
  };
}
