import type { Epoch } from "../../../proto/generated/index.js";
import { LeaseClock } from "../../../services/sync-barrier/store/embedded/lease-clock.js";
import { leaseTimes } from "../../../services/sync-barrier/store/limits.js";
import type { Reply } from "../engine/link.js";
import type { Process } from "../engine/process.js";
import { leaseMs } from "../engine/timers.js";
import type { Position } from "../program.js";
import type { World } from "../world.js";

export interface Holder {
  readonly address: string;
  readonly lease: string;
}

/** One kind of znode. */
class Table<Value> {
  readonly rows = new Map<string, Value>();

  constructor(private readonly changed: (undo: () => void) => void) {}

  get(key: string): Value | undefined {
    return this.rows.get(key);
  }

  /** Undefined deletes. */
  set(key: string, value: Value | undefined): void {
    const put = (row: Value | undefined): unknown =>
      row === undefined ? this.rows.delete(key) : this.rows.set(key, row);
    const before = this.rows.get(key);
    if (before === value) return;
    put(value);
    this.changed(() => put(before));
  }
}

/** The znodes. It can refuse, hang, and forget its latest writes. */
export class Store {
  readonly leases = this.table<true>(false);
  /** By "leader", or by job. */
  readonly holders = this.table<Holder>(true);
  readonly jobs = this.table<true>(true);
  readonly epochs = this.table<Epoch>(false);
  readonly commits = this.table<Position>(false);
  readonly roster = this.table<readonly string[]>(false);
  /** Told of each change to `holders` and `jobs`, and of each roll-back. */
  readonly watchers = new Set<() => void>();
  private readonly history: { atMs: number; undo: () => void }[] = [];
  private readonly clock: LeaseClock;
  private outage = { untilMs: 0, hangs: false };

  constructor(private readonly world: World) {
    const { timeline } = world;
    this.clock = new LeaseClock(() => timeline.nowMs);
    const sweep = (): void => {
      const isWatched = !this.isAway && world.barriers.some(({ server }) => server.isAwake);
      if (isWatched) for (const lease of this.clock.expired()) this.endLease(lease);
      timeline.after(leaseTimes.longestStepMs, sweep);
    };
    timeline.after(leaseTimes.longestStepMs, sweep);
  }

  get isAway(): boolean {
    return this.world.timeline.nowMs < this.outage.untilMs;
  }

  /** One atomic script, run for a sync-barrier. One that hangs is run when the store returns, whoever still waits. */
  transact<Value>(replica: Process, script: () => Value, reply: Reply<Value>): void {
    const { timeline, random } = this.world;
    if (!this.isAway) return reply({ value: script() });
    if (!this.outage.hangs) return reply("unavailable");
    replica.after(leaseMs / 2, () => reply("unavailable"));
    const late: Reply<Value> = (outcome) => replica.run(() => reply(outcome));
    if (random.chance(0.5)) timeline.at(this.outage.untilMs, () => this.isAway || late({ value: script() }));
  }

  /** Starts or renews a lease. */
  extendLease(lease: string): void {
    this.leases.set(lease, true);
    this.clock.extend(lease, leaseMs);
  }

  /** As `claim` in services/common/lease.ts. */
  claim(role: string, claimant: Holder): boolean {
    const held = this.holders.get(role);
    if (held && held.address === claimant.address && held.lease !== claimant.lease) this.endLease(held.lease);
    if (!this.holders.get(role)) this.holders.set(role, claimant);
    return this.holders.get(role)!.lease === claimant.lease;
  }

  removeJob(jobId: string): void {
    for (const table of [this.jobs, this.holders, this.epochs, this.commits]) table.set(jobId, undefined);
  }

  goAway(forMs: number, hangs: boolean): void {
    this.outage = { untilMs: Math.max(this.outage.untilMs, this.world.timeline.nowMs + forMs), hangs };
  }

  rollBack(byMs: number): void {
    const { history, clock } = this;
    for (const lease of this.leases.rows.keys()) clock.forget(lease);
    while (history.length > 0 && history.at(-1)!.atMs > this.world.timeline.nowMs - byMs) history.pop()!.undo();
    for (const lease of this.leases.rows.keys()) clock.extend(lease, leaseMs);
    clock.giveGrace();
    for (const watcher of this.watchers) watcher();
  }

  private endLease(lease: string): void {
    this.clock.forget(lease);
    this.leases.set(lease, undefined);
    for (const [role, holder] of this.holders.rows) if (holder.lease === lease) this.holders.set(role, undefined);
  }

  private table<Value>(isWatched: boolean): Table<Value> {
    return new Table<Value>((undo) => {
      this.history.push({ atMs: this.world.timeline.nowMs, undo });
      if (isWatched) for (const watcher of this.watchers) watcher();
    });
  }
}
