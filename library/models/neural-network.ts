// The `neural-network` job: a multilayer perceptron that Adam trains, one superstep a mini-batch, with early stopping.
import * as z from "zod";
import { LockstepError } from "../../base/errors.js";
import { featureNames, type Label } from "../../engine/scoring/inputs.js";
import { sum, type Context } from "../../sdk/index.js";
import { figureTable, textTable } from "../builtin.js";
import { rowsOfBatch, splitRows, type Batch, type Split } from "./dataset/batches.js";
import { labelledParams, type Dataset } from "./dataset/dataset.js";
import {
  addWeightDecay,
  emptyScore,
  encodingOf,
  parameterCount,
  qualityOf,
  randomNetwork,
  savedNetwork,
  scoreRows,
  type Encoding,
  type Network,
  type Quality,
  type Score,
} from "./objective/network.js";
import { descend, startAdam, type Adam } from "./optimizer/adam.js";
import { addScaled } from "./optimizer/vectors.js";
import { saveModel, trainingBuiltin, warnOfLimit, type Step } from "./training-job.js";

const params = z.object({
  ...labelledParams,
  task: z.enum(["classification", "regression"]).default("classification"),
  hidden: z
    .preprocess((sizes) => (typeof sizes === "number" ? [sizes] : sizes), z.array(z.int().min(1)))
    .default([100]),
  learningRate: z.number().positive().default(0.003),
  l2: z.number().min(0).default(0.001),
  batchSize: z.int().min(1).optional(),
  validation: z.number().min(0).max(0.5).default(0.1),
  patience: z.int().min(1).default(10),
  maxEpochs: z.int().min(1).default(1_000),
});

type Params = z.infer<typeof params>;

interface Model {
  readonly network: Network;
  readonly encoding: Encoding;
  /** The next mini-batch. An index equal to the count asks for all rows to be scored, which ends the epoch. */
  readonly batch: Batch;
}

interface Part {
  readonly training: Score;
  readonly validation: Score;
  /** Only a mini-batch has a gradient. */
  readonly gradient?: Float64Array;
}

interface State {
  readonly classes?: Label[];
  readonly rows: number;
  readonly adam: Adam;
  learningRate: number;
  epochs: number;
  /** How many epochs have passed since the last one that made progress. */
  staleEpochs: number;
  best?: {
    readonly network: Network;
    readonly loss: number;
    readonly training: Quality;
    readonly validation?: Quality;
  };
}

interface Result extends Quality {
  features: string[];
  classes?: Label[];
  layers: readonly number[];
  validation?: Quality;
  epochs: number;
  rows: number;
  converged: boolean;
}

const maxParameters = 10_000_000;
const minBatchSize = 64;
const maxBatches = 256;
/** An epoch makes progress if it lowers the best loss by this share, and by `minAbsoluteGain`. */
const minRelativeGain = 0.001;
const minAbsoluteGain = 1e-6;
/** The learning rate halves after each run of this many epochs without progress. */
const halvingEpochs = 3;

const firstBatch = (count: number, ctx: Context<Params>): Batch => ({
  index: 0,
  count,
  shuffle: [ctx.random(), ctx.random()],
});

function reportQuality(ctx: Context<Params>, prefix: string, quality: Quality | undefined): void {
  for (const [name, value] of Object.entries(quality ?? {})) ctx.metric(prefix + name, value);
}

function finish({ encoding }: Model, state: State, converged: boolean, ctx: Context<Params>): { result: Result } {
  const { classes, epochs, rows } = state;
  const { network, training, validation } = state.best!;
  if (!converged) warnOfLimit(ctx, "maxEpochs");
  reportQuality(ctx, "", training);
  reportQuality(ctx, "validation.", validation);
  saveModel(ctx, savedNetwork(network, encoding, classes));
  const features = featureNames(encoding.inputs);
  return { result: { features, classes, layers: network.sizes, ...training, validation, epochs, rows, converged } };
}

function endEpoch(total: Part, model: Model, state: State, ctx: Context<Params>): Step<Model, State, Result> {
  if (total.training.weight === 0) {
    throw new LockstepError("invalid", "The validation share took every row. Pass --param validation=0.");
  }
  const isValidated = total.validation.weight > 0;
  if (!isValidated && ctx.params.validation > 0 && state.epochs === 0) {
    ctx.log.warn("The input is too small for a validation share, so the training loss decides when to stop.");
  }
  const judged = isValidated ? total.validation : total.training;
  const loss = judged.loss / judged.weight;
  if (!Number.isFinite(loss + total.training.loss)) {
    throw new LockstepError("invalid", "The training diverged. Lower the parameter learningRate.");
  }
  const training = qualityOf(total.training, model.encoding);
  const validation = isValidated ? qualityOf(total.validation, model.encoding) : undefined;
  reportQuality(ctx, "validation.", validation);
  state.epochs++;
  ctx.metric("epochs", state.epochs);

  const least = state.best?.loss ?? Infinity;
  state.staleEpochs = loss < least * (1 - minRelativeGain) - minAbsoluteGain ? 0 : state.staleEpochs + 1;
  if (loss < least) state.best = { network: structuredClone(model.network), loss, training, validation };
  if (state.staleEpochs >= ctx.params.patience) return finish(model, state, true, ctx);
  if (ctx.isLast || state.epochs >= ctx.params.maxEpochs) return finish(model, state, false, ctx);
  if (state.staleEpochs > 0 && state.staleEpochs % halvingEpochs === 0) state.learningRate /= 2;
  return { model: { ...model, batch: firstBatch(model.batch.count, ctx) }, state };
}

export const builtin = trainingBuiltin<Params, { dataset: Dataset; split: Split }, Model, State, Part, Result>({
  params,
  labelKind: ({ task }) => (task === "classification" ? "class" : "number"),
  prepare: (dataset, _partial, ctx) => ({
    dataset,
    split: splitRows(dataset.rows, ctx.params.validation, () => ctx.random()),
  }),

  start(statistics, ctx) {
    const { hidden, batchSize, validation, learningRate } = ctx.params;
    const { rows, means } = statistics;
    const classes = statistics.classes?.labels;
    const sizes = [means.length, ...hidden, classes?.length ?? 1];
    const size = parameterCount(sizes);
    if (size > maxParameters) {
      const excess = `Layers of ${sizes.join(", ")} have ${size} parameters, and the limit is ${maxParameters}.`;
      throw new LockstepError("invalid", `${excess} Use smaller hidden layers or fewer features.`);
    }
    const batches = Math.ceil((rows * (1 - validation)) / (batchSize ?? minBatchSize));
    const batch = firstBatch(batchSize === undefined ? Math.min(batches, maxBatches) : batches, ctx);
    return {
      model: { network: randomNetwork(sizes, () => ctx.random()), encoding: encodingOf(statistics), batch },
      state: { classes, rows, adam: startAdam(size), learningRate, epochs: 0, staleEpochs: 0 },
    };
  },

  compute({ dataset, split }, model, ctx) {
    if (ctx.isLast || model.batch.index === model.batch.count) {
      const training = scoreRows(dataset, split.training, model);
      return { training, validation: scoreRows(dataset, split.validation, model) };
    }
    const gradient = new Float64Array(model.network.parameters.length);
    const training = scoreRows(dataset, rowsOfBatch(split, model.batch), model, gradient);
    return { training, validation: emptyScore(), gradient };
  },

  combine: (a, b) => ({
    training: sum(a.training, b.training),
    validation: sum(a.validation, b.validation),
    gradient: a.gradient && addScaled(a.gradient, b.gradient!),
  }),

  update(total, { model, state }, ctx) {
    const { weight } = total.training;
    if (weight > 0) reportQuality(ctx, "", qualityOf(total.training, model.encoding));
    if (!total.gradient) return endEpoch(total, model, state, ctx);
    if (weight > 0) {
      addWeightDecay(model.network, total.gradient, ctx.params.l2 * weight);
      descend(model.network.parameters, state.adam, total.gradient, { weight, learningRate: state.learningRate });
    }
    return { model: { ...model, batch: { ...model.batch, index: model.batch.index + 1 } }, state };
  },

  summarize(result) {
    const { classes, layers, validation, epochs, rows, converged } = result;
    const measure = classes ? "accuracy" : "r2";
    const table = textTable([
      ["rows", "loss", measure],
      ["training", result.loss, result[measure]],
      ...(validation ? [["validation", validation.loss, validation[measure]]] : []),
    ]);
    return `${table}\n\n${figureTable({ layers: layers.join("-"), epochs, rows, converged })}`;
  },
});
