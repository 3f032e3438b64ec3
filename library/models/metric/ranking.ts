// The area under the ROC curve, from summaries that can be merged over partitions.
import { lowerBound } from "../../../base/lower-bound.js";
import { distinctOf } from "../optimizer/vectors.js";

/**
 * The distinct probabilities that a class was given, ascending, and the weight of the rows that were and were not of
 * it.
 */
export interface Ranking {
  readonly scores: Float64Array;
  readonly positives: Float64Array;
  readonly negatives: Float64Array;
  /** How often the scores were rounded to keep them few. */
  readonly coarseness: number;
}

/** The significant bits that the first rounding leaves, of the distance to 0 or to 1. Each further one takes a bit. */
const firstBits = 32;
const bits = new DataView(new ArrayBuffer(8));

/** It keeps the order of probabilities, and rounding twice gives what rounding once to the coarser step does. */
function rounded(probability: number, coarseness: number): number {
  if (coarseness === 0) return probability;
  const isHigh = probability > 0.5;
  bits.setFloat64(0, isHigh ? 1 - probability : probability);
  const dropped = 52 - firstBits + coarseness;
  bits.setUint32(4, dropped >= 32 ? 0 : bits.getUint32(4) & (-1 << dropped));
  if (dropped > 32) bits.setUint32(0, bits.getUint32(0) & (-1 << (dropped - 32)));
  return isHigh ? 1 - bits.getFloat64(0) : bits.getFloat64(0);
}

/** Rounds the scores, and joins those that become equal. It reuses the memory of `ranking`. */
function coarsened({ scores, positives, negatives }: Ranking, coarseness: number): Ranking {
  let count = 0;
  for (let at = 0; at < scores.length; at++) {
    const score = rounded(scores[at]!, coarseness);
    const isNew = count === 0 || scores[count - 1] !== score;
    if (isNew) scores[count++] = score;
    positives[count - 1] = (isNew ? 0 : positives[count - 1]!) + positives[at]!;
    negatives[count - 1] = (isNew ? 0 : negatives[count - 1]!) + negatives[at]!;
  }
  const cut = (values: Float64Array): Float64Array => values.subarray(0, count);
  return { scores: cut(scores), positives: cut(positives), negatives: cut(negatives), coarseness };
}

/** Past `maxScores` distinct scores, it rounds them as little as will do, which is the same in any order of merging. */
function limited(ranking: Ranking, maxScores: number): Ranking {
  let fewer = ranking;
  while (fewer.scores.length > maxScores) fewer = coarsened(fewer, fewer.coarseness + 1);
  return fewer;
}

export function mergeRankings(a: Ranking, b: Ranking, maxScores: number): Ranking {
  const size = a.scores.length + b.scores.length;
  const [scores, positives, negatives] = [new Float64Array(size), new Float64Array(size), new Float64Array(size)];
  for (let i = 0, j = 0; i + j < size;) {
    const to = i + j;
    const from = j === b.scores.length || (i < a.scores.length && a.scores[i]! <= b.scores[j]!) ? a : b;
    const at = from === a ? i++ : j++;
    scores[to] = from.scores[at]!;
    positives[to] = from.positives[at]!;
    negatives[to] = from.negatives[at]!;
  }
  const coarseness = Math.max(a.coarseness, b.coarseness);
  return limited(coarsened({ scores, positives, negatives, coarseness }, coarseness), maxScores);
}

export function rankingOf(
  given: Float64Array,
  isPositive: (row: number) => boolean,
  weights: Float64Array,
  maxScores: number,
): Ranking {
  const scores = distinctOf(given);
  const positives = new Float64Array(scores.length);
  const negatives = new Float64Array(scores.length);
  for (let row = 0; row < given.length; row++) {
    (isPositive(row) ? positives : negatives)[lowerBound(scores, given[row]!)]! += weights[row]!;
  }
  return limited({ scores, positives, negatives, coarseness: 0 }, maxScores);
}

/** The chance that a positive row scores above a negative one, with half for a tie. Undefined without rows of both. */
export function areaUnder({ positives, negatives }: Ranking): number | undefined {
  let below = 0;
  let all = 0;
  let area = 0;
  for (let at = 0; at < positives.length; at++) {
    area += positives[at]! * (below + negatives[at]! / 2);
    below += negatives[at]!;
    all += positives[at]!;
  }
  return all > 0 && below > 0 ? area / (all * below) : undefined;
}
