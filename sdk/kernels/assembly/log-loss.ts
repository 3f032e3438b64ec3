import { expOfNegative, log1pOfFraction } from "./elementary";
import { addTo } from "./lanes";

/**
 * Turns the scores of a tile of eight rows, laid out [output][row], into the derivatives of their weighted log loss.
 * One output is the log odds of class 1; several are a softmax. `totals` gains, in pairs of lanes: the loss, the
 * weight of the rows classed rightly, and each output's sum of derivatives.
 */
export function scoresToResiduals(
  scores: usize,
  outputs: usize,
  codes: usize,
  classOfCode: usize,
  weights: usize,
  totals: usize,
): void {
  for (let pair: usize = 0; pair < 64; pair += 16, codes += 8) {
    const classes = f64x2(
      load<f64>(classOfCode + (load<usize>(codes) << 3)),
      load<f64>(classOfCode + (load<usize>(codes, 4) << 3)),
    );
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
