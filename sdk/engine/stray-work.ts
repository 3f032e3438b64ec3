import { setImmediate } from "node:timers";
import { setTimeout as delay } from "node:timers/promises";
import { describeThrown } from "./describe-thrown.js";
import { PendingPromises } from "./pending-promises.js";

const pollMs = 5;
/** The longest wait for what one piece of work has left running. */
const maxWaitMs = 1_000;
/** An open pool or an interval never ends, so all the waits of one thread in one job share this much. */
const totalWaitMs = 2_000;

/**
 * Watching promises adds a fifth to an empty superstep. So a thread does it for its first pieces of work, and then as
 * often as this allows: always, unless the job makes over a hundred supersteps a second.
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

const nextTurn = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

/** The failure for an exception or a rejection that no call of a job's function was there to catch. */
export class UncaughtError extends Error {
  constructor(thrown: unknown) {
    super(`The job's code threw outside any call: ${describeThrown(thrown)}`, { cause: thrown });
  }
}

/**
 * Watches for work that a job's functions start and do not await. Such work fails the job if it uses the `ctx` of a
 * call that has returned, or if it throws.
 */
export class StrayWork {
  private failure: Error | undefined;
  private waitLeftMs = totalWaitMs;
  /** The time up to which watches of promises have been paid for. */
  private watchedUntilMs = -Infinity;

  get hasFailed(): boolean {
    return this.failure !== undefined;
  }

  /** The first failure stands. */
  fail(failure: Error): void {
    this.failure ??= failure;
  }

  check(): void {
    if (this.failure) throw this.failure;
  }

  /**
   * Runs `work`, and then waits a bounded time for whatever it has left running, so that the job cannot succeed just
   * before a late call comes. Work that leaves nothing running costs one turn of the event loop. With `isAllDone`, which
   * says afterwards whether every call has returned, a pending promise counts too: a query on a socket that was open
   * before shows in no other way.
   */
  async after<Value>(work: () => Promise<Value>, isAllDone?: () => boolean): Promise<Value> {
    this.check();
    let before = listResources();
    // A file operation that has just finished is listed until its turn ends, and would hide a new one.
    if (before.includes("FSReqPromise") || before.includes("CloseReq")) before = await nextTurn().then(listResources);
    const promises = isAllDone && this.mayWatchPromises() ? new PendingPromises() : undefined;
    try {
      const value = await (promises ? promises.follow(work) : work());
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
    const nowMs = performance.now();
    if (this.watchedUntilMs > nowMs) return false;
    this.watchedUntilMs = Math.max(this.watchedUntilMs, nowMs - burst * everyMs) + everyMs;
    return true;
  }

  private async waitWhile(isRunning: () => boolean): Promise<void> {
    for (let leftMs = Math.min(maxWaitMs, this.waitLeftMs); leftMs > 0; leftMs -= pollMs) {
      if (this.failure || !isRunning()) return;
      this.waitLeftMs -= pollMs;
      await delay(pollMs);
    }
  }
}
