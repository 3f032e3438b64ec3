// The master's way from the survey to the first fit.
import type { SavedModel } from "../../../engine/scoring/model-file.js";
import { checkHasRows, problemOf, rowsIn } from "../dataset/problem.js";
import { medianOf, sampleSize } from "../dataset/sampling.js";
import type { Survey } from "../dataset/survey.js";
import { meanOf } from "../metric/scores.js";
import { boundsOf } from "../optimizer/vectors.js";
import type { Plan } from "../validation/plan.js";
import { keysOf, splitsOf, type Split } from "../validation/splits.js";
import { taskOf } from "./earlier-model.js";
import type { AnyLearner } from "./learner.js";
import type { Numbering, Order, Params, Samples, Setup } from "./stages.js";

/** What the master knows after the survey. */
export interface Surveyed {
  readonly survey: Survey;
  readonly numbering: Numbering;
  readonly earlier: SavedModel | undefined;
}

export function surveyed(survey: Survey, salt: number, earlier: SavedModel | undefined): Surveyed {
  checkHasRows(survey);
  return { survey, numbering: { salt, firstRows: boundsOf(survey.rowCounts) }, earlier };
}

const holdsOut = ({ share, folds }: Plan): boolean => share > 0 || folds !== undefined;

/** The survey's means would differ in their last bits with the number of partitions, and a model of trees must not. */
const imputesFromSample = ({ growsTrees }: AnyLearner, { impute }: Params): boolean =>
  impute === "median" || (impute === "mean" && growsTrees === true);

/** Undefined if no quantiles are needed. */
export function sampleOrder(
  { survey, numbering }: Surveyed,
  learner: AnyLearner,
  params: Params,
  plan: Plan,
): Order | undefined {
  const needsKeys = holdsOut(plan) && (params.group ?? params.time) !== undefined;
  const needsColumns = imputesFromSample(learner, params);
  if (!needsKeys && !needsColumns) return undefined;
  return {
    stage: "sample",
    numbering,
    keys: needsKeys ? sampleSize / rowsIn(survey) : 0,
    columns: survey.features.map(({ numbers }) => (needsColumns && numbers ? sampleSize / numbers.counts[0]! : 0)),
  };
}

export function setUp(
  { survey, numbering, earlier }: Surveyed,
  samples: Samples | undefined,
  { learner, params, plan }: { learner: AnyLearner; params: Params; plan: Plan },
): { setup: Setup; splits: Split[] } {
  const { impute } = params;
  function fillFor(candidate: number): number {
    if (typeof impute === "number") return impute;
    if (!imputesFromSample(learner, params)) return survey.features[candidate]!.numbers!.means[0]!;
    const sample = samples!.columns[candidate]!;
    return impute === "median" || sample.length === 0 ? medianOf(sample) : meanOf(Array.from(sample));
  }
  const problem = problemOf(survey, {
    earlier,
    rules: learner.supervision && { ...learner.supervision, task: taskOf(learner, params, earlier) },
    takesBlanks: learner.growsTrees === true,
    impute: impute === undefined ? undefined : fillFor,
  });
  // The keys of plain rows follow from their numbers, so the master can make its own sample.
  const keys = (): Float64Array =>
    samples?.keys.length
      ? samples.keys
      : keysOf({ rows: Math.min(problem.rows, sampleSize) }, { ...numbering, firstRow: 0 });
  const splits = holdsOut(plan) ? splitsOf(keys(), plan, survey.columns) : [];
  return { setup: { ...numbering, problem, hasOnlyFits: splits.length === 0 && samples === undefined }, splits };
}
