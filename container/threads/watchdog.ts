// A call that never gives its thread back cannot be stopped by a timer on that thread. So for a map job with a
// `timeoutMs`, the thread keeps a number in shared memory moving while it has calls, and the main thread watches that.
import type { Clock } from "../../base/clock.js";

const beatMs = 250;
/** Besides its calls a thread reads input and collects garbage. */
const slackMs = 3_000;
const forever = new AbortController().signal;

/** For the job's thread. Returns the function that takes the start and the end of each call. The cell is 0 without any. */
export function showCalls(cell: Int32Array, clock: Clock): (change: 1 | -1) => void {
  let calls = 0;
  let beats = 0;
  function beat(change: number): void {
    calls += change;
    beats = (beats % 2 ** 30) + 1;
    Atomics.store(cell, 0, calls > 0 ? beats : 0);
  }
  clock.every(beatMs, forever, () => beat(0));
  return beat;
}

/** For the main thread. */
export function watchCalls(cell: Int32Array, timeoutMs: number, clock: Clock, onStuck: () => void): void {
  let last = { beat: 0, atMs: 0 };
  const awakeMs = clock.awakeTime(beatMs, forever, () => {
    const beat = Atomics.load(cell, 0);
    if (beat === 0 || beat !== last.beat) last = { beat, atMs: awakeMs() };
    else if (awakeMs() - last.atMs > timeoutMs + slackMs) onStuck();
  });
}
