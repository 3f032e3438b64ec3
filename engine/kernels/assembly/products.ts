// Products of dense matrices and vectors, in single and double precision.
import { plusProductOf, sumOfLanes } from "./lanes";

/** Two rows of 64 bytes of C stay in registers while the whole of `k` goes by. */
function twoWideRows<Float>(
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
  for (const end = b + k * stepB; b < end; upperA += stepA, lowerA += stepA, b += stepB) {
    const upper = v128.load_splat<Float>(upperA);
    const lower = v128.load_splat<Float>(lowerA);
    const b0 = v128.load(b);
    upper0 = plusProductOf<Float>(upper0, upper, b0);
    lower0 = plusProductOf<Float>(lower0, lower, b0);
    const b1 = v128.load(b, 16);
    upper1 = plusProductOf<Float>(upper1, upper, b1);
    lower1 = plusProductOf<Float>(lower1, lower, b1);
    const b2 = v128.load(b, 32);
    upper2 = plusProductOf<Float>(upper2, upper, b2);
    lower2 = plusProductOf<Float>(lower2, lower, b2);
    const b3 = v128.load(b, 48);
    upper3 = plusProductOf<Float>(upper3, upper, b3);
    lower3 = plusProductOf<Float>(lower3, lower, b3);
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

/** Writes the first `bytes` of a vector, which are a multiple of 4, and at most 16. */
function storeStart(address: usize, value: v128, bytes: usize): void {
  if (bytes === 16) v128.store(address, value);
  else if (bytes === 4) v128.store32_lane(address, value, 0);
  else v128.store64_lane(address, value, 0);
  if (bytes === 12) v128.store32_lane(address, value, 2, 8);
}

/** As `twoWideRows`, for up to 16 bytes of each row. The lanes past those are made 0, so that none is a slow subnormal. */
function twoNarrowRows<Float>(
  upperA: usize,
  lowerA: usize,
  stepA: usize,
  b: usize,
  stepB: usize,
  upperC: usize,
  lowerC: usize,
  k: usize,
  bytes: usize,
): void {
  const mask = i32x4.lt_u(i32x4(0, 4, 8, 12), i32x4.splat(bytes as i32));
  let upper = v128.and(v128.load(upperC), mask);
  let lower = v128.and(v128.load(lowerC), mask);
  for (const end = b + k * stepB; b < end; upperA += stepA, lowerA += stepA, b += stepB) {
    const factors = v128.and(v128.load(b), mask);
    upper = plusProductOf<Float>(upper, v128.load_splat<Float>(upperA), factors);
    lower = plusProductOf<Float>(lower, v128.load_splat<Float>(lowerA), factors);
  }
  storeStart(upperC, upper, bytes);
  storeStart(lowerC, lower, bytes);
}

/**
 * Adds A (m x k) times B (k x n) to C (m x n). B and C are stored by rows; A's entry (i, p) is `i * rowStep +
 * p * columnStep` numbers in, so it may be a transpose. Each entry sums in the order of a plain loop. A strip of B
 * stays in the processor's cache while all rows of A meet it.
 */
function multiply<Float>(
  a: usize,
  rowStep: usize,
  columnStep: usize,
  b: usize,
  c: usize,
  m: usize,
  k: usize,
  n: usize,
): void {
  const rowBytes = n * sizeof<Float>();
  const stepA = columnStep * sizeof<Float>();
  for (let j: usize = 0; j < rowBytes;) {
    const bytes = rowBytes - j >= 64 ? 64 : min(rowBytes - j, 16);
    for (let i: usize = 0; i < m; i += 2) {
      // A last odd row is computed twice, to the same effect.
      const next = min(i + 1, m - 1);
      const upperA = a + i * rowStep * sizeof<Float>();
      const lowerA = a + next * rowStep * sizeof<Float>();
      const upperC = c + i * rowBytes + j;
      const lowerC = c + next * rowBytes + j;
      if (bytes === 64) twoWideRows<Float>(upperA, lowerA, stepA, b + j, rowBytes, upperC, lowerC, k);
      else twoNarrowRows<Float>(upperA, lowerA, stepA, b + j, rowBytes, upperC, lowerC, k, bytes);
    }
    j += bytes;
  }
}

export function multiply32(a: usize, down: usize, across: usize, b: usize, c: usize, m: u32, k: u32, n: u32): void {
  multiply<f32>(a, down, across, b, c, m, k, n);
}

export function multiply64(a: usize, down: usize, across: usize, b: usize, c: usize, m: u32, k: u32, n: u32): void {
  multiply<f64>(a, down, across, b, c, m, k, n);
}

/** Writes the transpose of a matrix. Each stride is the count of numbers from one row's start to the next one's. */
function transpose<Float>(from: usize, stride: usize, to: usize, toStride: usize, rows: usize, columns: usize): void {
  const stepBytes = stride * sizeof<Float>();
  for (let column: usize = 0; column < columns; column++) {
    let source = from + column * sizeof<Float>();
    let target = to + column * toStride * sizeof<Float>();
    for (const end = target + rows * sizeof<Float>(); target < end; target += sizeof<Float>(), source += stepBytes) {
      store<Float>(target, load<Float>(source));
    }
  }
}

export function transpose32(from: usize, stride: usize, to: usize, toStride: usize, rows: usize, columns: usize): void {
  transpose<f32>(from, stride, to, toStride, rows, columns);
}

export function transpose64(from: usize, stride: usize, to: usize, toStride: usize, rows: usize, columns: usize): void {
  transpose<f64>(from, stride, to, toStride, rows, columns);
}

/** The dot product of two vectors of this many bytes. Four vectors of partial sums grow side by side. */
export function dot<Float>(a: usize, b: usize, bytes: usize): f64 {
  let sum0 = f64x2.splat(0);
  let sum1 = sum0;
  let sum2 = sum0;
  let sum3 = sum0;
  const end = a + bytes;
  for (; a + 64 <= end; a += 64, b += 64) {
    sum0 = plusProductOf<Float>(sum0, v128.load(a), v128.load(b));
    sum1 = plusProductOf<Float>(sum1, v128.load(a, 16), v128.load(b, 16));
    sum2 = plusProductOf<Float>(sum2, v128.load(a, 32), v128.load(b, 32));
    sum3 = plusProductOf<Float>(sum3, v128.load(a, 48), v128.load(b, 48));
  }
  let lanes = v128.add<Float>(v128.add<Float>(sum0, sum1), v128.add<Float>(sum2, sum3));
  if (sizeof<Float>() === 4) {
    lanes = f64x2.add(f64x2.promote_low_f32x4(lanes), f64x2.promote_low_f32x4(i64x2.shuffle(lanes, lanes, 1, 1)));
  }
  let sum = sumOfLanes(lanes);
  for (; a < end; a += sizeof<Float>(), b += sizeof<Float>()) sum += f64(load<Float>(a)) * f64(load<Float>(b));
  return sum;
}

/** Adds the dot product of each row with a vector to that row's entry of `sums`, which are doubles. */
function dotRows<Float>(matrix: usize, stride: usize, vector: usize, sums: usize, rows: usize, columns: usize): void {
  for (; rows > 0; rows--, matrix += stride * sizeof<Float>(), sums += 8) {
    store<f64>(sums, load<f64>(sums) + dot<Float>(matrix, vector, columns * sizeof<Float>()));
  }
}

export function dotRows32(matrix: usize, stride: usize, vector: usize, sums: usize, rows: u32, columns: u32): void {
  dotRows<f32>(matrix, stride, vector, sums, rows, columns);
}

export function dotRows64(matrix: usize, stride: usize, vector: usize, sums: usize, rows: u32, columns: u32): void {
  dotRows<f64>(matrix, stride, vector, sums, rows, columns);
}

/** Adds `factors` times `x` to `y`. `bytes` is rounded up to a multiple of 16. */
function axpy<Float>(factors: v128, x: usize, y: usize, bytes: usize): void {
  for (const end = x + bytes; x < end; x += 16, y += 16) {
    v128.store(y, plusProductOf<Float>(v128.load(y), factors, v128.load(x)));
  }
}

export function axpy32(factor: f32, x: usize, y: usize, bytes: usize): void {
  axpy<f32>(f32x4.splat(factor), x, y, bytes);
}

export function axpy64(factor: f64, x: usize, y: usize, bytes: usize): void {
  axpy<f64>(f64x2.splat(factor), x, y, bytes);
}

/**
 * Adds each row times its entry of `factors` to `sums`, in the order of the rows. Four rows share one load and store of
 * the sums. A row is rounded up to a multiple of 16 bytes.
 */
function addRows<Float>(matrix: usize, stride: usize, factors: usize, sums: usize, rows: usize, columns: usize): void {
  const size = sizeof<Float>();
  const step = stride * size;
  for (; rows >= 4; rows -= 4, matrix += 4 * step, factors += 4 * size) {
    const factor0 = v128.load_splat<Float>(factors);
    const factor1 = v128.load_splat<Float>(factors + size);
    const factor2 = v128.load_splat<Float>(factors + 2 * size);
    const factor3 = v128.load_splat<Float>(factors + 3 * size);
    for (let from = matrix, to = sums; to < sums + columns * size; from += 16, to += 16) {
      let sum = plusProductOf<Float>(v128.load(to), factor0, v128.load(from));
      sum = plusProductOf<Float>(sum, factor1, v128.load(from + step));
      sum = plusProductOf<Float>(sum, factor2, v128.load(from + 2 * step));
      v128.store(to, plusProductOf<Float>(sum, factor3, v128.load(from + 3 * step)));
    }
  }
  for (; rows > 0; rows--, matrix += step, factors += size) {
    axpy<Float>(v128.load_splat<Float>(factors), matrix, sums, columns * size);
  }
}

export function addRows32(matrix: usize, stride: usize, factors: usize, sums: usize, rows: u32, columns: u32): void {
  addRows<f32>(matrix, stride, factors, sums, rows, columns);
}

export function addRows64(matrix: usize, stride: usize, factors: usize, sums: usize, rows: u32, columns: u32): void {
  addRows<f64>(matrix, stride, factors, sums, rows, columns);
}
