import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { PartitionContext } from "../context.js";
import { checkDefinition } from "../engine/check-definition.js";
import type { Partition } from "../input/partition.js";
import type { Peer } from "./peer.js";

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
