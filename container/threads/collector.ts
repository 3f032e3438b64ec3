// Collects a thread's garbage early when its container nears `--memory`. V8 does not know that limit, and lets about
// 100 MB of dead buffers pile up, which is much of a small container.
import { getHeapStatistics } from "node:v8";
import { collectAll } from "../data-plane/memory.js";

const checkEveryMs = 20;
/** How near the limit is too near. */
const marginBytes = 80 * 2 ** 20;
/** Buffers must have grown by this much since the last collection, so that a job that only is large is left alone. */
const minGrowthBytes = 12 * 2 ** 20;

export function collectNear(limitBytes: number): void {
  let leastBufferBytes = Infinity;
  function check(): void {
    const bufferBytes = getHeapStatistics().external_memory;
    leastBufferBytes = Math.min(leastBufferBytes, bufferBytes);
    if (bufferBytes - leastBufferBytes < minGrowthBytes || process.memoryUsage.rss() < limitBytes - marginBytes) return;
    collectAll();
    leastBufferBytes = getHeapStatistics().external_memory;
  }
  setInterval(check, checkEveryMs).unref();
}
