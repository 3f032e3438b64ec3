// The `neural-network` job: a multilayer perceptron that Adam trains, one superstep a mini-batch, with early stopping.
import * as z from "zod";
import { descend, startAdam, type Adam } from "../../engine/kernels/adam.js";
import { axpy } from "../../engine/kernels/linear-algebra.js";
import type { Network } from "../../engine/kernels/perceptron.js";
import { seededRandom } from "../../engine/runtime/random.js";
import { featureNames } from "../../engine/scoring/inputs.js";
import type { PageList } from "../../engine/spill/page-list.js";
import { sum, type Context } from "../../sdk/index.js";
import { figureTable } from "../builtin.js";
import { refuse } from "./dataset/columns.js";
import { maxClasses, tasks } from "./dataset/labels.js";
import { eachMiniBatchPart, ShuffledRows, type MiniBatch } from "./dataset/mini-batches.js";
import type { Problem } from "./dataset/problem.js";
import { spreadsOf } from "./metric/importance.js";
import {
  addWeightDecay,
  earlierNetwork,
  emptyScore,
  encodingOf,
  parameterCount,
  probedSlopes,
  qualityOf,
  randomNetwork,
  savedNetwork,
  scoreRows,
  standardized,
  type Encoding,
  type Quality,
  type Score,
} from "./objective/network.js";
import { trainingBuiltin } from "./training/job.js";
import {
  limitWarning,
  type Fit,
  type Fitted,
  type PartitionFit,
  type Progress,
  type Settings,
} from "./training/learner.js";
import { Role } from "./validation/splits.js";

const settings = {
  hidden: z.preprocess((sizes) => (typeof sizes === "number" ? [sizes] : sizes), z.array(z.int().min(1))).optional(),
  learningRate: z.number().positive().default(0.003),
  l2: z.number().min(0).default(0.001),
  batchSize: z.int().min(1).optional(),
  patience: z.int().min(1).default(10),
  maxEpochs: z.int().min(1).default(1_000),
};

type OwnFit = Fit<Settings<typeof settings>>;

interface Data {
  readonly pages: PageList<ShuffledRows>;
  /** The fit whose rows those are. */
  fit?: PartitionFit;
  /** The network of that fit's best epoch, which is scored too if the job ends within an epoch. */
  best?: Network;
}

interface Model {
  readonly network: Network;
  readonly encoding: Encoding;
  /** The next mini-batch. An index equal to the count asks for the rows that judge to be scored, which ends the epoch. */
  readonly batch: MiniBatch;
  readonly judge: keyof Scores;
  /** Where held-out rows judge, it is sent once after each epoch that is the best so far. */
  readonly best?: Network;
  /** Present once such training has ended with this network, which is then scored on all rows. */
  readonly outcome?: { readonly converged: boolean };
}

interface Scores {
  readonly training: Score;
  readonly validation: Score;
}

interface Part extends Scores {
  /** Only a mini-batch has a gradient. */
  readonly gradient?: Float32Array;
  readonly ofBest?: Scores;
}

interface State {
  readonly adam: Adam;
  learningRate: number;
  epochs: number;
  /** How many epochs have passed since the last one that made progress. */
  staleEpochs: number;
  /** Its `scores` are only of the rows that judge. */
  best?: Scored & { readonly loss: number };
}

interface Scored {
  readonly network: Network;
  readonly epoch: number;
  readonly scores: Scores;
}

interface Result extends Quality {
  layers: readonly number[];
  epochs: number;
  rows: number;
  converged: boolean;
}

const defaultHidden = [100];
const maxParameters = 10_000_000;
const minBatchSize = 64;
const maxBatches = 256;
/** An epoch makes progress if it lowers the best loss by this share, and by `minAbsoluteGain`. */
const minRelativeGain = 0.001;
const minAbsoluteGain = 1e-6;
/** The learning rate halves after each run of this many epochs without progress. */
const halvingEpochs = 3;

/** A mini-batch that weighs less, in units of the mean row, is passed over: single precision cannot hold its gradient. */
const negligibleWeight = 1e-30;

const firstBatch = (count: number, ctx: Context<unknown>): MiniBatch => ({
  index: 0,
  count,
  shuffle: [ctx.random(), ctx.random()],
});

function reportQuality(ctx: Context<unknown>, prefix: string, quality: Quality | undefined): void {
  for (const [name, value] of Object.entries(quality ?? {})) ctx.metric(prefix + name, value);
}

function meanLoss({ weight, loss }: Score): number {
  if (!Number.isFinite(loss)) refuse("The training diverged. Lower the parameter learningRate.");
  return loss / weight;
}

function finish(
  { network, epoch, scores }: Scored,
  { encoding, judge }: Model,
  { converged, epochs }: { converged: boolean; epochs: number },
  fit: OwnFit,
  ctx: Context<unknown>,
): { fitted: Fitted } {
  const { problem } = fit;
  const { classes } = problem.target!;
  if (Number.isNaN(meanLoss(scores.training)))
    refuse("The validation share took every row. Pass --param validation=0.");
  const training = qualityOf(scores.training, encoding);
  const validation =
    judge === "validation" && scores.validation.weight > 0 ? qualityOf(scores.validation, encoding) : undefined;
  reportQuality(ctx, "", training);
  reportQuality(ctx, "validation.", validation);
  const features = featureNames(problem.inputs);
  const fitted = {
    model: savedNetwork(network, encoding, problem.inputs, classes),
    converged,
    figures: { features, classes, layers: network.sizes, ...training, validation, epochs },
    importance: spreadsOf(probedSlopes(network, encoding, problem, seededRandom(fit.salt)), problem),
    rounds: fit.isValidated ? epoch : undefined,
    warnings: converged ? [] : [limitWarning(ctx, "maxEpochs")],
  };
  return { fitted };
}

function endEpoch(total: Part, model: Model, state: State, fit: OwnFit, ctx: Context<unknown>): Progress<Model, State> {
  const { network, encoding, batch, judge } = model;
  const scores = { training: total.training, validation: total.validation };
  // It is NaN if the rows that judge have no weight, which a later step refuses.
  const loss = meanLoss(scores[judge]);
  if (loss >= 0) reportQuality(ctx, judge === "validation" ? "validation." : "", qualityOf(scores[judge], encoding));
  const epochs = ++state.epochs;
  ctx.metric("epochs", epochs);

  const least = state.best?.loss ?? Infinity;
  const isBest = !(loss >= least);
  state.staleEpochs = loss < least * (1 - minRelativeGain) - minAbsoluteGain ? 0 : state.staleEpochs + 1;
  if (isBest) state.best = { network: structuredClone(network), epoch: epochs, scores, loss };
  const best = state.best!;
  const converged = state.staleEpochs >= fit.settings.patience || epochs >= (fit.rounds ?? Infinity);
  if (ctx.isLast)
    return finish(
      { ...best, scores: isBest ? scores : (total.ofBest ?? best.scores) },
      model,
      { converged, epochs },
      fit,
      ctx,
    );
  if (converged || epochs >= fit.settings.maxEpochs) {
    if (judge === "training") return finish(best, model, { converged, epochs }, fit, ctx);
    return { step: { ...model, network: best.network, outcome: { converged } }, state };
  }
  if (state.staleEpochs > 0 && state.staleEpochs % halvingEpochs === 0) state.learningRate /= 2;
  const news = isBest && judge === "validation" ? best.network : undefined;
  return { step: { network, encoding, judge, batch: firstBatch(batch.count, ctx), best: news }, state };
}

async function scoresOf(pages: Data["pages"], model: Model, roles: readonly (keyof Scores)[]): Promise<Scores> {
  const scores = { training: emptyScore(), validation: emptyScore() };
  await pages.each((page) => {
    for (const role of roles) scoreRows(page.byRole()[role], model, scores[role]);
  });
  return scores;
}

const addScores = (a: Scores, b: Scores): Scores => ({
  training: sum(a.training, b.training),
  validation: sum(a.validation, b.validation),
});

function firstNetwork(
  problem: Problem,
  hidden: number[] | undefined,
  ctx: Context<unknown>,
): Pick<Model, "network" | "encoding"> {
  const earlier = problem.earlier && earlierNetwork(problem);
  const earlierHidden = earlier?.network.sizes.slice(1, -1);
  if (hidden && earlierHidden && String(hidden) !== String(earlierHidden)) {
    refuse(`The given model has the hidden layers [${String(earlierHidden)}]. Leave out the parameter "hidden".`);
  }
  const sizes = [
    problem.means.length,
    ...(earlierHidden ?? hidden ?? defaultHidden),
    problem.target!.classes?.length ?? 1,
  ];
  const size = parameterCount(sizes);
  if (size > maxParameters) {
    const excess = `Layers of ${sizes.join(", ")} have ${size} parameters, and the limit is ${maxParameters}.`;
    refuse(`${excess} Use smaller hidden layers or fewer features.`);
  }
  return earlier ?? { network: randomNetwork(sizes, () => ctx.random()), encoding: encodingOf(problem) };
}

export const builtin = trainingBuiltin<typeof settings, Data, Model, State, Part>({
  kind: "neural-network",
  settings,
  supervision: { tasks, maxWholeClasses: maxClasses, holdsOut: { share: 0.1, refits: false } },
  prepare: (pages) => ({ pages: pages.newList() }),

  start({ problem, settings: { hidden, batchSize, learningRate }, trainedShare, isValidated }, ctx) {
    const first = firstNetwork(problem, hidden, ctx);
    const batches = Math.ceil((problem.rows * trainedShare) / (batchSize ?? minBatchSize));
    const batch = firstBatch(batchSize === undefined ? Math.min(batches, maxBatches) : batches, ctx);
    return {
      step: { ...first, batch, judge: isValidated ? "validation" : "training" },
      state: {
        adam: startAdam(first.network.parameters.length),
        learningRate,
        epochs: 0,
        staleEpochs: 0,
      },
    };
  },

  async compute(data, model, fit, ctx) {
    const { pages } = data;
    if (data.fit !== fit) {
      const random = seededRandom(fit.salt, ctx.partition);
      pages.free();
      await fit.drain((dataset, { roles }) => {
        // A row without weight has no part in the scales, so its values may be too large for single precision.
        const used = roles.map((role, row) => (dataset.weights?.[row] === 0 ? Role.unused : role));
        pages.add((allocate) => new ShuffledRows(standardized(dataset, model.encoding), used, random, allocate));
      });
      data.fit = fit;
      data.best = undefined;
    }
    if (model.best) data.best = structuredClone(model.best);
    if (model.outcome || ctx.isLast) {
      const roles = ["training", "validation"] as const;
      const rival = model.outcome ? undefined : data.best;
      const ofBest = rival && (await scoresOf(pages, { ...model, network: rival }, roles));
      return { ...(await scoresOf(pages, model, roles)), ofBest };
    }
    if (model.batch.index === model.batch.count) return scoresOf(pages, model, [model.judge]);
    const training = emptyScore();
    const gradient = new Float32Array(model.network.parameters.length);
    await eachMiniBatchPart(pages, model.batch, (examples) => scoreRows(examples, model, training, gradient));
    return { training, validation: emptyScore(), gradient };
  },

  combine: (a, b) => ({
    ...addScores(a, b),
    gradient: a.gradient && axpy(1, b.gradient!, a.gradient),
    // Under a partial barrier, a partition may have missed the best network.
    ofBest: a.ofBest && b.ofBest ? addScores(a.ofBest, b.ofBest) : (a.ofBest ?? b.ofBest),
  }),

  update(total, { step: model, state }, fit, ctx) {
    const { network, encoding, batch, judge, outcome } = model;
    if (outcome)
      return finish({ ...state.best!, scores: total }, model, { ...outcome, epochs: state.epochs }, fit, ctx);
    if (!total.gradient) return endEpoch(total, model, state, fit, ctx);
    const { weight } = total.training;
    if (weight > negligibleWeight) {
      reportQuality(ctx, "", qualityOf(total.training, encoding));
      addWeightDecay(network, total.gradient, fit.settings.l2 * weight);
      descend(network.parameters, state.adam, total.gradient, { weight, learningRate: state.learningRate });
    }
    return { step: { network, encoding, judge, batch: { ...batch, index: batch.index + 1 } }, state };
  },

  catchUp: ({ step, state }) => (step.judge === "validation" ? { ...step, best: state.best?.network } : step),

  modelSoFar: ({ step: { network, encoding } }, { inputs, target }) =>
    savedNetwork(network, encoding, inputs, target!.classes),

  summarize({ layers, loss, accuracy, r2, epochs, rows, converged }: Result) {
    const training = { "training loss": loss, "training accuracy": accuracy, "training r2": r2 };
    return figureTable({ layers: layers.join("-"), epochs, rows, ...training, converged });
  },
});
