import { plusProduct } from "./lanes";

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
