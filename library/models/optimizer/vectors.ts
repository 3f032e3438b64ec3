// Vectors of numbers: cutting them up, and searches in them.

/** The rows of a matrix, as plain arrays. */
export function toRows(matrix: Float64Array, width: number): number[][] {
  return Array.from({ length: matrix.length / width }, (_, row) => [
    ...matrix.subarray(row * width, (row + 1) * width),
  ]);
}

/** The distinct values, ascending. */
export function distinctOf<Values extends Float64Array | Uint32Array>(values: Values): Values {
  const sorted = values.toSorted();
  let count = 0;
  for (let at = 0; at < sorted.length; at++)
    if (at === 0 || sorted[at] !== sorted[count - 1]) sorted[count++] = sorted[at]!;
  return sorted.slice(0, count) as Values;
}

/** Where ranges of these lengths start when they lie end to end, and where the last one ends. */
export function boundsOf(lengths: readonly number[]): number[] {
  const bounds = [0];
  for (const length of lengths) bounds.push(bounds.at(-1)! + length);
  return bounds;
}
