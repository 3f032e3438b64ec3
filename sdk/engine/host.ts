import type { InputReporter, OpenPartition } from "../input/open-partition.js";
import type { Exchange } from "./exchange.js";

export type LogLevel = "debug" | "info" | "warn" | "error";

/** Bytes in storage, with what it takes to tell that they are whole. */
export interface StoredBytes {
  readonly key: string;
  readonly sizeBytes: number;
  readonly sha256: string;
}

/** One call of a job's function. `partition` is absent on the master. */
export interface CallSite {
  readonly fn: "load" | "init" | "compute" | "combine" | "update" | "run";
  readonly partition?: number;
  readonly superstep: number;
}

/** What runs a job's functions gives them: a container's thread, or `runLocal`. */
export interface Host {
  readonly jobId: string;
  readonly seed: number;
  readonly params: unknown;
  readonly partitions: number;
  /** Infinity where there is no limit. */
  readonly maxSupersteps: number;
  readonly files: ReadonlyMap<string, string>;
  log(level: LogLevel, message: string, site: CallSite): void;
  /** Fails the job from outside the path of any call, as when a `ctx` is used after its function has returned. */
  fail(failure: Error): void;
  /** Absent where one thread runs the whole job, so that no value is too large for the barrier. */
  readonly exchange?: Exchange;
  /** Stores output, or a rank's checkpoint, that is too large to ride the barrier. */
  store(bytes: Uint8Array): Promise<StoredBytes>;
  /** The bytes are the caller's own. */
  read(stored: StoredBytes): Promise<Uint8Array>;
  openPartition(index: number, reporter: InputReporter): OpenPartition;
  /** Runs before the first try of each call. To inject a fault it may throw, or end the process. */
  beforeCall?(site: CallSite): void;
  /** Runs after the try that succeeds. */
  afterCall?(site: CallSite): void;
}
