// The log loss of a linear model and its gradient.
import { expOfNegative, log1pOfFraction } from "./elementary";
import { addHessian } from "./hessian";
import { addTo, plusProduct } from "./lanes";

/**
 * Turns the scores of a tile of eight rows, laid out [output][row], into the derivatives of their weighted log loss.
 * One output is the log odds of class 1; several are a softmax. `totals` gains, in pairs of lanes: the loss, the
 * weight of the rows classed rightly, and each output's sum of derivatives.
 */
function scoresToResiduals(scores: usize, outputs: usize, codes: usize, weights: usize, totals: usize): void {
  for (let pair: usize = 0; pair < 64; pair += 16, codes += 8) {
    const classes = f64x2.convert_low_i32x4_s(v128.load64_zero(codes));
    if (outputs === 1) sigmoid(scores + pair, classes, v128.load(weights + pair), totals);
    else softmax(scores + pair, outputs, classes, v128.load(weights + pair), totals);
  }
}

function sigmoid(scores: usize, classes: v128, weights: v128, totals: usize): void {
  const zero = f64x2.splat(0);
  const one = f64x2.splat(1);
  const score = v128.load(scores);
  const size = f64x2.abs(score);
  const odds = expOfNegative(f64x2.neg(size));
  const positive = f64x2.gt(classes, zero);
  const wrong = v128.xor(positive, f64x2.gt(score, zero));
  const miss = f64x2.mul(weights, f64x2.div(v128.bitselect(one, odds, wrong), f64x2.add(one, odds)));
  const residual = v128.bitselect(f64x2.neg(miss), miss, positive);
  v128.store(scores, residual);
  addTo(totals, f64x2.mul(weights, f64x2.add(log1pOfFraction(odds), v128.and(size, wrong))));
  addTo(totals + 16, v128.andnot(weights, wrong));
  addTo(totals + 32, residual);
}

function softmax(scores: usize, outputs: usize, classes: v128, weights: v128, totals: usize): void {
  let greatest = v128.load(scores);
  let chosen = f64x2.splat(0);
  let own = greatest;
  for (let output: usize = 1; output < outputs; output++) {
    const score = v128.load(scores + (output << 6));
    const index = f64x2.splat(output as f64);
    chosen = v128.bitselect(index, chosen, f64x2.gt(score, greatest));
    greatest = f64x2.pmax(greatest, score);
    own = v128.bitselect(score, own, f64x2.eq(index, classes));
  }
  let sum = f64x2.splat(0);
  for (let output: usize = 0; output < outputs; output++) {
    const odds = expOfNegative(f64x2.sub(v128.load(scores + (output << 6)), greatest));
    v128.store(scores + (output << 6), odds);
    sum = f64x2.add(sum, odds);
  }
  const share = f64x2.div(weights, sum);
  for (let output: usize = 0; output < outputs; output++) {
    const target = v128.and(weights, f64x2.eq(f64x2.splat(output as f64), classes));
    const residual = f64x2.sub(f64x2.mul(v128.load(scores + (output << 6)), share), target);
    v128.store(scores + (output << 6), residual);
    addTo(totals + 32 + (output << 4), residual);
  }
  const logSum = f64x2(Math.log(f64x2.extract_lane(sum, 0)), Math.log(f64x2.extract_lane(sum, 1)));
  addTo(totals, f64x2.mul(weights, f64x2.add(logSum, f64x2.sub(greatest, own))));
  addTo(totals + 16, v128.and(weights, f64x2.eq(chosen, classes)));
}

/** Copies a column to its place in each of `tileCount` tiles. It has `cellBytes` in each: 32 for floats, 64 for doubles. */
export function tileColumn(column: usize, cellBytes: usize, to: usize, tileBytes: usize, tileCount: usize): void {
  for (; tileCount > 0; tileCount--, to += tileBytes) {
    for (let at: usize = 0; at < cellBytes; at += 16, column += 16) v128.store(to + at, v128.load(column));
  }
}

function pairAt(cell: usize, areFloats: bool, pair: usize): v128 {
  return areFloats ? f64x2.promote_low_f32x4(v128.load64_zero(cell + (pair << 3))) : v128.load(cell + (pair << 4));
}

/** Writes a tile as doubles, each less its column's center. */
function unpackTile(tile: usize, areFloats: bool, columns: usize, centers: usize, to: usize): void {
  for (; columns > 0; columns--, tile += areFloats ? 32 : 64, centers += 8, to += 64) {
    const center = v128.load64_splat(centers);
    v128.store(to, f64x2.sub(pairAt(tile, areFloats, 0), center));
    v128.store(to, f64x2.sub(pairAt(tile, areFloats, 1), center), 16);
    v128.store(to, f64x2.sub(pairAt(tile, areFloats, 2), center), 32);
    v128.store(to, f64x2.sub(pairAt(tile, areFloats, 3), center), 48);
  }
}

/**
 * Adds the log loss gradient of `tileCount` tiles of eight rows to `gradient`, whose entries are pairs of lanes. Unless
 * `hessian` is 0, it adds the second derivatives to that.
 *
 * A row has `columns` dense features in `tiles`, laid out [tile][column][row], and, where `width` is greater, further
 * ones as compressed sparse rows. `coefficients` and `gradient` are laid out [output][feature]. Each row has its class
 * in `codes`, and a weight, which is 0 for padding. `scores` is zeroed room for 8 doubles an output, and `unpacked` is
 * room for two tiles of doubles, each with one more column that holds ones.
 */
export function logistic(
  tiles: usize,
  offsets: usize,
  indices: usize,
  values: usize,
  codes: usize,
  weights: usize,
  areFloats: bool,
  tileCount: usize,
  columns: usize,
  width: usize,
  outputs: usize,
  centers: usize,
  coefficients: usize,
  intercepts: usize,
  unpacked: usize,
  scores: usize,
  gradient: usize,
  totals: usize,
  hessian: usize,
): void {
  const tileBytes = columns << 6;
  // Scoring one tile while adding up the one before hides the wait for its exponentials.
  for (let tile: usize = 0; tile <= tileCount; tile++) {
    const ahead = unpacked + (tile & 1) * (tileBytes + 64);
    const behind = tile === 0 ? ahead : unpacked + (~tile & 1) * (tileBytes + 64);
    if (tile < tileCount && areFloats) unpackTile(tiles + tile * (tileBytes >> 1), true, columns, centers, ahead);
    else if (tile < tileCount) unpackTile(tiles + tile * tileBytes, false, columns, centers, ahead);
    for (let output: usize = 0; output < outputs; output++) {
      const at = scores + (output << 6);
      const residual0 = v128.load(at);
      const residual1 = v128.load(at, 16);
      const residual2 = v128.load(at, 32);
      const residual3 = v128.load(at, 48);
      let score0 = v128.load64_splat(intercepts + (output << 3));
      let score1 = score0;
      let score2 = score0;
      let score3 = score0;
      let coefficient = coefficients + ((output * width) << 3);
      let sum = gradient + ((output * width) << 4);
      for (let x = ahead, y = behind, end = ahead + tileBytes; x < end; x += 64, y += 64, coefficient += 8, sum += 16) {
        // In the other order V8 runs out of registers.
        const first = plusProduct(f64x2.mul(v128.load(y), residual0), v128.load(y, 16), residual1);
        const second = plusProduct(f64x2.mul(v128.load(y, 32), residual2), v128.load(y, 48), residual3);
        addTo(sum, f64x2.add(first, second));
        const factor = v128.load64_splat(coefficient);
        score0 = plusProduct(score0, v128.load(x), factor);
        score1 = plusProduct(score1, v128.load(x, 16), factor);
        score2 = plusProduct(score2, v128.load(x, 32), factor);
        score3 = plusProduct(score3, v128.load(x, 48), factor);
      }
      v128.store(at, score0);
      v128.store(at, score1, 16);
      v128.store(at, score2, 32);
      v128.store(at, score3, 48);
    }
    if (tile === tileCount) break;
    const bounds = offsets + (tile << 5);
    if (width > columns)
      addSparseScores(bounds, indices, values, width, outputs, coefficients + (columns << 3), scores);
    const tileCodes = codes + (tile << 5);
    const tileWeights = weights + (tile << 6);
    scoresToResiduals(scores, outputs, tileCodes, tileWeights, totals);
    if (hessian !== 0)
      addHessian(
        ahead,
        columns + 1,
        bounds,
        indices,
        values,
        width + 1,
        outputs,
        scores,
        tileCodes,
        tileWeights,
        hessian,
      );
    if (width > columns) addSparseGradient(bounds, indices, values, width, outputs, scores, gradient + (columns << 4));
  }
}

function addSparseScores(
  bounds: usize,
  indices: usize,
  values: usize,
  width: usize,
  outputs: usize,
  coefficients: usize,
  scores: usize,
): void {
  for (let slot: usize = 0; slot < outputs << 3; slot++) {
    const factors = coefficients + (((slot >> 3) * width) << 3);
    const row = bounds + ((slot & 7) << 2);
    let score = load<f64>(scores + (slot << 3));
    for (let entry = load<usize>(row), end = load<usize>(row, 4); entry < end; entry++) {
      score += load<f64>(values + (entry << 3)) * load<f64>(factors + (load<usize>(indices + (entry << 2)) << 3));
    }
    store<f64>(scores + (slot << 3), score);
  }
}

function addSparseGradient(
  bounds: usize,
  indices: usize,
  values: usize,
  width: usize,
  outputs: usize,
  residuals: usize,
  gradient: usize,
): void {
  for (let slot: usize = 0; slot < outputs << 3; slot++) {
    const sums = gradient + (((slot >> 3) * width) << 4);
    const row = bounds + ((slot & 7) << 2);
    const residual = load<f64>(residuals + (slot << 3));
    for (let entry = load<usize>(row), end = load<usize>(row, 4); entry < end; entry++) {
      const sum = sums + (load<usize>(indices + (entry << 2)) << 4);
      store<f64>(sum, load<f64>(sum) + load<f64>(values + (entry << 3)) * residual);
    }
  }
}
