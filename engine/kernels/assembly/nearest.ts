// The steps that find each point's nearest center; ../nearest.ts gives the method. Points and centers are doubles, stored
// by rows of `rowBytes`, which zeros fill up to a multiple of 32.
import { addTo, plusProduct, sumOfLanes } from "./lanes";

/** Covers what a score loses where a 32-bit float underflows. */
const UNDERFLOW: f64 = 1e-30;
/** The scores of a point with a greater squared length may have overflowed. */
const MAX_SQUARED_LENGTH: f64 = 1e60;

function squaredDistance(a: usize, b: usize, rowBytes: usize): f64 {
  let sum0 = f64x2.splat(0);
  let sum1 = sum0;
  for (const end = a + rowBytes; a < end; a += 32, b += 32) {
    const gap0 = f64x2.sub(v128.load(a), v128.load(b));
    const gap1 = f64x2.sub(v128.load(a, 16), v128.load(b, 16));
    sum0 = plusProduct(sum0, gap0, gap0);
    sum1 = plusProduct(sum1, gap1, gap1);
  }
  return sumOfLanes(f64x2.add(sum0, sum1));
}

/**
 * Writes stored rows as points. Each has `columns` dense values, as floats or doubles. Unless `offsets` is 0, it has
 * further ones as compressed sparse rows.
 */
export function unpackPoints(
  dense: usize,
  areFloats: bool,
  columns: usize,
  offsets: usize,
  indices: usize,
  values: usize,
  rows: usize,
  points: usize,
  rowBytes: usize,
): void {
  if (offsets !== 0) memory.fill(points, 0, rows * rowBytes);
  for (let row: usize = 0; row < rows; row++, points += rowBytes) {
    const end = points + (columns << 3);
    let to = points;
    for (; areFloats && to + 32 <= end; to += 32, dense += 16) {
      v128.store(to, f64x2.promote_low_f32x4(v128.load64_zero(dense)));
      v128.store(to, f64x2.promote_low_f32x4(v128.load64_zero(dense, 8)), 16);
    }
    for (; !areFloats && to + 16 <= end; to += 16, dense += 16) v128.store(to, v128.load(dense));
    for (; to < end; to += 8, dense += areFloats ? 4 : 8)
      store<f64>(to, areFloats ? load<f32>(dense) : load<f64>(dense));
    if (offsets === 0) continue;
    for (let entry = load<usize>(offsets + (row << 2)); entry < load<usize>(offsets + (row << 2), 4); entry++) {
      store<f64>(end + (load<usize>(indices + (entry << 2)) << 3), load<f64>(values + (entry << 3)));
    }
  }
}

/**
 * Measures each point against the center that it chose before, and lowers its bound by that center's entry in `drifts`.
 * It lists in `open` the points whose bound no longer rules out the other centers, and returns their count.
 */
export function checkChoices(
  points: usize,
  rows: usize,
  rowBytes: usize,
  centers: usize,
  drifts: usize,
  choices: usize,
  bounds: usize,
  distances: usize,
  open: usize,
): usize {
  let count: usize = 0;
  for (let row: usize = 0; row < rows; row++, points += rowBytes) {
    const choice = load<usize>(choices + (row << 2));
    const distance = squaredDistance(points, centers + choice * rowBytes, rowBytes);
    const bound = load<f64>(bounds + (row << 3)) - load<f64>(drifts + (choice << 3));
    store<f64>(distances + (row << 3), distance);
    store<f64>(bounds + (row << 3), bound);
    store<usize>(open + (count << 2), row);
    count += usize(!(distance < bound * abs(bound)));
  }
  return count;
}

/** Writes the open points, less `origin` and times `scale`, as 32-bit floats, and the squared length of each. */
export function roundPoints(
  points: usize,
  rowBytes: usize,
  open: usize,
  count: usize,
  origin: usize,
  scale: f64,
  rounded: usize,
  lengths: usize,
): void {
  const scales = f64x2.splat(scale);
  for (let index: usize = 0; index < count; index++) {
    const point = points + load<usize>(open + (index << 2)) * rowBytes;
    let sum = f64x2.splat(0);
    for (let at: usize = 0; at < rowBytes; at += 32, rounded += 16) {
      const low = f64x2.mul(f64x2.sub(v128.load(point + at), v128.load(origin + at)), scales);
      const high = f64x2.mul(f64x2.sub(v128.load(point + at, 16), v128.load(origin + at, 16)), scales);
      sum = f64x2.add(sum, plusProduct(f64x2.mul(low, low), high, high));
      v128.store(rounded, i64x2.shuffle(f32x4.demote_f64x2_zero(low), f32x4.demote_f64x2_zero(high), 0, 2));
    }
    store<f64>(lengths + (index << 3), sumOfLanes(sum));
  }
}

function leastOf(scores: usize, scoreBytes: usize): f64 {
  let least = v128.load(scores);
  for (const end = scores + scoreBytes; scores < end; scores += 32) {
    least = f32x4.pmin(least, f32x4.pmin(v128.load(scores), v128.load(scores, 16)));
  }
  least = f32x4.pmin(least, f32x4.shuffle(least, least, 2, 3, 0, 1));
  return f32x4.extract_lane(f32x4.pmin(least, f32x4.shuffle(least, least, 1, 0, 3, 2)), 0);
}

/** Makes a center's score infinite, if it has one, and returns what it was. */
function hideScore(scores: usize, first: usize, center: usize): f32 {
  if (center < first) return 0;
  const score = load<f32>(scores + ((center - first) << 2));
  store<f32>(scores + ((center - first) << 2), Infinity);
  return score;
}

/**
 * Gives each open point its nearest center, the squared distance to that, and a new bound. Each has a row of
 * `scoreBytes`, a multiple of 32, in `scores`, for the centers from `first` up to `centerCount`. Twice a score, plus `trust` times the
 * point's squared length, is at most the squared distance times `squaredScale`.
 */
export function chooseCenters(
  points: usize,
  rowBytes: usize,
  open: usize,
  count: usize,
  centers: usize,
  first: usize,
  centerCount: usize,
  scores: usize,
  scoreBytes: usize,
  lengths: usize,
  trust: f64,
  squaredScale: f64,
  choices: usize,
  bounds: usize,
  distances: usize,
): void {
  const inverse = 1 / squaredScale;
  for (let index: usize = 0; index < count; index++, scores += scoreBytes) {
    const row = load<usize>(open + (index << 2));
    const length = load<f64>(lengths + (index << 3));
    const base = length < MAX_SQUARED_LENGTH ? trust * length - UNDERFLOW : NaN;
    let choice = load<usize>(choices + (row << 2));
    let distance = load<f64>(distances + (row << 3));
    // A center whose score is above this is farther than the choice. No score is above NaN.
    let limit = 0.5 * (distance * squaredScale - base);
    let hidden = hideScore(scores, first, choice);
    let least = leastOf(scores, scoreBytes);
    if (!(least > limit)) {
      for (let at: usize = 0; at < scoreBytes; at += 16) {
        if (i32x4.all_true(f32x4.gt(v128.load(scores + at), f32x4.splat(f32(limit))))) continue;
        for (let center = first + (at >> 2), end = min(center + 4, centerCount); center < end; center++) {
          if (load<f32>(scores + ((center - first) << 2)) > limit) continue;
          const own = squaredDistance(points + row * rowBytes, centers + center * rowBytes, rowBytes);
          if (own > distance || (own === distance && center >= choice)) continue;
          if (choice >= first) store<f32>(scores + ((choice - first) << 2), hidden);
          hidden = hideScore(scores, first, center);
          choice = center;
          distance = own;
          limit = 0.5 * (distance * squaredScale - base);
        }
      }
      least = leastOf(scores, scoreBytes);
      store<usize>(choices + (row << 2), choice);
      store<f64>(distances + (row << 3), distance);
    }
    const squaredBound = (2 * least + base) * inverse;
    store<f64>(bounds + (row << 3), first === 0 && squaredBound > 0 ? sqrt(squaredBound) : 0);
  }
}

/** Adds each point, less its chosen center, to that center's row of `sums`, and 1 to its entry of `sizes`. */
export function addToClusters(
  points: usize,
  rows: usize,
  rowBytes: usize,
  centers: usize,
  choices: usize,
  sums: usize,
  sizes: usize,
): void {
  for (let row: usize = 0; row < rows; row++) {
    const choice = load<usize>(choices + (row << 2));
    store<f64>(sizes + (choice << 3), load<f64>(sizes + (choice << 3)) + 1);
    for (let at = choice * rowBytes, end = at + rowBytes; at < end; at += 32, points += 32) {
      addTo(sums + at, f64x2.sub(v128.load(points), v128.load(centers + at)));
      addTo(sums + at + 16, f64x2.sub(v128.load(points, 16), v128.load(centers + at, 16)));
    }
  }
}
