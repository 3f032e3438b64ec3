// The `logistic-regression` job: L-BFGS on the penalised log loss, one superstep an evaluation.
import * as z from "zod";
import type { LogisticSums } from "../../engine/kernels/logistic.js";
import { featureNames, type Label } from "../../engine/scoring/inputs.js";
import type { Context } from "../../sdk/index.js";
import { figureTable, textTable } from "../builtin.js";
import { labelledParams } from "./dataset/dataset.js";
import {
  addSums,
  fitAt,
  objectiveOf,
  parametersAt,
  prepare,
  priorFit,
  sumOverRows,
  type Data,
  type Fit,
  type Model,
  type Objective,
} from "./objective/log-loss.js";
import { advance, isStuck, nextPoint, searchFrom, type Sample, type Search } from "./optimizer/lbfgs.js";
import { dot, toRows } from "./optimizer/vectors.js";
import { saveModel, trainingBuiltin, warnOfLimit } from "./training-job.js";

const params = z.object({
  ...labelledParams,
  l2: z.number().min(0).optional(),
  tolerance: z.number().positive().default(1e-9),
  maxIterations: z.int().min(1).default(10_000),
});

type Params = z.infer<typeof params>;

interface State {
  readonly objective: Objective;
  readonly classes: Label[];
  readonly rows: number;
  /** Where the partitions are evaluating the objective. */
  readonly point: Float64Array;
  readonly search?: Search<Fit & Sample>;
}

/** With more than two classes, there is a row of coefficients and an intercept for each. */
interface Result {
  features: string[];
  coefficients: number[] | number[][];
  intercept: number | number[];
  classes: Label[];
  loss: number;
  accuracy: number;
  rows: number;
  converged: boolean;
}

function finish(ctx: Context<Params>, model: Model, state: State, fit: Fit, converged: boolean): Result {
  const { inputs, means } = model;
  const { objective, classes, rows } = state;
  const centered = parametersAt(objective, fit.point);
  const coefficients = toRows(centered.coefficients, means.length);
  const intercepts = coefficients.map(
    (row, output) => centered.intercepts[output]! - dot(Float64Array.from(row), means),
  );
  saveModel(ctx, { kind: "logistic-regression", inputs, classes, coefficients, intercepts });
  if (objective.l2 === 0 && fit.accuracy === 1) {
    ctx.log.warn("The classes can be separated, so with l2=0 no coefficients are best. Set l2 above 0.");
  }
  return {
    features: featureNames(inputs),
    coefficients: objective.outputs === 1 ? coefficients[0]! : coefficients,
    intercept: objective.outputs === 1 ? intercepts[0]! : intercepts,
    classes,
    loss: fit.loss,
    accuracy: fit.accuracy,
    rows,
    converged,
  };
}

export const builtin = trainingBuiltin<Params, Data, Model, State, LogisticSums, Result>({
  params,
  labelKind: () => "class",
  prepare,
  compute: sumOverRows,
  combine: addSums,

  start(statistics, ctx) {
    const { inputs, means, rows } = statistics;
    const classes = statistics.classes!;
    const objective = objectiveOf(statistics, classes, ctx.params.l2);
    const prior = priorFit(objective, classes);
    const model = { inputs, means, classOfText: classes.indexOfText, ...parametersAt(objective, prior.point) };
    const state = { objective, classes: classes.labels, rows, point: prior.point };
    ctx.metric("loss", prior.loss);
    ctx.metric("accuracy", prior.accuracy);
    if (!ctx.isLast) return { model, state };
    warnOfLimit(ctx, "maxIterations");
    return { result: finish(ctx, model, state, prior, false) };
  },

  update(sums, { model, state }, ctx) {
    const fit = fitAt(state.objective, state.point, sums);
    const search = state.search ? advance(state.search, fit) : searchFrom(fit);
    const steepest = search.best.gradient.reduce((most, slope) => Math.max(most, Math.abs(slope)), 0);
    ctx.metric("loss", search.best.loss);
    ctx.metric("accuracy", search.best.accuracy);
    ctx.metric("gradient", steepest);

    if (steepest <= ctx.params.tolerance) return { result: finish(ctx, model, state, search.best, true) };
    if (isStuck(search)) {
      ctx.log.warn(`Rounding stopped the descent at a gradient of ${steepest.toPrecision(2)}. Raise tolerance or l2.`);
    } else if (ctx.isLast || ctx.superstep >= ctx.params.maxIterations) {
      warnOfLimit(ctx, "maxIterations");
    } else {
      const point = nextPoint(search);
      return { model: { ...model, ...parametersAt(state.objective, point) }, state: { ...state, point, search } };
    }
    return { result: finish(ctx, model, state, search.best, false) };
  },

  summarize({ features, coefficients, intercept, classes, loss, accuracy, rows, converged }) {
    const isBinary = classes.length === 2;
    const byClass = (isBinary ? [coefficients] : coefficients) as number[][];
    const table = textTable([
      ["feature", ...(isBinary ? ["coefficient"] : classes.map(String))],
      ["(intercept)", ...[intercept].flat()],
      ...features.map((name, feature) => [name, ...byClass.map((row) => row[feature])]),
    ]);
    const positive = isBinary ? String(classes[1]) : undefined;
    return `${table}\n\n${figureTable({ "positive class": positive, rows, loss, accuracy, converged })}`;
  },
});

export default builtin.job;
