// The rate limit of a map job. The master has one token bucket, and deals its tokens out as permits for single calls.
import type { Clock } from "../../base/clock.js";
import type { Demand, Effort } from "./messages.js";

/** The master's side. */
export class PermitDealer {
  private tokens = 0;
  private readonly capacity: number;
  private readonly threads: { demand: number; dealt: number }[];
  /** The thread whose turn is next. */
  private turn = 0;

  /** The bucket holds what two rounds bring, so that a late round loses nothing and a long lull allows no burst. */
  constructor(
    private readonly perSecond: number,
    roundMs: number,
    threads: number,
    private filledAtMs: number,
  ) {
    this.capacity = 1 + (perSecond * 2 * roundMs) / 1000;
    this.threads = Array.from({ length: threads }, () => ({ demand: 0, dealt: 0 }));
  }

  /** A thread that is busy computing takes in no permits, and must not find a heap of them afterwards. */
  noteDemand(thread: number, { permits, permitsReceived }: Pick<Demand, "permits" | "permitsReceived">): void {
    this.threads[thread]!.demand = Math.min(permits, permitsReceived + Math.floor(2 * this.capacity));
  }

  /** The new permits of each thread that gets any. Threads take turns. */
  deal(nowMs: number): Map<number, number> {
    const { threads, perSecond } = this;
    const dealt = new Map<number, number>();
    if (perSecond === Infinity) return dealt;
    this.tokens = Math.min(this.capacity, this.tokens + (perSecond * (nowMs - this.filledAtMs)) / 1000);
    this.filledAtMs = nowMs;
    for (let passed = 0; passed < threads.length && this.tokens >= 1; this.turn = (this.turn + 1) % threads.length) {
      const thread = threads[this.turn]!;
      const count = Math.min(thread.demand - thread.dealt, Math.ceil(Math.floor(this.tokens) / threads.length));
      passed = count > 0 ? 0 : passed + 1;
      if (count <= 0) continue;
      thread.dealt += count;
      this.tokens -= count;
      dealt.set(this.turn, (dealt.get(this.turn) ?? 0) + count);
    }
    return dealt;
  }
}

/** The permits of one thread. */
export class Permits {
  received = 0;
  private stock = 0;
  private readonly waiting: (() => void)[] = [];

  /** `onWait` is told of each call that has to wait. */
  constructor(
    private readonly clock: Clock,
    private readonly effort: Effort,
    private readonly onWait: () => void,
  ) {}

  /** Returns a promise if the call has to wait. */
  take(): Promise<void> | undefined {
    if (this.stock > 0) {
      this.stock--;
      return undefined;
    }
    const sinceMs = this.clock.now();
    const granted = new Promise<void>((resolve) => this.waiting.push(resolve));
    this.onWait();
    return granted.then(() => {
      this.effort.rateLimitMs += this.clock.now() - sinceMs;
    });
  }

  add(count: number): void {
    const woken = this.waiting.splice(0, count);
    this.received += count;
    this.stock += count - woken.length;
    for (const wake of woken) wake();
  }

  /** How many it wants to have had, so that no call waits and `spare` more can start. */
  demand(spare: number): number {
    return this.received + Math.max(0, this.waiting.length + spare - this.stock);
  }
}
