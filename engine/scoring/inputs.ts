// The features that a model takes, and how a row of named values becomes those features.
import { inspect } from "node:util";
import { LockstepError } from "../../base/errors.js";
import { foldName } from "../../io/input/records/column-names.js";
import type { Row } from "../../io/input/records/partition.js";
import { Decimal } from "../../io/types/decimal.js";
import { numberLikeValue, scalarText } from "../../io/types/scalars.js";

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

export const unseenLevelRules = ["error", "ignore"] as const;

/** What to do with a level that training never met: refuse the row, or let the column add nothing. */
export type UnseenLevels = (typeof unseenLevelRules)[number];

export function unseenLevelError(column: string, level: string): LockstepError {
  const problem = `Column "${column}" holds ${JSON.stringify(level)}, which the model did not meet in training.`;
  return new LockstepError("invalid", `${problem} To score such rows without that column, set unseenLevels=ignore.`);
}

function cellOf(row: Row, column: string): unknown {
  const keys = Object.hasOwn(row, column)
    ? [column]
    : Object.keys(row).filter((key) => foldName(key) === foldName(column));
  const value = keys.length === 1 ? row[keys[0]!] : undefined;
  if (value !== undefined && value !== null) return value;
  throw new LockstepError("invalid", `The row has ${keys.length > 1 ? "several values" : "no value"} for "${column}".`);
}

function numberOf(value: unknown, column: string): number {
  const isDecimal = typeof value === "string" && /^\s*[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?\s*$/i.test(value);
  const isNumber = isDecimal || typeof value === "number" || typeof value === "bigint" || value instanceof Decimal;
  const number = isNumber ? Number(value) : numberLikeValue(typeof value === "string" ? value.trim() : value);
  if (number !== undefined && Number.isFinite(number)) return number;
  throw new LockstepError("invalid", `The row's "${column}" is ${inspect(value)}, which is not a finite number.`);
}

function textOf(value: unknown, column: string): string {
  const text = scalarText(value);
  if (text !== undefined) return text;
  throw new LockstepError("invalid", `The row's "${column}" is ${inspect(value)}, where a single value is needed.`);
}

function sparseReader(numbers: ArrayLike<number>): (row: Row) => Entries {
  const indexOf = new Map(Array.from(numbers, (number, index) => [number, index]));
  return (row) => {
    const entries = Object.entries(row).flatMap(([key, value]) => {
      if (!/^\d+$/.test(key)) {
        throw new LockstepError("invalid", `The model was trained on LIBSVM, and "${key}" is not a feature number.`);
      }
      const index = indexOf.get(Number(key));
      return index === undefined ? [] : [{ index, value: numberOf(value, key) }];
    });
    entries.sort((a, b) => a.index - b.index);
    return { indices: entries.map(({ index }) => index), values: entries.map(({ value }) => value) };
  };
}

/** Turns an object keyed by column name, or by LIBSVM feature number, into a model's features. */
export function rowReader({ numeric, categorical, sparse }: Inputs, unseenLevels: UnseenLevels): (row: Row) => Entries {
  if (sparse) return sparseReader(sparse);
  let next = numeric.length;
  const lookups = categorical.map(({ name, levels }) => ({
    name,
    indexOf: new Map(levels.map((level) => [level, next++])),
  }));
  return (row) => {
    const indices = numeric.map((_, index) => index);
    const values = numeric.map((column) => numberOf(cellOf(row, column), column));
    for (const { name, indexOf } of lookups) {
      const level = textOf(cellOf(row, name), name);
      const index = indexOf.get(level);
      if (index === undefined && unseenLevels !== "ignore") throw unseenLevelError(name, level);
      if (index === undefined) continue;
      indices.push(index);
      values.push(1);
    }
    return { indices, values };
  };
}
