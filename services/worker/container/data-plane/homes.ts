import type { Epoch } from "../../../../proto/generated/index.js";
import { masterHolder } from "../../../../sdk/engine/exchange.js";
import { hostOf } from "../../../../sdk/rpc/addresses.js";

/** How many containers pull a broadcast value from one. */
const fanOut = 3;

/** For each holder, the index of its container among the epoch's placements. */
export function homesOf({ placements, master }: Pick<Epoch, "placements" | "master">): Map<number, number> {
  const homes = new Map<number, number>();
  placements.forEach(({ containerId, partitions }, home) => {
    for (const partition of partitions) homes.set(partition, home);
    if (containerId === master) homes.set(masterHolder, home);
  });
  return homes;
}

/**
 * True if the containers seem to share a machine, so that a file spares them a copy. Under a partial barrier nothing
 * tells when the last of them has read one.
 */
export function suitsFiles({ placements, quorum }: Pick<Epoch, "placements" | "quorum">): boolean {
  const hosts = new Set(placements.map(({ dataAddress }) => hostOf(dataAddress)));
  return quorum === 0 && placements.length > 1 && hosts.size === 1;
}

/**
 * A container's place in the tree along which a value spreads from `origin`. A partial barrier must be able to go on
 * without any container, so under one all pull from the origin.
 */
export function placeInTree(
  { placements: { length: count }, quorum }: Pick<Epoch, "placements" | "quorum">,
  origin: number,
  home: number,
): { parent: number | undefined; hasChildren: boolean } {
  const width = quorum > 0 ? count : fanOut;
  const position = (home - origin + count) % count;
  return {
    parent: position === 0 ? undefined : (origin + Math.floor((position - 1) / width)) % count,
    hasChildren: position * width + 1 < count,
  };
}
