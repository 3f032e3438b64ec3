import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";
import { describeThrown } from "./describe-thrown.js";

const pollMs = 5;
/** The longest wait for what one piece of work has left running. */
const maxWaitMs = 1_000;
/** An open pool or an interval never ends, so all the waits of one thread in one job share this much. */
const totalWaitMs = 2_000;

/** How many timers, sockets, file operations and child processes keep this thread alive, by kind. */
function countResources(): Map<string, number> {
  const counts = new Map<string, number>();
  for (const kind of process.getActiveResourcesInfo()) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  return counts;
}

const hasMoreThan = (before: ReadonlyMap<string, number>): boolean =>
  [...countResources()].some(([kind, count]) => count > (before.get(kind) ?? 0));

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
   * before a late call comes. Work that leaves nothing running costs one turn of the event loop.
   */
  async after<Value>(work: () => Promise<Value>): Promise<Value> {
    this.check();
    let before = countResources();
    // A file operation that has just finished is listed until its turn ends, and would hide a new one.
    if (before.has("FSReqPromise") || before.has("CloseReq")) before = await nextTurn().then(countResources);
    const value = await work();
    // Node reports an unhandled rejection only once no promise callback is left to run.
    await nextTurn();
    for (let leftMs = Math.min(maxWaitMs, this.waitLeftMs); leftMs > 0; leftMs -= pollMs) {
      if (this.failure || !hasMoreThan(before)) break;
      this.waitLeftMs -= pollMs;
      await delay(pollMs);
    }
    this.check();
    return value;
  }
}
