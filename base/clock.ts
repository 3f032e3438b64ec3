/** Time as a process sees it. Code that takes a `Clock` runs unchanged on the simulator's time. */
export abstract class Clock {
  /** Milliseconds since some start. It never goes back, so it is the one for durations. */
  abstract now(): number;
  /** The machine's date, in whole milliseconds. It can jump. */
  abstract unixMs(): number;
  /** Unix time with a fraction, for spans and timings. It runs with `now`, so it can drift from `unixMs`. */
  abstract preciseUnixMs(): number;
  /** Calls `action` once after `ms`. The function that it returns cancels that. */
  abstract after(ms: number, action: () => void): () => void;
  /** Calls `action` once the messages that have already arrived have been handled. */
  abstract soon(action: () => void): void;

  /** Resolves after `ms`, or as soon as `signal` aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel();
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      const cancel = this.after(ms, wake);
      signal?.addEventListener("abort", wake);
    });
  }

  /** Waits for `work`, but no longer than `ms`, and says whether it has finished. The work goes on either way. */
  waitAtMost(ms: number, work: Promise<unknown>): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const cancel = this.after(ms, () => resolve(false));
      work.finally(cancel).then(() => resolve(true), reject);
    });
  }

  /** Calls `action` at an interval until `signal` aborts. */
  every(intervalMs: number, signal: AbortSignal, action: () => void): void {
    if (signal.aborted) return;
    const tick = (): void => {
      cancel = this.after(intervalMs, tick);
      action();
    };
    let cancel = this.after(intervalMs, tick);
    signal.addEventListener("abort", () => cancel(), { once: true });
  }

  /**
   * Calls `tick` at an interval, and returns a clock of the time for which this process has been awake. After a freeze
   * or a long stall that clock has hardly moved, so the process reads its peers' heartbeats before it judges their
   * silence. `gapMs` is the real time since the tick before.
   */
  awakeTime(intervalMs: number, signal: AbortSignal, tick: (gapMs: number) => void): () => number {
    let awakeMs = 0;
    let readAtMs = this.now();
    const read = (): number => {
      const nowMs = this.now();
      awakeMs += Math.min(nowMs - readAtMs, 2 * intervalMs);
      readAtMs = nowMs;
      return awakeMs;
    };
    let tickedAtMs = readAtMs;
    this.every(intervalMs, signal, () => {
      read();
      const gapMs = readAtMs - tickedAtMs;
      tickedAtMs = readAtMs;
      tick(gapMs);
    });
    return read;
  }
}

/** Node fires a timer of more than these 24 days at once. */
const longestTimerMs = 2 ** 31 - 1;

class SystemClock extends Clock {
  private readonly originMs = performance.timeOrigin;

  now(): number {
    return performance.now();
  }

  unixMs(): number {
    return Date.now();
  }

  preciseUnixMs(): number {
    return this.originMs + performance.now();
  }

  after(ms: number, action: () => void): () => void {
    const timer = setTimeout(action, Math.min(ms, longestTimerMs));
    return () => clearTimeout(timer);
  }

  soon(action: () => void): void {
    setImmediate(action);
  }
}

export const systemClock: Clock = new SystemClock();
