// The statistics that superstep 0 of a training job gathers: which features and classes there are, and their weighted
// means and variances.
import { LockstepError } from "../../../base/errors.js";
import { featureCount, featureNames, type Inputs } from "../../../engine/scoring/inputs.js";
import { findClasses, type Classes, type Columns, type Dataset, type Key } from "./dataset.js";

/** For each key, ascending: the weight of its values, their mean, and their weighted squared distance from it. */
interface Moments {
  readonly keys: readonly Key[];
  readonly weights: Float64Array;
  readonly means: Float64Array;
  readonly squares: Float64Array;
}

function emptyMoments(keys: readonly Key[], capacity = keys.length): Moments {
  return {
    keys,
    weights: new Float64Array(capacity),
    means: new Float64Array(capacity),
    squares: new Float64Array(capacity),
  };
}

/**
 * Adds a group of values to one key's moments, by the update of Chan, Golub and LeVeque, in which equal values add no
 * variance.
 */
function addMoments(to: Moments, index: number, weight: number, mean: number, squares: number): void {
  if (weight === 0) return;
  const before = to.weights[index]!;
  const share = weight / (before + weight);
  const gap = mean - to.means[index]!;
  to.weights[index] = before + weight;
  to.means[index]! += gap * share;
  to.squares[index]! += squares + gap * before * share * gap;
}

/** The moments of whole columns, keyed by position. */
function columnMoments(columns: readonly Float64Array[], weights: Float64Array | undefined): Moments {
  const moments = emptyMoments(columns.map((_, index) => index));
  const total = weights?.reduce((sum, weight) => sum + weight, 0);
  const firstCounted = weights?.findIndex((weight) => weight > 0) ?? 0;
  columns.forEach((column, index) => {
    const origin = column[firstCounted]!;
    let sum = 0;
    let squares = 0;
    for (let row = 0; row < column.length; row++) sum += (weights ? weights[row]! : 1) * (column[row]! - origin);
    const mean = origin + sum / (total ?? column.length);
    for (let row = 0; row < column.length; row++) {
      const gap = column[row]! - mean;
      squares += (weights ? weights[row]! : 1) * gap * gap;
    }
    addMoments(moments, index, total ?? column.length, mean, squares);
  });
  return moments;
}

function mergeMoments(a: Moments, b: Moments): Moments {
  const keys: Key[] = [];
  const merged = emptyMoments(keys, a.keys.length + b.keys.length);
  const take = (from: Moments, at: number): void =>
    addMoments(merged, keys.length, from.weights[at]!, from.means[at]!, from.squares[at]!);
  let i = 0;
  let j = 0;
  while (i < a.keys.length || j < b.keys.length) {
    const left = a.keys[i];
    const right = b.keys[j];
    const key = right === undefined || (left !== undefined && left < right) ? left! : right;
    if (left === key) take(a, i++);
    if (right === key) take(b, j++);
    keys.push(key);
  }
  return sliceMoments(merged, keys, 0);
}

/** The moments of `keys`, which start at `first`. */
function sliceMoments({ weights, means, squares }: Moments, keys: readonly Key[], first: number): Moments {
  const cut = (values: Float64Array): Float64Array => values.slice(first, first + keys.length);
  return { keys, weights: cut(weights), means: cut(means), squares: cut(squares) };
}

/** The statistics of some partitions, in a form that can be merged. */
export interface PartialStatistics {
  readonly columns: Columns;
  readonly rows: number;
  readonly weight: number;
  /** The numeric columns, then the stored entries of each list of keys. */
  readonly features: readonly Moments[];
  readonly targets: Moments;
  readonly labels: Moments;
}

/** The statistics of the whole input. Means and variances are weighted. */
export interface Statistics {
  readonly inputs: Inputs;
  readonly rows: number;
  readonly weight: number;
  readonly means: Float64Array;
  readonly variances: Float64Array;
  /** Present if the label is a number. */
  readonly target?: { readonly mean: number; readonly variance: number };
  /** Present if the label is a class. */
  readonly classes?: Classes;
}

function sparseMoments({ rows, sparse, keys, weights }: Dataset): Moments[] {
  if (!sparse) return [];
  const all = emptyMoments([], sparse.width);
  for (let row = 0; row < rows; row++) {
    for (let entry = sparse.offsets[row]!; entry < sparse.offsets[row + 1]!; entry++) {
      addMoments(all, sparse.indices[entry]!, weights?.[row] ?? 1, sparse.values[entry]!, 0);
    }
  }
  let first = 0;
  return keys.map((group) => {
    const moments = sliceMoments(all, group, first);
    first += group.length;
    return moments;
  });
}

function labelMoments({ labels, weights }: Dataset): Moments {
  if (!labels) return emptyMoments([]);
  const texts = labels.values.toSorted();
  const moments = emptyMoments(texts);
  const ranks = labels.values.map((text) => texts.indexOf(text));
  labels.codes.forEach((code, row) => {
    moments.weights[ranks[code]!]! += weights?.[row] ?? 1;
  });
  return moments;
}

export function statisticsOf(dataset: Dataset): PartialStatistics {
  const { columns, rows, numbers, targets, weights } = dataset;
  return {
    columns,
    rows,
    weight: weights?.reduce((sum, weight) => sum + weight, 0) ?? rows,
    features: [columnMoments(numbers, weights), ...sparseMoments(dataset)],
    targets: columnMoments(targets ? [targets] : [], weights),
    labels: labelMoments(dataset),
  };
}

export function mergeStatistics(a: PartialStatistics, b: PartialStatistics): PartialStatistics {
  return {
    columns: a.columns,
    rows: a.rows + b.rows,
    weight: a.weight + b.weight,
    features: a.features.map((moments, group) => mergeMoments(moments, b.features[group]!)),
    targets: mergeMoments(a.targets, b.targets),
    labels: mergeMoments(a.labels, b.labels),
  };
}

function inputsOf({ columns, features }: PartialStatistics): Inputs {
  if (columns.isSparse)
    return { numeric: [], categorical: [], sparse: Uint32Array.from(features[1]!.keys as number[]) };
  const categorical = columns.categorical.map((name, at) => ({ name, levels: features[at + 1]!.keys as string[] }));
  return { numeric: columns.numeric, categorical };
}

function checkFinite(variance: number, subject: () => string): number {
  if (Number.isFinite(variance)) return variance;
  throw new LockstepError("invalid", `${subject()} holds a value that is not finite, or is too large to square.`);
}

export function finishStatistics(partial: PartialStatistics): Statistics {
  const { rows, weight, targets, labels } = partial;
  if (rows === 0) throw new LockstepError("invalid", "The input has no rows to learn from.");
  if (weight === 0) throw new LockstepError("invalid", `Every weight in column "${partial.columns.weight}" is 0.`);
  const inputs = inputsOf(partial);
  const all = emptyMoments([], featureCount(inputs));
  if (all.means.length === 0) throw new LockstepError("invalid", "The input has labels but no features.");
  let index = 0;
  for (const { weights, means, squares } of partial.features) {
    for (let at = 0; at < weights.length; at++, index++) {
      addMoments(all, index, weights[at]!, means[at]!, squares[at]!);
      // The rows that do not store a sparse feature have 0 there.
      addMoments(all, index, Math.max(0, weight - weights[at]!), 0, 0);
    }
  }
  const variances = all.squares.map((sum, at) =>
    checkFinite(sum / weight, () => `Feature "${featureNames(inputs)[at]}"`),
  );
  const [mean] = targets.means;
  const target =
    mean === undefined ? undefined : { mean, variance: checkFinite(targets.squares[0]! / weight, () => "The label") };
  const classes = labels.keys.length > 0 ? findClasses(labels.keys as string[], labels.weights) : undefined;
  return { inputs, rows, weight, means: all.means, variances, target, classes };
}
