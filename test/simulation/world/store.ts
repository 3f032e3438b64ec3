// One real `EmbeddedStore` that all sync-barrier replicas share over the network, as they would share Redis. It can
// refuse, hang, forget its latest writes, and lose everything.
import { LockstepError } from "../../../base/errors.js";
import { childScope } from "../../../base/scope.js";
import { EmbeddedStore } from "../../../services/sync-barrier/store/embedded/embedded-store.js";
import { Tree, type Edit } from "../../../services/sync-barrier/store/embedded/tree.js";
import type { Store, WatchEvent } from "../../../services/sync-barrier/store/store.js";
import { Queue } from "./call.js";
import type { Network } from "./network.js";
import { SimulatedProcess } from "./process.js";
import type { SeededRandom } from "./random.js";
import { leaseMs, type Timeline } from "./timeline.js";

export const latestWriteMs = 2 * leaseMs;

export class SharedStore {
  readonly process: SimulatedProcess;
  /** For the checks to read. */
  tree: Tree;
  /** Hears of each edit before it is applied. */
  onEdit: (edit: Edit) => void = () => undefined;
  /** Until then a write may fail for its caller, and be applied up to `latestWriteMs` later. */
  delaysWritesUntilMs = 0;
  private embedded: EmbeddedStore;
  private history: { atMs: number; edit: Edit }[] = [];
  private outage = { sinceMs: 0, untilMs: 0, hangs: false };
  /** For each write that is still on its way, what lands it, and the last znode that it changes. */
  private readonly lateWrites = new Map<() => void, string>();
  private readonly replicas = new Set<SimulatedProcess>();

  constructor(
    private readonly timeline: Timeline,
    private readonly random: SeededRandom,
    private readonly network: Network,
  ) {
    this.process = new SimulatedProcess(timeline, "store", "store");
    this.restart();
  }

  get isAway(): boolean {
    return this.timeline.nowMs < this.outage.untilMs;
  }

  /** For how long it has been away without a break. */
  get awayForMs(): number {
    return this.isAway ? this.timeline.nowMs - this.outage.sinceMs : 0;
  }

  /** A store that hangs may carry out a request when it returns, whoever still waits. */
  goAway(forMs: number, { hangs = false } = {}): void {
    this.outage = {
      sinceMs: this.timeline.nowMs - this.awayForMs,
      untilMs: Math.max(this.outage.untilMs, this.timeline.nowMs + forMs),
      hangs,
    };
  }

  /** With Infinity it loses all its data. */
  rollBack(byMs: number): void {
    this.history = this.history.filter(({ atMs }) => atMs <= this.timeline.nowMs - byMs);
    const old = this.embedded;
    this.restart();
    this.process.receive(() => void old.close());
  }

  /** The store as one sync-barrier reaches it. */
  connect(replica: SimulatedProcess): Store {
    this.replicas.add(replica);
    replica.onEnd(() => this.replicas.delete(replica));
    const remote =
      (method: keyof Store) =>
      (...args: unknown[]) =>
        this.request(replica, () => this.embedded[method](...args));
    return {
      get: remote("get"),
      children: remote("children"),
      transact: (transaction) => this.transact(replica, transaction),
      grantLease: remote("grantLease"),
      renewLease: remote("renewLease"),
      revokeLease: remote("revokeLease"),
      watch: (request, signal) => this.watch(replica, request, signal),
      destroy: remote("destroy"),
      close: async () => void this.replicas.delete(replica),
    };
  }

  private restart(): void {
    const tree = new Tree();
    for (const { edit } of this.history) tree.apply(edit);
    const apply = tree.apply.bind(tree);
    tree.apply = (edit) => {
      this.onEdit(edit);
      this.history.push({ atMs: this.timeline.nowMs, edit });
      apply(edit);
    };
    // In Redis it is the replicas that sweep out leases, so none ends while no replica can reach the store.
    const { clock } = this.process;
    const sweeping = Object.assign(Object.create(clock), {
      every: (intervalMs: number, signal: AbortSignal, sweep: () => void) =>
        clock.every(intervalMs, signal, () => this.isInUse() && sweep()),
    });
    this.tree = tree;
    this.embedded = new EmbeddedStore({ clock: sweeping, random: this.random }, tree);
  }

  private reachableAtMs(replica: SimulatedProcess): number {
    return Math.max(this.outage.untilMs, this.network.healsAtMs(replica, this.process));
  }

  private isInUse(): boolean {
    for (const replica of this.replicas) {
      if (replica.isAwake && this.reachableAtMs(replica) <= this.timeline.nowMs) return true;
    }
    return false;
  }

  private request(replica: SimulatedProcess, run: () => Promise<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const serve = (): void =>
        void run().then(
          (value) => replica.deliver(this.random.between(0, 1), () => resolve(value)),
          (error) => replica.deliver(1, () => reject(error)),
        );
      const waitMs = this.reachableAtMs(replica) - this.timeline.nowMs;
      if (waitMs <= 0) return this.process.deliver(1, serve);
      const hangs = this.outage.hangs || !this.isAway;
      replica.deliver(hangs ? leaseMs / 2 : 1, () => reject(new LockstepError("unavailable", "The store is away.")));
      if (hangs && this.random.chance(0.5)) this.process.deliver(waitMs, () => this.isAway || serve());
    });
  }

  /** Chance alone would seldom let a late write land just after a newer one to its znode, so many are made to. */
  private transact(replica: SimulatedProcess, transaction: Parameters<Store["transact"]>[0]): Promise<unknown> {
    const { random, lateWrites } = this;
    const write = () => this.embedded.transact(transaction);
    const paths = transaction.operations.filter(({ kind }) => kind !== "check").map(({ path }) => path);
    if (this.timeline.nowMs >= this.delaysWritesUntilMs || random.chance(0.5)) {
      for (const [land, path] of lateWrites) {
        if (paths.includes(path) && random.chance(0.4)) this.process.deliver(random.between(2, 20), land);
      }
      return this.request(replica, write);
    }
    const land = (): void => {
      // Nobody is left to hear the outcome.
      if (lateWrites.delete(land) && !this.isAway) write().catch(() => undefined);
    };
    lateWrites.set(land, paths.at(-1));
    this.process.deliver(random.between(1, latestWriteMs), land);
    return new Promise((_resolve, reject) => {
      const error = new LockstepError("unavailable", "The connection to the store was reset.");
      replica.deliver(this.random.between(1, 50), () => reject(error));
    });
  }

  private watch(replica: SimulatedProcess, request, signal: AbortSignal): AsyncIterable<WatchEvent> {
    const events = new Queue<WatchEvent>();
    const scope = childScope(signal);
    scope.signal.addEventListener("abort", () => events.end());
    let { cursor } = request;
    let arrivalMs = 0;
    const forward = async (): Promise<void> => {
      // A watch ends when the store restarts, and goes on with a reset.
      while (!scope.signal.aborted && replica.isAlive) {
        for await (const event of this.embedded.watch({ ...request, cursor }, scope.signal)) {
          if (!replica.isAlive) return;
          cursor = event.cursor;
          arrivalMs = Math.max(arrivalMs, this.reachableAtMs(replica) + 1);
          replica.deliver(arrivalMs - this.timeline.nowMs, () => events.push(event));
        }
      }
    };
    this.process.deliver(1, () => void forward());
    return events;
  }
}
