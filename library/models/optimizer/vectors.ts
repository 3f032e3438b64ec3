// Arithmetic on vectors of doubles.

export function dot(a: Float64Array, b: Float64Array): number {
  let sum = 0;
  for (let index = 0; index < a.length; index++) sum += a[index]! * b[index]!;
  return sum;
}

/** Adds `factor` times `addend` to `sums`, in place. */
export function addScaled(sums: Float64Array, addend: Float64Array, factor = 1): Float64Array {
  for (let index = 0; index < sums.length; index++) sums[index]! += factor * addend[index]!;
  return sums;
}

/** The rows of a matrix, as plain arrays. */
export function toRows(matrix: Float64Array, width: number): number[][] {
  return Array.from({ length: matrix.length / width }, (_, row) => [
    ...matrix.subarray(row * width, (row + 1) * width),
  ]);
}
