// What a container's main thread and the threads that run the job's code say to each other.
import type { Owners } from "../../cluster/layout.js";
import type { MapSettings, News } from "../../engine/map/messages.js";
import type { Tally } from "../../engine/runtime/report.js";
import { smallSnapshotBytes, type MasterAnswer } from "../../engine/runtime/roles.js";
import type { Slice } from "../../io/input/files/split.js";
import type { ContainerTiming, Failure } from "../../proto/generated/index.js";
import type { Arrival } from "../superstep/messages.js";
import { transferOf } from "../data-plane/memory.js";

export type TimedAnswer = MasterAnswer & {
  readonly timing: ContainerTiming;
  /** Of a map job: the rows that were done in this superstep. */
  readonly rows?: number;
};

/** A thread's work in one epoch. */
export interface ThreadTask {
  readonly epochId: string;
  readonly epochNumber: number;
  /** Counts the tasks of this container. Epochs of two adoptions may share a number. */
  readonly taskNumber: number;
  /** The highest superstep of an earlier epoch. */
  readonly reached: number;
  readonly inputs: { partition: number; slices: Slice[] }[];
  /** For each partition and for the master, the index of its container. */
  readonly owners: Owners;
  /** True if large values are to be put up in memory-backed files. */
  readonly usesFiles: boolean;
  /** How much of such files the thread may map. */
  readonly maxMappedBytes: number;
  /** For its `Exchange`. */
  readonly largeBytes: number;
}

/** What a thread, or a container, has once it has loaded. */
export interface Loaded {
  readonly arrival: Arrival;
  /** Present if the job is a map job. */
  readonly map: MapSettings | undefined;
}

/** What the thread of a map job sends in an epoch. The times and spans are those since it last did. */
export type ThreadNews =
  ({ readonly news: News } & Pick<ContainerTiming, "processorMs" | "spans">) | { readonly failure: Failure };

/** What a master resumes from. */
export interface Restored {
  readonly supersteps: number;
  readonly snapshot: Uint8Array;
  readonly tally: Tally;
}

/** A call of one of the `ThreadCalls`. A port that goes with it is its last argument. */
export interface ThreadRequest {
  readonly call: string;
  readonly args: unknown[];
  readonly port?: object;
}

export type ThreadMessage =
  /** Calls are answered in order, by one of these two. */
  | { kind: "returned"; value: unknown }
  | { kind: "threw"; failure: Failure }
  /** Why the thread waits, or nothing once it no longer does. */
  | { kind: "waiting"; reason: string | undefined }
  /** An error of the job's code, outside any call. */
  | { kind: "uncaught"; failure: Failure };

/** What to transfer with a master's answer: its snapshot, if that is large. The master keeps no hold on such a one. */
export const largeSnapshotOf = ({ snapshot }: { snapshot?: Uint8Array }): ArrayBuffer[] | undefined =>
  snapshot && snapshot.length > smallSnapshotBytes ? transferOf(snapshot) : undefined;
