// The kernel for the QR factorisation.
import { Arena } from "./arena.js";

/** Dense rows that the kernel reads a block at a time, so that it needs no copy of them all. */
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
function blockStride({ rows, width }: RowSource): number {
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

/**
 * The R of the QR factorisation of `source`, as a square matrix stored by rows. With `above`, an earlier R, it is that
 * of the two stacked.
 */
export function triangleOf(source: RowSource, above?: Float64Array): Float64Array {
  const { rows, width } = source;
  const stride = blockStride(source);
  const arena = Arena.forScratch();
  const at = arena.borrow({ triangle: 8 * width * width, block: 8 * stride * width });
  const triangle = arena.doubles(at.triangle, width * width);
  const block = arena.doubles(at.block, stride * width);
  if (above) triangle.set(above);
  for (let first = 0; first < rows; first += stride) {
    source.fill(block.fill(0), stride, first, Math.min(stride, rows - first));
    arena.kernels.absorbRows(at.triangle, at.block, stride, width);
  }
  return triangle.slice();
}
