// The data of the two plots that show where a model errs: a classifier's ROC curve, and a regression's residuals.
import { scramble } from "../../../engine/runtime/random.js";
import { distinctOf } from "../optimizer/vectors.js";
import type { Ranking } from "./ranking.js";

/** As a job's result has them. */
export interface Diagnostics {
  /** The true-positive rates at evenly spaced false-positive rates, from 0 to 1. */
  roc?: number[];
  /** For a sample of the rows, by ascending prediction: the prediction, and the label less the prediction. */
  residuals?: [predicted: number, residual: number][];
}

/** The points with the least keys, ascending. A key follows from its point alone, so any division of the rows gives one sample. */
export type ResidualSample = readonly (readonly [key: number, predicted: number, residual: number])[];

/** What the scoring of one fold, or of a whole input, leaves for `diagnosticsOf`. */
export interface FoldDiagnostics {
  readonly roc?: readonly number[];
  readonly residuals?: ResidualSample;
}

const rocSteps = 100;
const sampledResiduals = 200;

/** Rows of one score make a straight stretch of the curve. Undefined without both positive and negative rows. */
function curveOf({ positives, negatives }: Ranking): number[] | undefined {
  const allPositives = positives.reduce((sum, weight) => sum + weight, 0);
  const allNegatives = negatives.reduce((sum, weight) => sum + weight, 0);
  if (allPositives === 0 || allNegatives === 0) return undefined;
  let [at, truePositives, falsePositives] = [positives.length - 1, 0, 0];
  return Array.from({ length: rocSteps + 1 }, (_, step) => {
    const allowed = (allNegatives * step) / rocSteps;
    for (; at >= 0 && falsePositives + negatives[at]! <= allowed; at--) {
      truePositives += positives[at]!;
      falsePositives += negatives[at]!;
    }
    const begun = at < 0 ? 0 : (positives[at]! * (allowed - falsePositives)) / negatives[at]!;
    return (truePositives + begun) / allPositives;
  });
}

function meanCurve(given: readonly (readonly number[] | undefined)[]): number[] | undefined {
  const curves = given.filter((curve) => curve !== undefined);
  return curves[0]?.map((_, at) => curves.reduce((sum, curve) => sum + curve[at]!, 0) / curves.length);
}

/** The mean of each ranked class's curve against the other classes. */
export const rocOf = (rankings: readonly Ranking[]): number[] | undefined => meanCurve(rankings.map(curveOf));

const point = new Float64Array(2);
const pointWords = new Uint32Array(point.buffer);

/** A hash of 52 bits. */
function keyOf(label: number, residual: number): number {
  point[0] = label;
  point[1] = residual;
  let [high, low] = [0, 1];
  for (const word of pointWords) {
    high = scramble(high ^ word);
    low = scramble(low + word);
  }
  return (high >>> 0) * 2 ** 20 + (low >>> 12);
}

function leastOf(points: ResidualSample): ResidualSample {
  const byKey = new Map(points.map((each) => [each[0], each]));
  return [...byKey.values()].sort(([a], [b]) => a - b).slice(0, sampledResiduals);
}

/** Residuals keep 24 bits, so that the last bits of a model, which may depend on the partitions, choose no other rows. */
export function sampleResiduals(labels: Float64Array, exactResiduals: Float64Array): ResidualSample {
  const residuals = exactResiduals.map(Math.fround);
  const keys = labels.map((label, at) => keyOf(label, residuals[at]!));
  const limit = distinctOf(keys)[sampledResiduals] ?? Infinity;
  const picked = [...keys.keys()].filter((at) => keys[at]! < limit && Number.isFinite(residuals[at]));
  return leastOf(picked.map((at) => [keys[at]!, labels[at]! - residuals[at]!, residuals[at]!]));
}

export const mergeResiduals = (a: ResidualSample, b: ResidualSample): ResidualSample => leastOf([...a, ...b]);

/** Of several folds, it gives their mean curve, or one sample of all their rows. */
export function diagnosticsOf(folds: readonly FoldDiagnostics[]): Diagnostics {
  const roc = meanCurve(folds.map((fold) => fold.roc));
  if (roc) return { roc: roc.map((rate) => Number(rate.toFixed(4))) };
  const sample = leastOf(folds.flatMap((fold) => fold.residuals ?? []));
  const residuals = sample.map(([, predicted, residual]): [number, number] => [predicted, residual]);
  return residuals.length > 0 ? { residuals: residuals.sort(([a], [b]) => a - b) } : {};
}
