// The loss that trees are fitted to, and the units that make all sums over rows exact.
//
// Derivatives are rounded to whole numbers, on a scale at which no sum reaches 2^53. Margins and leaves are multiples
// of one power of two, so a tree that has been added to the margins can be taken off again without a trace.
import type { Objective, Scales } from "../../../engine/kernels/binned-rows.js";
import type { Tree } from "../../../engine/scoring/forest.js";
import { outputCount, type Saved } from "../../../engine/scoring/model-file.js";
import { refuse } from "../dataset/columns.js";
import type { Problem } from "../dataset/problem.js";
import { priorOutputs } from "../objective/prior.js";

export interface Loss {
  readonly objective: Objective;
  /** Where each output starts. */
  readonly base: readonly number[];
  /** It is taken off both labels and margins, so that a large offset costs no precision. */
  readonly origin: number;
  /** What multiplies each row's weight, and the sum of the products. */
  readonly weightFactor: number;
  readonly weight: number;
  readonly rows: number;
  /** A bound on how far any margin starts from 0, and on how far from its label. */
  readonly firstBound: number;
  /** Margins are multiples of this. */
  readonly unit: number;
}

/** The most that a round adds to any margin or takes from it. */
export const reachOf = (trees: readonly Tree[]): number =>
  trees.reduce(
    (most, { left, value }) =>
      value.reduce((own, each, node) => (left[node] === 0 ? Math.max(own, Math.abs(each)) : own), most),
    0,
  );

/** A margin is exact up to 2^17 times its first bound. */
const unitsInBound = 2 ** 36;

const floorToPowerOfTwo = (value: number): number => 2 ** Math.floor(Math.log2(value));

function firstMargins({ target }: Problem): number[] {
  return target!.classes ? priorOutputs(target!.weights.map(Math.log)) : [target!.mean];
}

/** Past this, a leaf or a gain could overflow a 32-bit float, or vanish in one. */
const maxLabel = 1e30;

export function lossOf(problem: Problem): Loss {
  const target = problem.target!;
  const earlier = problem.earlier as Saved<"boosted-trees"> | undefined;
  const outputs = outputCount(target.classes);
  const base = earlier?.base ?? firstMargins(problem);
  const origin = target.classes ? 0 : base[0]!;
  const distances = target.classes ? [1, ...base] : target.range.map((end) => end - origin);
  const distance = Math.max(...distances.map(Math.abs));
  if (!(distance < maxLabel)) refuse(`The label holds a value beyond ${maxLabel}, which is too large for trees.`);
  const firstBound = (earlier?.trees ?? []).reduce((bound, tree) => bound + reachOf([tree]), distance + 1 / maxLabel);
  // `l2` and `minChildWeight` count rows, and weights that sum to 1 would leave no room for any split.
  const weightFactor = Math.max(1, 1 / problem.meanWeight);
  return {
    objective: !target.classes ? "squared error" : outputs === 1 ? "log odds" : "softmax",
    base,
    origin,
    weightFactor,
    weight: weightFactor * problem.weight,
    rows: problem.rows,
    firstBound,
    unit: floorToPowerOfTwo(firstBound / unitsInBound),
  };
}

export const inUnits = (value: number, { unit }: Loss): number => Math.round(value / unit) * unit;

/** Newton's step is without bound where the curvature vanishes, and no log odds should change by more than this. */
const maxOddsStep = 20;

export function leafValue(step: number, learningRate: number, loss: Loss): number {
  const bounded = loss.objective === "squared error" ? step : Math.max(-maxOddsStep, Math.min(maxOddsStep, step));
  return Math.fround(inUnits(learningRate * bounded, loss)) + 0;
}

/** The greatest second derivative that a row of weight 1 can have. */
export const maxCurvatures = { "squared error": 1, "log odds": 0.25, softmax: 0.5 } satisfies Record<Objective, number>;

/** The logarithm of the most classes is below this. */
const maxLogClasses = 7;

/** `reach` is the sum of that of all rounds so far. */
export function scalesOf({ objective, weight, rows, firstBound }: Loss, reach: number): Scales {
  const scaleFor = (rowBound: number): number => floorToPowerOfTwo(2 ** 52 / (weight * rowBound));
  const bound = firstBound + reach;
  const isQuantity = objective === "squared error";
  return {
    slope: scaleFor(isQuantity ? bound : 1),
    curvature: scaleFor(1),
    loss: scaleFor(isQuantity ? bound ** 2 : 2 * bound + maxLogClasses),
    fineLoss: floorToPowerOfTwo(2 ** 52 / rows),
  };
}
