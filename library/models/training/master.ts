// The master's side of a training job: it takes the job through its stages and the fits of its plan.
import { mayWindDown } from "../../../engine/interceptors/support.js";
import { formatModel, type SavedModel } from "../../../engine/scoring/model-file.js";
import { modelFileName } from "../../../engine/scoring/model-location.js";
import { decodeCopy } from "../../../engine/values/decode.js";
import { encodeValue } from "../../../engine/values/encode.js";
import type { UpdateContext } from "../../../sdk/index.js";
import { isTooLarge, type ColumnUse } from "../dataset/column-uses.js";
import { refuse } from "../dataset/columns.js";
import type { Problem } from "../dataset/problem.js";
import { givenModel } from "../given-model.js";
import { diagnosticsOf, type Diagnostics, type FoldDiagnostics } from "../metric/diagnostics.js";
import { sharesOf, type Importance } from "../metric/importance.js";
import { foldDiagnosticsOf, scoresOf, weightIn } from "../metric/scores.js";
import { planOf, type Plan } from "../validation/plan.js";
import type { Split } from "../validation/splits.js";
import { bestOf, judgementOf, outcomesOf, type Judgement, type Trial } from "../validation/trials.js";
import { limitWarning, type AnyLearner, type Fit, type Fitted, type Progress } from "./learner.js";
import { sampleOrder, setUp, surveyed, type Surveyed } from "./setup.js";
import type { Answer, Answers, Order, Params, Samples, Setup } from "./stages.js";

/** What every training job's result has beside the model's own figures. */
export interface TrainingResult extends Judgement, Diagnostics {
  rows: number;
  converged: boolean;
  importance?: Importance[];
  columns?: readonly ColumnUse[];
  rowsWithoutLabel?: number;
  /** Present if the saved model is not the one that was scored, but was trained again on all rows. */
  refit?: true;
  /** Present if rows were held out, and the job ended before any candidate had its scores. */
  endedBeforeScoring?: true;
}

/** What changes only between fits. */
interface History {
  readonly trials: readonly Trial[];
  /** The latest fit of the best candidate so far. */
  readonly best?: Fitted;
  /** The fit that is being scored. */
  readonly scored?: Fitted;
  /** Of the best candidate so far. */
  readonly diagnostics?: Diagnostics;
  /** Of the latest candidate, for each split on which it has been scored. */
  readonly folds?: readonly FoldDiagnostics[];
}

/** The engine encodes a job's state for each commit, so what seldom changes is kept as its encoding. */
interface Fitting {
  /** A `Setup`. */
  readonly setup: Uint8Array;
  /** A `History`. */
  readonly history: Uint8Array;
  readonly salt: number;
  readonly splits: readonly Split[];
  readonly fit: number;
  readonly candidate: number;
  readonly rounds?: number;
  /** The learner's state. */
  readonly own?: unknown;
}

export interface State {
  readonly surveyed?: Surveyed;
  readonly fitting?: Fitting;
  /** How often in a row a partial barrier has left out partitions that the stage needs. */
  readonly repeats?: number;
}

export interface Position {
  readonly model: Order;
  readonly state: State;
}

type Next = Position | { result: TrainingResult };

const maxRepeats = 20;

const plans = new WeakMap<Params, Plan>();

const setupOf = ({ setup }: Fitting): Setup => decodeCopy(setup) as Setup;
const historyOf = ({ history }: Fitting): History => decodeCopy(history) as History;
const encodeHistory = (history: History): Uint8Array => encodeValue(history, "history");

/** The order for partitions that may have seen no earlier one. */
export function catchUp(learner: AnyLearner, { model: order, state: { fitting } }: Position): Order {
  if (order.stage === "survey" || order.stage === "sample") return order;
  const { setup, own } = fitting!;
  if (order.stage === "score" || !learner.catchUp) return { ...order, setup };
  return { ...order, setup, step: learner.catchUp({ step: order.step, state: own }) };
}

/** The file of the model so far. As at an early end, a fit that has been scored is worth more than the latest. */
export function modelFileSoFar(
  learner: AnyLearner,
  { model: order, state: { fitting } }: Position,
): string | undefined {
  if (order.stage === "survey" || order.stage === "sample") return undefined;
  const { problem } = setupOf(fitting!);
  const latest = (): SavedModel | undefined =>
    order.stage === "score" ? order.model : learner.modelSoFar?.({ step: order.step, state: fitting!.own }, problem);
  const model = historyOf(fitting!).best?.model ?? latest();
  return model && formatModel({ ...model, label: problem.label, converged: false });
}

/** One call of the job's `update`. */
export class Master {
  private readonly plan: Plan;

  constructor(
    private readonly learner: AnyLearner,
    private readonly ctx: UpdateContext<Params>,
  ) {
    if (!plans.has(ctx.params)) plans.set(ctx.params, planOf(ctx.params, learner.settings, learner.supervision));
    this.plan = plans.get(ctx.params)!;
  }

  /** `resumed` is a model to go on from in place of a given one. */
  async update(total: Answer, { model: order, state }: Position, resumed?: SavedModel): Promise<Next> {
    const { learner, ctx } = this;
    const isPartial = ctx.arrived.length < ctx.partitions;
    if (isPartial && (order.stage !== "fit" || learner.growsTrees)) {
      const repeats = (state.repeats ?? 0) + 1;
      if (order.stage !== "fit" && repeats <= maxRepeats) return { model: order, state: { ...state, repeats } };
      refuse(`${learner.kind} needs every partition in superstep ${ctx.superstep}. Leave out --quorum.`);
    }
    switch (order.stage) {
      case "survey": {
        const known = surveyed(total.survey!, Math.floor(2 ** 32 * ctx.random()), resumed ?? (await givenModel(ctx)));
        const sample = sampleOrder(known, learner, ctx.params, this.plan);
        return sample ? { model: sample, state: { surveyed: known } } : this.begin(known, undefined);
      }
      case "sample":
        return this.begin(state.surveyed!, total.sample);
      case "fit": {
        const fitting = state.fitting!;
        const progress = learner.update(total.fit, { step: order.step, state: fitting.own }, this.fitOf(fitting), ctx);
        return this.advance(fitting, progress, isPartial && order.setup !== undefined);
      }
      case "score":
        return this.afterScoring(state.fitting!, total.score!);
    }
  }

  private begin(known: Surveyed, samples: Samples | undefined): Next {
    const { learner, ctx, plan } = this;
    const { setup, splits } = setUp(known, samples, { learner, params: ctx.params, plan });
    ctx.metric("rows", setup.problem.rows);
    for (const { column, reason } of setup.problem.columns.filter(isTooLarge))
      ctx.log.warn(`Column "${column}" was left out: ${reason}.`);
    if (plan.share > 0 && splits.length === 0) {
      if (plan.candidates.length > 1) refuse("The input is too small for a validation share, which a search needs.");
      ctx.log.warn("The input is too small for a validation share, so no rows are held out.");
    }
    if (plan.folds && ctx.params.validation) ctx.log.warn('With "folds", the share in "validation" is not used.');
    const history = encodeHistory({ trials: [] });
    return this.start({ setup: encodeValue(setup, "setup"), history, salt: setup.salt, splits, fit: 0, candidate: 0 });
  }

  /** Undefined for a fit on all rows, which comes after the trials. */
  private splitOf({ splits, fit }: Fitting): Split | undefined {
    return fit < splits.length * this.plan.candidates.length ? splits[fit % splits.length] : undefined;
  }

  private fitOf(fitting: Fitting): Fit<Record<string, unknown>> {
    const { share, folds } = this.plan;
    let problem: Problem | undefined;
    return {
      get problem() {
        problem ??= setupOf(fitting).problem;
        return problem;
      },
      settings: { ...this.ctx.params, ...this.plan.candidates[fitting.candidate] },
      salt: fitting.salt,
      // With folds and `validation=0`, the held-out rows are scored and decide nothing.
      isValidated: this.splitOf(fitting) !== undefined && share > 0,
      trainedShare: this.splitOf(fitting) === undefined ? 1 : 1 - (folds ? 1 / folds : share),
      rounds: fitting.rounds,
    };
  }

  private start(fitting: Fitting): Next {
    if (fitting.fit > 0) this.ctx.metric("fits", fitting.fit);
    return this.advance(fitting, this.learner.start(this.fitOf(fitting), this.ctx), fitting.fit === 0);
  }

  private advance(fitting: Fitting, progress: Progress<unknown, unknown>, sendsSetup: boolean): Next {
    const order = { fit: fitting.fit, split: this.splitOf(fitting), setup: sendsSetup ? fitting.setup : undefined };
    if (!("fitted" in progress)) {
      return {
        model: { ...order, stage: "fit", step: progress.step },
        state: { fitting: { ...fitting, own: progress.state } },
      };
    }
    const history = historyOf(fitting);
    const { fitted } = progress;
    const isCutShort = this.ctx.isLast && (order.split !== undefined || !fitted.converged);
    // An early end is worth one more superstep where that gives the job its only scores. One fold of several does not.
    const isWorthScoring = mayWindDown(this.ctx) && fitting.fit === 0 && fitting.splits.length === 1;
    if (isCutShort && !isWorthScoring) return this.finishAtLimit(fitting, history, fitted);
    if (order.split === undefined) return this.finish(fitting, history, fitted, fitting.fit > 0);
    // A learner's own warnings would blame its settings for what the early end has caused.
    const scored = isCutShort && !fitted.converged ? { ...fitted, warnings: [limitWarning(this.ctx, "")] } : fitted;
    const scoring = { ...fitting, own: undefined, history: encodeHistory({ ...history, scored }) };
    return { model: { ...order, stage: "score", model: fitted.model }, state: { fitting: scoring } };
  }

  private afterScoring(fitting: Fitting, totals: Answers["score"]): Next {
    if (weightIn(totals.model) === 0)
      refuse('Every held-out row has weight 0. Remove such rows, or raise "validation".');
    const { scored, ...before } = historyOf(fitting);
    const { rounds, converged } = scored!;
    const trials = [
      ...before.trials,
      { scores: scoresOf(totals.model), baseline: scoresOf(totals.baseline), rounds, converged },
    ];
    const outcomes = outcomesOf(trials, fitting.splits.length);
    const outcome = bestOf(outcomes);
    const earlierFolds = fitting.fit % fitting.splits.length === 0 ? [] : before.folds!;
    const folds = [...earlierFolds, foldDiagnosticsOf(totals.model)];
    const isBest = outcome?.candidate === fitting.candidate;
    const history = { ...before, trials, folds, ...(isBest && { best: scored, diagnostics: diagnosticsOf(folds) }) };
    const isLastTrial = outcomes.length === this.plan.candidates.length;
    if (isLastTrial && !this.plan.refits) return this.finish(fitting, history, history.best!);
    if (this.ctx.isLast) return this.finishAtLimit(fitting, history, scored!);
    const next = isLastTrial
      ? { candidate: outcome!.candidate, rounds: outcome!.rounds }
      : { candidate: outcomes.length };
    return this.start({ ...fitting, ...next, fit: fitting.fit + 1, history: encodeHistory(history) });
  }

  /** At `--max-supersteps` or an early end, a fit that has been scored is worth more than the `latest`. */
  private finishAtLimit(fitting: Fitting, history: History, latest: Fitted): Next {
    const fitted = { ...(history.best ?? latest), converged: false, warnings: [limitWarning(this.ctx, "")] };
    return this.finish(fitting, history, fitted);
  }

  private finish(fitting: Fitting, history: History, fitted: Fitted, isRefit = false): Next {
    const { ctx, plan } = this;
    const { label, rows, columns, rowsWithoutLabel, inputs, target } = setupOf(fitting).problem;
    const outcomes = history.trials.length > 0 ? outcomesOf(history.trials, fitting.splits.length) : [];
    // A last fit runs for a number of rounds, and is as settled as the fits that chose that number.
    const isSettled = fitting.rounds === undefined || bestOf(outcomes)!.converged;
    const converged = fitted.converged && isSettled;
    for (const warning of isSettled ? fitted.warnings : [...fitted.warnings, ...history.best!.warnings])
      ctx.log.warn(warning);
    const model = { ...fitted.model, label, converged };
    ctx.save(modelFileName, formatModel(model));
    this.learner.saveMore?.(model as never, ctx);

    const figures = fitted.figures as { validation?: object };
    const judgement = judgementOf(outcomes, plan.candidates);
    const validation = (figures.validation ?? judgement.validation) && {
      ...figures.validation,
      ...judgement.validation,
    };
    const result = {
      ...figures,
      rows,
      converged,
      importance: fitted.importance && sharesOf(fitted.importance, inputs),
      ...judgement,
      validation: validation as Judgement["validation"],
      refit: isRefit || undefined,
      endedBeforeScoring: (fitting.splits.length > 0 && outcomes.length === 0) || undefined,
      columns: inputs.sparse ? undefined : columns,
      rowsWithoutLabel: target && rowsWithoutLabel,
      ...history.diagnostics,
    };
    return { result };
  }
}
