// An epoch's layout: what every container is told of its placements. Its size follows how irregular those are, and not
// how many, so opening an epoch does not cost the square of its containers.
import { masterProducer } from "../engine/runtime/exchange.js";
import type { Epoch, Layout, OwnerRun } from "../proto/generated/index.js";
import { hostOf } from "./rpc/transport.js";

export type Owners = Pick<Layout, "runs" | "masterIndex">;

const ownerIn = ({ firstPartition, firstOwner, width }: OwnerRun, partition: number): number =>
  firstOwner + Math.floor((partition - firstPartition) / width);

/** `owners` has the container of each partition. */
function runsOf(owners: readonly number[]): OwnerRun[] {
  const runs: OwnerRun[] = [];
  owners.forEach((owner, partition) => {
    if (runs.length > 0 && ownerIn(runs.at(-1)!, partition) === owner) return;
    let width = 1;
    while (owners[partition + width] === owner) width++;
    runs.push({ firstPartition: partition, firstOwner: owner, width });
  });
  return runs;
}

export function layoutOf({ placements, master }: Pick<Epoch, "placements" | "master">): Layout {
  const owners = new Array<number>(placements.reduce((sum, { partitions }) => sum + partitions.length, 0));
  placements.forEach(({ partitions }, owner) => partitions.forEach((partition) => (owners[partition] = owner)));
  const masterIndex = placements.findIndex(({ containerId }) => containerId === master);
  return {
    containers: placements.length,
    masterIndex,
    masterAddress: placements[masterIndex]!.dataAddress,
    isOnOneHost: new Set(placements.map(({ dataAddress }) => hostOf(dataAddress))).size === 1,
    runs: runsOf(owners),
  };
}

/** The index of the container that holds a partition, or the master. */
export function ownerOf({ runs, masterIndex }: Owners, producer: number): number {
  if (producer === masterProducer) return masterIndex;
  let [low, high] = [0, runs.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (runs[middle]!.firstPartition <= producer) low = middle;
    else high = middle - 1;
  }
  return ownerIn(runs[low]!, producer);
}
