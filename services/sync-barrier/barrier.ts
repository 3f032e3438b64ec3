import type { Arrival, Delivery, Epoch, OpenEpochResponse, Release } from "../../proto/generated/index.js";

/** One epoch's superstep barrier. It is a pure state machine: time comes in as an argument, and effects go out. */
export interface Barrier {
  readonly epoch: Epoch;
  /** Each container's index in the epoch's placements. */
  readonly placements: ReadonlyMap<string, number>;
  /** How many partitions let a partial barrier's grace time begin; Infinity where the barrier is full. */
  readonly quorum: number;
  /** -1 while the containers load. */
  superstep: number;
  startedAtMs: number;
  /** What started this superstep. */
  release: Release | undefined;
  missing: Set<string>;
  arrivals: Delivery;
  arrivedPartitions: number;
  graceEndsAtMs: number;
  /** True once the arrivals have gone to the master. */
  isDelivered: boolean;
}

export type Effect =
  | { kind: "release"; to: string; release: Release }
  | { kind: "deliver"; to: string; delivery: Delivery }
  /** Call `expireGrace` after this long. */
  | { kind: "wake"; afterMs: number };

const noArrivals = (superstep: number): Delivery => ({ superstep, contributions: [], placements: [], arrivedMs: [] });

export function createBarrier(epoch: Epoch, nowMs: number): Barrier {
  const placements = new Map(epoch.placements.map(({ containerId }, index) => [containerId, index]));
  const partitions = epoch.placements.reduce((sum, placement) => sum + placement.partitions.length, 0);
  return {
    epoch,
    placements,
    // The allowance keeps 0.7 of 10 from rounding up to 8.
    quorum: epoch.quorum > 0 ? Math.ceil(epoch.quorum * partitions - 1e-9) : Infinity,
    superstep: -1,
    startedAtMs: nowMs,
    release: undefined,
    missing: new Set(placements.keys()),
    arrivals: noArrivals(-1),
    arrivedPartitions: 0,
    graceEndsAtMs: Infinity,
    isDelivered: false,
  };
}

/** What to send again to a container that has changed its stream. */
export function missedBy(barrier: Barrier, container: string): Effect[] {
  if (container !== barrier.epoch.master) return catchUp(barrier, container);
  return barrier.isDelivered ? deliver(barrier) : [];
}

/** Records an arrival. Repeats are harmless: a container resends after reconnecting. */
export function arrive(barrier: Barrier, container: string, arrival: Arrival, nowMs: number): Effect[] {
  if (barrier.isDelivered) {
    // Too late for this superstep, but in time to start the next with the others.
    barrier.missing.delete(container);
    return [];
  }
  if (arrival.superstep < barrier.superstep) return catchUp(barrier, container);
  if (arrival.superstep > barrier.superstep || !barrier.missing.delete(container)) return [];
  const placement = barrier.placements.get(container)!;
  barrier.arrivals.contributions.push(arrival.contribution);
  barrier.arrivals.placements.push(placement);
  barrier.arrivals.arrivedMs.push(nowMs - barrier.startedAtMs);
  barrier.arrivedPartitions += barrier.epoch.placements[placement]!.partitions.length;
  if (barrier.missing.size === 0) return deliver(barrier);

  const hasQuorum = barrier.superstep >= 0 && barrier.arrivedPartitions >= barrier.quorum;
  if (!hasQuorum || barrier.graceEndsAtMs !== Infinity) return [];
  barrier.graceEndsAtMs = nowMs + barrier.epoch.graceMs;
  return expireGrace(barrier, nowMs);
}

/** Lets a partial barrier go on without those who are still missing, if their time is up. */
export function expireGrace(barrier: Barrier, nowMs: number): Effect[] {
  if (barrier.isDelivered || barrier.graceEndsAtMs === Infinity) return [];
  return nowMs >= barrier.graceEndsAtMs ? deliver(barrier) : [{ kind: "wake", afterMs: barrier.graceEndsAtMs - nowMs }];
}

/**
 * The master's answer starts the next superstep. A container that is late gets the latest release when it arrives,
 * so nothing queues up behind it.
 */
export function answer(barrier: Barrier, container: string, release: Release, nowMs: number): Effect[] {
  if (container !== barrier.epoch.master || !barrier.isDelivered || release.superstep <= barrier.superstep) return [];
  const late = barrier.missing;
  barrier.superstep = release.superstep;
  barrier.startedAtMs = nowMs;
  barrier.release = release;
  barrier.missing = new Set(barrier.placements.keys());
  barrier.arrivals = noArrivals(release.superstep);
  barrier.arrivedPartitions = 0;
  barrier.graceEndsAtMs = Infinity;
  barrier.isDelivered = false;
  const effects: Effect[] = [];
  for (const to of barrier.missing) {
    if (to !== container && !late.has(to)) effects.push({ kind: "release", to, release });
  }
  return effects;
}

export function statusOf(
  barrier: Barrier,
  nowMs: number,
): Pick<OpenEpochResponse, "superstep" | "waitedMs" | "missing"> {
  return {
    superstep: barrier.superstep,
    waitedMs: Math.floor(nowMs - barrier.startedAtMs),
    missing: barrier.isDelivered ? [] : [...barrier.missing],
  };
}

function catchUp({ release, isDelivered, missing, epoch }: Barrier, to: string): Effect[] {
  return release && !isDelivered && missing.has(to) && to !== epoch.master ? [{ kind: "release", to, release }] : [];
}

function deliver(barrier: Barrier): Effect[] {
  barrier.isDelivered = true;
  return [{ kind: "deliver", to: barrier.epoch.master, delivery: barrier.arrivals }];
}
