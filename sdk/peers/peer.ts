import type { PartitionContext } from "../context.js";

/** Joins the values of neighbouring ranks, `a` being the lower. It must be associative, and may reuse `a`. */
export type Combiner<Value> = (a: Value, b: Value) => Value | Promise<Value>;

export interface Message<Value = unknown> {
  readonly from: number;
  readonly value: Value;
}

/**
 * Some of a job's ranks. Each of its collectives is one superstep of the whole job: ranks outside the group call it
 * too, with no value, and get `undefined`. Lists of values follow the order of `ranks`, and so does combining. A root is
 * a rank of the job.
 */
export interface Group {
  readonly name: string;
  readonly ranks: readonly number[];
  /** True if this peer is one of `ranks`. */
  readonly isMember: boolean;
  broadcast<Value>(root: number, value?: Value): Promise<Value | undefined>;
  scatter<Value>(root: number, values?: readonly Value[]): Promise<Value | undefined>;
  gather<Value>(root: number, value?: Value): Promise<Value[] | undefined>;
  allGather<Value>(value?: Value): Promise<Value[] | undefined>;
  reduce<Value>(root: number, value?: Value, combine?: Combiner<Value>): Promise<Value | undefined>;
  allReduce<Value>(value?: Value, combine?: Combiner<Value>): Promise<Value | undefined>;
  reduceScatter<Value>(values?: readonly Value[], combine?: Combiner<Value>): Promise<Value | undefined>;
  allToAll<Value>(values?: readonly Value[]): Promise<Value[] | undefined>;
}

/**
 * One rank of a `peers` job. Every method that returns a promise ends the superstep: all ranks must call the same one,
 * and await it before they use `peer` again. A value is copied when it is passed, and what arrives is the receiver's own.
 */
export interface Peer<
  Params = Record<string, unknown>,
  Data = unknown,
  State = unknown,
> extends PartitionContext<Params> {
  /** This peer's number, which is also its partition's. */
  readonly rank: number;
  /** How many ranks the job has. */
  readonly size: number;
  /** What `load` returned. Read-only. */
  readonly data: Data;
  /** The state of the checkpoint from which this run starts; undefined in a run from the beginning. */
  readonly restored: State | undefined;
  /** Queues a message for the next `sync`. */
  send(to: number, value: unknown): void;
  /** The messages sent to this rank since the last `sync`, ordered by sender and then by sending order. */
  sync<Value = unknown>(): Promise<Message<Value>[]>;
  /** Gives every rank the root's value. */
  broadcast<Value>(root: number, value?: Value): Promise<Value>;
  /** Gives each rank its item of the root's values. */
  scatter<Value>(root: number, values?: readonly Value[]): Promise<Value>;
  /** Gives the root every rank's value, and the others `undefined`. */
  gather<Value>(root: number, value: Value): Promise<Value[] | undefined>;
  /** Gives every rank every rank's value. */
  allGather<Value>(value: Value): Promise<Value[]>;
  /** Gives the root the combined value, and the others `undefined`. `combine` must be the same on every rank. */
  reduce<Value>(root: number, value: Value, combine: Combiner<Value>): Promise<Value | undefined>;
  /** Gives every rank the combined value. */
  allReduce<Value>(value: Value, combine: Combiner<Value>): Promise<Value>;
  /** Gives rank i the combination of every rank's `values[i]`. */
  reduceScatter<Value>(values: readonly Value[], combine: Combiner<Value>): Promise<Value>;
  /** Gives rank i the list of every rank's `values[i]`. */
  allToAll<Value>(values: readonly Value[]): Promise<Value[]>;
  /** Names a subgroup. It takes no superstep; every rank must give the same name and ranks. */
  group(name: string, ranks: readonly number[]): Group;
  /** Commits this state, the messages not yet synced, and all that the job has counted and written. */
  checkpoint(state: State): Promise<void>;
}
