// Finds the nearest center of each point. The answer is always that of measuring every distance in double precision, but
// two shortcuts skip most of those:
//
// - A point remembers its center, and a bound below its distance to every other (Hamerly). The bound falls by as much as
//   the others move, and while it stays above the point's own distance, the choice stands.
// - Otherwise one matrix product in single precision scores all centers. With room for its rounding, a score is a bound
//   below the distance, so only the centers that it cannot rule out are measured.
//
// What points remember thus changes no result, and a partition that has moved does without it.
import { Arena } from "./arena.js";
import { blockStride, type RowSource } from "./row-source.js";

/** What some points remember of their last search. */
export interface Recall {
  /** The centers of that search. Undefined if there was none. */
  centers: Float64Array | undefined;
  /** Each point's nearest center; the first, in a tie. */
  readonly choices: Uint32Array;
  /** No other center is nearer to the point than this. */
  readonly bounds: Float64Array;
}

export const emptyRecall = (rows: number): Recall => ({
  centers: undefined,
  choices: new Uint32Array(rows),
  bounds: new Float64Array(rows),
});

export interface Assignment {
  /** Each point's squared distance to its nearest center. */
  readonly distances: Float64Array;
  /** How many points each center has. */
  readonly sizes: Float64Array;
  /** For each center, the sum of its points less itself, laid out like the centers. */
  readonly offsets: Float64Array;
  /** How many points needed scores. */
  readonly scored: number;
}

/** How to score the centers from `first` on. Points and centers count from `origin`, and are multiplied by `scale`. */
interface Scoring {
  readonly first: number;
  readonly origin: Float64Array;
  readonly scale: number;
  /** The share of a point's squared length that counts, the rest being room for rounding. */
  readonly trust: number;
  /** The centers negated, laid out [column][center]. */
  readonly factors: Float32Array;
  /** Half of each center's squared length, less room for rounding. */
  readonly biases: Float32Array;
}

/** How to go on from the search that had the centers `before`. */
interface Plan extends Scoring {
  readonly before: Float64Array | undefined;
  readonly keepsChoices: boolean;
  /** For each center, the farthest that any other has moved. */
  readonly drifts: Float64Array;
}

const paddedCount = (count: number): number => 4 * Math.ceil(count / 4);
/** Scaled by more, distances that are too small for a double would count in the scores. */
const maxScale = 2 ** 400;
/** The scores of a block of points stay in the processor's cache. */
const maxBlockScores = 2 ** 16;

/** A point amid the centers, which a few far ones do not pull away: the median of some of them, column by column. */
function middleOf(centers: Float64Array, width: number): Float64Array {
  const count = centers.length / width;
  const sample = new Float64Array(Math.min(count, 9));
  return new Float64Array(width).map((_, column) => {
    for (let at = 0; at < sample.length; at++) {
      sample[at] = centers[Math.floor((at * count) / sample.length) * width + column]!;
    }
    return sample.sort()[sample.length >> 1]!;
  });
}

function scoringOf(all: Float64Array, width: number, first: number): Scoring {
  const centers = all.subarray(first * width);
  const count = centers.length / width;
  const origin = middleOf(all, width);
  let reach = 0;
  for (let at = 0; at < centers.length; at++) reach = Math.max(reach, Math.abs(centers[at]! - origin[at % width]!));
  const scale = reach === 0 ? 1 : Math.min(maxScale, 2 ** -Math.ceil(Math.log2(reach)));
  // A score rounds each of its terms and sums. That errs by under half this share of the center's squared length plus
  // half the point's.
  const rounding = (width + 8) * 2 ** -23;
  const biases = new Float32Array(paddedCount(count)).fill(Infinity);
  const factors = new Float32Array(width * biases.length);
  for (let center = 0; center < count; center++) {
    let squares = 0;
    for (let column = 0; column < width; column++) {
      const value = (centers[center * width + column]! - origin[column]!) * scale;
      factors[column * biases.length + center] = -value;
      squares += value * value;
    }
    biases[center] = (0.5 - rounding) * squares;
  }
  return { first, origin, scale, trust: 1 - rounding, factors, biases };
}

function driftsOf(before: Float64Array, after: Float64Array, width: number): Float64Array {
  const moves = new Float64Array(after.length / width).map((_, center) => {
    let squares = 0;
    for (let at = center * width; at < (center + 1) * width; at++) squares += (after[at]! - before[at]!) ** 2;
    return Math.sqrt(squares);
  });
  const sorted = moves.toSorted();
  return moves.map((move) => (move === sorted.at(-1) ? (sorted.at(-2) ?? 0) : sorted.at(-1)!));
}

/** Where centers have only been added, the new ones alone are scored. */
function planOf(before: Float64Array | undefined, centers: Float64Array, width: number): Plan {
  const haveMoved = before?.length === centers.length;
  const haveGrown = !haveMoved && before?.every((value, at) => value === centers[at]) === true;
  const drifts = haveMoved ? driftsOf(before, centers, width) : new Float64Array(centers.length / width).fill(Infinity);
  const scoring = scoringOf(centers, width, haveGrown ? before.length / width : 0);
  return { ...scoring, before, keepsChoices: haveMoved || haveGrown, drifts };
}

/** Copies rows of `width` numbers between two matrices, whose rows start so many numbers apart. */
function copyRows(from: Float64Array, stride: number, to: Float64Array, toStride: number, width: number): void {
  if (stride === toStride) return to.set(from);
  for (let row = 0; row * stride < from.length; row++) {
    for (let column = 0; column < width; column++) to[row * toStride + column] = from[row * stride + column]!;
  }
}

/** A search among one set of centers, for any number of batches of points. */
export class NearestCenters {
  private readonly centers: Float64Array;
  private plan: Plan | undefined;

  /** `centers` are laid out [center][column]. */
  constructor(centers: Float64Array) {
    this.centers = centers.slice();
  }

  /** It leaves each point's choice in `recall`. */
  assign(points: RowSource, recall: Recall): Assignment {
    const { centers } = this;
    const { rows, width } = points;
    if (!this.plan || this.plan.before !== recall.centers) this.plan = planOf(recall.centers, centers, width);
    const { first, origin, scale, trust, factors, biases, drifts, keepsChoices } = this.plan;
    const count = centers.length / width;
    const paddedWidth = paddedCount(width);
    const rowBytes = 8 * paddedWidth;
    const stride = Math.min(blockStride(points), 8 * Math.ceil(maxBlockScores / 8 / biases.length));
    const arena = Arena.forScratch();
    const { kernels } = arena;
    const at = arena.borrow({
      ...{ centers: count * rowBytes, offsets: count * rowBytes, sizes: 8 * count, drifts: 8 * count },
      ...{ origin: rowBytes, factors: factors.byteLength, biases: biases.byteLength },
      ...{ block: 8 * stride * width, points: stride * rowBytes, rounded: (stride * rowBytes) / 2 },
      ...{ open: 4 * stride, lengths: 8 * stride, scores: stride * biases.byteLength },
      ...{ choices: 4 * rows, bounds: 8 * rows, distances: 8 * rows },
    });
    copyRows(centers, width, arena.doubles(at.centers, count * paddedWidth), paddedWidth, width);
    arena.doubles(at.drifts, count).set(drifts);
    arena.doubles(at.origin, width).set(origin);
    arena.floats(at.factors, factors.length).set(factors);
    arena.floats(at.biases, biases.length).set(biases);
    if (keepsChoices) {
      arena.words(at.choices, rows).set(recall.choices);
      arena.doubles(at.bounds, rows).set(recall.bounds);
    }

    const block = arena.doubles(at.block, stride * width);
    let scored = 0;
    for (let row = 0; row < rows; row += stride) {
      const length = Math.min(stride, rows - row);
      const state = [at.choices + 4 * row, at.bounds + 8 * row, at.distances + 8 * row];
      points.fill(block, stride, row, length);
      kernels.transpose64(at.block, stride, at.points, paddedWidth, width, length);
      const open = kernels.checkChoices(at.points, length, rowBytes, at.centers, at.drifts, ...state, at.open);
      kernels.roundPoints(at.points, rowBytes, at.open, open, at.origin, scale, at.rounded, at.lengths);
      kernels.repeatRow(at.biases, biases.byteLength, at.scores, open);
      kernels.multiply32(at.rounded, paddedWidth, 1, at.factors, at.scores, open, width, biases.length);
      kernels.chooseCenters(
        ...[at.points, rowBytes, at.open, open],
        ...[at.centers, first, count],
        ...[at.scores, biases.byteLength, at.lengths, trust, scale * scale],
        ...state,
      );
      kernels.addToClusters(at.points, length, rowBytes, at.centers, state[0]!, at.offsets, at.sizes);
      scored += open;
    }

    recall.centers = centers;
    recall.choices.set(arena.words(at.choices, rows));
    recall.bounds.set(arena.doubles(at.bounds, rows));
    const offsets = new Float64Array(centers.length);
    copyRows(arena.doubles(at.offsets, count * paddedWidth), paddedWidth, offsets, width, width);
    const sizes = arena.doubles(at.sizes, count).slice();
    return { distances: arena.doubles(at.distances, rows).slice(), sizes, offsets, scored };
  }
}
