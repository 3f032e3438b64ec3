// Which columns matter to a model.
import { columnCount, columnNames, columnsOfFeatures, type Inputs } from "../../../engine/scoring/inputs.js";
import type { Problem } from "../dataset/problem.js";

export interface Importance {
  readonly column: string;
  readonly share: number;
}

const maxSparseFeatures = 1_000;

/**
 * The shares of an amount for each column, the greatest first. Of LIBSVM's many features it lists the first that have
 * any.
 */
export function sharesOf(amounts: Float64Array, inputs: Inputs): Importance[] {
  const total = amounts.reduce((sum, amount) => sum + amount, 0);
  const least = inputs.sparse ? Math.max(Number.MIN_VALUE, amounts.toSorted().at(-maxSparseFeatures) ?? 0) : 0;
  const listed = [...amounts.keys()].filter((at) => amounts[at]! >= least).sort((a, b) => amounts[b]! - amounts[a]!);
  const names = inputs.sparse ?? columnNames(inputs);
  return listed
    .slice(0, inputs.sparse ? maxSparseFeatures : Infinity)
    .map((at) => ({ column: String(names[at]), share: total > 0 ? amounts[at]! / total : 0 }));
}

/**
 * For each column, the standard deviation over the rows of what it adds to a model's outputs. Each of `slopes` is the
 * derivative of one output by the features, and their variances are summed.
 */
export function spreadsOf(slopes: Iterable<ArrayLike<number>>, { inputs, means, variances }: Problem): Float64Array {
  const columns = columnsOfFeatures(inputs);
  const levelsStart = inputs.sparse ? Infinity : inputs.numeric.length;
  const totals = new Float64Array(columnCount(inputs));
  for (const slope of slopes) {
    // A level's mean is its share of the rows, and a column's levels exclude each other.
    const centers = new Float64Array(totals.length);
    for (let at = levelsStart; at < columns.length; at++) centers[columns[at]!]! += means[at]! * slope[at]!;
    columns.forEach((column, at) => {
      totals[column]! += (at < levelsStart ? variances[at]! : means[at]!) * (slope[at]! - centers[column]!) ** 2;
    });
  }
  return totals.map(Math.sqrt);
}
