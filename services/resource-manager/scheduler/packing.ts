import type { Resources } from "../../../proto/generated/index.js";
import type { Container, Worker } from "./state.js";

/** What is free on each worker that takes containers. */
export type Room = Map<Worker, Resources>;

export const fits = (wanted: Resources, free: Resources): boolean =>
  wanted.cores <= free.cores && wanted.memoryBytes <= free.memoryBytes;

export const bySize = (a: Resources, b: Resources): number => b.cores - a.cores || b.memoryBytes - a.memoryBytes;

const minus = (free: Resources, taken: Resources): Resources => ({
  cores: free.cores - taken.cores,
  memoryBytes: free.memoryBytes - taken.memoryBytes,
});

/** The room on `workers`, if only the containers that `stays` picks were there. */
export function roomOn(workers: readonly Worker[], stays: (container: Container) => boolean): Room {
  return new Map(
    workers.map((worker) => [
      worker,
      [...worker.containers].filter(stays).reduce((free, { resources }) => minus(free, resources), worker.capacity),
    ]),
  );
}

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

function packInOrder(containers: readonly Container[], room: Room, choice: Choice): Packing | undefined {
  const places = new Map<Container, Worker>();
  const left = new Map(room);
  let worker: Worker | undefined;
  for (const container of containers) {
    const staysPut = choice === "roomiest" && worker && fits(container.resources, left.get(worker)!);
    if (!staysPut) worker = choose(container.resources, left, choice);
    if (!worker) return undefined;
    places.set(container, worker);
    left.set(worker, minus(left.get(worker)!, container.resources));
  }
  return { places, left };
}

type Choice = "roomiest" | "tightest";

function choose(wanted: Resources, room: Room, choice: Choice): Worker | undefined {
  const sign = choice === "roomiest" ? 1 : -1;
  let best: [Worker, Resources] | undefined;
  for (const entry of room) if (fits(wanted, entry[1]) && (!best || sign * bySize(entry[1], best[1]) < 0)) best = entry;
  return best?.[0];
}
