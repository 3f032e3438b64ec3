// Turns an object that a user's program passes into a model's features.
import { LockstepError } from "../../base/errors.js";
import { quote } from "../../base/wording.js";
import { foldName } from "../../io/input/records/column-names.js";
import type { Row } from "../../io/input/records/partition.js";
import type { DateOrder } from "../../io/types/dates.js";
import { scalarText } from "../../io/types/scalars.js";
import { emptyEntries, firstLevels, type Entries, type Inputs } from "./inputs.js";
import type { SavedModel } from "./model-file.js";
import { levelFinder, numberIn, unseenLevelError, type UnseenLevels } from "./spellings.js";

function refuse(message: string): never {
  throw new LockstepError("invalid", message);
}

function shown(value: unknown): string {
  return typeof value === "string" ? quote(value) : (scalarText(value) ?? "a list or an object");
}

function numberOf(value: unknown, column: string, order?: DateOrder): number {
  const text = scalarText(value);
  const number = text === undefined ? undefined : numberIn(text.trim(), order);
  return number ?? refuse(`The row's ${quote(column)} is ${shown(value)}, which is not a finite number.`);
}

function textOf(value: unknown, column: string): string {
  return scalarText(value) ?? refuse(`The row's ${quote(column)} is ${shown(value)}, where a single value is needed.`);
}

function sparseReader(inputs: Inputs): (row: Row) => Entries {
  const indexOf = new Map(inputs.sparse!.map((number, index) => [number, index]));
  const entries = emptyEntries(inputs);
  return (row) => {
    const found = new Map<number, number>();
    for (const [key, value] of Object.entries(row)) {
      if (!/^\d+$/.test(key)) refuse(`The model was trained on LIBSVM, and ${quote(key)} is not a feature number.`);
      const index = indexOf.get(Number(key));
      if (index !== undefined) found.set(index, numberOf(value, key));
    }
    entries.count = 0;
    for (const index of Int32Array.from(found.keys()).sort()) {
      entries.indices[entries.count] = index;
      entries.values[entries.count++] = found.get(index)!;
    }
    return entries;
  };
}

/**
 * Returns a function that gives a row's value in a column, or undefined for a blank. A key that is absent is more
 * likely misspelt than blank, unless the model expects blanks there.
 */
function cellReader({ missingValues, optional = [] }: Inputs): (row: Row, column: string) => unknown {
  const words = new Set(missingValues && ["", ...missingValues.map((word) => word.toLowerCase())]);
  const mayBeAbsent = new Set(optional);
  return (row, column) => {
    const keys = Object.hasOwn(row, column)
      ? [column]
      : Object.keys(row).filter((key) => foldName(key) === foldName(column));
    if (keys.length > 1) refuse(`The row has several values for ${quote(column)}.`);
    const value = keys.length === 1 ? (row[keys[0]!] ?? undefined) : undefined;
    if (missingValues === undefined) return value ?? refuse(`The row has no value for ${quote(column)}.`);
    if (keys.length === 0 && !mayBeAbsent.has(column)) {
      refuse(`The row has no value for ${quote(column)}. If it is blank, pass null.`);
    }
    const isBlank = typeof value === "string" ? words.has(value.trim().toLowerCase()) : Number.isNaN(value);
    return isBlank ? undefined : value;
  };
}

/**
 * Returns a function that writes a row's value in each of `columns` to its place in `values`, or NaN where that is no
 * number. It is the fast path, and the cells that it does not leave finite get a closer look.
 */
export type NumberCopier = (columns: readonly string[], values: Float64Array) => (row: Row) => void;

export const plainCopier: NumberCopier = (columns, values) => (row) => {
  for (let at = 0; at < columns.length; at++) {
    const value = row[columns[at]!];
    values[at] = typeof value === "number" ? value : NaN;
  }
};

/** The row is keyed by column name, or by LIBSVM feature number. The entries are valid until the next call. */
export function rowReader(
  { inputs }: SavedModel,
  unseenLevels: UnseenLevels,
  numberCopier: NumberCopier,
): (row: Row) => Entries {
  if (inputs.sparse) return sparseReader(inputs);
  const { numeric, fills } = inputs;
  const cellOf = cellReader(inputs);
  const firsts = firstLevels(inputs);
  const lookups = inputs.categorical.map((column, at) => ({
    ...column,
    first: firsts[at]!,
    find: levelFinder(column.levels),
  }));
  const entries = emptyEntries(inputs);
  const { indices, values } = entries;
  const copyNumbers = numberCopier(numeric, values);

  function readNumber(row: Row, at: number): number {
    const cell = cellOf(row, numeric[at]!);
    return cell === undefined ? (fills?.[at] ?? NaN) : numberOf(cell, numeric[at]!, inputs.dateOrder);
  }

  return (row) => {
    copyNumbers(row);
    let count = 0;
    for (; count < numeric.length; count++) if (!Number.isFinite(values[count])) values[count] = readNumber(row, count);
    for (const { name, fill, first, find } of lookups) {
      const cell = cellOf(row, name);
      const text = cell === undefined ? fill : textOf(cell, name);
      if (text === undefined) continue;
      const level = find(text);
      if (level < 0 && unseenLevels === "error") throw unseenLevelError(name, text);
      if (level < 0) continue;
      indices[count] = first + level;
      values[count++] = 1;
    }
    entries.count = count;
    return entries;
  };
}
