// The two roles that every kind of job is split into. In each superstep, every thread's `PartitionRole` turns the last
// release into a contribution, and the `MasterRole` turns all contributions into the next release or the result.
import { LockstepError } from "../../base/errors.js";
import type { StoredBytes } from "../../io/storage/storage.js";
import type { PartitionPages } from "../spill/page-list.js";
import type { Encoded } from "../values/buffers.js";
import type { Subtree } from "./combine-tree.js";
import { sendRelease, type ValueRef } from "./exchange.js";
import type { Host } from "./host.js";
import type { OutputPiece } from "./output-buffer.js";
import { addReport, checkMeasureCount, newTally, type Report, type Tally } from "./report.js";

/** A partition that a thread holds. It outlasts epochs, for as long as the partition stays. */
export interface LoadedPartition {
  readonly index: number;
  readonly data: unknown;
  readonly cache: Map<unknown, unknown>;
  /** Its batches, which must be freed when it moves away. */
  readonly pages?: PartitionPages;
  /** What `load` reported. Every epoch sends it again, and the master uses it only if there is no commit. */
  readonly loadReport: Report | undefined;
}

/** What one thread brings to the barrier. */
export interface Contribution {
  readonly parts: Subtree<Uint8Array>[];
  readonly reports: Report[];
}

/** What a release tells the partitions of a job that has interceptors. */
export interface ReleaseFlags {
  readonly isEndingEarly?: boolean;
  /** The job has its result. This is no superstep of its own: only the partitions' `afterJob` hooks run. */
  readonly isAfterJob?: boolean;
}

/** Runs one thread's partitions through the supersteps of one epoch. */
export abstract class PartitionRole<Job = unknown> {
  /** True between two steps if calls of the job's code are waiting for the next. */
  isSuspended = false;

  /** `partitions` must be ascending. The role abandons a superstep as soon as `isWanted` returns false for it. */
  constructor(
    protected readonly job: Job,
    protected readonly host: Host,
    protected readonly partitions: readonly LoadedPartition[],
    protected readonly isWanted: (superstep: number) => boolean,
  ) {}

  abstract step(superstep: number, release: Uint8Array, flags?: ReleaseFlags): Promise<Contribution>;
  /** Computes and offers a node of the combine tree that the master has delegated to this thread, between two steps. */
  assist?(ref: ValueRef): Promise<void>;
}

/** The master's answer to a superstep, or to the loading that comes before them. */
export type MasterAnswer = {
  /** How many supersteps are done, which is also the number of the next. */
  readonly supersteps: number;
  readonly tally: Tally;
  /** What was written since the last answer. */
  readonly output: OutputPiece[];
} & (
  | {
      readonly kind: "release";
      readonly release: Uint8Array;
      readonly flags?: ReleaseFlags;
      /** The snapshot that `resume` takes, if one was made here. The master keeps no reference to a large one. */
      readonly snapshot?: Uint8Array;
      /**
       * The stored files that the snapshot refers to. Present only if the job asked for this checkpoint, and waits for
       * its commit.
       */
      readonly checkpointFiles?: StoredBytes[];
    }
  | { readonly kind: "result"; readonly json: string }
);

/** A snapshot up to this size is made in every superstep, and stored inside the commit record. */
export const smallSnapshotBytes = 128 * 1024;

type Release = Extract<MasterAnswer, { kind: "release" }>;
type Reports = readonly (Report | undefined)[];

/** What drives a master needs of it. */
export type Master = Pick<MasterRole, "start" | "resume" | "update">;

/** Runs a job's master through one epoch. Parts and reports come in partition order. */
export abstract class MasterRole<
  Job = unknown,
  OwnHost extends Pick<Host, "maxSupersteps" | "isBuiltin" | "exchange" | "ending"> = Host,
> {
  tally: Tally = newTally();
  /** Of an iterative job: its model and state between two supersteps. */
  position?: { model: unknown; state: unknown };

  constructor(
    protected readonly job: Job,
    protected readonly host: OwnHost,
  ) {}

  protected abstract begin(loadReports: readonly Report[]): Promise<MasterAnswer>;
  abstract resume(supersteps: number, snapshot: Uint8Array, tally: Tally): Promise<MasterAnswer>;
  /** A large snapshot is made only if `wantsSnapshot` is true. */
  abstract update(superstep: number, contribution: Contribution, wantsSnapshot: boolean): Promise<MasterAnswer>;

  /** Starts the job from its beginning, unless every partition was read to its end and had no rows. */
  start(loadReports: readonly Report[]): Promise<MasterAnswer> {
    const isEmpty = loadReports.length > 0 && loadReports.every((report) => report.recordsRead === 0);
    return isEmpty ? Promise.reject(new LockstepError("invalid", "The input has no rows.")) : this.begin(loadReports);
  }

  /**
   * The answer that starts the next superstep with `value`. It throws if that is past the job's limit, unless the job is
   * already ending early.
   */
  protected release(supersteps: number, reports: Reports, value: Encoded, snapshot?: Uint8Array): Release {
    const { maxSupersteps, isBuiltin, exchange, ending } = this.host;
    const output = this.addReports(reports);
    if (supersteps >= maxSupersteps && supersteps <= (ending?.from ?? Infinity)) {
      const advice = isBuiltin ? "Raise the limit." : "Return a result when ctx.isLast is true, or raise the limit.";
      throw new LockstepError("invalid", `The job went past --max-supersteps ${maxSupersteps}. ${advice}`);
    }
    const release = sendRelease(exchange, supersteps, value);
    return { kind: "release", release, snapshot, supersteps, tally: this.tally, output };
  }

  protected result(supersteps: number, reports: Reports, json: string): MasterAnswer {
    return { kind: "result", json, supersteps, tally: this.tally, output: this.addReports(reports) };
  }

  /** Adds reports to the tally in the order given, which fixes the bits of the sums, and returns their output. */
  addReports(reports: Reports): OutputPiece[] {
    const { counters, metrics } = this.tally;
    const output: OutputPiece[] = [];
    for (const report of reports) {
      if (report) addReport(this.tally, report);
      report?.output?.forEach((piece) => output.push(piece));
    }
    checkMeasureCount(counters, "counter");
    checkMeasureCount(metrics, "metric");
    return output;
  }
}
