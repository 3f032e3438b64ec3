// The second derivatives of a linear model's log loss, a tile of eight rows at a time.
import { plusProduct, sumOfLanes } from "./lanes";

/** For each row of a tile, the second derivative of its weighted loss by two of its scores. */
const CURVATURES = memory.data(64, 16);

function addDouble(address: usize, value: f64): void {
  store<f64>(address, load<f64>(address) + value);
}

/** Adds each row's dense features times themselves, and times its curvature, to the lower triangle of `matrix`. */
function addDenseProducts(tile: usize, columns: usize, size: usize, matrix: usize): void {
  for (let column: usize = 0; column < columns; column++) {
    const own = tile + (column << 6);
    const factor0 = f64x2.mul(v128.load(own), v128.load(CURVATURES));
    const factor1 = f64x2.mul(v128.load(own, 16), v128.load(CURVATURES, 16));
    const factor2 = f64x2.mul(v128.load(own, 32), v128.load(CURVATURES, 32));
    const factor3 = f64x2.mul(v128.load(own, 48), v128.load(CURVATURES, 48));
    for (let other = tile, sum = matrix + ((column * size) << 3); other <= own; other += 64, sum += 8) {
      const first = plusProduct(f64x2.mul(v128.load(other), factor0), v128.load(other, 16), factor1);
      const second = plusProduct(f64x2.mul(v128.load(other, 32), factor2), v128.load(other, 48), factor3);
      addDouble(sum, sumOfLanes(f64x2.add(first, second)));
    }
  }
}

/** The same for each sparse entry, with the dense features and the row's other entries. */
function addSparseProducts(
  tile: usize,
  columns: usize,
  bounds: usize,
  indices: usize,
  values: usize,
  size: usize,
  matrix: usize,
): void {
  for (let row: usize = 0; row < 8; row++) {
    const first = load<usize>(bounds + (row << 2));
    for (let entry = first, end = load<usize>(bounds + (row << 2), 4); entry < end; entry++) {
      const factor = load<f64>(CURVATURES + (row << 3)) * load<f64>(values + (entry << 3));
      const sums = matrix + (((columns + load<usize>(indices + (entry << 2))) * size) << 3);
      for (let column: usize = 0; column < columns; column++) {
        addDouble(sums + (column << 3), factor * load<f64>(tile + (column << 6) + (row << 3)));
      }
      for (let other = first; other <= entry; other++) {
        const column = columns + load<usize>(indices + (other << 2));
        addDouble(sums + (column << 3), factor * load<f64>(values + (other << 3)));
      }
    }
  }
}

/** The probability of a class, which follows from the derivative of the loss. */
function probabilityOf(residuals: usize, row: usize, isOwn: bool, weight: f64): f64 {
  return load<f64>(residuals + (row << 3)) / weight + (isOwn ? 1 : 0);
}

/**
 * Adds a tile to `hessian`, which has a square matrix of `size` for each pair of outputs (a, b) with b up to a. A
 * matrix's rows are the `columns` dense features, and then the sparse ones. Of two entries that mirror each other, either
 * may get a product, so the caller adds them up. `residuals` are the first derivatives, laid out [output][row].
 */
export function addHessian(
  tile: usize,
  columns: usize,
  bounds: usize,
  indices: usize,
  values: usize,
  size: usize,
  outputs: usize,
  residuals: usize,
  codes: usize,
  weights: usize,
  hessian: usize,
): void {
  for (let a: usize = 0; a < outputs; a++) {
    for (let b: usize = 0; b <= a; b++, hessian += (size * size) << 3) {
      for (let row: usize = 0; row < 8; row++) {
        const weight = load<f64>(weights + (row << 3));
        // A single output is that of class 1.
        const own = load<usize>(codes + (row << 2)) - usize(outputs === 1);
        const ofA = probabilityOf(residuals + (a << 6), row, own === a, weight);
        const ofB = probabilityOf(residuals + (b << 6), row, own === b, weight);
        store<f64>(CURVATURES + (row << 3), weight > 0 ? weight * ofA * ((a === b ? 1 : 0) - ofB) : 0);
      }
      addDenseProducts(tile, columns, size, hessian);
      if (size > columns) addSparseProducts(tile, columns, bounds, indices, values, size, hessian);
    }
  }
}
