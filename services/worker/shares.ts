// How a worker divides its memory. A container with --memory has reserved that much. Any other gets a share, which is
// the budget at which it spills, and no limit.
import { limits } from "../../base/limits.js";
import type { Resources } from "../../proto/generated/index.js";

const reserveBytes = { least: limits.workerReserveBytes, most: 2 * 2 ** 30 };

/**
 * The memory that a container should stay within. `others` are the worker's other containers, each with what it has
 * reserved or been given. One with a `memoryBytes` of 0 has yet to get its share, and counts like cores that are free.
 * `pool` is all that the worker divides.
 *
 * A share is its cores' part of the memory that is left, so the free cores keep as much for those who come later. It is
 * never more than their part of the whole, since a neighbour that has reserved little may be replaced at any time.
 */
export function shareOf(wanted: Resources, others: readonly Resources[], pool: Resources): number {
  if (wanted.memoryBytes > 0) return wanted.memoryBytes;
  const settled = others.filter(({ memoryBytes }) => memoryBytes > 0);
  const left = (kind: keyof Resources): number => settled.reduce((rest, each) => rest - each[kind], pool[kind]);
  const leftPerCore = left("memoryBytes") / Math.max(left("cores"), wanted.cores);
  const perCore = Math.min(leftPerCore, pool.memoryBytes / pool.cores);
  return Math.max(limits.minContainerBytes, Math.floor(perCore * wanted.cores));
}

/** What a worker keeps of its cgroup's limit: for itself, its pool, shared memory and the page cache. */
export function reserveOf(limitBytes: number): number {
  const { least, most } = reserveBytes;
  return Math.min(Math.max(limitBytes / 8, least), most, limitBytes / 2);
}
