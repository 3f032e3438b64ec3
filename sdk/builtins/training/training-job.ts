import { iterative, type Context, type IterativeDefinition, type PartitionContext } from "../../index.js";
import type { Job } from "../../job.js";
import { formatModel, modelFileName, type SavedModel } from "../../models/model-file.js";
import type { ColumnParams } from "./columns.js";
import { readDataset, type Dataset, type Goal } from "./dataset.js";
import { mergeSurveys, overviewOf, surveyOf, type Overview, type Survey } from "./survey.js";

export type Step<Model, State, Result> = { model: Model; state: State } | { result: Result };

export interface Training<Params, Data, Model, State, Part, Result> {
  params: IterativeDefinition<Params, Data, Model, State, Part, Result>["params"];
  goal(params: Params): Goal;
  /** Turns a partition's rows into what is kept in memory. */
  prepare(dataset: Dataset, survey: Survey, ctx: PartitionContext<Params>): Data;
  /** Ends superstep 0. */
  start(overview: Overview, ctx: Context<Params>): Step<Model, State, Result>;
  compute(data: Data, model: Model, ctx: PartitionContext<Params>): Part;
  combine(a: Part, b: Part): Part;
  update(total: Part, position: { model: Model; state: State }, ctx: Context<Params>): Step<Model, State, Result>;
}

/** An iterative job whose superstep 0 learns the features, their scales and the classes from all partitions. */
export function trainingJob<Params extends ColumnParams, Data, Model, State, Part, Result>(
  training: Training<Params, Data, Model, State, Part, Result>,
): Job {
  type Loaded = { survey: Survey; data: Data };
  type Tagged = { survey: Survey } | { part: Part };
  return iterative<Params, Loaded, Model | undefined, State | undefined, Tagged, Result>({
    params: training.params,
    async load(partition, ctx) {
      const dataset = await readDataset(partition, ctx.params, training.goal(ctx.params));
      const survey = surveyOf(dataset);
      return { survey, data: training.prepare(dataset, survey, ctx) };
    },
    init: () => ({ model: undefined }),
    compute: ({ survey, data }, model, ctx) =>
      model === undefined ? { survey } : { part: training.compute(data, model, ctx) },
    combine: (a, b) =>
      "survey" in a
        ? { survey: mergeSurveys(a.survey, (b as typeof a).survey) }
        : { part: training.combine(a.part, (b as typeof a).part) },
    update(total, { model, state }, ctx) {
      if ("part" in total) return training.update(total.part, { model: model!, state: state! }, ctx);
      ctx.metric("rows", total.survey.rows);
      return training.start(overviewOf(total.survey), ctx);
    },
  }) as Job;
}

export function saveModel(ctx: Context<unknown>, model: SavedModel): void {
  ctx.save(modelFileName, formatModel(model));
}

/** `ownLimit` is the parameter that ends the job where `--max-supersteps` does not. */
export function warnOfLimit(ctx: Context<unknown>, ownLimit: string): void {
  ctx.log.warn(`The model had not converged at the limit. Raise ${ctx.isLast ? "--max-supersteps" : ownLimit}.`);
}
