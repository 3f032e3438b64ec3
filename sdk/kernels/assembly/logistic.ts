import { addTo, plusProduct } from "./lanes";
import { scoresToResiduals } from "./log-loss";

/**
 * Adds the log loss gradient of `tileCount` tiles of eight rows to `gradient`, whose entries are pairs of lanes.
 *
 * A row has `columns` dense features in `tiles`, laid out [tile][column][row], and, where `width` is greater, further
 * ones as compressed sparse rows. `coefficients` and `gradient` are laid out [output][feature]. Each row has a code,
 * which `classOfCode` turns into its class, and a weight, which is 0 for padding. `scores` is zeroed room for 8 doubles
 * an output.
 */
export function logistic(
  tiles: usize,
  offsets: usize,
  indices: usize,
  values: usize,
  codes: usize,
  weights: usize,
  tileCount: usize,
  columns: usize,
  width: usize,
  outputs: usize,
  coefficients: usize,
  intercepts: usize,
  classOfCode: usize,
  scores: usize,
  gradient: usize,
  totals: usize,
): void {
  const tileBytes = columns << 6;
  // Scoring one tile while adding up the one before keeps memory streaming without a pause.
  for (let tile: usize = 0; tile <= tileCount; tile++) {
    const behind = tiles + (tile === 0 ? 0 : tile - 1) * tileBytes;
    const ahead = tile === tileCount ? behind : tiles + tile * tileBytes;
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
    scoresToResiduals(scores, outputs, codes + (tile << 5), classOfCode, weights + (tile << 6), totals);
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
