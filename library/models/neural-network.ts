// The `neural-network` job: a multilayer perceptron that Adam trains, one superstep a mini-batch, with early stopping.
import * as z from "zod";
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
import { descend, startAdam, type Adam } from "./optimizer/adam.js";
import { trainingBuiltin } from "./training/job.js";
import {
  limitWarning,
  type Fit,
  type Fitted,
  type PartitionFit,
  type Progress,
  type Settings,
} from "./training/learner.js";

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
}

interface Model {
  readonly network: Network;
  readonly encoding: Encoding;
  /** The next mini-batch. An index equal to the count asks for all rows to be scored, which ends the epoch. */
  readonly batch: MiniBatch;
}

interface Part {
  readonly training: Score;
  readonly validation: Score;
  /** Only a mini-batch has a gradient. */
  readonly gradient?: Float32Array;
}

interface State {
  readonly adam: Adam;
  learningRate: number;
  epochs: number;
  /** How many epochs have passed since the last one that made progress. */
  staleEpochs: number;
  best?: {
    readonly network: Network;
    readonly epoch: number;
    readonly loss: number;
    readonly training: Quality;
    readonly validation?: Quality;
  };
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

const firstBatch = (count: number, ctx: Context<unknown>): MiniBatch => ({
  index: 0,
  count,
  shuffle: [ctx.random(), ctx.random()],
});

function reportQuality(ctx: Context<unknown>, prefix: string, quality: Quality | undefined): void {
  for (const [name, value] of Object.entries(quality ?? {})) ctx.metric(prefix + name, value);
}

function finish(
  { encoding }: Model,
  state: State,
  converged: boolean,
  fit: OwnFit,
  ctx: Context<unknown>,
): { fitted: Fitted } {
  const { problem } = fit;
  const { network, training, validation, epoch } = state.best!;
  const { classes } = problem.target!;
  reportQuality(ctx, "", training);
  reportQuality(ctx, "validation.", validation);
  const features = featureNames(problem.inputs);
  const fitted = {
    model: savedNetwork(network, encoding, problem.inputs, classes),
    converged,
    figures: { features, classes, layers: network.sizes, ...training, validation, epochs: state.epochs },
    importance: spreadsOf(probedSlopes(network, encoding, problem, seededRandom(fit.salt)), problem),
    rounds: fit.isValidated ? epoch : undefined,
    warnings: converged ? [] : [limitWarning(ctx, "maxEpochs")],
  };
  return { fitted };
}

function endEpoch(total: Part, model: Model, state: State, fit: OwnFit, ctx: Context<unknown>): Progress<Model, State> {
  if (total.training.weight === 0) refuse("The validation share took every row. Pass --param validation=0.");
  const isValidated = fit.isValidated && total.validation.weight > 0;
  const judged = isValidated ? total.validation : total.training;
  const loss = judged.loss / judged.weight;
  if (!Number.isFinite(loss + total.training.loss)) refuse("The training diverged. Lower the parameter learningRate.");
  const training = qualityOf(total.training, model.encoding);
  const validation = isValidated ? qualityOf(total.validation, model.encoding) : undefined;
  reportQuality(ctx, "validation.", validation);
  state.epochs++;
  ctx.metric("epochs", state.epochs);

  const least = state.best?.loss ?? Infinity;
  state.staleEpochs = loss < least * (1 - minRelativeGain) - minAbsoluteGain ? 0 : state.staleEpochs + 1;
  if (loss < least)
    state.best = { network: structuredClone(model.network), epoch: state.epochs, loss, training, validation };
  const isDone = state.staleEpochs >= fit.settings.patience || state.epochs >= (fit.rounds ?? Infinity);
  if (isDone || ctx.isLast || state.epochs >= fit.settings.maxEpochs) return finish(model, state, isDone, fit, ctx);
  if (state.staleEpochs > 0 && state.staleEpochs % halvingEpochs === 0) state.learningRate /= 2;
  return { step: { ...model, batch: firstBatch(model.batch.count, ctx) }, state };
}

function firstNetwork(problem: Problem, hidden: number[] | undefined, ctx: Context<unknown>): Omit<Model, "batch"> {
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

  start({ problem, settings: { hidden, batchSize, learningRate }, trainedShare }, ctx) {
    const first = firstNetwork(problem, hidden, ctx);
    const batches = Math.ceil((problem.rows * trainedShare) / (batchSize ?? minBatchSize));
    const batch = firstBatch(batchSize === undefined ? Math.min(batches, maxBatches) : batches, ctx);
    return {
      step: { ...first, batch },
      state: { adam: startAdam(first.network.parameters.length), learningRate, epochs: 0, staleEpochs: 0 },
    };
  },

  async compute(data, model, fit, ctx) {
    const { pages } = data;
    if (data.fit !== fit) {
      const random = seededRandom(fit.salt, ctx.partition);
      pages.free();
      await fit.drain((dataset, { roles }) =>
        pages.add((allocate) => new ShuffledRows(standardized(dataset, model.encoding), roles, random, allocate)),
      );
      data.fit = fit;
    }
    const scores = { training: emptyScore(), validation: emptyScore() };
    if (ctx.isLast || model.batch.index === model.batch.count) {
      await pages.each((page) => {
        const { training, validation } = page.byRole();
        scoreRows(training, model, scores.training);
        scoreRows(validation, model, scores.validation);
      });
      return scores;
    }
    const gradient = new Float32Array(model.network.parameters.length);
    await eachMiniBatchPart(pages, model.batch, (examples) => scoreRows(examples, model, scores.training, gradient));
    return { ...scores, gradient };
  },

  combine: (a, b) => ({
    training: sum(a.training, b.training),
    validation: sum(a.validation, b.validation),
    gradient: a.gradient && axpy(1, b.gradient!, a.gradient),
  }),

  update(total, { step: model, state }, fit, ctx) {
    const { weight } = total.training;
    if (weight > 0) reportQuality(ctx, "", qualityOf(total.training, model.encoding));
    if (!total.gradient) return endEpoch(total, model, state, fit, ctx);
    if (weight > 0) {
      addWeightDecay(model.network, total.gradient, fit.settings.l2 * weight);
      descend(model.network.parameters, state.adam, total.gradient, { weight, learningRate: state.learningRate });
    }
    return { step: { ...model, batch: { ...model.batch, index: model.batch.index + 1 } }, state };
  },

  modelSoFar: ({ step: { network, encoding } }, { inputs, target }) =>
    savedNetwork(network, encoding, inputs, target!.classes),

  summarize({ layers, loss, accuracy, r2, epochs, rows, converged }: Result) {
    const training = { "training loss": loss, "training accuracy": accuracy, "training r2": r2 };
    return figureTable({ layers: layers.join("-"), epochs, rows, ...training, converged });
  },
});
