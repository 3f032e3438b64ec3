// Summaries of a column of doubles, in which NaN is a blank. NaN fills the column up to a multiple of 16 bytes.
import { plusProduct, sumOfLanes } from "./lanes";

/**
 * Writes five doubles to `totals`: how many values there are, the least, the greatest, their weight, and the weighted
 * sum of their distances from `origin`. With `weights` 0, each weighs 1.
 */
export function sumColumn(column: usize, weights: usize, bytes: usize, origin: f64, totals: usize): void {
  const origins = f64x2.splat(origin);
  const ones = f64x2.splat(1);
  let counts = i64x2.splat(0);
  let least = f64x2.splat(Infinity);
  let greatest = f64x2.splat(-Infinity);
  let weight = f64x2.splat(0);
  let sum = f64x2.splat(0);
  for (let at: usize = 0; at < bytes; at += 16) {
    const value = v128.load(column + at);
    const isPresent = f64x2.eq(value, value);
    const own = v128.and(weights === 0 ? ones : v128.load(weights + at), isPresent);
    counts = i64x2.sub(counts, isPresent);
    // These keep their first operand if the second is NaN.
    least = f64x2.pmin(least, value);
    greatest = f64x2.pmax(greatest, value);
    weight = f64x2.add(weight, own);
    sum = plusProduct(sum, own, v128.and(f64x2.sub(value, origins), isPresent));
  }
  store<f64>(totals, f64(i64x2.extract_lane(counts, 0) + i64x2.extract_lane(counts, 1)));
  store<f64>(totals, min(f64x2.extract_lane(least, 0), f64x2.extract_lane(least, 1)), 8);
  store<f64>(totals, max(f64x2.extract_lane(greatest, 0), f64x2.extract_lane(greatest, 1)), 16);
  store<f64>(totals, sumOfLanes(weight), 24);
  store<f64>(totals, sumOfLanes(sum), 32);
}

/** The weighted sum of the squared distances from `mean`. */
export function sumSquares(column: usize, weights: usize, bytes: usize, mean: f64): f64 {
  const means = f64x2.splat(mean);
  const ones = f64x2.splat(1);
  let sum = f64x2.splat(0);
  for (let at: usize = 0; at < bytes; at += 16) {
    const raw = f64x2.sub(v128.load(column + at), means);
    const gap = v128.and(raw, f64x2.eq(raw, raw));
    sum = plusProduct(sum, f64x2.mul(weights === 0 ? ones : v128.load(weights + at), gap), gap);
  }
  return sumOfLanes(sum);
}

/** Writes the column as 32-bit floats, and returns true if that has changed no value. */
export function narrowColumn(column: usize, bytes: usize, floats: usize): bool {
  let changes = i64x2.splat(0);
  for (const end = column + bytes; column < end; column += 16, floats += 8) {
    const value = v128.load(column);
    const narrow = f32x4.demote_f64x2_zero(value);
    v128.store64_lane(floats, narrow, 0);
    changes = v128.or(changes, v128.andnot(f64x2.eq(value, value), f64x2.eq(f64x2.promote_low_f32x4(narrow), value)));
  }
  return !v128.any_true(changes);
}
