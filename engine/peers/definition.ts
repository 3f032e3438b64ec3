// The public definition of a peers job, in which every partition runs the same function as one rank.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Partition } from "../../io/input/records/partition.js";
import { checkDefinition } from "../runtime/check-keys.js";
import type { PartitionContext } from "../runtime/context.js";

/** Joins the values of neighbouring ranks, `a` being the lower. It must be associative, and may reuse `a`. */
export type Combiner<Value> = (a: Value, b: Value) => Value | Promise<Value>;

export interface Message<Value = unknown> {
  readonly from: number;
  readonly value: Value;
}

/**
 * Some of a job's ranks. Each of its collectives is one superstep of the whole job: ranks outside the group call it
 * too, with no value, and get `undefined`. Lists of values follow the order of `ranks`, and so does combining. A root
 * is given by its rank in the job.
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
 * and await it before they use `peer` again. A value is copied when it is passed, and the receiver owns what arrives.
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

export interface PeersDefinition<Params, Data, State, Result> {
  /** A Standard Schema, such as zod's, that checks the parameters before the job starts. */
  params?: StandardSchemaV1<unknown, Params>;
  /** Runs once for each partition. What it returns becomes `peer.data`, and must not be changed. */
  load?: (partition: Partition, ctx: PartitionContext<Params>) => Data | Promise<Data>;
  /** Runs for each partition, and again from the last checkpoint after a failure. Rank 0's result is the job's. */
  run: (peer: Peer<Params, Data, State>) => Result | Promise<Result>;
}

export interface PeersJob<Params = unknown, Data = unknown, State = unknown, Result = unknown> extends PeersDefinition<
  Params,
  Data,
  State,
  Result
> {
  readonly kind: "peers";
}

/** Declares a job in which every partition runs the same function, and they exchange messages between supersteps. */
export function peers<Params = Record<string, unknown>, Data = undefined, State = unknown, Result = unknown>(
  definition: PeersDefinition<Params, Data, State, Result>,
): PeersJob<Params, Data, State, Result> {
  checkDefinition("peers", definition, ["run"]);
  return { ...definition, kind: "peers" };
}
