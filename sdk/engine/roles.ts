import type { Subtree } from "./combine-tree.js";
import type { Ticket } from "./exchange.js";
import type { StoredBytes } from "./host.js";
import type { OutputPiece, Report, Tally } from "./report.js";

/** A partition that a thread holds. It outlasts epochs, for as long as the partition stays. */
export interface LoadedPartition {
  readonly index: number;
  readonly data: unknown;
  readonly cache: Map<unknown, unknown>;
  /** Kept because every epoch sends it again: the master uses it only if it starts the job from nothing. */
  readonly loadReport: Report | undefined;
}

/** What one thread brings to the barrier. */
export interface Contribution {
  readonly parts: Subtree<Uint8Array>[];
  readonly reports: Report[];
}

/** Runs one thread's partitions through the supersteps of one epoch. */
export interface PartitionRole {
  /** True between two steps if calls of the job's code are waiting for the next. */
  readonly isSuspended?: boolean;
  step(superstep: number, release: Uint8Array): Promise<Contribution>;
  /** Makes and offers the value that the master's reduction asks of this thread, between two steps. */
  assist?(ticket: Ticket): Promise<void>;
}

/** The master's answer to a superstep, or to the loading that comes before them. */
export type Answer = {
  /** How many supersteps are done, which is also the number of the next. */
  readonly supersteps: number;
  readonly tally: Tally;
  /** What was written since the last answer. */
  readonly output: OutputPiece[];
} & (
  | {
      readonly kind: "release";
      readonly release: Uint8Array;
      /** What `resume` needs, where the job can be resumed from here. The master keeps no hold on a large one. */
      readonly position?: Uint8Array;
      /** Present if the job itself took this position, and goes on once it is committed: the files that it names. */
      readonly checkpointFiles?: StoredBytes[];
    }
  | { readonly kind: "result"; readonly json: string }
);

/** Runs a job's master through one epoch. Parts and reports come in partition order. */
export interface MasterRole {
  start(loadReports: readonly Report[]): Promise<Answer>;
  resume(supersteps: number, position: Uint8Array, tally: Tally): Promise<Answer>;
  /** A position that is costly to take is taken only if `wantsPosition`. */
  update(superstep: number, contribution: Contribution, wantsPosition: boolean): Promise<Answer>;
}

/** A position up to this size is taken in every superstep and kept in the commit's znode. */
export const smallPositionBytes = 128 * 1024;

/** Thrown to leave the work of an epoch or superstep that nobody waits for any more. */
export class Abandoned extends Error {}
