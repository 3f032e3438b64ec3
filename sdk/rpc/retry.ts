import { setTimeout as delay } from "node:timers/promises";
import { hasCode } from "../errors.js";

const firstPauseMs = 10;
const longestPauseMs = 250;

/** Waits, but not past `signal`. */
export const pause = (ms: number, signal?: AbortSignal): Promise<void> =>
  delay(ms, undefined, { signal }).catch(() => undefined);

/** Waits for `work`, but no longer than `ms`. It leaves no timer behind, and the work goes on. */
export async function waitAtMost(ms: number, work: Promise<unknown>): Promise<void> {
  const done = new AbortController();
  await Promise.race([work, pause(ms, done.signal)]).finally(() => done.abort());
}

function backoff(): (signal?: AbortSignal) => Promise<void> {
  let pauseMs = firstPauseMs;
  let resumedAt = performance.now();
  return async (signal) => {
    if (performance.now() - resumedAt > 4 * longestPauseMs) pauseMs = firstPauseMs;
    await pause(pauseMs * (0.5 + Math.random() / 2), signal);
    pauseMs = Math.min(2 * pauseMs, longestPauseMs);
    resumedAt = performance.now();
  };
}

export interface Patience {
  /** Ends the retries with its reason. */
  readonly signal?: AbortSignal;
  /** @default Infinity */
  readonly forMs?: number;
  /** Hears of each failure that is tried again, and gets `undefined` once the wait is over. */
  readonly waiting?: (reason: string | undefined) => void;
}

/** Repeats `attempt` while it fails as "unavailable". */
export async function whileUnavailable<Value>(attempt: () => Promise<Value>, patience: Patience = {}): Promise<Value> {
  const { signal, forMs = Infinity, waiting } = patience;
  const wait = backoff();
  let giveUpAt: number | undefined;
  try {
    for (;;) {
      signal?.throwIfAborted();
      try {
        return await attempt();
      } catch (error) {
        if (!hasCode(error, "unavailable")) throw error;
        if (performance.now() >= (giveUpAt ??= performance.now() + forMs)) throw error;
        waiting?.(error.message);
      }
      await wait(signal);
    }
  } finally {
    if (giveUpAt !== undefined) waiting?.(undefined);
  }
}

/** The items of a stream that is opened again whenever it breaks as "unavailable". `open` must go on where it broke. */
export async function* resumed<Item>(open: () => AsyncIterable<Item>, patience: Patience): AsyncGenerator<Item> {
  let stream: AsyncIterator<Item> | undefined;
  const next = (): Promise<IteratorResult<Item>> =>
    (stream ??= open()[Symbol.asyncIterator]()).next().catch((error: unknown) => {
      stream = undefined;
      throw error;
    });
  try {
    for (let item; !(item = await whileUnavailable(next, patience)).done;) yield item.value;
    patience.signal?.throwIfAborted();
  } finally {
    await stream?.return?.();
  }
}

/** Runs `session` again each time that it ends, until `signal` aborts. */
export async function keepRunning(
  signal: AbortSignal,
  session: () => Promise<void>,
  failed: (error: unknown) => void,
): Promise<void> {
  const wait = backoff();
  while (!signal.aborted) {
    await session().catch((error: unknown) => signal.aborted || failed(error));
    await wait(signal);
  }
}

/** Repeats `attempt`, whatever it fails with, until it succeeds or `signal` aborts. */
export async function untilDone(
  signal: AbortSignal,
  attempt: () => Promise<unknown>,
  failed: (error: unknown) => void,
): Promise<void> {
  const wait = backoff();
  while (!signal.aborted) {
    try {
      return void (await attempt());
    } catch (error) {
      if (!signal.aborted) failed(error);
    }
    await wait(signal);
  }
}
