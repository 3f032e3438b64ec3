import { leaseMs } from "./engine/timers.js";
import { faults } from "./faults.js";
import type { World } from "./world.js";

/** How long a fault lies in wait for a delicate moment. */
const ambushMs = 3_000;

/** Kinds that undo each other's recoveries, and that chance alone would seldom bring together. */
const conspiracies = [
  ["container crash", "application-master crash", "store roll-back"],
  ["container crash", "application-master crash", "frozen container", "drain"],
  ["container crash", "leader vanished with a worker", "frozen worker", "store roll-back"],
  ["container crash", "frozen resource-manager", "frozen application-master"],
  ["drain", "resource-manager crash", "frozen application-master"],
  ["store down", "noisy network", "container crash"],
];

function strike(world: World, kind: string): void {
  const { random, jobs, containers, referee, transcript } = world;
  if (jobs.every(({ final }) => final)) return;
  const isMidJob = containers.some(({ loaded, job }) => loaded.size > 0 && !job.final);
  if (kind !== "drain" && kind !== "cancel") referee.isCalm = false;
  const forMs = random.between(50, random.pick([1, 2, 4])! * leaseMs);
  referee.noteFault(forMs);
  referee.faults++;
  const victim = faults[kind]!(world, forMs);
  if (victim) transcript.voiceOf("FAULT")?.(`${kind}: ${victim}`);
  if (victim && isMidJob) world.reach(kind);
}

/**
 * Schedules a seed's faults, and returns a time by which all have begun. Each seed draws on only a few kinds, so that
 * those meet each other often, and so that checks which other kinds would excuse stay in force. Half of the faults wait
 * for a delicate moment, since chance alone would seldom hit one.
 */
export function planFaults(world: World): number {
  const { random, timeline } = world;
  const kinds = random.chance(0.3)
    ? random.pick(conspiracies)!
    : Array.from({ length: random.between(1, 6) }, () => random.pick(Object.keys(faults))!);
  const waiting: { kind: string; untilMs: number }[] = [];
  world.noteDelicateMoment = () => {
    if (waiting.length === 0 || random.chance(0.5)) return;
    const { kind, untilMs } = waiting.shift()!;
    if (timeline.nowMs < untilMs) timeline.after(random.between(0, 4), () => strike(world, kind));
  };

  let atMs = random.between(200, 2_000);
  for (let left = random.chance(0.08) ? 0 : random.between(1, 16); left > 0; left--) {
    const kind = random.pick(kinds)!;
    atMs += random.between(0, random.pick([20, 300, 1_000, 2_500])!);
    const ambush = { kind, untilMs: atMs + ambushMs };
    timeline.at(atMs, random.chance(0.5) ? () => waiting.push(ambush) : () => strike(world, kind));
  }
  return atMs + ambushMs;
}
