// What the engine needs from the place where a job runs. It knows nothing else of processes, networks or storage.
import type { Clock } from "../../base/clock.js";
import type { Slice } from "../../io/input/files/split.js";
import type { Input } from "../../io/input/records/file-reader.js";
import type { Row } from "../../io/input/records/partition.js";
import type { OutputFormat } from "../../io/output/listing.js";
import type { StoredBytes } from "../../io/storage/storage.js";
import type { AddedInterceptor, HookName } from "../interceptors/definition.js";
import type { Paging } from "../spill/page-list.js";
import type { Exchange } from "./exchange.js";
import type { PreparedFiles } from "./prepared.js";

export type LogLevel = "debug" | "info" | "warn" | "error";

type MapFunction = "setup" | "each" | "batch" | "teardown";

/** False for a call that belongs to no superstep. */
export const isInSuperstep = ({ fn }: CallSite): boolean =>
  ["compute", "combine", "update", "run", "beforeSuperstep", "afterSuperstep"].includes(fn);

/** One call of a job's function. `partition` is absent on the master. */
export interface CallSite {
  readonly fn: "load" | "init" | "compute" | "combine" | "update" | "run" | MapFunction | HookName;
  readonly partition?: number;
  readonly superstep: number;
  /** For `each` and `batch`: the number of the call's first row in the whole input, from 0. */
  readonly row?: number;
  /** For a hook: whose it is, and that one's place among the job's interceptors. */
  readonly interceptor?: { readonly name: string; readonly index: number };
}

/** The environment of a job's functions. A container's thread provides one, and so does `runLocal`. */
export interface Host {
  readonly jobId: string;
  readonly seed: number;
  readonly params: unknown;
  readonly partitions: number;
  /** It is Infinity where there is no limit. */
  readonly maxSupersteps: number;
  /** A built-in's user is given no advice on its code. */
  readonly isBuiltin?: boolean;
  /** Absent if the job has none. */
  readonly interceptors?: readonly AddedInterceptor[];
  /** The superstep from which an interceptor wants the job to end. It is Infinity until one does. */
  readonly ending?: { readonly from: number };
  readonly files: ReadonlyMap<string, string>;
  readonly tables?: ReadonlyMap<string, readonly Row[]>;
  /** What reading the tables has warned of. */
  readonly tableWarnings?: readonly string[];
  /** @default "jsonl" */
  readonly outputFormat?: OutputFormat;
  /** For the pauses between the tries of a call. @default the system's */
  readonly clock?: Clock;
  log(level: LogLevel, message: string, site: CallSite): void;
  /** Fails the job from outside the path of any call, as when a `ctx` is used after its function has returned. */
  fail(failure: Error): void;
  /** The data plane. It is absent where one thread runs the whole job, and all values then travel inline. */
  readonly exchange?: Exchange;
  /** Stores output, or a rank's checkpoint, that is too large to travel inline. */
  store(bytes: Uint8Array): Promise<StoredBytes>;
  /** Takes output in place of `store`, and keeps little of it in memory while it waits. It may free the bytes. */
  storeOutput?(bytes: Uint8Array): Promise<StoredBytes>;
  /** Reads stored bytes, which the caller then owns. */
  read(stored: StoredBytes): Promise<Uint8Array>;
  /** The whole job's input. Its files record what is read of them. */
  readonly input: Input;
  /** The column of `--partition-by`. */
  readonly partitionBy?: string;
  readonly prepared: PreparedFiles;
  /** Where this thread's partitions keep their batches. */
  readonly paging: Paging;
  /** A partition's share of the input's bytes. */
  slicesOf(index: number): readonly Slice[];
  /** Ends the container for `--chaos`. It does not return. */
  crash(): void;
  /** Runs before the first try of each call. To inject a fault it may throw, or end the process. */
  beforeCall?(site: CallSite): void;
  /** Runs after the try that succeeds. */
  afterCall?(site: CallSite): void;
  /** Runs the encoding or decoding of a value within a call, so that its time is not taken for that of the job's code. */
  timeCoding?<Value>(work: () => Value): Value;
}
