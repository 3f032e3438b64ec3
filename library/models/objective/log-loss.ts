// The objective of logistic regression: each partition's sums of the log loss and its derivatives, and the scaled,
// penalised function that the optimiser sees.
import { axpy, dot } from "../../../engine/kernels/linear-algebra.js";
import { hessianReader, LogisticPass, LogisticRows, type LogisticSums } from "../../../engine/kernels/logistic.js";
import { outputCount } from "../../../engine/scoring/model-file.js";
import type { PageList, PartitionPages } from "../../../engine/spill/page-list.js";
import type { Problem } from "../dataset/problem.js";
import type { Sample } from "../optimizer/lbfgs.js";
import { toRows } from "../optimizer/vectors.js";
import type { PartitionFit } from "../training/learner.js";
import { priorOutputs } from "./prior.js";

export interface Data {
  readonly batches: PageList<LogisticRows>;
  /** The means of the numeric columns. The kernel takes them off first, so a large offset costs no precision. */
  readonly centers: Float64Array;
  /** The fit whose weights `batches` have now, and their sum. */
  inUse?: { readonly fit: PartitionFit; readonly weight: number };
}

/** Each output's score is its intercept, plus its coefficients times the features less their `means`. */
export interface Model {
  readonly means: Float64Array;
  /** Laid out [output][feature]. */
  readonly coefficients: Float64Array;
  readonly intercepts: Float64Array;
}

export type Step = Model & { readonly wantsHessian?: boolean };

export type Sums = LogisticSums & { weight: number };

const centersOf = ({ means, inputs }: Problem): Float64Array => means.slice(0, inputs.numeric.length);

export function prepare(pages: PartitionPages, problem: Problem): Data {
  return { batches: pages.newList(), centers: centersOf(problem) };
}

/** The first fit copies the rows, and a later one replaces their weights. It returns the sum of those. */
async function startFit({ batches }: Data, fit: PartitionFit): Promise<number> {
  let total = 0;
  await fit.drain(async ({ rows, numbers: columns, sparse, targets: codes }, { weights }, index) => {
    total += weights?.reduce((sum, weight) => sum + weight, 0) ?? rows;
    if (index < batches.length) await batches.visit(index, (batch) => batch.setWeights(weights));
    else batches.add((allocate) => new LogisticRows({ columns, sparse, codes, weights }, allocate));
  });
  return total;
}

/** By feature, how much greater it is in the model than in the kernel, which has taken off `centers` and not `means`. */
const shiftsOf = (centers: Float64Array, means: Float64Array): Float64Array =>
  means.map((mean, feature) => (centers[feature] ?? 0) - mean);

/** One partition's share of the loss and its derivatives. The Hessian stays as the kernel gave it. */
export async function sumOverRows(
  data: Data,
  { means, coefficients, intercepts, wantsHessian }: Step,
  fit: PartitionFit,
): Promise<Sums> {
  if (data.inUse?.fit !== fit) data.inUse = { fit, weight: await startFit(data, fit) };
  const { centers } = data;
  const shifts = shiftsOf(centers, means);
  const rowOf = (matrix: Float64Array, output: number): Float64Array =>
    matrix.subarray(output * means.length, (output + 1) * means.length);
  const shifted = intercepts.map((intercept, output) => intercept + dot(rowOf(coefficients, output), shifts));
  const pass = new LogisticPass({ coefficients, intercepts: shifted, centers, wantsHessian });
  await data.batches.each((batch) => pass.add(batch));
  const sums = pass.sums();
  sums.interceptGradient.forEach((residual, output) => axpy(residual, shifts, rowOf(sums.gradient, output)));
  return { ...sums, weight: data.inUse.weight };
}

export function addSums(a: Sums, b: Sums): Sums {
  return {
    weight: a.weight + b.weight,
    loss: a.loss + b.loss,
    correct: a.correct + b.correct,
    gradient: axpy(1, b.gradient, a.gradient),
    interceptGradient: axpy(1, b.interceptGradient, a.interceptGradient),
    hessian: a.hessian && axpy(1, b.hessian!, a.hessian),
  };
}

/**
 * The penalised mean log loss, as a function of a point: all coefficients and then the intercepts, each in units in
 * which the curvature is at most 1. That is what lets unscaled columns converge.
 */
export interface Objective {
  /** Undefined for the default, which is 1 over the weight of the rows that are trained on. */
  readonly l2: number | undefined;
  readonly outputs: number;
  /** The features' means, or without an intercept 0. */
  readonly means: Float64Array;
  /** For each feature, the coefficient that one unit stands for; 0 for a feature that the intercept stands for. */
  readonly units: Float64Array;
  /** The same for the intercepts; 0 if there are none. */
  readonly interceptUnit: number;
  /** As in `Data`. */
  readonly centers: Float64Array;
  /** About how many plain passes cost as much as a Newton step. Infinity if the model is too large for one. */
  readonly newtonCost: number;
}

/** How well the model at a point fits. */
export interface Quality extends Omit<Sample, "gradient"> {
  readonly loss: number;
  readonly accuracy: number;
}

/** The greatest second derivative of the log loss by the score. */
const maxCurvature = 0.25;

/** A Hessian of this many rows takes up to 5 MB in each part, and a tenth of a second to solve. */
const maxNewtonUnknowns = 768;

/** The costs are in multiplications, with 25 for an exponential, and a million for the superstep itself. */
function newtonCostOf({ rows, counts, inputs, means, variances }: Problem, outputs: number): number {
  // Sparse features are centered only after they have been squared, which an offset this large would not survive.
  const isFarOut = (variance: number, feature: number): boolean =>
    variance > 0 && means[feature]! ** 2 > 1e10 * variance;
  if (inputs.sparse && variances.some(isFarOut)) return Infinity;
  const unknowns = outputs * (counts.length + 1);
  if (unknowns > maxNewtonUnknowns) return Infinity;
  const entries = 1 + counts.reduce((sum, count) => sum + count) / rows;
  const pairs = (outputs * (outputs + 1)) / 2;
  const passCost = rows * outputs * (2 * entries + 25) + 1e6;
  return 1 + (rows * pairs * (entries ** 2 / 2 + 25) + unknowns ** 3 / 2) / passCost;
}

export function objectiveOf(problem: Problem, l2: number | undefined, hasIntercept: boolean): Objective {
  const { weight, means, variances, target } = problem;
  const squares = hasIntercept ? variances : variances.map((variance, at) => variance + means[at]! ** 2);
  const outputs = outputCount(target!.classes);
  return {
    l2,
    outputs,
    means: hasIntercept ? means : new Float64Array(means.length),
    units: squares.map((square) => (square === 0 ? 0 : 1 / Math.sqrt(maxCurvature * square + (l2 ?? 1 / weight)))),
    interceptUnit: hasIntercept ? 1 / Math.sqrt(maxCurvature) : 0,
    centers: centersOf(problem),
    newtonCost: newtonCostOf(problem, outputs),
  };
}

/** The point of a model in the columns' own units, as far as the objective can reach it. */
export function pointOf(
  objective: Objective,
  rows: readonly Float64Array[],
  intercepts: readonly number[],
): Float64Array {
  const { means, units, interceptUnit } = objective;
  const inUnits = (value: number, unit: number): number => (unit === 0 ? 0 : value / unit);
  return Float64Array.from([
    ...rows.flatMap((row) => Array.from(row, (coefficient, at) => inUnits(coefficient, units[at]!))),
    ...rows.map((row, output) => inUnits(intercepts[output]! + dot(row, means), interceptUnit)),
  ]);
}

/** The best model that ignores the features. `weights` are those of the classes. Its gradient is not known. */
export function priorOf(objective: Objective, weights: readonly number[]): Quality {
  const { units, interceptUnit } = objective;
  const weight = weights.reduce((sum, each) => sum + each);
  const logs = weights.map((each) => Math.log(interceptUnit === 0 ? 1 / weights.length : each / weight));
  const intercepts = priorOutputs(logs);
  const zeros = intercepts.map(() => new Float64Array(units.length));
  const loss = logs.reduce((sum, log, index) => sum - (log * weights[index]!) / weight, 0);
  const accuracy = (interceptUnit === 0 ? weights[0]! : Math.max(...weights)) / weight;
  return { point: pointOf(objective, zeros, intercepts), value: loss, loss, accuracy };
}

export function modelAt({ means, units, outputs, interceptUnit }: Objective, point: Float64Array): Model {
  return {
    means,
    coefficients: point.subarray(0, -outputs).map((value, index) => value * units[index % units.length]!),
    intercepts: point.subarray(-outputs).map((value) => value * interceptUnit),
  };
}

/** A model as it is saved, in the columns' own units. */
export function uncentered({ means, ...centered }: Model): { coefficients: number[][]; intercepts: number[] } {
  const coefficients = toRows(centered.coefficients, means.length);
  const intercepts = coefficients.map(
    (row, output) => centered.intercepts[output]! - dot(Float64Array.from(row), means),
  );
  return { coefficients, intercepts };
}

/** Evaluates the objective from the sums over all rows at `point`. */
export function evaluate(objective: Objective, point: Float64Array, sums: Sums): Quality & Sample {
  const { weight } = sums;
  const { l2 = 1 / weight, units, interceptUnit } = objective;
  const { coefficients } = modelAt(objective, point);
  const gradient = point.map((_, index) =>
    index < coefficients.length
      ? (sums.gradient[index]! / weight + l2 * coefficients[index]!) * units[index % units.length]!
      : (sums.interceptGradient[index - coefficients.length]! / weight) * interceptUnit,
  );
  const loss = sums.loss / weight;
  const value = loss + (l2 / 2) * dot(coefficients, coefficients);
  return { point, value, gradient, loss, accuracy: sums.correct / weight };
}

/** The lower triangle of the objective's second derivatives, as a square matrix, from sums that have a Hessian. */
export function hessianOf(objective: Objective, sums: Sums): Float64Array {
  const { l2 = 1 / sums.weight, outputs, means, centers, units, interceptUnit } = objective;
  const width = means.length;
  const read = hessianReader(sums.hessian!, width, centers.length);
  const shifts = shiftsOf(centers, means);
  const unknowns = Array.from({ length: outputs * (width + 1) }, (_, at) => {
    if (at >= outputs * width) return { output: at - outputs * width, feature: width, shift: 0, unit: interceptUnit };
    const feature = at % width;
    return { output: Math.floor(at / width), feature, shift: shifts[feature]!, unit: units[feature]! };
  });
  const hessian = new Float64Array(unknowns.length ** 2);
  unknowns.forEach(({ output: a, feature: i, shift, unit }, row) => {
    for (let column = 0; column <= row; column++) {
      const other = unknowns[column]!;
      const { output: b, feature: j } = other;
      const withJ = (feature: number): number => read(a, feature, b, j) + other.shift * read(a, feature, b, width);
      const penalty = row === column && i < width ? l2 : 0;
      // A softmax stays as it is when all intercepts rise alike. Curvature in that direction keeps a step out of it.
      const anchor = outputs > 1 && i === width && j === width ? 1 / outputs : 0;
      hessian[row * unknowns.length + column] =
        ((withJ(i) + shift * withJ(width)) / sums.weight + penalty) * unit * other.unit + anchor;
    }
  });
  return hessian;
}
