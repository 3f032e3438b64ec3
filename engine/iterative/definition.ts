// The public definition of an iterative job.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Partition } from "../../io/input/records/partition.js";
import { checkDefinition } from "../runtime/check-keys.js";
import type { Context, PartitionContext, UpdateContext } from "../runtime/context.js";

type Awaitable<T> = T | Promise<T>;

/** The state of a job between two supersteps. `model` goes to every partition; `state` stays on the master. */
type Position<Model, State> = { model: Model } & (undefined extends State ? { state?: State } : { state: State });

export interface IterativeDefinition<Params, Data, Model, State, Part, Result> {
  /** A Standard Schema, such as zod's, that checks the parameters before the job starts. */
  params?: StandardSchemaV1<unknown, Params>;
  /** Runs once for each partition. What it returns is kept in memory and must not be changed. */
  load?: (partition: Partition, ctx: PartitionContext<Params>) => Awaitable<Data>;
  /** Runs once, on the master, before superstep 0. */
  init: (ctx: Context<Params>) => Awaitable<{ model: Model; state?: State }>;
  /** Runs for each partition in each superstep. It must not change `data`. A change to `model` ends with the call. */
  compute: (data: Data, model: Model, ctx: PartitionContext<Params>) => Awaitable<Part>;
  /** Joins the parts of neighbouring partitions, `a` being the lower. It must be associative, and may reuse `a`. */
  combine: (a: Part, b: Part) => Awaitable<Part>;
  /** Runs on the master at the end of each superstep, and returns the next position or the job's result. */
  update: (
    total: Part,
    position: { model: Model; state: State },
    ctx: UpdateContext<Params>,
  ) => Awaitable<Position<NoInfer<Model>, NoInfer<State>> | { result: Result }>;
}

export interface IterativeJob<
  Params = unknown,
  Data = unknown,
  Model = unknown,
  State = unknown,
  Part = unknown,
  Result = unknown,
> extends IterativeDefinition<Params, Data, Model, State, Part, Result> {
  readonly kind: "iterative";
}

/**
 * What the built-in training jobs have beyond the public definition.
 *
 * They are trusted to leave their model unchanged, to return parts that share no memory, and to pass only plain values.
 * The engine so saves the checks and copies by which it keeps other jobs from noticing their placement.
 *
 * Their partitions remember earlier supersteps, so a model need hold only what is new. Partitions move, and a job goes
 * back to a commit, only between epochs. The first superstep of an epoch therefore gets its model from `catchUp`, which
 * must be enough for a partition that has seen no superstep, or has seen later ones.
 */
export interface TrustedJob<Model = unknown, State = unknown> {
  readonly catchUp: (position: { model: Model; state: State }) => Model;
}

export const isTrusted = <Job extends object>(job: Job): job is Job & TrustedJob => "catchUp" in job;

/** Declares a job in which every partition computes on a model, and a master turns their total into the next one. */
export function iterative<
  Params = Record<string, unknown>,
  Data = undefined,
  Model = unknown,
  State = undefined,
  Part = unknown,
  Result = unknown,
>(
  definition: IterativeDefinition<Params, Data, Model, State, Part, Result>,
): IterativeJob<Params, Data, Model, State, Part, Result> {
  checkDefinition("iterative", definition, ["init", "compute", "combine", "update"]);
  return { ...definition, kind: "iterative" };
}
