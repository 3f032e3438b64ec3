// The scores in the result of a training job or of `evaluate`.
import type { Label } from "../../../../engine/scoring/inputs.js";
import type { Scores } from "../../../../library/models/metric/scores.js";
import type { TrainingResult } from "../../../../library/models/training/master.js";
import type { JobDetails } from "../job-details.js";

export { scoreTitles } from "../../../../library/models/metric/score-titles.js";

/** Each field may be missing, since a job has only some, and earlier versions stored fewer. */
export interface ModelResult extends Partial<TrainingResult> {
  classes?: Label[];
  features?: string[];
  /** A model of more than two classes has a row of coefficients and an intercept for each. */
  coefficients?: number[] | number[][];
  intercept?: number | number[];
  centers?: number[][];
  sizes?: number[];
}

/** The result of a built-in that trains or scores a model. That of `evaluate` is given as if its rows had been held out. */
export function modelResultOf(builtin: string | undefined, { result }: JobDetails): ModelResult | undefined {
  if (builtin === undefined || result?.json === undefined) return undefined;
  const parsed = JSON.parse(result.json) as (ModelResult & Scores) | null;
  if (builtin === "evaluate") return { ...parsed, validation: parsed! };
  return parsed && ("columns" in parsed || "importance" in parsed || "features" in parsed) ? parsed : undefined;
}

export const scoreOf = (scores: Scores | undefined, name: string): number | undefined =>
  (scores as Record<string, number | null> | undefined)?.[name] ?? undefined;
