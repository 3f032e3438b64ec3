import type { Placement } from "../proto/generated/index.js";

/** The longest run of neighbours comes first: neighbours combine where they are, and those that were added go first. */
function byAttachment(partitions: readonly number[]): number[] {
  const runs: number[][] = [];
  for (const partition of partitions.toSorted((a, b) => a - b)) {
    if (runs.at(-1)?.at(-1) === partition - 1) runs.at(-1)!.push(partition);
    else runs.push([partition]);
  }
  return runs.sort((a, b) => b.length - a.length).flat();
}

/**
 * Deals `count` partitions out evenly, and moves as few as that allows; with `keepAll` it moves none, and deals the
 * others as evenly as it then can. `held` gives what each owner has now. Two may claim the same partition; each
 * partition still gets one owner, though `keepAll` may then have to move some.
 */
export function place(
  count: number,
  held: ReadonlyMap<string, readonly number[]>,
  { keepAll = false } = {},
): Omit<Placement, "dataAddress">[] {
  const fullestFirst = [...held].sort(([, a], [, b]) => b.length - a.length);
  const free = new Set(Array.from({ length: count }, (_, partition) => partition));
  const shares = new Map<string, { quota: number; partitions: number[] }>();
  let undealt = count;
  fullestFirst.forEach(([owner, partitions], rank) => {
    const claimed = byAttachment(partitions.filter((partition) => free.has(partition)));
    const fair = Math.ceil(undealt / (held.size - rank));
    const quota = keepAll ? Math.min(Math.max(fair, claimed.length), undealt) : fair;
    const kept = claimed.slice(0, quota);
    for (const partition of kept) free.delete(partition);
    shares.set(owner, { quota, partitions: kept });
    undealt -= quota;
  });

  const unplaced = free.values();
  return [...held.keys()].map((containerId) => {
    const { quota, partitions } = shares.get(containerId)!;
    while (partitions.length < quota) partitions.push(unplaced.next().value!);
    return { containerId, partitions: partitions.sort((a, b) => a - b) };
  });
}
