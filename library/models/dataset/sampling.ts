// Samples of rows that no division of the input can change: whether a row is in one follows from the job's seed and the
// row's number in the whole input.
import { scramble } from "../../../engine/runtime/random.js";
import type { Numbers } from "./blanks.js";

/** Where a batch's rows lie in the input. */
export interface RowNumbers {
  /** A 32-bit number that follows from the job's seed. */
  readonly salt: number;
  readonly firstRow: number;
}

/** A quantile is exact for up to this many values, and beyond that comes from a sample of about as many. */
export const sampleSize = 2 ** 16;

/** A number in [0, 1) for each safe integer. */
export const chanceOf = (key: number, salt: number): number =>
  (scramble(scramble(key ^ salt) + Math.floor(key / 2 ** 32)) >>> 0) / 2 ** 32;

/** A sample of a `share` takes the rows whose chance is below it. */
export function chancesOf(rows: number, { salt, firstRow }: RowNumbers): Float64Array {
  const chances = new Float64Array(rows);
  for (let row = 0; row < rows; row++) chances[row] = chanceOf(firstRow + row, ~salt);
  return chances;
}

/** A sample of the values that are not blank. */
export function sampleOf(column: Numbers, chances: Float64Array, share: number): Float64Array {
  const picked: number[] = [];
  for (let row = 0; row < column.length; row++) {
    if (chances[row]! < share && !Number.isNaN(column[row])) picked.push(column[row]!);
  }
  return Float64Array.from(picked);
}

export function medianOf(sample: Float64Array): number {
  const sorted = sample.toSorted();
  return sorted.length === 0 ? 0 : sorted[(sorted.length - 1) >> 1]! / 2 + sorted[sorted.length >> 1]! / 2;
}
