// What the master of a map job and the threads that make its calls say to each other.
//
// The threads work on by themselves. Each superstep is a short round, in which the master gets their news and answers
// with orders. A thread asks for rows and permits by a running total, so news that crosses an order asks nothing twice.
import type { Slice } from "../../io/input/files/split.js";
import type { RowProgress } from "../../proto/generated/index.js";
import type { Report } from "../runtime/report.js";
import type { Range } from "./range-set.js";

/** A job's options with their defaults. Infinity is no limit. */
export interface MapSettings {
  readonly concurrency: number;
  /** It is 1 for `each`. Batches start at the multiples of it, so that they are the same under any placement. */
  readonly batchSize: number;
  readonly callsPerSecond: number;
  readonly timeoutMs: number;
  readonly retries: number;
  readonly toleratedFailures: number;
}

/** How long a round takes. A round's orders go to every container, so many containers have fewer rounds. */
export const roundMsFor = (containers: number): number => Math.max(25, containers / 2);

/** A part of the input that can be read apart from the rest. Rows are numbered from 0 through the whole input. */
export interface Chunk extends Range {
  readonly slice: Slice;
  readonly partition: number;
  /** How many rows of its file come before it. */
  readonly rowsBefore: number;
}

/** Where `--chaos` strikes, once the call of a row has had its effects. */
export interface ChaosPoint {
  readonly row: number;
  readonly victim: "call" | "container";
}

/** Rows for one thread. */
export interface Piece extends Range {
  /** Whose file their records go to: the partition in which their batches start. */
  readonly partition: number;
  readonly chunks: readonly Chunk[];
  /** The row has ended its containers in this way. It is not called again, and only its failure is recorded. */
  readonly crash?: string;
  readonly chaos?: readonly ChaosPoint[];
}

export interface Order {
  readonly pieces: Piece[];
  /** How many more calls the rate limit allows. */
  permits: number;
  /** On "drain" a thread gives back the rows that it has not started. On "finish" it runs `teardown`. */
  end?: "drain" | "finish";
}

export interface RowFailure {
  readonly row: number;
  /** It names the row's place. */
  readonly message: string;
}

/** Neighbouring rows that have succeeded or failed for good. */
export interface Settled extends Range {
  readonly records: number;
  readonly failed: number;
  readonly firstFailure: RowFailure | undefined;
  /** With their records and failures as its output. */
  readonly report: Report;
}

export type Effort = Pick<RowProgress, "retries" | "callMs" | "rateLimitMs" | "backoffMs">;

export const noEffort = (): Effort => ({ retries: 0, callMs: 0, rateLimitMs: 0, backoffMs: 0 });

export interface Demand {
  /** How many rows it wants to have had in this epoch, those that it has given back included. */
  readonly rows: number;
  /** With fewer than these, it has room for a call and no row for it. */
  readonly rowsNeeded: number;
  readonly permits: number;
  readonly permitsReceived: number;
}

export interface News {
  /** These three are new since its last news. */
  readonly settled: Settled[];
  readonly returned: Range[];
  readonly effort: Effort;
  readonly demand: Demand;
  /** True if nothing more comes without an order. */
  readonly isIdle: boolean;
  readonly hasFinished: boolean;
}

/** How a container of an earlier epoch has ended, if the job's code may have been the cause. */
export interface Crash {
  readonly containerId: string;
  /** It goes on a sentence that begins "The container". */
  readonly message: string;
}
