// The one loop that repeats what has failed. `keepTrying` and `coalesce` run it in the background.
import { systemClock, type Clock } from "./clock.js";
import { hasCode } from "./errors.js";
import { systemRandom, type Random } from "./random.js";

/** What a retry needs of its surroundings. */
export interface Timers {
  readonly clock: Clock;
  readonly random: Random;
}

export const systemTimers: Timers = { clock: systemClock, random: systemRandom };

export interface RetryPolicy {
  /** Ends the retries with its reason. */
  readonly signal?: AbortSignal;
  /** For how long after the first failure another attempt is made. @default Infinity */
  readonly forMs?: number;
  /** @default those with the code "unavailable" */
  readonly retries?: (error: unknown, failures: number) => boolean;
  /** The longest pause after so many failures in a row. Up to half is taken off. @default 10 ms, doubled up to 250 ms */
  readonly pauseMs?: (failures: number, error: unknown) => number;
  /** Hears of each failure that will be tried again. */
  readonly onFailure?: (error: unknown) => void;
  /** Called at the end, whatever that is, if `onFailure` has been. */
  readonly onWaitOver?: () => void;
  /** Makes the error to throw once `forMs` has passed. @default the last failure */
  readonly timedOut?: (error: unknown) => Error;
}

const isUnavailable = (error: unknown): boolean => hasCode(error, "unavailable");
const defaultPauseMs = (failures: number): number => Math.min(10 * 2 ** (failures - 1), 250);
/** An attempt that lasts this long, such as a stream, has worked for a while. Pauses start from the shortest again. */
const healthyMs = 1_000;

/** Repeats `attempt` until it succeeds, or until `policy` gives up. */
export async function retry<Value>(
  { clock, random }: Timers,
  attempt: () => Promise<Value>,
  policy: RetryPolicy = {},
): Promise<Value> {
  const { signal, forMs = Infinity, retries = isUnavailable, pauseMs = defaultPauseMs } = policy;
  let giveUpAtMs: number | undefined;
  let failures = 0;
  let quickFailures = 0;
  try {
    for (;;) {
      signal?.throwIfAborted();
      const startMs = clock.now();
      try {
        return await attempt();
      } catch (error) {
        if (!retries(error, failures + 1)) throw error;
        signal?.throwIfAborted();
        giveUpAtMs ??= clock.now() + forMs;
        if (clock.now() >= giveUpAtMs) throw policy.timedOut?.(error) ?? error;
        failures++;
        quickFailures = clock.now() - startMs > healthyMs ? 1 : quickFailures + 1;
        policy.onFailure?.(error);
        await clock.sleep(pauseMs(quickFailures, error) * (1 - random.fraction() / 2), signal);
      }
    }
  } finally {
    if (failures > 0) policy.onWaitOver?.();
  }
}

/**
 * Background work: repeats `attempt`, whatever it fails with, until it succeeds or `signal` aborts. A stream that should
 * stay open is an attempt that rejects when the stream ends.
 */
export async function keepTrying(
  timers: Timers,
  signal: AbortSignal,
  attempt: () => Promise<unknown>,
  onFailure: (error: unknown) => void,
  pauseMs?: RetryPolicy["pauseMs"],
): Promise<void> {
  try {
    await retry(timers, attempt, { signal, retries: () => true, onFailure, pauseMs });
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

/**
 * Returns a function that asks for `reconcile` to run. Runs never overlap, requests made during one are met by a single
 * run after it, and a run that fails is repeated.
 */
export function coalesce(
  timers: Timers,
  signal: AbortSignal,
  reconcile: () => Promise<void>,
  onFailure: (error: unknown) => void,
): () => void {
  let isWanted = false;
  let isRunning = false;
  const drain = async (): Promise<void> => {
    do {
      isWanted = false;
      await reconcile();
    } while (isWanted && !signal.aborted);
    isRunning = false;
  };
  return () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    void keepTrying(timers, signal, drain, onFailure);
  };
}
