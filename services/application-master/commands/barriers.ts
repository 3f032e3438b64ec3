// Named barriers. An arrival lasts only while its command waits, so an instance that runs again must arrive again.
import { groupAndIndexOf } from "../../../sdk/commands/names.js";
import { limits } from "../../../sdk/limits.js";
import { ranges } from "../../../sdk/ranges.js";
import { someOf } from "../../../sdk/wording.js";
import { fail, instancesOf, reportOf, type CommandLife, type Effect, type Instance } from "./state.js";

/** "trainer 1-2 and server 0". */
export function named(instances: readonly Pick<Instance, "name">[]): string {
  const indices = new Map<string, number[]>();
  for (const { group, index } of instances.map(({ name }) => groupAndIndexOf(name)))
    (indices.get(group) ?? indices.set(group, []).get(group)!).push(index);
  const listed = (all: number[]): string => ranges(all.sort((a, b) => a - b));
  return someOf(Array.from(indices, ([group, all]) => `${group} ${listed(all)}`));
}

/** Who waits at each barrier that has not opened. */
export function arrivalsOf(life: CommandLife): Map<string, Set<Instance>> {
  const arrivals = new Map<string, Set<Instance>>();
  for (const instance of instancesOf(life, ({ end }) => !end)) {
    for (const barrier of reportOf(life, instance)?.barriers ?? []) {
      if (life.ledger!.openedBarriers.has(barrier) || life.unstored.openedBarriers.has(barrier)) continue;
      arrivals.set(barrier, (arrivals.get(barrier) ?? new Set<Instance>()).add(instance));
    }
  }
  return arrivals;
}

/** Lets a container through those of `barriers` at which it waits. */
export function letThrough(life: CommandLife, container: string, barriers: ReadonlySet<string>): Effect[] {
  const open = life.reports.get(container)?.barriers.filter((barrier) => barriers.has(barrier)) ?? [];
  return open.map((barrier) => ({ kind: "let-through", container, barrier }));
}

/** Instances that wait at different barriers get a lease's time, in which one may give up or reach another too. */
function checkCrossed(life: CommandLife, arrivals: ReadonlyMap<string, Set<Instance>>, nowMs: number): void {
  const waiting = new Set([...arrivals.values()].flatMap((arrived) => [...arrived]));
  const isCrossed = waiting.size > 0 && waiting.size === life.instances.size && life.unstored.openedBarriers.size === 0;
  life.crossedSinceMs = isCrossed ? (life.crossedSinceMs ?? nowMs) : undefined;
  if (nowMs - (life.crossedSinceMs ?? nowMs) < life.options.leaseMs) return;
  const places = Array.from(arrivals, ([barrier, arrived]) => `${named([...arrived])} at "${barrier}"`);
  fail(life, `No barrier can open, as the instances wait at different ones: ${someOf(places)}.`);
}

function failUnopenable(life: CommandLife, barrier: string): void {
  const ends = [...life.ledger!.ends.values()];
  const gone = named(ends.map(({ instance }) => ({ name: instance })));
  const cause = ends.find(({ failure }) => failure !== "")?.failure ?? "Every instance of every group must reach it.";
  fail(life, `The barrier "${barrier}" can never open: ${gone} ended without waiting for it. ${cause}`);
}

/** Opens each barrier that all instances have reached, and fails the job at one that they never can. */
export function settleBarriers(life: CommandLife, nowMs: number): void {
  const { ledger, unstored, instances } = life;
  for (const [barrier, arrived] of arrivalsOf(life)) {
    if (ledger!.ends.size > 0) return failUnopenable(life, barrier);
    if (arrived.size < instances.size) continue;
    if (ledger!.openedBarriers.size + unstored.openedBarriers.size >= limits.barriers)
      return fail(life, `A job may have at most ${limits.barriers} barriers, and "${barrier}" is one more.`);
    unstored.openedBarriers.add(barrier);
  }
  checkCrossed(life, arrivalsOf(life), nowMs);
}
