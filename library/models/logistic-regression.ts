// The `logistic-regression` job: L-BFGS on the penalised log loss, one superstep an evaluation. Where that proves slow and
// the features are few, it goes on with Newton's method.
import * as z from "zod";
import { featureNames, type Label } from "../../engine/scoring/inputs.js";
import type { Saved } from "../../engine/scoring/model-file.js";
import { figureTable, textTable } from "../builtin.js";
import { refuse } from "./dataset/columns.js";
import { maxClasses } from "./dataset/labels.js";
import { earlierFeatures, widened, type Problem } from "./dataset/problem.js";
import { spreadsOf } from "./metric/importance.js";
import {
  addSums,
  evaluate,
  hessianOf,
  modelAt,
  objectiveOf,
  pointOf,
  prepare,
  priorOf,
  sumOverRows,
  uncentered,
  type Data,
  type Objective,
  type Quality,
  type Step,
  type Sums,
} from "./objective/log-loss.js";
import { advance, isStuck, nextPoint, searchFrom, type Sample, type Search } from "./optimizer/lbfgs.js";
import {
  isIdle,
  isNewtonQuicker,
  newtonDirection,
  progressAfter,
  steepestSlope,
  type NewtonProgress,
} from "./optimizer/newton.js";
import { trainingBuiltin } from "./training/job.js";
import { limitWarning, type Fitted } from "./training/learner.js";

const settings = {
  l2: z.number().min(0).optional(),
  intercept: z.boolean().default(true),
  tolerance: z.number().positive().default(1e-9),
  maxIterations: z.int().min(1).default(10_000),
};

interface State {
  readonly objective: Objective;
  readonly iteration: number;
  /** Where the partitions are evaluating the objective. */
  readonly point: Float64Array;
  readonly search?: Search<Quality & Sample>;
  /** The steepest slope at the first point. */
  readonly firstSlope?: number;
  /** Present once it takes Newton steps. */
  readonly newton?: NewtonProgress;
}

/** With more than two classes, there is a row of coefficients and an intercept for each. */
interface Result {
  features: string[];
  coefficients: number[] | number[][];
  intercept: number | number[];
  classes: Label[];
  loss: number;
  accuracy: number;
  rows: number;
  converged: boolean;
}

/** `shortfall` says why it has not converged, if it has not. */
function finish(problem: Problem, objective: Objective, quality: Quality, shortfall?: string): { fitted: Fitted } {
  const { inputs } = problem;
  const { loss, accuracy } = quality;
  const classes = problem.target!.classes!;
  const { coefficients, intercepts } = uncentered(modelAt(objective, quality.point));
  const warnings = shortfall === undefined ? [] : [shortfall];
  if (objective.l2 === 0 && accuracy === 1) {
    warnings.push("The classes can be separated, so with l2=0 no coefficients are best. Set l2 above 0.");
  }
  const terms =
    objective.outputs === 1
      ? { coefficients: coefficients[0], intercept: intercepts[0] }
      : { coefficients, intercept: intercepts };
  const fitted: Fitted = {
    model: { kind: "logistic-regression", inputs, classes, coefficients, intercepts },
    converged: shortfall === undefined,
    figures: { features: featureNames(inputs), ...terms, classes, loss, accuracy },
    importance: spreadsOf(coefficients, problem),
    warnings,
  };
  return { fitted };
}

function earlierPoint(problem: Problem, objective: Objective): Float64Array {
  const { coefficients, intercepts } = problem.earlier as Saved<"logistic-regression">;
  const places = earlierFeatures(problem);
  const zeros = new Float64Array(problem.means.length);
  return pointOf(
    objective,
    coefficients.map((row) => widened(row, places, zeros)),
    intercepts,
  );
}

export const builtin = trainingBuiltin<typeof settings, Data, Step, State, Sums>({
  kind: "logistic-regression",
  settings,
  supervision: { tasks: ["classification"], maxWholeClasses: maxClasses },
  prepare,
  compute: sumOverRows,
  combine: addSums,

  start({ problem, settings: { l2, intercept } }, ctx) {
    const objective = objectiveOf(problem, l2, intercept);
    const prior = problem.earlier ? undefined : priorOf(objective, (problem.target as { weights: number[] }).weights);
    if (prior) {
      ctx.metric("loss", prior.loss);
      ctx.metric("accuracy", prior.accuracy);
      if (ctx.isLast) return finish(problem, objective, prior, limitWarning(ctx, "maxIterations"));
    }
    const point = prior?.point ?? earlierPoint(problem, objective);
    return { step: modelAt(objective, point), state: { objective, iteration: 1, point } };
  },

  update(sums, { state }, fit, ctx) {
    const { objective, iteration } = state;
    if (sums.weight === 0) refuse("Every row that is not held out has weight 0.");
    const sample = evaluate(objective, state.point, sums);
    const newton = sums.hessian && progressAfter(state.newton, sample, state.search!.distance >= 1);
    const nextDirection =
      newton && ((): Float64Array => newtonDirection(hessianOf(objective, sums), sample.gradient, newton.wholeSteps));
    const search = state.search ? advance(state.search, sample, nextDirection) : searchFrom(sample);
    const steepest = steepestSlope(search.best.gradient);
    ctx.metric("loss", search.best.loss);
    ctx.metric("accuracy", search.best.accuracy);
    ctx.metric("gradient", steepest);

    const end = (shortfall?: string): { fitted: Fitted } => finish(fit.problem, objective, search.best, shortfall);
    if (steepest <= fit.settings.tolerance) return end();
    if (isStuck(search) || isIdle(newton))
      return end(`Rounding stopped the descent at a gradient of ${steepest.toPrecision(2)}. Raise tolerance or l2.`);
    if (ctx.isLast || iteration >= fit.settings.maxIterations) return end(limitWarning(ctx, "maxIterations"));
    const point = nextPoint(search);
    const { firstSlope = steepest } = state;
    const descent = { passes: iteration, firstSlope, slope: steepest, wantedSlope: fit.settings.tolerance };
    const wantsHessian = newton !== undefined || isNewtonQuicker(descent, objective.newtonCost);
    return {
      step: { ...modelAt(objective, point), wantsHessian },
      state: { objective, iteration: iteration + 1, point, search, firstSlope, newton },
    };
  },

  modelSoFar({ state: { objective, point, search } }, { inputs, target }) {
    const terms = uncentered(modelAt(objective, search?.best.point ?? point));
    return { kind: "logistic-regression", inputs, classes: target!.classes!, ...terms };
  },

  summarize({ features, coefficients, intercept, classes, loss, accuracy, rows, converged }: Result) {
    const isBinary = classes.length === 2;
    const byClass = (isBinary ? [coefficients] : coefficients) as number[][];
    const table = textTable([
      ["feature", ...(isBinary ? ["coefficient"] : classes.map(String))],
      ["(intercept)", ...[intercept].flat()],
      ...features.map((name, feature) => [name, ...byClass.map((row) => row[feature])]),
    ]);
    const positive = isBinary ? String(classes[1]) : undefined;
    return `${table}\n\n${figureTable({ "positive class": positive, rows, "training loss": loss, "training accuracy": accuracy, converged })}`;
  },
});

export default builtin.job;
