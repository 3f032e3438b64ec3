// A thread's garbage collection: how long it takes, and collecting earlier than V8 would, which judges badly when dead
// buffers are worth a collection.
import { constants, PerformanceObserver, type PerformanceEntry } from "node:perf_hooks";
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { SuperstepCollector } from "../platform.js";

const checkEveryMs = 20;
/** How near the limit is too near. */
const marginBytes = 80 * 2 ** 20;
/** Buffers must have grown by this much since the last collection, so that a job that only is large is left alone. */
const minGrowthBytes = 12 * 2 ** 20;
/**
 * A collection of what is young takes a few tenths of a millisecond, and is made for this many bytes of new buffers.
 * Measuring those would show in a quick superstep, so it pauses while they make next to none.
 */
const young = { minBytes: 4 * 2 ** 20, negligibleBytes: 64 * 1024, pauseMs: 100 };

type Collect = (options?: { type: "minor" }) => void;

let collect: Collect | undefined;

function garbageCollector(): Collect {
  if (collect) return collect;
  setFlagsFromString("--expose-gc");
  collect = runInNewContext("gc") as Collect;
  return collect;
}

/**
 * Gives the sum of this thread's pauses from now on, without the collections that this file asks for, which a job cannot
 * avoid by making less garbage. A pause counts from the next turn of the event loop.
 */
export function gcClock(): () => number {
  let pausedMs = 0;
  const add = (pauses: readonly PerformanceEntry[]): void => {
    for (const { duration, detail } of pauses as (PerformanceEntry & { detail: { flags: number } })[])
      if (!(detail.flags & constants.NODE_PERFORMANCE_GC_FLAGS_FORCED)) pausedMs += duration;
  };
  const observer = new PerformanceObserver((list) => add(list.getEntries()));
  observer.observe({ type: "gc" });
  return () => {
    add(observer.takeRecords());
    return pausedMs;
  };
}

/** For a container with `--memory`. V8 does not know that limit, and lets about 100 MB of dead buffers pile up. */
export function collectNear(limitBytes: number): void {
  let leastBufferBytes = Infinity;
  function check(): void {
    const bufferBytes = getHeapStatistics().external_memory;
    leastBufferBytes = Math.min(leastBufferBytes, bufferBytes);
    if (bufferBytes - leastBufferBytes < minGrowthBytes || process.memoryUsage.rss() < limitBytes - marginBytes) return;
    garbageCollector()();
    leastBufferBytes = getHeapStatistics().external_memory;
  }
  setInterval(check, checkEveryMs).unref();
}

/**
 * Frees the buffers that supersteps leave behind, so that the next reuses their pages. V8 would wait for about 20 MB of
 * them, and then collect the whole heap. A job may keep what it is given, so nothing but the collector may free it.
 */
export function superstepCollector(): SuperstepCollector {
  let pausedUntilMs = -Infinity;
  let startBytes: number | undefined;
  let uncollectedBytes = 0;
  let quietSupersteps = 0;
  return {
    beforeCompute() {
      startBytes = performance.now() < pausedUntilMs ? undefined : getHeapStatistics().external_memory;
    },
    afterCompute(pulledBytes) {
      if (startBytes === undefined) return;
      // V8 takes freed buffers off its count late, which can hide as many new ones.
      const newBytes = Math.max(pulledBytes, getHeapStatistics().external_memory - startBytes);
      quietSupersteps = newBytes < young.negligibleBytes ? quietSupersteps + 1 : 0;
      if (quietSupersteps > 2) pausedUntilMs = performance.now() + young.pauseMs;
      uncollectedBytes += newBytes;
      if (uncollectedBytes < young.minBytes) return;
      uncollectedBytes = 0;
      // The arrival leaves first, in this turn's promise callbacks. The thread then has nothing to do but wait.
      process.nextTick(garbageCollector(), { type: "minor" });
    },
  };
}
