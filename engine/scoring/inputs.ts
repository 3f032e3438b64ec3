// What a model reads from a row, and the features that this becomes.
import type { DateOrder } from "../../io/types/dates.js";

/** A class, in the type that all of its column's values share. */
export type Label = number | boolean | string;

export interface CategoricalInput {
  readonly name: string;
  /** The empty text is the level of a blank. */
  readonly levels: readonly string[];
  /** The level that stands in for a blank. */
  readonly fill?: string;
}

/** A model's features are the numeric columns, then each level, then each sparse number. */
export interface Inputs {
  readonly numeric: readonly string[];
  readonly categorical: readonly CategoricalInput[];
  /** LIBSVM feature numbers, ascending. A model that has these has no columns. */
  readonly sparse?: readonly number[];
  /** What stands in for a blank in each numeric column. Without it, only trees take a blank. */
  readonly fills?: readonly number[];
  /** The least and the greatest value that training met, of each numeric column or sparse number. */
  readonly ranges?: { readonly least: readonly number[]; readonly greatest: readonly number[] };
  /** The words that mean a blank, in any letter case. A model of format 1 does not say. */
  readonly missingValues?: readonly string[];
  /** How the table that was trained on wrote dates such as 01/02/2024, if it had any. */
  readonly dateOrder?: DateOrder;
  /** The columns in which blanks are expected, and which a row may therefore leave out. */
  readonly optional?: readonly string[];
}

/**
 * One row's features: the first `count` of `indices`, ascending, and their `values`. Those left out are 0. A blank that
 * has no fill is NaN in a numeric column, and has no entry in a categorical one. Readers reuse one for all their rows.
 */
export interface Entries {
  count: number;
  readonly indices: Int32Array;
  readonly values: Float64Array;
}

/** Room for any row, with the indices of the numeric columns in place. */
export function emptyEntries(inputs: Inputs): Entries {
  const capacity = columnCount(inputs);
  return { count: 0, indices: new Int32Array(capacity).map((_, at) => at), values: new Float64Array(capacity) };
}

export function featureCount({ numeric, categorical, sparse }: Inputs): number {
  return categorical.reduce((count, { levels }) => count + levels.length, numeric.length + (sparse?.length ?? 0));
}

export function featureNames({ numeric, categorical, sparse = [] }: Inputs): string[] {
  const levelNames = categorical.flatMap(({ name, levels }) => levels.map((level) => `${name}=${level}`));
  return [...numeric, ...levelNames, ...sparse.map(String)];
}

/** A model's columns are the numeric ones, then the categorical ones, then each sparse number. */
export function columnNames({ numeric, categorical, sparse = [] }: Inputs): string[] {
  return [...numeric, ...categorical.map(({ name }) => name), ...sparse.map(String)];
}

export function columnCount({ numeric, categorical, sparse }: Inputs): number {
  return numeric.length + categorical.length + (sparse?.length ?? 0);
}

/** The index of each categorical column's first feature. */
export function firstLevels({ numeric, categorical }: Inputs): number[] {
  let next = numeric.length;
  return categorical.map(({ levels }) => {
    const first = next;
    next += levels.length;
    return first;
  });
}

/** For each feature, the index of its column. */
export function columnsOfFeatures(inputs: Inputs): Int32Array {
  const columns = new Int32Array(featureCount(inputs)).map((_, feature) => feature);
  firstLevels(inputs).forEach((first, at) => columns.fill(inputs.numeric.length + at, first));
  return columns;
}
