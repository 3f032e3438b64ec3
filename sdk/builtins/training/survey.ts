import { LockstepError } from "../../errors.js";
import { featureCount, featureNames, type Inputs } from "../../models/inputs.js";
import type { Columns } from "./columns.js";
import type { Dataset } from "./dataset.js";
import { findClasses, type Classes } from "./labels.js";
import { addMoments, columnMoments, emptyMoments, mergeMoments, sliceMoments, type Moments } from "./moments.js";

/** What some partitions hold. */
export interface Survey {
  readonly columns: Columns;
  readonly rows: number;
  readonly weight: number;
  /** The numeric columns, then the stored entries of each list of keys. */
  readonly features: readonly Moments[];
  readonly targets: Moments;
  readonly labels: Moments;
}

/** What the whole input holds. Means and variances are weighted. */
export interface Overview {
  readonly inputs: Inputs;
  readonly rows: number;
  readonly weight: number;
  readonly means: Float64Array;
  readonly variances: Float64Array;
  /** Where the goal is a number. */
  readonly target?: { readonly mean: number; readonly variance: number };
  /** Where the goal is a class. */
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
  let end = 0;
  return keys.map((group) => sliceMoments(all, group, (end += group.length) - group.length));
}

function labelMoments({ labels, weights }: Dataset): Moments {
  if (!labels) return emptyMoments([]);
  const texts = labels.values.toSorted();
  const moments = emptyMoments(texts);
  const ranks = labels.values.map((text) => texts.indexOf(text));
  labels.codes.forEach((code, row) => (moments.weights[ranks[code]!]! += weights?.[row] ?? 1));
  return moments;
}

export function surveyOf(dataset: Dataset): Survey {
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

export function mergeSurveys(a: Survey, b: Survey): Survey {
  return {
    columns: a.columns,
    rows: a.rows + b.rows,
    weight: a.weight + b.weight,
    features: a.features.map((moments, group) => mergeMoments(moments, b.features[group]!)),
    targets: mergeMoments(a.targets, b.targets),
    labels: mergeMoments(a.labels, b.labels),
  };
}

function inputsOf({ columns, features }: Survey): Inputs {
  if (columns.isSparse)
    return { numeric: [], categorical: [], sparse: Uint32Array.from(features[1]!.keys as number[]) };
  const categorical = columns.categorical.map((name, at) => ({ name, levels: features[at + 1]!.keys as string[] }));
  return { numeric: columns.numeric, categorical };
}

function checkFinite(variance: number, subject: () => string): number {
  if (Number.isFinite(variance)) return variance;
  throw new LockstepError("invalid", `${subject()} holds a value that is not finite, or is too large to square.`);
}

export function overviewOf(survey: Survey): Overview {
  const { rows, weight, targets, labels } = survey;
  if (rows === 0) throw new LockstepError("invalid", "The input has no rows to learn from.");
  if (weight === 0) throw new LockstepError("invalid", `Every weight in column "${survey.columns.weight}" is 0.`);
  const inputs = inputsOf(survey);
  const all = emptyMoments([], featureCount(inputs));
  if (all.means.length === 0) throw new LockstepError("invalid", "The input has labels but no features.");
  let index = 0;
  for (const { weights, means, squares } of survey.features) {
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
