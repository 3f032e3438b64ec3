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
  watch(request: { path: string; depth: number; cursor?: string }, signal: AbortSignal): AsyncIterable<WatchEvent>;
  /** Removes all that this store has written, and closes it. */
  destroy(): Promise<void>;
  close(): Promise<void>;
}
