import { promiseHooks } from "node:v8";

/** Watching doubles the cost of a promise, so work that makes more than this, such as a read of rows, is let go. */
const maxWatched = 10_000;

/**
 * Follows the promises that one piece of work makes, until `stop`. Promise callbacks run in bursts, each set off by one
 * event. A burst belongs to the work if the work starts it or goes on in it, so a rank that the work wakes counts too.
 */
export class PendingPromises {
  readonly stop: () => void;
  private readonly pending = new Set<Promise<unknown>>();
  private isRunning = false;
  private isOwnBurst = false;
  private made = 0;

  constructor() {
    this.stop = promiseHooks.createHook({
      init: (promise) => this.add(promise),
      before: (promise) => this.pending.has(promise) && this.claimBurst(),
      settled: (promise) => this.pending.delete(promise),
    }) as () => void;
  }

  get hasAny(): boolean {
    return this.pending.size > 0;
  }

  async follow<Value>(work: () => Promise<Value>): Promise<Value> {
    // The caller's own burst has to end first, since it makes the promises that wait for this call.
    await new Promise((resolve) => process.nextTick(resolve));
    this.isRunning = true;
    this.claimBurst();
    try {
      return await work();
    } finally {
      this.isRunning = false;
    }
  }

  /** A tick that is queued in a promise callback runs once no such callback is left. */
  private claimBurst(): void {
    if (this.isOwnBurst) return;
    this.isOwnBurst = true;
    process.nextTick(() => (this.isOwnBurst = false));
  }

  private add(promise: Promise<unknown>): void {
    if (!this.isRunning || !this.isOwnBurst) return;
    this.pending.add(promise);
    this.made++;
    if (this.made <= maxWatched) return;
    this.stop();
    this.pending.clear();
  }
}
