// How well predictions fit their labels. The definitions are scikit-learn's.
import type { Label } from "../../../engine/scoring/inputs.js";
import type { Prediction } from "../../../engine/scoring/scorer.js";
import { axpy } from "../../../engine/kernels/linear-algebra.js";
import { mergeResiduals, rocOf, sampleResiduals, type FoldDiagnostics, type ResidualSample } from "./diagnostics.js";
import { addExactly, mergeSums, valueOf, type ExactSum } from "./exact-sum.js";
import { areaUnder, mergeRankings, rankingOf, type Ranking } from "./ranking.js";

/**
 * With two classes, `auc`, `precision` and `recall` are those of the second. With more, they are plain means over the
 * classes that occur.
 */
export interface ClassScores {
  rows: number;
  logLoss: number;
  accuracy: number;
  /** Null if all rows are of one class. */
  auc: number | null;
  precision: number;
  recall: number;
  /** A row for each true class, and in it the weight of the rows that were given each class. */
  confusion: number[][];
}

export interface QuantityScores {
  rows: number;
  rmse: number;
  mae: number;
  r2: number;
}

export type Scores = ClassScores | QuantityScores;

/** What a search minimises. */
export const lossOf = (scores: Scores): number => ("rmse" in scores ? scores.rmse : scores.logLoss);

/** Weighted sums over rows, in a form that can be merged. */
export interface Totals {
  readonly rows: number;
  /**
   * The weight and the loss. For a quantity also the absolute error, and the label less an origin, plain and squared.
   */
  readonly sums: readonly ExactSum[];
  readonly classes?: { readonly confusion: Float64Array; readonly rankings: readonly Ranking[] };
  readonly residuals?: ResidualSample;
}

/** Some of a batch's rows. */
export interface LabelledRows {
  readonly rows: Uint32Array;
  /** For all of the batch's rows: the quantity or the index of the class, and the weight. */
  readonly targets: Float64Array;
  readonly weights?: Float64Array;
}

/** The area under the curve is exact for this many distinct probabilities over all classes. */
const maxRankedScores = 2 ** 18;

/** Rows are ranked in chunks of up to this many probabilities. */
const maxChunkScores = 2 ** 19;

const weightsOf = ({ rows, weights }: LabelledRows): Float64Array =>
  new Float64Array(rows.length).map((_, at) => weights?.[rows[at]!] ?? 1);

export function classTotals(
  labelled: LabelledRows,
  classes: readonly Label[],
  predict: (row: number) => Prediction,
): Totals {
  const chunkRows = Math.floor(maxChunkScores / classes.length);
  let totals: Totals | undefined;
  for (let first = 0; !totals || first < labelled.rows.length; first += chunkRows) {
    const rows = labelled.rows.subarray(first, first + chunkRows);
    totals = mergeTotals(totals, chunkTotals({ ...labelled, rows }, classes, predict));
  }
  return totals;
}

function chunkTotals(labelled: LabelledRows, classes: readonly Label[], predict: (row: number) => Prediction): Totals {
  const { rows, targets } = labelled;
  const weights = weightsOf(labelled);
  const [weight, loss]: [ExactSum, ExactSum] = [[], []];
  const confusion = new Float64Array(classes.length ** 2);
  const ranked = classes.length === 2 ? [1] : [...classes.keys()];
  const given = ranked.map(() => new Float64Array(rows.length));
  rows.forEach((row, at) => {
    const { prediction, probabilities } = predict(row);
    const own = Math.min(Math.max(probabilities![targets[row]!]!, Number.EPSILON), 1 - Number.EPSILON);
    addExactly(weight, weights[at]!);
    addExactly(loss, -weights[at]! * Math.log(own));
    confusion[targets[row]! * classes.length + classes.indexOf(prediction)]! += weights[at]!;
    for (let index = 0; index < ranked.length; index++) given[index]![at] = probabilities![ranked[index]!]!;
  });
  const rankings = ranked.map((each, index) =>
    rankingOf(given[index]!, (at) => targets[rows[at]!] === each, weights, maxRankedScores / ranked.length),
  );
  return { rows: rows.length, sums: [weight, loss], classes: { confusion, rankings } };
}

/**
 * `origin` is any value among the labels, and the same in all partitions. It keeps a large offset out of the variance.
 */
export function quantityTotals(labelled: LabelledRows, origin: number, predict: (row: number) => Prediction): Totals {
  const { rows, targets } = labelled;
  const weights = weightsOf(labelled);
  const sums = Array.from({ length: 5 }, (): ExactSum => []);
  const labels = Float64Array.from(rows, (row) => targets[row]!);
  const residuals = labels.map((label, at) => label - (predict(rows[at]!).prediction as number));
  rows.forEach((row, at) => {
    const error = residuals[at]!;
    const offset = targets[row]! - origin;
    const terms = [1, error * error, Math.abs(error), offset, offset * offset];
    for (let index = 0; index < terms.length; index++) addExactly(sums[index]!, weights[at]! * terms[index]!);
  });
  return { rows: rows.length, sums, residuals: sampleResiduals(labels, residuals) };
}

/** It may reuse `a`. */
export function mergeTotals(a: Totals | undefined, b: Totals): Totals {
  if (a === undefined) return b;
  const classes = a.classes && {
    confusion: axpy(1, b.classes!.confusion, a.classes.confusion),
    rankings: a.classes.rankings.map((ranking, at, { length }) =>
      mergeRankings(ranking, b.classes!.rankings[at]!, maxRankedScores / length),
    ),
  };
  const residuals = a.residuals && mergeResiduals(a.residuals, b.residuals!);
  return { rows: a.rows + b.rows, sums: a.sums.map((sum, at) => mergeSums(sum, b.sums[at]!)), classes, residuals };
}

export const foldDiagnosticsOf = ({ classes, residuals }: Totals): FoldDiagnostics =>
  classes ? { roc: rocOf(classes.rankings) } : { residuals };

export const weightIn = ({ sums }: Totals): number => valueOf(sums[0]!);

const sumOf = (values: readonly number[]): number => values.reduce((sum, value) => sum + value, 0);

export const meanOf = (values: readonly number[]): number => sumOf(values) / values.length;

function classScores(
  rows: number,
  logLoss: number,
  { confusion: cells, rankings }: NonNullable<Totals["classes"]>,
): ClassScores {
  const count = Math.sqrt(cells.length);
  const confusion = Array.from({ length: count }, (_, row) =>
    Array.from(cells.subarray(row * count, (row + 1) * count)),
  );
  const right = confusion.map((row, at) => row[at]!);
  const actual = confusion.map(sumOf);
  const predicted = confusion.map((_, at) => sumOf(confusion.map((row) => row[at]!)));
  const counted = count === 2 ? [1] : [...right.keys()].filter((at) => actual[at]! + predicted[at]! > 0);
  const shareOf = (totals: number[]): number =>
    meanOf(counted.map((at) => (totals[at]! > 0 ? right[at]! / totals[at]! : 0)));
  const areas = rankings.map(areaUnder).filter((area) => area !== undefined);
  return {
    rows,
    logLoss,
    accuracy: sumOf(right) / sumOf(actual),
    auc: areas.length > 0 ? meanOf(areas) : null,
    precision: shareOf(predicted),
    recall: shareOf(actual),
    confusion,
  };
}

/** A variance below this share of the mean square is rounding. */
const varianceNoise = 1e-14;

export function scoresOf(totals: Totals): Scores {
  const { rows, sums, classes } = totals;
  const [, loss, mae, offset, square] = sums.map((sum) => valueOf(sum) / weightIn(totals));
  if (classes) return classScores(rows, loss!, classes);
  const variance = square! - offset! ** 2;
  const r2 = variance > varianceNoise * square! ? 1 - loss! / variance : Number(loss === 0);
  return { rows, rmse: Math.sqrt(loss!), mae: mae!, r2 };
}

/** The scores of several folds as one: their rows and confusion are summed, and the rest are plain means. */
export function meanScores(folds: readonly Scores[]): Scores {
  const rows = sumOf(folds.map((fold) => fold.rows));
  const mean = (name: string): number => meanOf(folds.map((fold) => fold[name as "rows"]));
  if (!("confusion" in folds[0]!)) return { rows, rmse: mean("rmse"), mae: mean("mae"), r2: mean("r2") };
  const all = folds as readonly ClassScores[];
  const areas = all.flatMap(({ auc }) => auc ?? []);
  return {
    rows,
    logLoss: mean("logLoss"),
    accuracy: mean("accuracy"),
    auc: areas.length > 0 ? meanOf(areas) : null,
    precision: mean("precision"),
    recall: mean("recall"),
    confusion: folds[0].confusion.map((cells, row) =>
      cells.map((_, at) => sumOf(all.map((fold) => fold.confusion[row]![at]!))),
    ),
  };
}
