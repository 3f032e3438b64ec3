// Bin packing: where containers fit.
import type { Resources } from "../../../proto/generated/index.js";
import type { Container, Worker } from "./state.js";

/** What is free on each worker that takes containers. */
export type Room = Map<Worker, Resources>;

export const fits = (wanted: Resources, free: Resources): boolean =>
  wanted.cores <= free.cores && wanted.memoryBytes <= free.memoryBytes;

/** Sorts the largest first. */
export const bySize = (a: Resources, b: Resources): number => b.cores - a.cores || b.memoryBytes - a.memoryBytes;

export const minus = (free: Resources, taken: Resources): Resources => ({
  cores: free.cores - taken.cores,
  memoryBytes: free.memoryBytes - taken.memoryBytes,
});

export const plus = (a: Resources, b: Resources): Resources => ({
  cores: a.cores + b.cores,
  memoryBytes: a.memoryBytes + b.memoryBytes,
});

/** A container, or one that a job has yet to ask for. */
export type Sized = Pick<Container, "resources">;

/** What would be free on a worker, if only the containers that `stays` picks were there. */
export const freeOn = (worker: Worker, stays: (container: Container) => boolean): Resources =>
  [...worker.containers].filter(stays).reduce((free, { resources }) => minus(free, resources), worker.capacity);

export const roomOn = (workers: readonly Worker[], stays: (container: Container) => boolean): Room =>
  new Map(workers.map((worker) => [worker, freeOn(worker, stays)]));

/** The worker of each container. */
export type Places<Item> = Map<Item, Worker>;

/**
 * A worker for each container, or undefined unless all fit. The largest are placed first.
 * Each goes where the one before it went, since containers on one host talk fastest, or else where most is free.
 * Containers of several sizes may not fit that way, and then each goes where least is free.
 */
export function pack<Item extends Sized>(containers: readonly Item[], room: Room): Places<Item> | undefined {
  const sorted = containers.toSorted((a, b) => bySize(a.resources, b.resources));
  const isMixed = sorted.length > 1 && bySize(sorted[0]!.resources, sorted.at(-1)!.resources) !== 0;
  return packInOrder(sorted, room, "roomiest") ?? (isMixed ? packInOrder(sorted, room, "tightest") : undefined);
}

function packInOrder<Item extends Sized>(
  containers: readonly Item[],
  room: Room,
  strategy: Strategy,
): Places<Item> | undefined {
  const places: Places<Item> = new Map();
  const left = new Map(room);
  let worker: Worker | undefined;
  for (const container of containers) {
    const staysPut = strategy === "roomiest" && worker && fits(container.resources, left.get(worker)!);
    if (!staysPut) worker = chooseWorker(container.resources, left, strategy);
    if (!worker) return undefined;
    places.set(container, worker);
    left.set(worker, minus(left.get(worker)!, container.resources));
  }
  return places;
}

type Strategy = "roomiest" | "tightest";

function chooseWorker(wanted: Resources, room: Room, strategy: Strategy): Worker | undefined {
  const sign = strategy === "roomiest" ? 1 : -1;
  let best: [Worker, Resources] | undefined;
  for (const entry of room) if (fits(wanted, entry[1]) && (!best || sign * bySize(entry[1], best[1]) < 0)) best = entry;
  return best?.[0];
}
