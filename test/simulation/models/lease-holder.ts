import { Link, type Reply } from "../engine/link.js";
import { Process } from "../engine/process.js";
import type { Scope } from "../engine/scope.js";
import { heartbeatMs, leaseMs } from "../engine/timers.js";
import type { World } from "../world.js";
import type { Holder, Store } from "./store.js";

export interface LeaseSession extends Holder {
  readonly scope: Scope;
}

/**
 * A replica that holds a lease, as in services/common/lease.ts. Its renewals, claims and watches are folded into one
 * round, which runs at each heartbeat and after each change in the store.
 */
export abstract class LeaseHolder<View> extends Process {
  private readonly znodes = new Link(this, this.world.barriers);
  private leaseSession: LeaseSession | undefined;
  private renewedAtMs = 0;
  private isBusy = false;
  private isWanted = false;

  constructor(world: World, name: string) {
    super(world, name);
    const watcher = (): void => this.after(world.random.between(1, 10), () => this.reconcile());
    world.store.watchers.add(watcher);
    this.scope.onClose(() => world.store.watchers.delete(watcher));
    this.every(heartbeatMs, this.scope, () => this.reconcile());
    this.resignAfterFreezes();
    watcher();
  }

  get isStoreAway(): boolean {
    return this.world.timeline.nowMs - this.renewedAtMs > 2 * heartbeatMs;
  }

  useStore<Value>(script: (store: Store) => Value, done: Reply<Value>, timeoutMs?: number): void {
    const { store } = this.world;
    this.znodes.call<Value>((replica, reply) => store.transact(replica, () => script(store), reply), done, timeoutMs);
  }

  /** Runs in the store, under a lease that is alive. */
  protected abstract claim(store: Store, leaseSession: LeaseSession): View;
  protected abstract follow(view: View, leaseSession: LeaseSession): void;

  protected reconcile(): void {
    this.isWanted = this.isBusy;
    if (this.isBusy) return;
    this.isBusy = true;
    const held = this.leaseSession;
    const lease = held?.lease ?? this.world.random.hex();
    const script = (store: Store): { view?: View } | undefined => {
      if (held && !store.leases.get(lease)) return undefined;
      store.extendLease(lease);
      return held ? { view: this.claim(store, held) } : {};
    };
    const done: Reply<{ view?: View } | undefined> = (outcome) => {
      this.isBusy = false;
      if (typeof outcome === "string") return;
      if (this.leaseSession !== held) return this.reconcile();
      if (outcome.value) {
        this.renewedAtMs = this.world.timeline.nowMs;
        if (held) this.follow(outcome.value.view!, held);
        else this.leaseSession = { address: this.name, lease, scope: this.scope.child() };
      } else {
        this.say?.("has lost its lease");
        this.world.reach("lost lease");
        this.resign();
      }
      if (this.isWanted || this.leaseSession !== held) this.reconcile();
    };
    this.useStore(script, done, leaseMs / 3);
  }

  /**
   * Another may have held the role meanwhile, and what is decided without knowing of its containers would end them.
   * Asking the store is not enough: its answer comes too late, and a roll-back can bring the lease back to life.
   */
  private resignAfterFreezes(): void {
    this.awakeClock(this.scope, (gapMs) => {
      if (gapMs > (3 * leaseMs) / 4) this.resign();
    });
  }

  private resign(): void {
    this.leaseSession?.scope.close();
    this.leaseSession = undefined;
  }
}
