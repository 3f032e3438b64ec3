import { hasCode } from "../../../../base/errors.js";
import type { Timers } from "../../../../base/retry.js";
import { onAbort } from "../../../../base/scope.js";
import { ChangeLog } from "../change-log.js";
import {
  checkGrant,
  checkId,
  checkPath,
  checkTransaction,
  checkWatch,
  closedError,
  laneOf,
  leaseTimes,
  type Outcome,
  type Store,
  type Transaction,
  type WatchEvent,
  type WatchRequest,
  type Znode,
} from "../store.js";
import type { Journal } from "./journal.js";
import { LeaseClock } from "./lease-clock.js";
import { planRevocation, planTransaction, type Edit, type Tree } from "./tree.js";

/** The znode tree in this process's memory. With a journal, it outlasts the process. */
export class EmbeddedStore implements Store {
  private readonly changes = new ChangeLog();
  private readonly deadlines: LeaseClock;
  private readonly scope = new AbortController();

  constructor(
    { clock, random }: Timers,
    private readonly tree: Tree,
    private readonly journal?: Journal,
  ) {
    this.deadlines = new LeaseClock(() => clock.now());
    this.changes.restart({ generation: random.hex(16), position: 0 });
    for (const [lease, ttlMs] of tree.leaseTtls()) this.deadlines.extend(lease, ttlMs);
    this.deadlines.giveGrace();
    clock.every(leaseTimes.sweepMs, this.scope.signal, () => this.sweep());
    onAbort(this.scope.signal, () => this.changes.close());
  }

  get(path: string): Promise<Znode | undefined> {
    return this.serve(() => {
      checkPath(path);
      const node = this.tree.node(path);
      return node && { ...node, data: Buffer.from(node.data) };
    });
  }

  children(path: string): Promise<string[] | undefined> {
    return this.serve(() => {
      checkPath(path);
      if (!this.tree.node(path)) return undefined;
      return Array.from(this.tree.childrenOf(path), (child) => child.slice(child.lastIndexOf("/") + 1)).sort();
    });
  }

  transact(transaction: Transaction): Promise<Outcome> {
    return this.serve(() => {
      checkTransaction(transaction);
      const known = this.tree.receipt(transaction.id);
      if (known) return known;
      const { outcome, edits } = planTransaction(this.tree, transaction);
      this.commit([...edits, { kind: "receipt", lane: laneOf(transaction), id: transaction.id, outcome }]);
      return outcome;
    });
  }

  grantLease(lease: string, ttlMs: number): Promise<void> {
    return this.serve(() => {
      checkGrant(lease, ttlMs);
      this.commit([{ kind: "grant", lease, ttlMs }]);
      this.deadlines.extend(lease, ttlMs);
    });
  }

  renewLease(lease: string): Promise<boolean> {
    return this.serve(() => {
      checkId("lease", lease);
      const held = this.tree.lease(lease);
      if (held) this.deadlines.extend(lease, held.ttlMs);
      return held !== undefined;
    });
  }

  revokeLease(lease: string): Promise<void> {
    return this.serve(() => {
      checkId("lease", lease);
      this.end(lease);
    });
  }

  async *watch(request: WatchRequest, signal: AbortSignal): AsyncIterable<WatchEvent> {
    checkWatch(request);
    yield* this.changes.watch(request, signal);
  }

  async destroy(): Promise<void> {
    if (this.scope.signal.aborted) throw closedError();
    this.scope.abort();
    await this.journal?.destroy();
  }

  async close(): Promise<void> {
    this.scope.abort();
    await this.journal?.close();
  }

  /** Runs `call` at once, and turns what it throws into a rejection. */
  private serve<Value>(call: () => Value): Promise<Value> {
    return this.scope.signal.aborted ? Promise.reject(closedError()) : new Promise((resolve) => resolve(call()));
  }

  /** The journal comes first, so that nothing is seen which a restart would undo. */
  private commit(edits: Edit[]): void {
    if (edits.length > 0) this.journal?.append(edits);
    for (const edit of edits) {
      this.tree.apply(edit);
      if (edit.kind === "remove") this.changes.append({ kind: "deleted", path: edit.path });
      if (edit.kind === "put")
        this.changes.append({ kind: edit.version === 0 ? "created" : "changed", path: edit.path });
    }
  }

  private end(lease: string): void {
    this.commit(planRevocation(this.tree, lease));
    this.deadlines.forget(lease);
  }

  private sweep(): void {
    try {
      for (const lease of this.deadlines.expired()) this.end(lease);
    } catch (error) {
      // The journal has logged why it cannot be written, and the next sweep tries again.
      if (!hasCode(error, "unavailable")) throw error;
    }
  }
}
