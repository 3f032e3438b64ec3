// What a round of boosting starts with: each row's loss and its derivatives, and the rows that the round learns from.
// All are scaled and rounded to whole numbers, so that their sums are exact in any order.
//
// Margins are laid out [output][row], with an even number of rows. A target is the index of a class, or a quantity.
import { expOfNegative } from "./elementary";

const SQUARED_ERROR = 0;
const LOG_ODDS = 1;

/** A row's role. */
const TRAINING = 1;

/**
 * Stores the first and the second derivative of each of two rows, as 32-bit floats. A weight keeps the second above 0.
 */
function storePairs(to: usize, slopes: v128, curvatures: v128): void {
  const first = f32x4.demote_f64x2_zero(f64x2.nearest(slopes));
  const second = f32x4.demote_f64x2_zero(f64x2.ceil(curvatures));
  v128.store(to, v128.shuffle<f32>(first, second, 0, 4, 1, 5));
}

export function takeGradients(
  objective: i32,
  rows: usize,
  outputs: usize,
  margins: usize,
  targets: usize,
  weights: usize,
  gradients: usize,
  slopeScale: f64,
  curvatureScale: f64,
): void {
  const one = f64x2.splat(1);
  const stride: usize = 8 * rows;
  for (let at: usize = 0; at < stride; at += 16) {
    const target = v128.load(targets + at);
    const slopeUnit = f64x2.mul(v128.load(weights + at), f64x2.splat(slopeScale));
    const curvatureUnit = f64x2.mul(v128.load(weights + at), f64x2.splat(curvatureScale));
    const margin = v128.load(margins + at);
    if (objective === SQUARED_ERROR) {
      storePairs(gradients + at, f64x2.mul(f64x2.sub(margin, target), slopeUnit), curvatureUnit);
    } else if (objective === LOG_ODDS) {
      const odds = expOfNegative(f64x2.neg(f64x2.abs(margin)));
      const greater = f64x2.div(one, f64x2.add(one, odds));
      const lesser = f64x2.mul(odds, greater);
      const chance = v128.bitselect(greater, lesser, f64x2.gt(margin, f64x2.splat(0)));
      const curvature = f64x2.mul(f64x2.mul(greater, lesser), curvatureUnit);
      storePairs(gradients + at, f64x2.mul(f64x2.sub(chance, target), slopeUnit), curvature);
    } else {
      softmaxGradients(margins + at, gradients + at, stride, outputs, target, slopeUnit, curvatureUnit);
    }
  }
}

function softmaxGradients(
  margins: usize,
  gradients: usize,
  stride: usize,
  outputs: usize,
  target: v128,
  slopeUnit: v128,
  curvatureUnit: v128,
): void {
  const one = f64x2.splat(1);
  const end = stride * outputs;
  let greatest = v128.load(margins);
  for (let at = stride; at < end; at += stride) greatest = f64x2.pmax(greatest, v128.load(margins + at));
  let total = f64x2.splat(0);
  // The odds wait in the place of the gradients, which is of the same size.
  for (let at: usize = 0; at < end; at += stride) {
    const odds = expOfNegative(f64x2.sub(v128.load(margins + at), greatest));
    v128.store(gradients + at, odds);
    total = f64x2.add(total, odds);
  }
  let output = f64x2.splat(0);
  for (let at: usize = 0; at < end; at += stride) {
    const chance = f64x2.div(v128.load(gradients + at), total);
    const slope = f64x2.sub(chance, v128.and(one, f64x2.eq(target, output)));
    // Twice the diagonal bounds the whole matrix of second derivatives, so the trees of a round cannot overshoot
    // together.
    const curvature = f64x2.mul(f64x2.add(chance, chance), f64x2.sub(one, chance));
    storePairs(gradients + at, f64x2.mul(slope, slopeUnit), f64x2.mul(curvature, curvatureUnit));
    output = f64x2.add(output, one);
  }
}

function lossOf(objective: i32, margins: usize, stride: usize, outputs: usize, target: f64): f64 {
  const margin = load<f64>(margins);
  if (objective === SQUARED_ERROR) return (margin - target) * (margin - target);
  if (objective === LOG_ODDS) return Math.log1p(Math.exp(-abs(margin))) + max(margin, 0) - target * margin;
  let greatest = margin;
  for (let output: usize = 1; output < outputs; output++)
    greatest = max(greatest, load<f64>(margins + output * stride));
  let total: f64 = 0;
  for (let output: usize = 0; output < outputs; output++)
    total += Math.exp(load<f64>(margins + output * stride) - greatest);
  return Math.log(total) + greatest - load<f64>(margins + usize(target) * stride);
}

/**
 * Stores the weighted loss of the rows of a role at `sums`, as two doubles, and then their weight. The second has what
 * rounding took from the first, times `fineScale`: a few huge labels make the first so coarse that it would miss all other
 * errors. Of each run of `stride` rows in the whole input, only one is looked at, whose place follows from the run's number.
 */
export function sumLosses(
  objective: i32,
  rows: usize,
  outputs: usize,
  margins: usize,
  targets: usize,
  weights: usize,
  roles: usize,
  role: u32,
  firstRow: f64,
  stride: f64,
  sums: usize,
  scale: f64,
  fineScale: f64,
  weightScale: f64,
): void {
  let coarse: f64 = 0;
  let fine: f64 = 0;
  let weight: f64 = 0;
  const first = u64(firstRow);
  const end = first + u64(rows);
  const runRows = u64(stride);
  for (let run = first / runRows; run * runRows < end; run++) {
    const number = runRows > 1 ? run * runRows + (mix(run) % runRows) : run;
    const row = usize(number - first);
    if (number < first || number >= end || u32(load<u8>(roles + row)) !== role) continue;
    const loss = lossOf(objective, margins + 8 * row, 8 * rows, outputs, load<f64>(targets + 8 * row));
    const scaled = loss * load<f64>(weights + 8 * row) * scale;
    coarse += nearest(scaled);
    fine += nearest((scaled - nearest(scaled)) * fineScale);
    weight += ceil(load<f64>(weights + 8 * row) * weightScale);
  }
  store<f64>(sums, coarse);
  store<f64>(sums, fine, 8);
  store<f64>(sums, weight, 16);
}

/** A 64-bit finaliser in the manner of SplitMix. */
function mix(word: u64): u64 {
  const multiplier: u64 = (u64(0xd6e8feb8) << 32) | u64(0x6659fd93);
  const once = (word ^ (word >> 32)) * multiplier;
  const twice = (once ^ (once >> 32)) * multiplier;
  return twice ^ (twice >> 32);
}

/**
 * Lists all rows, a `share` of the training rows first, and returns how many those are. Whether a row is among them
 * follows from `seed` and its number in the whole input.
 */
export function pickRows(roles: usize, rows: u32, firstRow: f64, seed: f64, share: f64, order: usize): usize {
  const start = mix(u64(seed)) + u64(firstRow);
  const limit = u64(share * 4294967296.0);
  let front = order;
  let back = order + 4 * rows - 4;
  for (let row: u32 = 0; row < rows; row++) {
    store<u32>(front, row);
    store<u32>(back, row);
    let step = usize(load<u8>(roles + row) === TRAINING) << 2;
    if (share < 1) step &= usize(mix(start + row) >> 32 < limit) << 2;
    front += step;
    back -= 4 - step;
  }
  return (front - order) >> 2;
}
