import { leaseTimes } from "../store.js";

/** Leases' deadlines, on a clock that all but stops while the process does. lease-clock.lua does the same in Redis. */
export class LeaseClock {
  private readonly leases = new Map<string, { ttlMs: number; deadlineMs: number }>();
  private clockMs = 0;
  private seenAtMs: number;

  constructor(private readonly now: () => number) {
    this.seenAtMs = now();
  }

  /** Starts or renews a lease. It never shortens a grace period. */
  extend(lease: string, ttlMs: number): void {
    const deadlineMs = Math.max(this.advance() + ttlMs, this.leases.get(lease)?.deadlineMs ?? 0);
    this.leases.set(lease, { ttlMs, deadlineMs });
  }

  forget(lease: string): void {
    this.leases.delete(lease);
  }

  /** Gives every lease its whole time again, and some more for its holder to reconnect. */
  giveGrace(): void {
    for (const lease of this.leases.values()) lease.deadlineMs = this.clockMs + lease.ttlMs + leaseTimes.graceMs;
  }

  expired(): string[] {
    const clockMs = this.advance();
    return [...this.leases].filter(([, { deadlineMs }]) => deadlineMs <= clockMs).map(([lease]) => lease);
  }

  private advance(): number {
    const elapsedMs = this.now() - this.seenAtMs;
    this.seenAtMs += elapsedMs;
    this.clockMs += Math.min(elapsedMs, leaseTimes.longestStepMs);
    if (elapsedMs > leaseTimes.outageMs) this.giveGrace();
    return this.clockMs;
  }
}
