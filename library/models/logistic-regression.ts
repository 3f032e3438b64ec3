// The `logistic-regression` job: L-BFGS on the penalised log loss, one superstep an evaluation. Each partition sums the
// loss and its gradient, and the master makes of those sums the scaled function that the optimiser sees.
import * as z from "zod";
import { LogisticRows, type LogisticSums } from "../../engine/kernels/logistic.js";
import { featureNames, type Inputs, type Label } from "../../engine/scoring/inputs.js";
import type { Context } from "../../sdk/index.js";
import { figureTable, textTable } from "../builtin.js";
import { featureIndicesOf, labelledParams, type Classes, type Dataset, type Features } from "./dataset/dataset.js";
import type { PartialStatistics, Statistics } from "./dataset/statistics.js";
import { advance, isStuck, nextPoint, searchFrom, type Sample, type Search } from "./optimizer/lbfgs.js";
import { addScaled, dot, toRows } from "./optimizer/vectors.js";
import { saveModel, trainingBuiltin, warnOfLimit } from "./training-job.js";

interface Data {
  /** Numeric columns are stored less this partition's own means, so a large offset costs no precision. */
  readonly rows: LogisticRows;
  readonly centers: Float64Array;
  readonly keys: Features["keys"];
  readonly labelTexts: readonly string[];
}

/** Each output's score is its intercept, plus its coefficients times the features less their `means`. */
interface Model {
  readonly inputs: Inputs;
  readonly classOfText: ReadonlyMap<string, number>;
  readonly means: Float64Array;
  /** Laid out [output][feature]. */
  readonly coefficients: Float64Array;
  readonly intercepts: Float64Array;
}

function prepare({ numbers, sparse, keys, labels, weights }: Dataset, partial: PartialStatistics): Data {
  const centers = partial.features[0]!.means;
  const rows = new LogisticRows({ columns: numbers, centers, sparse, codes: labels!.codes, weights });
  return { rows, centers, keys, labelTexts: labels!.values };
}

/** One partition's share of the loss and its gradient. */
function sumOverRows({ rows, centers, keys, labelTexts }: Data, model: Model): LogisticSums {
  const width = model.means.length;
  const places = new Int32Array(rows.width);
  places.set([...centers.keys()]);
  places.set(featureIndicesOf(keys, model.inputs), centers.length);
  const shifts = new Float64Array(width);
  shifts.set(centers);
  addScaled(shifts, model.means, -1);

  const coefficients = new Float64Array(model.intercepts.length * rows.width);
  const intercepts = model.intercepts.map((intercept, output) => {
    const all = model.coefficients.subarray(output * width, (output + 1) * width);
    for (let at = 0; at < places.length; at++) coefficients[output * rows.width + at] = all[places[at]!]!;
    return intercept + dot(all, shifts);
  });
  const sums = rows.evaluate({
    coefficients,
    intercepts,
    classOfCode: labelTexts.map((text) => model.classOfText.get(text)!),
  });

  const gradient = new Float64Array(model.coefficients.length);
  sums.interceptGradient.forEach((residual, output) => {
    const all = addScaled(gradient.subarray(output * width, (output + 1) * width), shifts, residual);
    for (let at = 0; at < places.length; at++) all[places[at]!]! += sums.gradient[output * rows.width + at]!;
  });
  return { ...sums, gradient };
}

function addSums(a: LogisticSums, b: LogisticSums): LogisticSums {
  return {
    loss: a.loss + b.loss,
    correct: a.correct + b.correct,
    gradient: addScaled(a.gradient, b.gradient),
    interceptGradient: addScaled(a.interceptGradient, b.interceptGradient),
  };
}

/**
 * The penalised mean log loss, as a function of a point: all coefficients and then the intercepts, each in units in
 * which the curvature is at most 1. That is what lets unscaled columns converge.
 */
interface Objective {
  readonly l2: number;
  readonly weight: number;
  readonly outputs: number;
  /** For each feature, the coefficient that one unit stands for; 0 for a constant feature. */
  readonly units: Float64Array;
}

/** How well the model at a point fits. */
interface Fit extends Omit<Sample, "gradient"> {
  readonly loss: number;
  readonly accuracy: number;
}

/** The greatest second derivative of the log loss by the score. */
const maxCurvature = 0.25;
const interceptUnit = 1 / Math.sqrt(maxCurvature);

function objectiveOf({ weight, variances }: Statistics, classes: Classes, l2 = 1 / weight): Objective {
  const units = variances.map((variance) => (variance === 0 ? 0 : 1 / Math.sqrt(maxCurvature * variance + l2)));
  return { l2, weight, outputs: classes.labels.length === 2 ? 1 : classes.labels.length, units };
}

/** The best model that ignores the features. Its gradient is not known. */
function priorFit({ units, outputs, weight }: Objective, { weights }: Classes): Fit {
  const logs = weights.map((classWeight) => Math.log(classWeight / weight));
  const meanLog = logs.reduce((sum, log) => sum + log) / logs.length;
  const intercepts = outputs === 1 ? [logs[1]! - logs[0]!] : logs.map((log) => log - meanLog);
  const point = new Float64Array(outputs * (units.length + 1));
  point.set(
    intercepts.map((intercept) => intercept / interceptUnit),
    outputs * units.length,
  );
  const loss = logs.reduce((sum, log, index) => sum - (log * weights[index]!) / weight, 0);
  return { point, value: loss, loss, accuracy: Math.max(...weights) / weight };
}

function parametersAt(objective: Objective, point: Float64Array): Pick<Model, "coefficients" | "intercepts"> {
  const { units, outputs } = objective;
  return {
    coefficients: point.subarray(0, -outputs).map((value, index) => value * units[index % units.length]!),
    intercepts: point.subarray(-outputs).map((value) => value * interceptUnit),
  };
}

/** Evaluates the objective from the sums over all rows at `point`. */
function fitAt(objective: Objective, point: Float64Array, sums: LogisticSums): Fit & Sample {
  const { l2, weight, units } = objective;
  const { coefficients } = parametersAt(objective, point);
  const gradient = point.map((_, index) =>
    index < coefficients.length
      ? (sums.gradient[index]! / weight + l2 * coefficients[index]!) * units[index % units.length]!
      : (sums.interceptGradient[index - coefficients.length]! / weight) * interceptUnit,
  );
  const loss = sums.loss / weight;
  const value = loss + (l2 / 2) * dot(coefficients, coefficients);
  return { point, value, gradient, loss, accuracy: sums.correct / weight };
}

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
