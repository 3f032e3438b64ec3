// Finds the split of a node that lowers the loss most, from the node's histogram. With the sums G and H of its rows'
// first and second derivatives, a leaf's best value is -G / (H + l2), and lowers the loss by half of G² / (H + l2).
import { Kind, type Bins } from "./bins.js";

export interface Sums {
  readonly slope: number;
  readonly curvature: number;
}

/** All are in the histogram's own units. */
export interface Limits {
  readonly l2: number;
  /** The least curvature of a child. It is above 0. */
  readonly minChild: number;
  /**
   * A level is judged as if it had this much more curvature and no more slope, so that a rare one lies in the middle.
   */
  readonly levelSmoothing: number;
}

export interface Split {
  readonly column: number;
  /** The rise in the sum of G² / (H + l2). */
  readonly gain: number;
  readonly left: Sums;
  /** For a numeric column: the first bin that goes right, and the way of a blank. */
  readonly firstRight?: number;
  readonly blankGoesRight?: boolean;
  /** For a categorical column: the levels that go right, ascending. A blank goes left. */
  readonly levels?: number[];
}

export const totalOf = (histogram: Float64Array): Sums => ({ slope: histogram[0]!, curvature: histogram[1]! });

/** Fills in the bin that each sparse column does not store, from the total and the column's other bins. */
export function addImpliedBins(histogram: Float64Array, { used, dense, slotStarts, impliedBins }: Bins): void {
  for (let index = 0; index < used.length; index++) {
    const column = used[index]!;
    if (dense[column]! >= 0) continue;
    let slope = histogram[0]!;
    let curvature = histogram[1]!;
    for (let at = 2 * slotStarts[column]!; at < 2 * slotStarts[column + 1]!; at += 2) {
      slope -= histogram[at]!;
      curvature -= histogram[at + 1]!;
    }
    histogram[2 * (slotStarts[column]! + impliedBins[column]!)] = slope;
    histogram[2 * (slotStarts[column]! + impliedBins[column]!) + 1] = curvature;
  }
}

const noSums: Sums = { slope: 0, curvature: 0 };

/** A gain below this share of the parent's own term is rounding. */
const minRelativeGain = 1e-9;

/** One side of a split has at most this many levels, as in XGBoost. With more, a column of many would fit any noise. */
const maxLevelsOfSide = 64;

type Level = Sums & { readonly level: number };

class SplitSearch {
  best: Split | undefined;
  private bestScore: number;
  private readonly parentScore: number;
  private readonly total: Sums;

  constructor(
    private readonly histogram: Float64Array,
    private readonly limits: Limits,
  ) {
    this.total = totalOf(histogram);
    this.parentScore = this.total.slope ** 2 / (this.total.curvature + limits.l2);
    this.bestScore = this.parentScore * (1 + minRelativeGain);
  }

  /**
   * Moves the slots from `first` up to `end` to the left side, one by one, which starts with the sums given. It returns
   * the best place for a cut, if that beats all so far. It is the inner loop of the master.
   */
  private sweep(
    histogram: Float64Array,
    first: number,
    end: number,
    start: Sums,
  ): (Pick<Split, "gain" | "left"> & { cut: number }) | undefined {
    const { l2, minChild } = this.limits;
    const { slope: totalSlope, curvature: totalCurvature } = this.total;
    let { slope, curvature } = start;
    let { bestScore } = this;
    let cut = -1;
    let bestSlope = 0;
    let bestCurvature = 0;
    for (let slot = first; slot < end; slot++) {
      const own = histogram[2 * slot + 1]!;
      if (own === 0) continue;
      if (totalCurvature - curvature < minChild) break;
      if (curvature >= minChild) {
        const left = curvature + l2;
        const right = totalCurvature - curvature + l2;
        const numerator = slope * slope * right + (totalSlope - slope) * (totalSlope - slope) * left;
        if (numerator > bestScore * left * right) {
          bestScore = numerator / (left * right);
          cut = slot;
          bestSlope = slope;
          bestCurvature = curvature;
        }
      }
      slope += histogram[2 * slot]!;
      curvature += own;
    }
    if (cut < 0) return undefined;
    this.bestScore = bestScore;
    return { cut, gain: bestScore - this.parentScore, left: { slope: bestSlope, curvature: bestCurvature } };
  }

  private sumsAt(slot: number): Sums {
    return { slope: this.histogram[2 * slot]!, curvature: this.histogram[2 * slot + 1]! };
  }

  /** The column's values have the slots from `first` up to `end`, and its blanks the one at `end`, if it has any. */
  tryNumeric(column: number, first: number, end: number, hasBlankSlot: boolean): void {
    const { histogram } = this;
    const hasBlanks = hasBlankSlot && histogram[2 * end + 1]! > 0;
    for (let pass = 0; pass < (hasBlanks ? 2 : 1); pass++) {
      const found = this.sweep(histogram, first, end, pass === 0 ? noSums : this.sumsAt(end));
      if (!found) continue;
      const { cut, gain, left } = found;
      let lowest = cut;
      while (lowest > first && histogram[2 * lowest - 1] === 0) lowest--;
      // Where bins between the two sides are empty, the cut goes through their middle.
      const firstRight = lowest === first ? 0 : ((lowest + cut) >> 1) - first;
      // Blanks that the node has not met go with most of its rows.
      const blankGoesRight = hasBlanks ? pass === 0 : 2 * left.curvature < this.total.curvature;
      this.best = { column, gain, left, firstRight, blankGoesRight };
    }
  }

  /**
   * The best division of levels keeps them in the order of their mean slope, as Fisher showed. Blanks and the levels
   * too rare for a child of their own count as one level, which goes left, as do the levels that the node has not met.
   */
  tryCategorical(column: number, first: number, blank: number): void {
    const { histogram, limits, total } = this;
    const rest = { level: -1, ...total };
    const groups: Level[] = [];
    for (let slot = first; slot < blank; slot++) {
      if (histogram[2 * slot + 1]! < limits.minChild) continue;
      groups.push({ level: slot - first, ...this.sumsAt(slot) });
      rest.slope -= histogram[2 * slot]!;
      rest.curvature -= histogram[2 * slot + 1]!;
    }
    if (rest.curvature > 0) groups.push(rest);
    const mean = total.slope / total.curvature;
    const rank = ({ slope, curvature }: Sums): number =>
      (slope - mean * curvature) / (curvature + limits.levelSmoothing);
    groups.sort((a, b) => rank(a) - rank(b));
    this.tryFirstLevels(column, groups, rest);
    if (groups.length > maxLevelsOfSide + 1) this.tryFirstLevels(column, groups.toReversed(), rest);
  }

  /** Tries to part the first few of the ordered `groups` from the others. */
  private tryFirstLevels(column: number, groups: readonly Level[], rest: Level): void {
    const { total } = this;
    const count = Math.min(groups.length, maxLevelsOfSide + 1);
    const slots = new Float64Array(2 * count);
    for (let at = 0; at < count; at++) {
      slots[2 * at] = groups[at]!.slope;
      slots[2 * at + 1] = groups[at]!.curvature;
    }
    const found = this.sweep(slots, 0, count, noSums);
    if (!found) return;
    const { cut, gain, left: first } = found;
    const isFirstLeft = rest.curvature > 0 ? groups.indexOf(rest) < cut : 2 * first.curvature >= total.curvature;
    const left = isFirstLeft
      ? first
      : { slope: total.slope - first.slope, curvature: total.curvature - first.curvature };
    const levels = (isFirstLeft ? groups.slice(cut) : groups.slice(0, cut)).map(({ level }) => level);
    this.best = { column, gain, left, levels: levels.sort((a, b) => a - b) };
  }
}

/** It tries the `columns`, in their order, and of equal splits takes the first. */
export function bestSplit(
  histogram: Float64Array,
  bins: Bins,
  columns: Uint32Array,
  limits: Limits,
): Split | undefined {
  const { kinds, slotStarts } = bins;
  const search = new SplitSearch(histogram, limits);
  for (let at = 0; at < columns.length; at++) {
    const column = columns[at]!;
    const hasBlankSlot = kinds[column] !== Kind.numeric;
    const first = slotStarts[column]!;
    const end = slotStarts[column + 1]! - Number(hasBlankSlot);
    if (kinds[column] === Kind.categorical) search.tryCategorical(column, first, end);
    else search.tryNumeric(column, first, end, hasBlankSlot);
  }
  return search.best;
}
