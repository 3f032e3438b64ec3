// Kernels on dense matrices: products, nearest centers, and the QR factorisation.
import { addTo, plusProduct, sumOfLanes } from "./lanes";

/**
 * Adds A (m x k) times B (k x n) to C (m x n). B and C are stored by rows; A's entry (i, p) is `i * rowStep +
 * p * columnStep` doubles in, so it may be a transpose. Each entry sums in the order of a plain loop.
 */
export function multiply(
  a: usize,
  rowStep: usize,
  columnStep: usize,
  b: usize,
  c: usize,
  m: usize,
  k: usize,
  n: usize,
): void {
  const rowBytes = n << 3;
  for (let i: usize = 0; i < m; i += 2) {
    // A last odd row is computed twice, to the same effect.
    const next = min(i + 1, m - 1);
    const upperA = a + ((i * rowStep) << 3);
    const lowerA = a + ((next * rowStep) << 3);
    const upperC = c + i * rowBytes;
    const lowerC = c + next * rowBytes;
    let j: usize = 0;
    for (; j + 64 <= rowBytes; j += 64) {
      twoByEight(upperA, lowerA, columnStep << 3, b + j, rowBytes, upperC + j, lowerC + j, k);
    }
    for (; j < rowBytes; j += 8) {
      let sums = f64x2(load<f64>(upperC + j), load<f64>(lowerC + j));
      for (let p: usize = 0; p < k; p++) {
        const factors = f64x2(load<f64>(upperA + ((p * columnStep) << 3)), load<f64>(lowerA + ((p * columnStep) << 3)));
        sums = plusProduct(sums, factors, v128.load64_splat(b + j + p * rowBytes));
      }
      store<f64>(upperC + j, f64x2.extract_lane(sums, 0));
      store<f64>(lowerC + j, f64x2.extract_lane(sums, 1));
    }
  }
}

function twoByEight(
  upperA: usize,
  lowerA: usize,
  stepA: usize,
  b: usize,
  stepB: usize,
  upperC: usize,
  lowerC: usize,
  k: usize,
): void {
  let upper0 = v128.load(upperC);
  let upper1 = v128.load(upperC, 16);
  let upper2 = v128.load(upperC, 32);
  let upper3 = v128.load(upperC, 48);
  let lower0 = v128.load(lowerC);
  let lower1 = v128.load(lowerC, 16);
  let lower2 = v128.load(lowerC, 32);
  let lower3 = v128.load(lowerC, 48);
  for (; k > 0; k--, upperA += stepA, lowerA += stepA, b += stepB) {
    const upper = v128.load64_splat(upperA);
    const lower = v128.load64_splat(lowerA);
    const b0 = v128.load(b);
    const b1 = v128.load(b, 16);
    const b2 = v128.load(b, 32);
    const b3 = v128.load(b, 48);
    upper0 = plusProduct(upper0, upper, b0);
    lower0 = plusProduct(lower0, lower, b0);
    upper1 = plusProduct(upper1, upper, b1);
    lower1 = plusProduct(lower1, lower, b1);
    upper2 = plusProduct(upper2, upper, b2);
    lower2 = plusProduct(lower2, lower, b2);
    upper3 = plusProduct(upper3, upper, b3);
    lower3 = plusProduct(lower3, lower, b3);
  }
  v128.store(upperC, upper0);
  v128.store(upperC, upper1, 16);
  v128.store(upperC, upper2, 32);
  v128.store(upperC, upper3, 48);
  v128.store(lowerC, lower0);
  v128.store(lowerC, lower1, 16);
  v128.store(lowerC, lower2, 32);
  v128.store(lowerC, lower3, 48);
}

// Points are laid out [column][row] with `stride` rows to a column, a multiple of 8. Centers are [center][column].

/** Writes each point's nearest center (the first, in a tie) and the squared distance to it, both as doubles. */
export function nearest(
  points: usize,
  stride: usize,
  columns: usize,
  centers: usize,
  centerCount: usize,
  choices: usize,
  distances: usize,
): void {
  const columnBytes = stride << 3;
  for (let row: usize = 0; row < columnBytes; row += 16) {
    v128.store(choices + row, f64x2.splat(0));
    v128.store(distances + row, f64x2.splat(Infinity));
  }
  for (let row: usize = 0; row < columnBytes; row += 64) {
    let coordinate = centers;
    for (let center: usize = 0; center < centerCount; center++) {
      let sum0 = f64x2.splat(0);
      let sum1 = sum0;
      let sum2 = sum0;
      let sum3 = sum0;
      for (let left = columns, x = points + row; left > 0; left--, x += columnBytes, coordinate += 8) {
        const value = v128.load64_splat(coordinate);
        sum0 = plusSquare(sum0, f64x2.sub(v128.load(x), value));
        sum1 = plusSquare(sum1, f64x2.sub(v128.load(x, 16), value));
        sum2 = plusSquare(sum2, f64x2.sub(v128.load(x, 32), value));
        sum3 = plusSquare(sum3, f64x2.sub(v128.load(x, 48), value));
      }
      const index = f64x2.splat(center as f64);
      keepNearer(choices + row, distances + row, index, sum0);
      keepNearer(choices + row + 16, distances + row + 16, index, sum1);
      keepNearer(choices + row + 32, distances + row + 32, index, sum2);
      keepNearer(choices + row + 48, distances + row + 48, index, sum3);
    }
  }
}

/** Adds each of the first `rows` points, less its chosen center, to that center's entry in `sums`. */
export function addOffsets(
  points: usize,
  stride: usize,
  rows: usize,
  columns: usize,
  centers: usize,
  choices: usize,
  sums: usize,
): void {
  for (let row: usize = 0; row < rows; row++) {
    let at = ((load<f64>(choices + (row << 3)) as usize) * columns) << 3;
    for (let left = columns, x = points + (row << 3); left > 0; left--, x += stride << 3, at += 8) {
      store<f64>(sums + at, load<f64>(sums + at) + (load<f64>(x) - load<f64>(centers + at)));
    }
  }
}

function plusSquare(sum: v128, value: v128): v128 {
  return f64x2.add(sum, f64x2.mul(value, value));
}

function keepNearer(choice: usize, distance: usize, index: v128, candidate: v128): void {
  const best = v128.load(distance);
  v128.store(choice, v128.bitselect(index, v128.load(choice), f64x2.lt(candidate, best)));
  v128.store(distance, f64x2.pmin(best, candidate));
}

/**
 * Replaces the upper triangle R (by rows) with the R factor of R stacked on a block of rows, by Householder
 * reflections. The block is laid out [column][row] with `stride` rows, a multiple of 8, and is overwritten.
 */
export function absorbRows(triangle: usize, block: usize, stride: usize, columns: usize): void {
  const columnBytes = stride << 3;
  for (let j: usize = 0; j < columns; j++) {
    const tail = block + j * columnBytes;
    const row = triangle + ((j * columns) << 3);
    const tailSquared = dot(tail, tail, columnBytes);
    if (tailSquared === 0) continue;
    const diagonal = load<f64>(row + (j << 3));
    const reflected = -copysign<f64>(sqrt<f64>(diagonal * diagonal + tailSquared), diagonal);
    const head = diagonal - reflected;
    store<f64>(row + (j << 3), reflected);
    for (let k = j + 1; k < columns; k++) {
      const other = block + k * columnBytes;
      const top = load<f64>(row + (k << 3));
      const step = (top + dot(tail, other, columnBytes) / head) / reflected;
      store<f64>(row + (k << 3), top + step * head);
      const steps = f64x2.splat(step);
      for (let at: usize = 0; at < columnBytes; at += 32) {
        addTo(other + at, f64x2.mul(steps, v128.load(tail + at)));
        addTo(other + at + 16, f64x2.mul(steps, v128.load(tail + at, 16)));
      }
    }
  }
}

function dot(a: usize, b: usize, bytes: usize): f64 {
  let sum0 = f64x2.splat(0);
  let sum1 = sum0;
  let sum2 = sum0;
  let sum3 = sum0;
  for (const end = a + bytes; a < end; a += 64, b += 64) {
    sum0 = plusProduct(sum0, v128.load(a), v128.load(b));
    sum1 = plusProduct(sum1, v128.load(a, 16), v128.load(b, 16));
    sum2 = plusProduct(sum2, v128.load(a, 32), v128.load(b, 32));
    sum3 = plusProduct(sum3, v128.load(a, 48), v128.load(b, 48));
  }
  return sumOfLanes(f64x2.add(f64x2.add(sum0, sum1), f64x2.add(sum2, sum3)));
}
