// Kernels on a column of numbers in which NaN is a blank.
import { Arena } from "./arena.js";
import type { Floats } from "./matrix.js";

/** Of the values that are not blank. */
export interface ColumnSummary {
  readonly count: number;
  readonly least: number;
  readonly greatest: number;
  readonly weight: number;
  readonly mean: number;
  /** The weighted sum of their squared distances from the mean. */
  readonly squares: number;
}

/** The bytes of a column as doubles, which the kernels take in pairs. */
const pairedBytes = ({ length }: Floats): number => 16 * Math.ceil(length / 2);

function copyColumn(column: Floats, arena: Arena, address: number, padding: number): void {
  arena
    .doubles(address, pairedBytes(column) / 8)
    .fill(padding, column.length)
    .set(column);
}

/** Sums count from one of the values, so a large offset costs no precision, and a constant column has no spread. */
export function summarizeColumn(column: Floats, weights: Float64Array | undefined): ColumnSummary {
  const arena = Arena.forScratch();
  const bytes = pairedBytes(column);
  const at = arena.borrow({ column: bytes, weights: weights ? bytes : 0, totals: 40 }, false);
  copyColumn(column, arena, at.column, NaN);
  if (weights) copyColumn(weights, arena, at.weights, 0);
  const origin = column.find((value, row) => !Number.isNaN(value) && weights?.[row] !== 0) ?? 0;
  const weightsAt = weights ? at.weights : 0;
  arena.kernels.sumColumn(at.column, weightsAt, bytes, origin, at.totals);
  const totals = arena.doubles(at.totals, 5);
  const weight = totals[3]!;
  const mean = origin + totals[4]! / weight;
  const squares = arena.kernels.sumSquares(at.column, weightsAt, bytes, mean);
  return { count: totals[0]!, least: totals[1]!, greatest: totals[2]!, weight, mean, squares };
}

/**
 * A column as 32-bit floats, in the first half of its own memory. Unless it `mayRound`, a column with a value that
 * those cannot hold exactly stays as it is.
 */
export function narrowed(column: Floats, mayRound: boolean): Floats {
  if (column instanceof Float32Array) return column;
  const arena = Arena.forScratch();
  const bytes = pairedBytes(column);
  const at = arena.borrow({ column: bytes, floats: bytes / 2 }, false);
  copyColumn(column, arena, at.column, NaN);
  const isExact = arena.kernels.narrowColumn(at.column, bytes, at.floats) === 1;
  if (!isExact && !mayRound) return column;
  const floats = new Float32Array(column.buffer, column.byteOffset, column.length);
  floats.set(arena.floats(at.floats, column.length));
  return floats;
}
