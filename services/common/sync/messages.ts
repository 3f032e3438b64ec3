// What a container and the sync-barrier say to each other in each superstep. Loading is superstep -1.
import type { Subtree } from "../../../sdk/engine/combine-tree.js";
import type { ErrorCode } from "../../../sdk/errors.js";

/** A container has finished a superstep. The master gets all arrivals as one, with its parts in partition order. */
export interface Arrival {
  readonly superstep: number;
  /** A value is empty if it is large, and is to be pulled from the container that holds partition `first`. */
  readonly parts: Subtree<Uint8Array>[];
  /** What its calls counted and wrote: at most one encoded list for each thread. */
  readonly reports: Uint8Array[];
  /** One for each container. */
  readonly laps: Lap[];
}

/** How long a container took over a superstep. */
export interface Lap {
  /** The sync-barrier sets these two: the container's index in the epoch's placements, and the time since the release. */
  placement: number;
  arrivedMs: number;
  /** Of its slowest thread, less the time in which that moved large values. */
  computeMs: number;
  /** Of the whole process, since its arrival before. */
  processorMs: number;
  pulledBytes: number;
  /** In the order of its placement's partitions. */
  readonly partitionMs: number[];
  /** The same, after loading: the records that each has read. */
  readonly partitionRows: number[];
  /** The spans of the job's own code, encoded. */
  spans: string;
}

/** Starts a superstep. */
export interface Release {
  readonly superstep: number;
  /** Empty if it is large, and is to be pulled from the master's container. */
  readonly value: Uint8Array;
}

/** Both ends send both. A container's release is the master's answer, and the sync-barrier's arrival is the delivery. */
export type SyncMessage = { arrival: Arrival; release?: undefined } | { release: Release; arrival?: undefined };

/** A container's first message. */
export interface Join {
  readonly token: string;
  readonly epochId: string;
  /** It comes from the thread that runs the job, which may be silent for as long as it computes. */
  readonly isDirect?: boolean;
}

/** The sync-barrier's last message. */
export interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
}
