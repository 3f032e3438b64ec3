// The znode tree as the sync-barrier sees it, with the limits and the checks of requests that both stores share.
import { LockstepError } from "../../../base/errors.js";

export interface Znode {
  readonly data: Buffer;
  /** 0 when created, and one more after each set. */
  readonly version: number;
  /** The lease that an ephemeral node goes with. */
  readonly lease?: string;
}

/** `version` and, in a check, `data` are conditions: where given, the node must have them. */
export type Operation =
  | { kind: "create"; path: string; data: Buffer; lease?: string; sequential?: boolean }
  | { kind: "set"; path: string; data: Buffer; version?: number }
  | { kind: "delete"; path: string; version?: number; recursive?: boolean }
  | { kind: "check"; path: string; version?: number; data?: Buffer };

/** Operations that apply in order, and all or not at all. */
export interface Transaction {
  /** Chosen by the caller. A transaction that is sent again applies once, and gets the first one's results. */
  readonly id: string;
  /** A lease that must be alive. */
  readonly lease?: string;
  readonly operations: readonly Operation[];
}

export type Refusal =
  | "no-node"
  | "no-parent"
  | "node-exists"
  | "wrong-version"
  | "wrong-data"
  | "has-children"
  | "ephemeral-parent"
  | "no-lease";

/** A result's `path` has the suffix that a sequential create added. `index` is -1 for the transaction's own lease. */
export type Outcome =
  { applied: true; results: { path: string; version: number }[] } | { applied: false; index: number; refusal: Refusal };

export interface WatchRequest {
  readonly path: string;
  readonly depth: number;
  readonly cursor?: string;
}

/** `cursor` is opaque. A watch that is given it goes on after this event. */
export type WatchEvent =
  | { kind: "created" | "changed" | "deleted"; path: string; cursor: string }
  /** The watch starts here, or the changes after its cursor are not to be had. Read what you need again. */
  | { kind: "reset"; cursor: string };

/**
 * The znode tree. The root, "/", always exists. A method rejects with a LockstepError: "invalid" or "too-large" for a
 * bad request, and "unavailable" while the store is away, after which a write may or may not have applied.
 */
export interface Store {
  get(path: string): Promise<Znode | undefined>;
  /** The names of a node's children, sorted; undefined if there is no such node. */
  children(path: string): Promise<string[] | undefined>;
  transact(transaction: Transaction): Promise<Outcome>;
  /** Safe to repeat. */
  grantLease(lease: string, ttlMs: number): Promise<void>;
  /** False if the lease has ended. */
  renewLease(lease: string): Promise<boolean>;
  /** Ends a lease and deletes its nodes. Safe to repeat. */
  revokeLease(lease: string): Promise<void>;
  /**
   * Yields every change to `path`, and to what lies at most `depth` levels below it, in order, until `signal` aborts.
   * It outlasts the store's absence. Without a cursor, its first event is a reset.
   */
  watch(request: WatchRequest, signal: AbortSignal): AsyncIterable<WatchEvent>;
  /** Removes all that this store has written, and closes it. */
  destroy(): Promise<void>;
  close(): Promise<void>;
}

const MiB = 1024 * 1024;

/** docs/store.md explains these limits. */
export const storeLimits = {
  pathLength: 1_024,
  /** The length of a transaction's or a lease's id. */
  idLength: 256,
  operations: 1_000,
  /** All the data in one transaction, and so also one value. */
  transactionBytes: 32 * MiB,
  /** One piece of a value in Redis. */
  chunkBytes: MiB,
  /** How many transactions' outcomes are remembered in each lane, to answer one that is sent again. */
  receipts: 1_024,
  /** How many changes a watch can catch up on. */
  changes: 4_096,
} as const;

export const leaseTimes = {
  /** How often leases that have run out are ended. */
  sweepMs: 100,
  /** A lease loses at most this much between two readings of the clock, however long the store has stood still. */
  longestStepMs: 250,
  /** A longer time between two readings of the clock is an outage. */
  outageMs: 1_000,
  /** After an outage every lease has its whole time again, and this much more for its holder to reconnect. */
  graceMs: 2_000,
} as const;

const pathPattern = /^(\/(?!\.\.?(\/|$))[^/\p{Cc}\p{Cs}]+)+$/u;
const idPattern = /^[^\p{Cc}\p{Cs}]+$/u;

export function checkPath(path: string): void {
  if (path.length > storeLimits.pathLength) {
    throw new LockstepError("too-large", `A znode's path may have at most ${storeLimits.pathLength} characters.`);
  }
  if (path !== "/" && !pathPattern.test(path)) {
    throw new LockstepError(
      "invalid",
      `${JSON.stringify(path)} is not a znode's path. Start with "/", and use no empty name, ".", ".." or control character.`,
    );
  }
}

export function checkId(of: "lease" | "transaction", id: string): void {
  if (id.length <= storeLimits.idLength && idPattern.test(id)) return;
  throw new LockstepError("invalid", `A ${of}'s id must have 1 to ${storeLimits.idLength} printable characters.`);
}

function checkWhole(what: string, value: number, least: number): void {
  if (Number.isSafeInteger(value) && value >= least) return;
  throw new LockstepError("invalid", `${what} must be a whole number of at least ${least}, not ${value}.`);
}

export function checkGrant(lease: string, ttlMs: number): void {
  checkId("lease", lease);
  checkWhole("A lease's time in milliseconds", ttlMs, 1);
}

export function checkWatch({ path, depth }: WatchRequest): void {
  checkPath(path);
  if (depth !== Infinity) checkWhole("A watch's depth", depth, 0);
}

/** The width of the number that a sequential create adds. */
export const sequenceDigits = 10;

function checkOperation(operation: Operation): void {
  checkPath(operation.path);
  if (operation.path === "/" && operation.kind !== "check") {
    throw new LockstepError("invalid", "The root znode cannot be created, set or deleted.");
  }
  if (operation.kind === "create") {
    if (operation.sequential) checkPath(operation.path + "0".repeat(sequenceDigits));
    if (operation.lease !== undefined) checkId("lease", operation.lease);
  } else if (operation.version !== undefined) checkWhole("A version", operation.version, 0);
}

export const dataOf = (operation: Operation): Buffer | undefined =>
  operation.kind === "delete" ? undefined : operation.data;

export function checkTransaction({ id, lease, operations }: Transaction): void {
  checkId("transaction", id);
  if (lease !== undefined) checkId("lease", lease);
  if (operations.length > storeLimits.operations) {
    throw new LockstepError("too-large", `A transaction may have at most ${storeLimits.operations} operations.`);
  }
  operations.forEach(checkOperation);
  const bytes = operations.reduce((sum, operation) => sum + (dataOf(operation)?.length ?? 0), 0);
  if (bytes > storeLimits.transactionBytes) {
    throw new LockstepError(
      "too-large",
      `A transaction may carry at most ${storeLimits.transactionBytes} bytes of data, and this one has ${bytes}.`,
    );
  }
}

export type Lane = "overwrites" | "others";

/**
 * Where a transaction's outcome is remembered. Commits are plain overwrites and come in floods, so they have a lane
 * of their own, and cannot push out the outcomes of the transactions that would do most harm if applied twice.
 */
export function laneOf({ operations }: Transaction): Lane {
  const overwrites = operations.every(
    (operation) => operation.kind === "check" || (operation.kind === "set" && operation.version === undefined),
  );
  return overwrites ? "overwrites" : "others";
}

export const closedError = (): LockstepError => new LockstepError("unavailable", "The store is closed.");
