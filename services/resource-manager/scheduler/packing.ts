// Bin packing: where containers fit, and which others must be preempted so that they do.
import type { Resources } from "../../../proto/generated/index.js";
import type { Container, Job, Worker } from "./state.js";

/** What is free on each worker that takes containers. */
export type Room = Map<Worker, Resources>;

export const fits = (wanted: Resources, free: Resources): boolean =>
  wanted.cores <= free.cores && wanted.memoryBytes <= free.memoryBytes;

/** Sorts the largest first. */
export const bySize = (a: Resources, b: Resources): number => b.cores - a.cores || b.memoryBytes - a.memoryBytes;

const minus = (free: Resources, taken: Resources): Resources => ({
  cores: free.cores - taken.cores,
  memoryBytes: free.memoryBytes - taken.memoryBytes,
});

/** What would be free on a worker, if only the containers that `stays` picks were there. */
export const freeOn = (worker: Worker, stays: (container: Container) => boolean): Resources =>
  [...worker.containers].filter(stays).reduce((free, { resources }) => minus(free, resources), worker.capacity);

export const roomOn = (workers: readonly Worker[], stays: (container: Container) => boolean): Room =>
  new Map(workers.map((worker) => [worker, freeOn(worker, stays)]));

interface Packing {
  places: Map<Container, Worker>;
  left: Room;
}

/**
 * A worker for each container and the room that is left, or undefined unless all fit. The largest are placed first.
 * Each goes where the one before it went, since containers on one host talk fastest, or else where most is free.
 * Containers of several sizes may not fit that way, and then each goes where least is free.
 */
export function pack(containers: readonly Container[], room: Room): Packing | undefined {
  const sorted = containers.toSorted((a, b) => bySize(a.resources, b.resources));
  const isMixed = sorted.length > 1 && bySize(sorted[0]!.resources, sorted.at(-1)!.resources) !== 0;
  return packInOrder(sorted, room, "roomiest") ?? (isMixed ? packInOrder(sorted, room, "tightest") : undefined);
}

function packInOrder(containers: readonly Container[], room: Room, strategy: Strategy): Packing | undefined {
  const places = new Map<Container, Worker>();
  const left = new Map(room);
  let worker: Worker | undefined;
  for (const container of containers) {
    const staysPut = strategy === "roomiest" && worker && fits(container.resources, left.get(worker)!);
    if (!staysPut) worker = chooseWorker(container.resources, left, strategy);
    if (!worker) return undefined;
    places.set(container, worker);
    left.set(worker, minus(left.get(worker)!, container.resources));
  }
  return { places, left };
}

type Strategy = "roomiest" | "tightest";

function chooseWorker(wanted: Resources, room: Room, strategy: Strategy): Worker | undefined {
  const sign = strategy === "roomiest" ? 1 : -1;
  let best: [Worker, Resources] | undefined;
  for (const entry of room) if (fits(wanted, entry[1]) && (!best || sign * bySize(entry[1], best[1]) < 0)) best = entry;
  return best?.[0];
}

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
  const lastFirst = yielding.toReversed();
  if (lastFirst.length === 0) return undefined;
  const singlyFromEnd = (containers: Container[]): Container[][] =>
    containers.toReversed().map((container) => [container]);
  const candidates = [
    ...lastFirst.flatMap((job) => singlyFromEnd(job.live().slice(job.minimum ?? Infinity))),
    ...lastFirst.flatMap((job) => (job.isRigid ? singlyFromEnd(job.live()) : [job.live()])),
  ];
  const isEnough = (chosen: readonly Container[][]): boolean => {
    const leaving = new Set(chosen.flat());
    const room = roomOn(workers, (container) => !container.reclaim && !leaving.has(container));
    return pack(gang, room) !== undefined;
  };
  if (!isEnough(candidates)) return undefined;

  // Take candidates in order until they are enough, and then spare each one that the others can do without.
  let count = 0;
  while (!isEnough(candidates.slice(0, count))) count++;
  let chosen = candidates.slice(0, count);
  for (const candidate of chosen.toReversed()) {
    const others = chosen.filter((other) => other !== candidate);
    if (isEnough(others)) chosen = others;
  }
  return chosen.flat();
}
