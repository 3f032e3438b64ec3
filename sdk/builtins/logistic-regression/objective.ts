import type { LogisticSums } from "../../kernels/logistic.js";
import type { Classes } from "../training/labels.js";
import type { Overview } from "../training/survey.js";
import { dot } from "../training/vectors.js";
import type { Sample } from "./lbfgs.js";
import type { Model } from "./pass.js";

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

export interface Fit extends Sample {
  readonly loss: number;
  readonly accuracy: number;
}

/** The greatest second derivative of the log loss by the score. */
const maxCurvature = 0.25;
const interceptUnit = 1 / Math.sqrt(maxCurvature);

export function objectiveOf({ weight, variances }: Overview, classes: Classes, l2 = 1 / weight): Objective {
  const units = variances.map((variance) => (variance === 0 ? 0 : 1 / Math.sqrt(maxCurvature * variance + l2)));
  return { l2, weight, outputs: classes.labels.length === 2 ? 1 : classes.labels.length, units };
}

/** The best model that ignores the features. Its gradient is not known. */
export function priorFit({ units, outputs, weight }: Objective, { weights }: Classes): Omit<Fit, "gradient"> {
  const logs = weights.map((classWeight) => Math.log(classWeight / weight));
  const meanLog = logs.reduce((sum, log) => sum + log) / logs.length;
  const intercepts = outputs === 1 ? [logs[1]! - logs[0]!] : logs.map((log) => log - meanLog);
  const point = new Float64Array(outputs * (units.length + 1));
  intercepts.forEach((intercept, output) => (point[outputs * units.length + output] = intercept / interceptUnit));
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

/** `sums` are those of all rows at `point`. */
export function fitAt(objective: Objective, point: Float64Array, sums: LogisticSums): Fit {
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
