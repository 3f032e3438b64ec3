// The `boosted-trees` job: gradient boosting on histograms. A fit's first superstep samples the columns for their bins,
// and each further one grows a level of the round's trees. A small table is gathered instead.
import * as z from "zod";
import { quote, someOf } from "../../base/wording.js";
import type { CallContext } from "../../engine/runtime/call.js";
import { figureTable, type Builtin } from "../builtin.js";
import type { Context } from "../../sdk/index.js";
import { tasks, type Task } from "./dataset/labels.js";
import type { Problem } from "./dataset/problem.js";
import { trainingBuiltin } from "./training/job.js";
import { limitWarning, type Fit, type Fitted, type Progress, type Settings } from "./training/learner.js";
import {
  binsOf,
  blurredColumns,
  checkFitsFloats,
  mergeSamples,
  sampleShares,
  sampleValues,
  type ValueSample,
} from "./trees/bins.js";
import { boost, startBoosting, withHistory, type Boosting, type BoostingRules, type Stop } from "./trees/boosting.js";
import { cellsIn, gatherRows, growRound, mergeRows, type Gathered, type GatheredRows } from "./trees/gathered.js";
import { lossOf, maxCurvatures } from "./trees/loss.js";
import { encodedRounds, treesIn, withRound } from "./trees/round-log.js";
import { earlierTrees, gainsOf, maxForestSize, savedForest, sizeOf, type SavedForest } from "./trees/saved-forest.js";
import { mergeGrown, type GrowPart, type GrowStep } from "./trees/tree-batch.js";
import { TreePartition } from "./trees/tree-partition.js";
import { formatXgboost, xgboostFileName } from "./trees/xgboost-file.js";

const share = z.number().positive().max(1);

const settings = {
  trees: z.int().min(1).max(100_000).optional(),
  depth: z.int().min(1).max(20).default(6),
  learningRate: share.default(0.1),
  l2: z.number().min(0).max(1e15).default(1),
  minChildWeight: z.number().min(0).default(1),
  bins: z.int().min(2).max(4_096).default(256),
  rowSample: share.optional(),
  columnSample: share.optional(),
  patience: z.int().min(1).default(50),
};

type OwnFit = Fit<Settings<typeof settings>>;

interface Result {
  task: Task;
  trees: number;
  rows: number;
  converged: boolean;
}

/**
 * Sampling makes for a better model, if held-out rows choose the rounds that it needs. Otherwise there is none, as in
 * XGBoost.
 */
const defaults = {
  withValidation: { trees: 2_000, rowSample: 0.9, columnSample: 0.7 },
  without: { trees: 100, rowSample: 1, columnSample: 1 },
};

function rulesOf({ problem, settings: given, salt, isValidated, rounds }: OwnFit, maxSize: number): BoostingRules {
  const { depth, learningRate, l2, minChildWeight, patience } = given;
  const usual = isValidated || rounds !== undefined ? defaults.withValidation : defaults.without;
  return {
    salt,
    depth,
    learningRate,
    l2,
    minChildWeight,
    maxRounds: Math.round(rounds ?? given.trees ?? usual.trees),
    maxSize: maxSize - sizeOf(earlierTrees(problem)),
    patience: isValidated ? patience : undefined,
    isRefit: rounds !== undefined,
    rowSample: given.rowSample ?? usual.rowSample,
    columnSample: given.columnSample ?? usual.columnSample,
  };
}

const sizeWarning = `The model had not converged at the limit of ${maxForestSize} nodes. Lower depth, or raise learningRate.`;

function warningsOn({ trees }: SavedForest, problem: Problem): string[] {
  const warnings = [];
  const blurred = someOf(blurredColumns(problem).map(quote));
  if (blurred !== "") {
    warnings.push(
      `Trees compare 32-bit floats, which barely tell the values of ${blurred} apart. Count them from a nearer origin.`,
    );
  }
  if (trees.every(({ left }) => left.length === 1)) {
    warnings.push("No tree has a split, so every row gets one prediction. With few rows, lower minChildWeight.");
  }
  return warnings;
}

function finish(
  { log, loss, lastNearBest, rules, size }: Boosting,
  { rounds, converged }: Stop,
  fit: OwnFit,
  ctx: Context<unknown>,
): Fitted {
  const model = savedForest(fit.problem, loss.base, encodedRounds(log, 0).slice(0, rounds).flatMap(treesIn));
  const { features, classes } = model;
  const trees = model.trees.length / loss.base.length;
  ctx.metric("trees", trees);
  return {
    model,
    converged,
    figures: { task: classes ? "classification" : "regression", features, classes, trees },
    importance: gainsOf(model),
    // More rows bear more rounds, and too few rounds cost more than too many.
    rounds: fit.isValidated ? Math.min(rules.maxRounds, lastNearBest / fit.trainedShare) : undefined,
    warnings: [
      ...(converged ? [] : [size > rules.maxSize ? sizeWarning : limitWarning(ctx, "trees")]),
      ...warningsOn(model, fit.problem),
    ],
  };
}

/** The partitions have nothing to do while the master works on a table that it has gathered. */
type Step = "sample" | "gather" | "wait" | GrowStep;

type Part = { sample?: ValueSample; rows?: GatheredRows; grown?: GrowPart };

interface State {
  readonly boosting: Boosting;
  readonly gathered?: Gathered;
}

function begin(
  { sample, rows }: Part,
  fit: OwnFit,
  maxSize: number,
  ctx: Context<unknown>,
): Progress<Step, State | undefined> {
  const { problem, settings: given } = fit;
  const loss = lossOf(problem);
  const rules = {
    maxBins: given.bins,
    minRows: problem.inputs.sparse ? given.minChildWeight / maxCurvatures[loss.objective] : 0,
  };
  const values = sample ?? sampleValues(rows!, sampleShares(problem), { salt: fit.salt, firstRow: 0 });
  const bins = binsOf(values, problem, rules);
  const { step, boosting } = startBoosting(rulesOf(fit, maxSize), loss, bins);
  if (rows && !ctx.isLast) return { step: "wait", state: { boosting, gathered: { rows, step } } };
  if (!ctx.isLast) return { step, state: { boosting } };
  // XGBoost needs a round to hold the base, even one of trees that add nothing.
  const log = withRound(boosting.log, boosting.growth.trees);
  return { fitted: finish({ ...boosting, log }, { rounds: 1, converged: false }, fit, ctx) };
}

/** An input of up to `maxGatheredCells` values is gathered. Tests choose other limits than the built-in has. */
export const treesBuiltin = (maxGatheredCells: number, maxSize = maxForestSize): Builtin =>
  trainingBuiltin<typeof settings, TreePartition, Step, State | undefined, Part>({
    kind: "boosted-trees",
    settings,
    supervision: { tasks, maxWholeClasses: 20, holdsOut: { share: 0.2, refits: true } },
    growsTrees: true,
    prepare: (pages, problem) => new TreePartition(pages, problem),

    start({ problem }) {
      checkFitsFloats(problem);
      return { step: cellsIn(problem) <= maxGatheredCells ? "gather" : "sample", state: undefined };
    },

    async compute(partition, step, fit, ctx) {
      if (step === "sample") return { sample: await partition.sample(fit) };
      if (step === "gather") return { rows: await gatherRows(fit) };
      return step === "wait" ? {} : { grown: await partition.grow(step, fit, (ctx as CallContext).isLastOnThread) };
    },

    combine(a, b) {
      if (a.sample) return { sample: mergeSamples([a.sample, b.sample!]) };
      if (a.rows) return { rows: mergeRows([a.rows, b.rows!]) };
      return a.grown ? { grown: mergeGrown(a.grown, b.grown!) } : a;
    },

    update(total, { step, state }, fit, ctx) {
      if (state === undefined) return begin(total, fit, maxSize, ctx);
      const next =
        step === "wait"
          ? growRound(state.boosting, state.gathered!, fit, ctx)
          : boost(state.boosting, step as GrowStep, total.grown!, ctx);
      return next && "converged" in next
        ? { fitted: finish(state.boosting, next, fit, ctx) }
        : { step: next ?? step, state };
    },

    catchUp: ({ step, state }) => (typeof step === "string" ? step : withHistory(step, state!.boosting)),

    modelSoFar({ state }, problem) {
      if (state === undefined) return undefined;
      const { log, loss, best } = state.boosting;
      const rounds = encodedRounds(log, 0).slice(0, best.rounds || undefined);
      return rounds.length > 0 ? savedForest(problem, loss.base, rounds.flatMap(treesIn)) : undefined;
    },

    saveMore(model: SavedForest, ctx) {
      const text = formatXgboost(model);
      if (text === undefined)
        ctx.log.warn(`There is no ${xgboostFileName}, since XGBoost takes no feature number past 2^31.`);
      else ctx.save(xgboostFileName, text);
    },

    summarize: ({ task, trees, rows, converged }: Result) => figureTable({ task, trees, rows, converged }),
  });

/** One thread grows a tree on this many values in less time than its supersteps would take. */
export const builtin = treesBuiltin(2 ** 21);
