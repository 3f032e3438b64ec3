import type { MessagePort } from "node:worker_threads";
import type { Failure } from "../../../../proto/generated/index.js";
import type { Subtree } from "../../../../sdk/engine/combine-tree.js";
import type { Ticket } from "../../../../sdk/engine/exchange.js";
import type { StoredBytes } from "../../../../sdk/engine/host.js";
import type { Tally } from "../../../../sdk/engine/report.js";
import type { Answer } from "../../../../sdk/engine/roles.js";
import type { ErrorCode } from "../../../../sdk/errors.js";
import type { Slice } from "../../../../sdk/input/split.js";
import type { Credentials } from "../../../../sdk/rpc/credentials.js";
import type { SyncTarget } from "../dial.js";
import type { Arrival, Release } from "../dial.js";
import type { Assignment, Rehearsal } from "../../assignment.js";
import type { FileAddress } from "../data-plane/memory-file.js";
import type { MasterTerms } from "../master-terms.js";

/** What a thread, or all of them, bring to the barrier. Each of `reports` is an encoded list. */
export interface Delivery {
  readonly superstep: number;
  readonly parts: Subtree<Uint8Array>[];
  readonly reports: Uint8Array[];
}

/** How long a thread took over one call. The fields are those of a `ContainerTiming`. */
export interface ThreadLap {
  readonly computeMs: number;
  readonly partitionMs: number[];
  readonly partitionRows?: number[];
  readonly pulledBytes: number;
  readonly spans: string;
}

export type Timed<Value> = Value & { readonly lap: ThreadLap };

export interface ThreadTask {
  readonly epochId: string;
  readonly epochNumber: number;
  /** Counts the tasks of this container. Epochs of two adoptions may share a number. */
  readonly taskNumber: number;
  /** The highest superstep of an earlier epoch. */
  readonly reached: number;
  readonly inputs: { partition: number; slices: Slice[] }[];
  /** The container of each holder, as an index. */
  readonly homes: ReadonlyMap<number, number>;
  /** True if large values are to be put up in memory-backed files. */
  readonly usesFiles: boolean;
}

export interface Restored {
  readonly supersteps: number;
  readonly position: Uint8Array;
  readonly tally: Tally;
}

/** What a job's thread does for the container's main thread, one call at a time. */
export interface ThreadCalls {
  /** While the container waits for a job. */
  rehearse(rehearsal: Rehearsal, credentials: Credentials): Promise<void>;
  /** `currentTask` is shared, and holds the number of the only task whose work is wanted. */
  start(assignment: Assignment, currentTask: Int32Array): Promise<void>;
  /** Begins an epoch: drops the partitions that have moved, and loads those that are new. */
  load(task: ThreadTask, dataPlane: MessagePort): Promise<Timed<Delivery>>;
  step(superstep: number, release: Uint8Array): Promise<Timed<Delivery>>;
  /** From now until the epoch ends, the thread gets its releases from the barrier itself. */
  goDirect(line: MessagePort, terms: MasterTerms["cells"] | undefined): Promise<void>;
  /** Starts the master, from a commit or else from nothing. */
  begin(loaded: Delivery, restored: Restored | undefined): Promise<Timed<Answer>>;
  update(delivery: Delivery, wantsPosition: boolean): Promise<Timed<Answer>>;
  /** Puts the result and the output where the resource-manager will publish them from. */
  stage(resultJson: string, output: StoredBytes | undefined): Promise<void>;
}

export interface ThreadRequest {
  readonly call: keyof ThreadCalls;
  readonly args: unknown[];
}

export type ThreadMessage =
  | { kind: "returned"; value: unknown }
  | { kind: "threw"; failure: Failure }
  /** Why the thread waits, or nothing once it no longer does. */
  | { kind: "waiting"; reason: string | undefined }
  /** An error of the job's code, outside any call. */
  | { kind: "uncaught"; message: string }
  | { kind: "chaos" };

/** From a thread to its epoch's data plane, on a port of their own. */
export type FromExchange =
  | { kind: "advance"; superstep: number }
  | { kind: "put"; ticket: Ticket; bytes: Uint8Array }
  | { kind: "spooled"; ticket: Ticket; address: FileAddress }
  | { kind: "pull"; id: number; ticket: Ticket; how: "take" | "receive" }
  /** A "make" has failed. */
  | { kind: "threw"; failure: Failure };

export type ToExchange =
  /** Without bytes if they will never come. */
  | { kind: "pulled"; id: number; bytes: Uint8Array | undefined }
  | { kind: "make"; ticket: Ticket }
  /** The main thread holds a value of this superstep that it passes on to other containers. */
  | { kind: "relaying"; superstep: number };

/** The master's answer to one superstep, with its times. */
export interface Updated extends Pick<Arrival, "superstep" | "timings"> {
  readonly answer: Timed<Answer>;
  /** Unix time. */
  readonly deliveredMs: number;
  readonly updatedMs: number;
  /** The next superstep has been started already. */
  readonly hasGoneOn: boolean;
}

export type ToDirectLine = { kind: "dial"; target: SyncTarget } | { kind: "answered"; release: Release };

export type FromDirectLine =
  /** The sync-barrier has answered on the line. */
  | { kind: "established" }
  | { kind: "lost"; code: ErrorCode; message: string }
  | { kind: "threw"; failure: Failure }
  /** All have loaded, and only the main thread knows where the master is to start. */
  | { kind: "loaded"; delivery: Arrival }
  | { kind: "updated"; updated: Updated };
