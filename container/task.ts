// A container's work in one epoch, and how it finds the epoch's other containers.
import { records } from "../cluster/records.js";
import type { Link } from "../cluster/rpc/transport.js";
import type * as Proto from "../proto/generated/index.js";
import { barrierService } from "../proto/schema.js";

/** An epoch as every container knows it. `index` is this container's among the placements. */
export type EpochView = Omit<Proto.Epoch, "placements"> & Proto.Layout & Pick<Proto.Task, "index">;

export interface Task extends Omit<Proto.Task, "epoch" | "layout" | "index"> {
  readonly epoch: EpochView;
  /** Empty unless the master is here. */
  readonly placements: Proto.Placement[];
}

export function decodeTask({ epoch: encoded, layout, index, ...task }: Proto.Task): Task {
  const { placements, ...epoch } = records.epoch.decode(encoded);
  return { ...task, epoch: { ...epoch, ...layout!, index }, placements };
}

export type Peer = Pick<Proto.Placement, "containerId" | "dataAddress">;

/** Gives the container at an index among the epoch's placements. It rejects as a call to the sync-barrier does. */
export type FindPeer = (index: number) => Promise<Peer>;

/** Asks the sync-barrier for a peer when that is first needed, and remembers all that it has been told. */
export function peerFinder({ epoch, placements }: Pick<Task, "epoch" | "placements">, barrier: Link): FindPeer {
  const known = new Map<number, Peer>(placements.entries());
  known.set(epoch.masterIndex, { containerId: epoch.master, dataAddress: epoch.masterAddress });
  /** One call is made at a time, since its answer may have the peers that others wait for. */
  let asking: Promise<void> | undefined;
  async function ask(index: number): Promise<void> {
    const { first, peers } = await barrier.call(barrierService.FindPeers, { epochId: epoch.id, index });
    peers.forEach((peer, at) => known.set(first + at, peer));
  }
  return async (index) => {
    while (!known.has(index)) {
      asking ??= ask(index).finally(() => (asking = undefined));
      await asking;
    }
    return known.get(index)!;
  };
}
