// The teams' core-seconds over all time. The scheduler counts those of one term, and storage carries the sum to the next
// leader. One that stops takes up to a lease of them with it.
import { isDeepStrictEqual } from "node:util";
import { coalesce } from "../../../base/retry.js";
import { entriesOf, records, toNamed, unlessDamaged } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { warnSparingly } from "../../../cluster/telemetry/logging.js";
import type { TermContext } from "../context.js";
import type { Team } from "../scheduler/state.js";

/** Returns the function that gives the sums, by team. `counted` are the scheduler's teams. */
export async function keepUsage(
  { world, storage, teams, leaseMs, signal, log }: TermContext,
  counted: ReadonlyMap<string, Team>,
): Promise<() => Map<string, number>> {
  if (!teams) return () => new Map();
  const before = new Map(entriesOf(unlessDamaged(records.usage, await storage.read(keys.usage))?.coreSeconds ?? []));
  function coreSeconds(): Map<string, number> {
    const sums = new Map(before);
    for (const { name, coreMs } of counted.values())
      if (coreMs > 0) sums.set(name, (before.get(name) ?? 0) + coreMs / 1000);
    return sums;
  }

  let stored = before;
  async function store(): Promise<void> {
    const sums = coreSeconds();
    if (isDeepStrictEqual(sums, stored)) return;
    await storage.write(keys.usage, records.usage.encode({ coreSeconds: toNamed(sums) }));
    stored = sums;
  }
  world.clock.every(leaseMs, signal, coalesce(world, signal, store, warnSparingly(log)));
  return coreSeconds;
}
