// The scores of the fits so far, and what follows from them: the best candidate, and the result's account of all.
import { lossOf, meanOf, meanScores, type Scores } from "../metric/scores.js";
import type { Candidate } from "./plan.js";

/** One candidate on one split. Trials are listed by candidate, and then by split. */
export interface Trial {
  readonly scores: Scores;
  /** Those of a model that ignores the features. */
  readonly baseline: Scores;
  readonly rounds: number | undefined;
  readonly converged: boolean;
}

/** A candidate that has been tried on every split. */
export interface Outcome extends Trial {
  readonly candidate: number;
  readonly folds: readonly Scores[];
}

export function outcomesOf(trials: readonly Trial[], splits: number): Outcome[] {
  return Array.from({ length: Math.floor(trials.length / splits) }, (_, candidate) => {
    const own = trials.slice(candidate * splits, (candidate + 1) * splits);
    const folds = own.map(({ scores }) => scores);
    const rounds = own.flatMap((trial) => trial.rounds ?? []);
    return {
      candidate,
      folds,
      scores: meanScores(folds),
      baseline: meanScores(own.map(({ baseline }) => baseline)),
      rounds: rounds.length > 0 ? meanOf(rounds) : undefined,
      converged: own.every(({ converged }) => converged),
    };
  });
}

/** The first with the least loss. */
export const bestOf = (outcomes: readonly Outcome[]): Outcome | undefined =>
  outcomes.toSorted((a, b) => lossOf(a.scores) - lossOf(b.scores))[0];

/** The part of a job's result that tells of held-out rows. */
export interface Judgement {
  validation?: Scores;
  baseline?: Scores;
  folds?: readonly Scores[];
  search?: { best: Candidate; trials: { params: Candidate; validation: Scores }[] };
}

/** A search's trials leave out the confusion, which has a million cells at the most classes. */
export function judgementOf(outcomes: readonly Outcome[], candidates: readonly Candidate[]): Judgement {
  const best = bestOf(outcomes);
  if (best === undefined) return {};
  const brief = (scores: Scores): Scores => ({ ...scores, confusion: undefined }) as Scores;
  const trials = outcomes.map(({ candidate, scores }) => ({
    params: candidates[candidate]!,
    validation: brief(scores),
  }));
  return {
    validation: best.scores,
    baseline: brief(best.baseline),
    folds: best.folds.length > 1 ? best.folds.map(brief) : undefined,
    search: Object.keys(candidates[0]!).length > 0 ? { best: candidates[best.candidate]!, trials } : undefined,
  };
}
