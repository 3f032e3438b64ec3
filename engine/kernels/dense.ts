// Kernels on dense matrices: products, nearest centers, and the QR factorisation.
import { Arena } from "./arena.js";

/** Dense rows that a kernel reads a block at a time, so that it needs no copy of them all. */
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

/** A product of an m x k and a k x n matrix. All are stored by rows; a transposed one is stored as its transpose. */
interface Product {
  readonly m: number;
  readonly k: number;
  readonly n: number;
  readonly transpose?: "a" | "b";
}

/** Adds `a` times `b` to `sums`, with the bits of a plain loop. */
export function addProduct(sums: Float64Array, a: Float64Array, b: Float64Array, product: Product): void {
  const { m, k, n, transpose } = product;
  const arena = Arena.forScratch();
  const at = arena.borrow({ a: 8 * m * k, b: 8 * k * n, sums: 8 * m * n });
  const right = arena.doubles(at.b, k * n);
  const result = arena.doubles(at.sums, m * n);
  arena.doubles(at.a, m * k).set(a);
  result.set(sums);
  if (transpose === "b") {
    for (let j = 0; j < n; j++) for (let p = 0; p < k; p++) right[p * n + j] = b[j * k + p]!;
  } else {
    right.set(b);
  }
  const [rowStep, columnStep] = transpose === "a" ? [1, m] : [k, 1];
  arena.kernels.multiply(at.a, rowStep, columnStep, at.b, at.sums, m, k, n);
  sums.set(result);
}

interface Assignment {
  /** Each point's nearest center; the first, in a tie. */
  readonly choices: Uint32Array;
  /** The squared distance to it. */
  readonly distances: Float64Array;
  /** For each center, the sum of its points less itself, laid out like the centers. */
  readonly offsets: Float64Array;
}

/** Finds the nearest of `centers`, which are laid out [center][column], for each point. */
export function assignToNearest(points: RowSource, centers: Float64Array): Assignment {
  const { rows, width } = points;
  const stride = blockStride(points);
  const arena = Arena.forScratch();
  const at = arena.borrow({
    block: 8 * stride * width,
    centers: centers.byteLength,
    offsets: centers.byteLength,
    choices: 8 * stride,
    distances: 8 * stride,
  });
  arena.doubles(at.centers, centers.length).set(centers);
  const block = arena.doubles(at.block, stride * width);
  const choices = new Uint32Array(rows);
  const distances = new Float64Array(rows);
  for (let first = 0; first < rows; first += stride) {
    const count = Math.min(stride, rows - first);
    points.fill(block, stride, first, count);
    arena.kernels.nearest(at.block, stride, width, at.centers, centers.length / width, at.choices, at.distances);
    arena.kernels.addOffsets(at.block, stride, count, width, at.centers, at.choices, at.offsets);
    choices.set(arena.doubles(at.choices, count), first);
    distances.set(arena.doubles(at.distances, count), first);
  }
  return { choices, distances, offsets: arena.doubles(at.offsets, centers.length).slice() };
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
