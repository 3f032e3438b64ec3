// Detects work that a job's function starts and does not await. Such work must fail the job, and not be lost in silence
// because the job finished first.
import { setImmediate } from "node:timers";
import { setTimeout as delay } from "node:timers/promises";
import { promiseHooks } from "node:v8";

/**
 * Tracking doubles the cost of a promise, so it stops for work that makes more than this many, such as reading rows.
 */
const maxWatched = 10_000;

/**
 * Tracks the promises that one piece of work makes, until `stop`. Node runs promise callbacks in bursts, each set off
 * by one event. A burst belongs to the work if the work starts or continues in it, so the promises of a rank that the
 * work resumes count too.
 */
class PendingPromises {
  readonly stop: () => void;
  private readonly pending = new Set<Promise<unknown>>();
  private isRunning = false;
  private isInOwnBurst = false;
  private createdCount = 0;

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

  async track<Value>(work: () => Promise<Value>): Promise<Value> {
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

  /**
   * Marks the current burst as the work's. A tick that is queued in a promise callback runs when the burst has ended.
   */
  private claimBurst(): void {
    if (this.isInOwnBurst) return;
    this.isInOwnBurst = true;
    process.nextTick(() => {
      this.isInOwnBurst = false;
    });
  }

  private add(promise: Promise<unknown>): void {
    if (!this.isRunning || !this.isInOwnBurst) return;
    this.pending.add(promise);
    this.createdCount++;
    if (this.createdCount <= maxWatched) return;
    this.stop();
    this.pending.clear();
  }
}

/** The one in `node:timers/promises` costs several times as much, and the global one may be a test's fake. */
const nextTurn = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

const originMs = performance.timeOrigin;
const pollMs = 5;
/** The longest wait for what one piece of work has left running. */
const maxWaitMs = 1_000;
/** An open pool or an interval never ends, so all the waits of one thread in one job share this much. */
const totalWaitMs = 2_000;

/**
 * Tracking promises adds a fifth to an empty superstep, so a token bucket limits it. Every piece of work is tracked,
 * unless the job makes over a hundred supersteps a second.
 */
const promiseWatches = { burst: 32, everyMs: 5 };

/** The kind of each timer, socket, file operation and child process that keeps this thread alive. */
const listResources = (): string[] => process.getActiveResourcesInfo();

const countOf = (kind: string, resources: readonly string[]): number =>
  resources.filter((each) => each === kind).length;

function hasMoreThan(before: readonly string[]): boolean {
  const now = listResources();
  if (now.every((kind, at) => kind === before[at])) return false;
  return [...new Set(now)].some((kind) => countOf(kind, now) > countOf(kind, before));
}

/**
 * Watches for work that a job's functions start and do not await. Such work fails the job if it uses the `ctx` of a
 * call that has returned, or if it throws.
 */
export class UnawaitedWork {
  private failure: Error | undefined;
  private waitLeftMs = totalWaitMs;
  /** The state of the token bucket: no promises are tracked before this time. */
  private watchedUntilMs = -Infinity;

  get hasFailed(): boolean {
    return this.failure !== undefined;
  }

  /** Only the first failure is kept. */
  fail(failure: Error): void {
    this.failure ??= failure;
  }

  check(): void {
    if (this.failure) throw this.failure;
  }

  /**
   * Runs `work`, and then waits a bounded time for whatever it has left running, so that the job cannot succeed just
   * before a late call comes. Work that leaves nothing running costs one turn of the event loop. If `isAllDone` is
   * given and says that every call has returned, pending promises count as running too: nothing else reveals a query on
   * a socket that was already open.
   */
  async after<Value>(work: () => Promise<Value>, isAllDone?: () => boolean): Promise<Value> {
    this.check();
    let before = listResources();
    // A file operation that has just finished is listed until its turn ends, and would hide a new one.
    if (before.includes("FSReqPromise") || before.includes("CloseReq")) before = await nextTurn().then(listResources);
    const promises = isAllDone && this.mayWatchPromises() ? new PendingPromises() : undefined;
    try {
      const value = await (promises ? promises.track(work) : work());
      // Node reports an unhandled rejection only once no promise callback is left to run.
      await nextTurn();
      const isRunning = (): boolean => (promises?.hasAny === true && isAllDone!()) || hasMoreThan(before);
      if (isRunning()) await this.waitWhile(isRunning);
      this.check();
      return value;
    } finally {
      promises?.stop();
    }
  }

  private mayWatchPromises(): boolean {
    const { burst, everyMs } = promiseWatches;
    // Tokens come at the same ticks of the date in all containers, so they slow the same supersteps and not one each.
    const nowMs = everyMs * Math.floor((originMs + performance.now()) / everyMs);
    if (this.watchedUntilMs > nowMs) return false;
    this.watchedUntilMs = Math.max(this.watchedUntilMs, nowMs - burst * everyMs) + everyMs;
    return true;
  }

  private async waitWhile(isRunning: () => boolean): Promise<void> {
    // Node tells of a garbage collection in an immediate, which looks like work that was left running.
    await nextTurn();
    for (let leftMs = Math.min(maxWaitMs, this.waitLeftMs); leftMs > 0; leftMs -= pollMs) {
      if (this.failure || !isRunning()) return;
      this.waitLeftMs -= pollMs;
      await delay(pollMs);
    }
  }
}
