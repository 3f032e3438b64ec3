import { pack, roomOn } from "./packing.js";
import { containersOf, isLive, type Container, type Job, type Worker } from "./state.js";

/**
 * The containers that lower priorities must give back, beyond those already reclaimed, so that `gang` fits; undefined
 * if no choice is enough. Jobs shrink to their minimum before any stops, and the last in `queue` yields first.
 */
export function chooseVictims(
  gang: readonly Container[],
  priority: number,
  queue: readonly Job[],
  workers: readonly Worker[],
): Container[] | undefined {
  const lower = queue.filter((job) => job.priority < priority).reverse();
  if (lower.length === 0) return undefined;
  const surplus = lower.flatMap((job) =>
    containersOf(job, isLive)
      .slice(job.minimum ?? Infinity)
      .reverse(),
  );
  const offers = [...surplus.map((container) => [container]), ...lower.map((job) => containersOf(job, isLive))];
  const isEnough = (chosen: readonly Container[][]): boolean => {
    const leaving = new Set(chosen.flat());
    return (
      pack(
        gang,
        roomOn(workers, (container) => !container.reclaim && !leaving.has(container)),
      ) !== undefined
    );
  };
  if (!isEnough(offers)) return undefined;

  let count = 0;
  while (!isEnough(offers.slice(0, count))) count++;
  let chosen = offers.slice(0, count);
  for (const offer of chosen.toReversed()) {
    const others = chosen.filter((other) => other !== offer);
    if (isEnough(others)) chosen = others;
  }
  return chosen.flat();
}
