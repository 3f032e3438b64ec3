// Finds the nearest center of each point. The answer is always that of measuring every distance in double precision, but
// two shortcuts skip most of those:
//
// - A point remembers its center, and a bound below its distance to every other (Hamerly). The bound falls by as much as
//   the others move, and while it stays above the point's own distance, the choice stands.
// - Otherwise one matrix product in single precision scores all centers. With room for its rounding, a score is a bound
//   below the distance, so only the centers that it cannot rule out are measured.
//
// What points remember thus changes no result, and a partition that has moved does without it.
import type { PointRows } from "./point-rows.js";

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

/** Scaled by more, distances that are too small for a double would count in the scores. */
const maxScale = 2 ** 400;
/** A block of points and their scores stay in the processor's first cache, unless that leaves fewer than `minBlockRows`. */
const blockBytes = 32 * 1024;
const minBlockRows = 16;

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
  const biases = new Float32Array(8 * Math.ceil(count / 8)).fill(Infinity);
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

  /** It leaves each point's choice in `points`, and works in the scratch space of their arena. */
  assign(points: PointRows): Assignment {
    const { centers } = this;
    const { rows, width, layout } = points;
    if (!this.plan || this.plan.before !== points.centers) this.plan = planOf(points.centers, centers, width);
    const { first, origin, scale, trust, factors, biases, drifts, keepsChoices } = this.plan;
    const count = centers.length / width;
    const paddedWidth = 4 * Math.ceil(width / 4);
    const rowBytes = 8 * paddedWidth;
    const scoreBytes = biases.byteLength;
    const blockRows = Math.max(minBlockRows, 2 * Math.floor(blockBytes / (3 * rowBytes + 2 * scoreBytes)));
    const { arena } = layout.region;
    const { kernels } = arena;
    const at = arena.borrow({
      centers: count * rowBytes,
      drifts: drifts.byteLength,
      origin: rowBytes,
      factors: factors.byteLength,
      biases: scoreBytes,
      points: blockRows * rowBytes,
      open: 4 * blockRows,
      rounded: (blockRows * rowBytes) / 2,
      lengths: 8 * blockRows,
      scores: blockRows * scoreBytes,
      distances: 8 * rows,
      offsets: count * rowBytes,
      sizes: 8 * count,
    });
    copyRows(centers, width, arena.doubles(at.centers, count * paddedWidth), paddedWidth, width);
    arena.doubles(at.drifts, count).set(drifts);
    arena.doubles(at.origin, width).set(origin);
    arena.floats(at.factors, factors.length).set(factors);
    arena.floats(at.biases, biases.length).set(biases);
    if (!keepsChoices) points.choices.fill(0);

    let scored = 0;
    for (let row = 0; row < rows; row += blockRows) {
      const length = Math.min(blockRows, rows - row);
      const choices = layout.at.choices + 4 * row;
      const bounds = layout.at.bounds + 8 * row;
      const distances = at.distances + 8 * row;
      points.unpack(row, length, at.points, rowBytes);
      const open = kernels.checkChoices(
        at.points,
        length,
        rowBytes,
        at.centers,
        at.drifts,
        choices,
        bounds,
        distances,
        at.open,
      );
      kernels.roundPoints(at.points, rowBytes, at.open, open, at.origin, scale, at.rounded, at.lengths);
      kernels.repeatRow(at.biases, scoreBytes, at.scores, open);
      kernels.multiply32(at.rounded, paddedWidth, 1, at.factors, at.scores, open, width, biases.length);
      kernels.chooseCenters(
        at.points,
        rowBytes,
        at.open,
        open,
        at.centers,
        first,
        count,
        at.scores,
        scoreBytes,
        at.lengths,
        trust,
        scale * scale,
        choices,
        bounds,
        distances,
      );
      kernels.addToClusters(at.points, length, rowBytes, at.centers, choices, at.offsets, at.sizes);
      scored += open;
    }
    points.centers = centers;
    layout.noteChange("choices");
    layout.noteChange("bounds");

    const offsets = new Float64Array(centers.length);
    copyRows(arena.doubles(at.offsets, count * paddedWidth), paddedWidth, offsets, width, width);
    const sizes = arena.doubles(at.sizes, count).slice();
    return { distances: arena.doubles(at.distances, rows).slice(), sizes, offsets, scored };
  }
}
