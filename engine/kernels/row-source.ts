// Dense rows that a kernel reads a block at a time, so that it needs no copy of them all.

export interface RowSource {
  readonly rows: number;
  readonly width: number;
  /** Writes all values of `count` rows from `first` on into a block, laid out [column][row] with `stride` rows to a column. */
  fill(block: Float64Array, stride: number, first: number, count: number): void;
}

/**
 * The number of rows in a block: a multiple of 8 that keeps the block in the processor's cache, and its columns in
 * distinct cache sets.
 */
export function blockStride({ rows, width }: RowSource): number {
  const fitting = Math.floor(32_768 / 16 / Math.max(1, width));
  return Math.min(8 * Math.ceil(rows / 8), 16 * Math.min(fitting, 64) + 8);
}

/** A matrix stored by rows. */
export function matrixRows(matrix: Float64Array, width: number): RowSource {
  return {
    rows: matrix.length / width,
    width,
    fill(block, stride, first, count) {
      for (let row = 0, at = first * width; row < count; row++) {
        for (let column = 0; column < width; column++) block[column * stride + row] = matrix[at++]!;
      }
    },
  };
}
