// The objective of logistic regression: each partition's sums of the log loss and its gradient, and the scaled,
// penalised function that the optimiser sees.
import { LogisticRows, type LogisticSums } from "../../../engine/kernels/logistic.js";
import type { Inputs } from "../../../engine/scoring/inputs.js";
import { featureIndicesOf, type Classes, type Dataset, type Features } from "../dataset/dataset.js";
import type { PartialStatistics, Statistics } from "../dataset/statistics.js";
import type { Sample } from "../optimizer/lbfgs.js";
import { addScaled, dot } from "../optimizer/vectors.js";

export interface Data {
  /** Numeric columns are stored less this partition's own means, so a large offset costs no precision. */
  readonly rows: LogisticRows;
  readonly centers: Float64Array;
  readonly keys: Features["keys"];
  readonly labelTexts: readonly string[];
}

/** Each output's score is its intercept, plus its coefficients times the features less their `means`. */
export interface Model {
  readonly inputs: Inputs;
  readonly classOfText: ReadonlyMap<string, number>;
  readonly means: Float64Array;
  /** Laid out [output][feature]. */
  readonly coefficients: Float64Array;
  readonly intercepts: Float64Array;
}

export function prepare({ numbers, sparse, keys, labels, weights }: Dataset, partial: PartialStatistics): Data {
  const centers = partial.features[0]!.means;
  const rows = new LogisticRows({ columns: numbers, centers, sparse, codes: labels!.codes, weights });
  return { rows, centers, keys, labelTexts: labels!.values };
}

/** One partition's share of the loss and its gradient. */
export function sumOverRows({ rows, centers, keys, labelTexts }: Data, model: Model): LogisticSums {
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

export function addSums(a: LogisticSums, b: LogisticSums): LogisticSums {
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
export interface Objective {
  readonly l2: number;
  readonly weight: number;
  readonly outputs: number;
  /** For each feature, the coefficient that one unit stands for; 0 for a constant feature. */
  readonly units: Float64Array;
}

/** How well the model at a point fits. */
export interface Fit extends Omit<Sample, "gradient"> {
  readonly loss: number;
  readonly accuracy: number;
}

/** The greatest second derivative of the log loss by the score. */
const maxCurvature = 0.25;
const interceptUnit = 1 / Math.sqrt(maxCurvature);

export function objectiveOf({ weight, variances }: Statistics, classes: Classes, l2 = 1 / weight): Objective {
  const units = variances.map((variance) => (variance === 0 ? 0 : 1 / Math.sqrt(maxCurvature * variance + l2)));
  return { l2, weight, outputs: classes.labels.length === 2 ? 1 : classes.labels.length, units };
}

/** The best model that ignores the features. Its gradient is not known. */
export function priorFit({ units, outputs, weight }: Objective, { weights }: Classes): Fit {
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

export function parametersAt(objective: Objective, point: Float64Array): Pick<Model, "coefficients" | "intercepts"> {
  const { units, outputs } = objective;
  return {
    coefficients: point.subarray(0, -outputs).map((value, index) => value * units[index % units.length]!),
    intercepts: point.subarray(-outputs).map((value) => value * interceptUnit),
  };
}

/** Evaluates the objective from the sums over all rows at `point`. */
export function fitAt(objective: Objective, point: Float64Array, sums: LogisticSums): Fit & Sample {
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
