/** A class, in the type that all of its column's values share. */
export type Label = number | boolean | string;

/** What a model reads from a row. Its features are the numeric columns, then each level, then each sparse number. */
export interface Inputs {
  readonly numeric: readonly string[];
  /** Levels are in ascending order. */
  readonly categorical: readonly { readonly name: string; readonly levels: readonly string[] }[];
  /** LIBSVM feature numbers, ascending. A model that has these has no columns. */
  readonly sparse?: ArrayLike<number>;
}

/** A row's features by index, ascending. Those left out are 0. */
export interface Entries {
  readonly indices: number[];
  readonly values: number[];
}

export function featureCount({ numeric, categorical, sparse }: Inputs): number {
  return categorical.reduce((count, { levels }) => count + levels.length, numeric.length + (sparse?.length ?? 0));
}

export function featureNames({ numeric, categorical, sparse = [] }: Inputs): string[] {
  const levelNames = categorical.flatMap(({ name, levels }) => levels.map((level) => `${name}=${level}`));
  return [...numeric, ...levelNames, ...Array.from(sparse, String)];
}
