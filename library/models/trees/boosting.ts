// The master's side of boosting: it grows round after round, and stops when the held-out rows gain no more.
import type { LossSums, Scales } from "../../../engine/kernels/binned-rows.js";
import { seededRandom } from "../../../engine/runtime/random.js";
import type { Context } from "../../../sdk/index.js";
import type { Bins } from "./bins.js";
import { grow, requestsOf, startGrowth, type Growth } from "./grower.js";
import { sumsOf } from "./histograms.js";
import { leafValue, reachOf, scalesOf, type Loss } from "./loss.js";
import { emptyLog, encodedRounds, roundsIn, withRound, type RoundLog } from "./round-log.js";
import { sizeOf } from "./saved-forest.js";
import type { GrowPart, GrowStep } from "./tree-batch.js";

export interface BoostingRules {
  readonly salt: number;
  readonly maxRounds: number;
  /** How large the rounds may grow together, by `sizeOf`. */
  readonly maxSize: number;
  /** Undefined if no held-out rows decide when to stop. */
  readonly patience: number | undefined;
  /** A refit reports no loss, so that the metrics stay those of the fit that was scored. */
  readonly isRefit: boolean;
  readonly depth: number;
  readonly learningRate: number;
  readonly l2: number;
  readonly minChildWeight: number;
  readonly rowSample: number;
  readonly columnSample: number;
}

export interface Boosting {
  readonly rules: BoostingRules;
  readonly loss: Loss;
  readonly bins: Bins;
  log: RoundLog;
  /** The sum of the reaches of the finished rounds. */
  reach: number;
  size: number;
  growth: Growth;
  /** The number of rounds with the least held-out loss, and the last that lowered it by `minRelativeGain`. */
  best: { readonly rounds: number; readonly loss: number };
  lastGain: { readonly rounds: number; readonly loss: number };
  /** The most rounds whose held-out loss is near the least. */
  lastNearBest: number;
}

/** How many rounds the model is to have. */
export interface Stop {
  readonly rounds: number;
  readonly converged: boolean;
}

const minRelativeGain = 1e-4;
/** A loss is near the least if it exceeds that by no more than this share. */
const nearShare = 0.01;
/** The training loss decides nothing, so it is measured on a sample of up to this many rows. */
const trainingLossRows = 4_096;

function stepOf(boosting: Boosting, isNewRound: boolean): GrowStep {
  const { rules, loss, bins, log, reach, growth } = boosting;
  const round = roundsIn(log);
  return {
    round,
    finished: isNewRound && round > 0 ? encodedRounds(log, round - 1) : [],
    scales: scalesOf(loss, reach),
    rowSample: rules.rowSample,
    wantsLoss: isNewRound && round > 0 && rules.patience !== undefined,
    trainingStride: isNewRound && round > 0 && !rules.isRefit ? Math.ceil(loss.rows / trainingLossRows) : undefined,
    trees: growth.trees,
    // After the last round, only its loss is wanted.
    requests: round < rules.maxRounds ? requestsOf(growth, bins) : [],
  };
}

export const withHistory = (step: GrowStep, { bins, log }: Boosting): GrowStep => ({
  ...step,
  bins,
  finished: encodedRounds(log, 0),
});

export function startBoosting(rules: BoostingRules, loss: Loss, bins: Bins): { step: GrowStep; boosting: Boosting } {
  const none = { rounds: 0, loss: Infinity };
  const boosting = {
    rules,
    loss,
    bins,
    log: emptyLog(),
    reach: 0,
    size: 0,
    growth: startGrowth(loss.base.length),
    best: none,
    lastGain: none,
    lastNearBest: 0,
  };
  return { step: withHistory(stepOf(boosting, true), boosting), boosting };
}

/** A `share` of the columns, and at least one, ascending. */
function sampleColumns({ used }: Bins, share: number, random: () => number): Uint32Array {
  const columns = new Uint32Array(Math.ceil(share * used.length));
  for (let at = 0, taken = 0; taken < columns.length; at++) {
    const wanted = columns.length - taken;
    const left = used.length - at;
    if (wanted === left || random() * left < wanted) columns[taken++] = used[at]!;
  }
  return columns;
}

const meanLoss = ([coarse, fine, weight]: LossSums, scales: Scales): number =>
  (coarse + fine / scales.fineLoss) / scales.loss / (weight / scales.curvature) || 0;

/** The count of trees changes in the same superstep as their losses, so that these can be plotted over it. */
function reportMetrics({ objective }: Loss, step: GrowStep, part: GrowPart, ctx: Context<unknown>): void {
  function reportLoss(rows: string, sums: LossSums): void {
    const loss = meanLoss(sums, step.scales);
    if (objective === "squared error") ctx.metric(`${rows}.rmse`, Math.sqrt(loss));
    else ctx.metric(`${rows}.logLoss`, loss);
  }
  if (step.round > 0) ctx.metric("trees", step.round);
  if (step.trainingStride) reportLoss("training", part.training);
  if (step.wantsLoss) reportLoss("validation", part.heldOut);
}

/** Notes the held-out loss after the finished rounds, and says whether that ends the fit. */
function judge(boosting: Boosting, { heldOut }: GrowPart, { round, scales }: GrowStep): Stop | undefined {
  const loss = meanLoss(heldOut, scales);
  if (loss < boosting.best.loss) boosting.best = { rounds: round, loss };
  if (loss <= boosting.best.loss * (1 + nearShare)) boosting.lastNearBest = round;
  if (loss < boosting.lastGain.loss * (1 - minRelativeGain)) boosting.lastGain = { rounds: round, loss };
  const converged = round - boosting.lastGain.rounds >= boosting.rules.patience!;
  return converged || round === boosting.rules.maxRounds ? { rounds: boosting.best.rounds, converged } : undefined;
}

/** Takes the partitions' answer to `step`, and changes `boosting`. */
export function boost(boosting: Boosting, step: GrowStep, part: GrowPart, ctx: Context<unknown>): GrowStep | Stop {
  const { rules, loss, bins, growth } = boosting;
  reportMetrics(loss, step, part, ctx);
  const stop = step.wantsLoss ? judge(boosting, part, step) : undefined;
  if (stop) return stop;

  grow(growth, sumsOf(part.histograms), {
    ...rules,
    bins,
    scales: step.scales,
    columnsFor: (tree, node) =>
      rules.columnSample === 1
        ? bins.used
        : sampleColumns(bins, rules.columnSample, seededRandom(rules.salt, step.round, tree, node)),
    leafValue: (newtonStep) => leafValue(newtonStep, rules.learningRate, loss),
  });
  // A tree is whole after every superstep, so the limit may end it early.
  if (growth.open.length > 0 && !ctx.isLast) return stepOf(boosting, false);

  boosting.log = withRound(boosting.log, growth.trees);
  boosting.reach += reachOf(growth.trees);
  boosting.size += sizeOf(growth.trees);
  const rounds = step.round + 1;
  const isComplete = rounds === rules.maxRounds && rules.patience === undefined && growth.open.length === 0;
  if (isComplete || ctx.isLast || boosting.size > rules.maxSize)
    return { rounds: boosting.best.rounds || rounds, converged: isComplete };
  boosting.growth = startGrowth(loss.base.length);
  return stepOf(boosting, true);
}
