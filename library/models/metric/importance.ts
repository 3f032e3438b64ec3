// Which columns matter to a model.
import { columnCount, columnNames, columnsOfFeatures, type Inputs } from "../../../engine/scoring/inputs.js";
import type { Problem } from "../dataset/problem.js";

export interface Importance {
  readonly column: string;
  readonly share: number;
}

/** The shares of an amount for each column, the greatest first. Of LIBSVM's many features it lists those that have any. */
export function sharesOf(amounts: Float64Array, inputs: Inputs): Importance[] {
  const total = amounts.reduce((sum, amount) => sum + amount, 0);
  const all = columnNames(inputs).map((column, at) => ({ column, share: total > 0 ? amounts[at]! / total : 0 }));
  return all.filter(({ share }) => share > 0 || !inputs.sparse).sort((a, b) => b.share - a.share);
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
