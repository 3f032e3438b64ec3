// The supersteps of a training job: what the master asks of the partitions in each, and what they answer.
//
//   survey   once: the columns, levels, classes and statistics
//   sample   once, if quantiles are needed: of the keys that held-out rows go by, or of columns for `impute`
//   fit      the model's own supersteps, for each fit of the plan
//   score    after each fit that held rows out
import { concat } from "../../../base/concat.js";
import type { SavedModel } from "../../../engine/scoring/model-file.js";
import type { ColumnParams } from "../dataset/columns.js";
import type { Task } from "../dataset/labels.js";
import type { Problem } from "../dataset/problem.js";
import { mergeSurveys, type Survey } from "../dataset/survey.js";
import { mergeTotals, type Totals } from "../metric/scores.js";
import type { ValidationParams } from "../validation/plan.js";
import type { Split } from "../validation/splits.js";
import type { AnyLearner } from "./learner.js";

/** The frame's own. A model's settings are beside them. */
export type Params = ColumnParams & ValidationParams & { task?: Task };

export interface Numbering {
  readonly salt: number;
  /** The number of each partition's first row in the whole input. */
  readonly firstRows: readonly number[];
}

/** What all fits share. */
export interface Setup extends Numbering {
  readonly problem: Problem;
  /** True if no stage but the fits will read the rows, also after a return to an earlier commit. */
  readonly hasOnlyFits: boolean;
}

export interface FitOrder {
  /** The encoded `Setup`. It is sent until every partition has it, and again in each new epoch. */
  readonly setup?: Uint8Array;
  /** The fit's number in the plan. */
  readonly fit: number;
  /** Undefined for a fit on all rows. */
  readonly split: Split | undefined;
}

export type Order =
  | { readonly stage: "survey" }
  /** It gives the share to take of the keys, and of each candidate column. */
  | {
      readonly stage: "sample";
      readonly numbering: Numbering;
      readonly keys: number;
      readonly columns: readonly number[];
    }
  | (FitOrder & { readonly stage: "fit"; readonly step: unknown })
  | (FitOrder & { readonly stage: "score"; readonly model: SavedModel });

export interface Samples {
  readonly keys: Float64Array;
  readonly columns: readonly Float64Array[];
}

export const mergeSamples = (parts: readonly Samples[]): Samples => ({
  keys: concat(parts.map(({ keys }) => keys)),
  columns: parts[0]!.columns.map((_, at) => concat(parts.map(({ columns }) => columns[at]!))),
});

export interface Answers {
  survey: Survey;
  sample: Samples;
  fit: unknown;
  score: { readonly model: Totals; readonly baseline: Totals };
}

/** One stage's member is present. */
export type Answer = Partial<Answers>;

export function mergeAnswers(learner: AnyLearner, a: Answer, b: Answer): Answer {
  if (a.survey) return { survey: mergeSurveys(a.survey, b.survey!) };
  if (a.sample) return { sample: mergeSamples([a.sample, b.sample!]) };
  if (a.score) {
    const { model, baseline } = b.score!;
    return { score: { model: mergeTotals(a.score.model, model), baseline: mergeTotals(a.score.baseline, baseline) } };
  }
  return { fit: learner.combine(a.fit, b.fit) };
}
