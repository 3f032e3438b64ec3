import { pack, roomOn } from "./packing.js";
import { containersOf, isLive, type Container, type Job, type Worker } from "./state.js";

/**
 * The containers that `yielding` jobs must give back, beyond those already reclaimed, so that `gang` fits; undefined
 * if no choice is enough. Jobs shrink to their minimum before any stops, and the last one yields first. A rigid job
 * keeps what is not needed, since its commands would have to start over, and gives from the end of its demand.
 */
export function chooseVictims(
  gang: readonly Container[],
  yielding: readonly Job[],
  workers: readonly Worker[],
): Container[] | undefined {
  const lower = yielding.toReversed();
  if (lower.length === 0) return undefined;
  const surplus = lower.flatMap((job) =>
    containersOf(job, isLive)
      .slice(job.minimum ?? Infinity)
      .reverse(),
  );
  const singly = (containers: Container[]): Container[][] => containers.map((container) => [container]);
  const offers = [
    ...singly(surplus),
    ...lower.flatMap((job) =>
      job.isRigid ? singly(containersOf(job, isLive).reverse()) : [containersOf(job, isLive)],
    ),
  ];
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
