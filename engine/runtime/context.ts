// The public types of the `ctx` that each function of a job receives.

import type { Row } from "../../io/input/records/partition.js";

/** Writes to the job's log. Arguments are formatted as by `console.log`; calling it directly is `info`. */
export interface Log {
  (...message: unknown[]): void;
  debug(...message: unknown[]): void;
  info(...message: unknown[]): void;
  /** Also shows in the job's status. */
  warn(...message: unknown[]): void;
  error(...message: unknown[]): void;
}

/** What every function of a job can read and report. It is valid until that function returns. */
export interface Context<Params = Record<string, unknown>> {
  readonly jobId: string;
  /** The current round, numbered from 0. It is 0 in `load` and `init`. */
  readonly superstep: number;
  /** True in the last superstep that `--max-supersteps` or an interceptor allows. */
  readonly isLast: boolean;
  /** The job's parameters, as its schema returned them. Read-only. */
  readonly params: Params;
  /** How many partitions the job has. */
  readonly partitions: number;
  /** A number in [0, 1), from a sequence fixed by the seed, the function, the partition and the superstep. */
  random(): number;
  /** The local path of a side file given as `--file NAME=PATH`. */
  file(name: string): string;
  /** The rows of a table given as `--table NAME=PATH`, as `partition.rows()` would give them. Read-only. */
  table<TableRow = Row>(name: string): readonly TableRow[];
  /**
   * Adds to a counter. Each superstep counts once, whatever was repeated.
   * @param n @default 1
   */
  count(name: string, n?: number): void;
  /** Reports the latest value of a measure, such as the loss. */
  metric(name: string, value: number): void;
  readonly log: Log;
  /** Appends a record to `--output`. */
  write(record: unknown): void;
  /** Puts a whole file into `--output`. Text is stored as UTF-8. The last save of a name wins. */
  save(name: string, bytes: Uint8Array | string): void;
}

/** The context of `load` and `compute`. */
export interface PartitionContext<Params = Record<string, unknown>> extends Context<Params> {
  /** This partition's index. */
  readonly partition: number;
  /** Scratch space that is kept between supersteps and is empty after a move. No result may depend on it. */
  readonly cache: Map<unknown, unknown>;
}

/** The context of `update`. */
export interface UpdateContext<Params = Record<string, unknown>> extends Context<Params> {
  /** The partitions whose parts are in the total, ascending: all of them, unless the barrier is partial. */
  readonly arrived: readonly number[];
}
