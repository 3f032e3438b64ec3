// Least squares on the R factor of a QR factorisation: back substitution, ridge penalties, and finding collinear
// columns.
import { matrixRows, triangleOf } from "../../../engine/kernels/qr.js";

/** The R of a QR factorisation, stored by rows. Its last column is the right-hand side. */
export interface Triangle {
  readonly values: Float64Array;
  readonly size: number;
}

/** A column that is, to within rounding, a combination of earlier ones. */
export interface Dependency {
  readonly column: number;
  readonly on: number[];
}

/** A column with less than this share of its length outside the span of the others has no meaningful coefficient. */
const minIndependence = 1e-10;
const minContribution = 1e-6;

/** The combination of the columns before `column` that comes nearest to it. */
export function project({ values, size }: Triangle, column: number): Float64Array {
  const factors = new Float64Array(column);
  for (let row = column - 1; row >= 0; row--) {
    let rest = values[row * size + column]!;
    for (let later = row + 1; later < column; later++) rest -= values[row * size + later]! * factors[later]!;
    factors[row] = rest / values[row * size + row]!;
  }
  return factors;
}

/** The squared distance from the last column to a combination of the others. */
export function squaredResidual({ values, size }: Triangle, factors: Float64Array): number {
  let sum = 0;
  for (let at = 0; at < values.length; at += size) {
    sum += factors.reduce((rest, factor, column) => rest - factor * values[at + column]!, values[at + size - 1]!) ** 2;
  }
  return sum;
}

/** Adds, for each column, a row that is 0 but for that column's entry in `diagonal`. */
export function withDiagonal({ values, size }: Triangle, diagonal: Float64Array): Triangle {
  const rows = new Float64Array(values.length);
  for (const [column, value] of diagonal.entries()) rows[column * size + column] = value;
  return { values: triangleOf(matrixRows(rows, size), values), size };
}

function lengthOf({ values, size }: Triangle, column: number): number {
  let squares = 0;
  for (let row = 0; row <= column; row++) squares += values[row * size + column]! ** 2;
  return Math.sqrt(squares);
}

export function without({ values, size }: Triangle, column: number): Triangle {
  const rows = values.filter((_, at) => at % size !== column);
  return { values: triangleOf(matrixRows(rows, size - 1)), size: size - 1 };
}

/**
 * Finds the columns that depend on earlier ones. Each gets a penalty of its own, which makes its coefficient 0 and
 * leaves the fit as it is. `noise` is, for each column, the length of the rounding error in its data.
 */
export function pinDependencies(
  whole: Triangle,
  noise: ArrayLike<number>,
): { triangle: Triangle; dependencies: Dependency[] } {
  const { size } = whole;
  const dependencies: Dependency[] = [];
  const lengths = Array.from({ length: size - 1 }, (_, column) => lengthOf(whole, column));
  let triangle = whole;
  for (const [column, length] of lengths.entries()) {
    const factors = project(triangle, column);
    const rounding = factors.reduce((sum, factor, other) => sum + Math.abs(factor) * noise[other]!, 0);
    const outside = Math.abs(triangle.values[column * size + column]!);
    if (outside > minIndependence * length + rounding + noise[column]!) continue;
    const on = [...factors.keys()].filter(
      (other) => Math.abs(factors[other]!) * lengths[other]! > minContribution * length,
    );
    dependencies.push({ column, on });
    const penalty = new Float64Array(size).fill(length + noise[column]! || 1, column, column + 1);
    triangle = { values: triangleOf(matrixRows(penalty, size), triangle.values), size };
  }
  return { triangle, dependencies };
}
