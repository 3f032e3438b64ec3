// The frame of every training job. Superstep 0 learns the features, their scales and the classes from all
// partitions, and the model's own functions run from then on.
import type { Job } from "../../engine/job.js";
import { formatModel, modelFileName, type SavedModel } from "../../engine/scoring/model-file.js";
import { describeInput } from "../../io/input/data-set.js";
import { iterative, type Context, type IterativeDefinition, type PartitionContext } from "../../sdk/index.js";
import type { Builtin, Submission } from "../builtin.js";
import { chooseColumns, readDataset, type ColumnParams, type Dataset, type LabelKind } from "./dataset/dataset.js";
import {
  finishStatistics,
  mergeStatistics,
  statisticsOf,
  type PartialStatistics,
  type Statistics,
} from "./dataset/statistics.js";

export type Step<Model, State, Result> = { model: Model; state: State } | { result: Result };

interface Training<Params, Data, Model, State, Part, Result> {
  params: IterativeDefinition<Params, Data, Model, State, Part, Result>["params"];
  labelKind(params: Params): LabelKind;
  /** Turns a partition's rows into what is kept in memory. */
  prepare(dataset: Dataset, partial: PartialStatistics, ctx: PartitionContext<Params>): Data;
  /** Makes the first model from the statistics, at the end of superstep 0. */
  start(statistics: Statistics, ctx: Context<Params>): Step<Model, State, Result>;
  compute(data: Data, model: Model, ctx: PartitionContext<Params>): Part;
  combine(a: Part, b: Part): Part;
  update(total: Part, position: { model: Model; state: State }, ctx: Context<Params>): Step<Model, State, Result>;
  summarize: (result: Result) => string;
}

/** Makes a built-in of a model. Its `check` chooses the columns as each partition will, so a mistake shows at once. */
export function trainingBuiltin<Params extends ColumnParams, Data, Model, State, Part, Result>(
  training: Training<Params, Data, Model, State, Part, Result>,
): Builtin {
  type Loaded = { partial: PartialStatistics; data: Data };
  type Tagged = { partial: PartialStatistics } | { part: Part };
  const job = iterative<Params, Loaded, Model | undefined, State | undefined, Tagged, Result>({
    params: training.params,
    async load(partition, ctx) {
      const dataset = await readDataset(partition, ctx.params, training.labelKind(ctx.params));
      const partial = statisticsOf(dataset);
      return { partial, data: training.prepare(dataset, partial, ctx) };
    },
    init: () => ({ model: undefined }),
    compute: ({ partial, data }, model, ctx) =>
      model === undefined ? { partial } : { part: training.compute(data, model, ctx) },
    combine: (a, b) =>
      "partial" in a
        ? { partial: mergeStatistics(a.partial, (b as typeof a).partial) }
        : { part: training.combine(a.part, (b as typeof a).part) },
    update(total, { model, state }, ctx) {
      if ("part" in total) return training.update(total.part, { model: model!, state: state! }, ctx);
      ctx.metric("rows", total.partial.rows);
      return training.start(finishStatistics(total.partial), ctx);
    },
  });
  async function check(params: Params, { input }: Submission): Promise<void> {
    chooseColumns(await describeInput(input), params, training.labelKind(params) !== "none");
  }
  return { job: job as Job, check, summarize: training.summarize };
}

export function saveModel(ctx: Context<unknown>, model: SavedModel): void {
  ctx.save(modelFileName, formatModel(model));
}

/** Warns that training stopped early. `ownLimit` is the parameter that stopped it, unless `--max-supersteps` did. */
export function warnOfLimit(ctx: Context<unknown>, ownLimit: string): void {
  ctx.log.warn(`The model had not converged at the limit. Raise ${ctx.isLast ? "--max-supersteps" : ownLimit}.`);
}
