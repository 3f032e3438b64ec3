// A multilayer perceptron as an objective: its loss over some rows, and the scaling of its inputs and outputs.
import { axpy } from "../../../engine/kernels/linear-algebra.js";
import type { Floats } from "../../../engine/kernels/matrix.js";
import { PerceptronPass, type Network } from "../../../engine/kernels/perceptron.js";
import { firstLevels, type Inputs, type Label } from "../../../engine/scoring/inputs.js";
import type { Saved } from "../../../engine/scoring/model-file.js";
import type { Dataset } from "../dataset/features.js";
import { exampleHead, type Examples } from "../dataset/mini-batches.js";
import { earlierFeatures, widened, type Problem } from "../dataset/problem.js";

interface Layer {
  readonly inputs: number;
  readonly units: number;
  readonly weights: Float32Array;
  readonly biases: Float32Array;
}

export function parameterCount(sizes: readonly number[]): number {
  return sizes.slice(1).reduce((count, units, layer) => count + (sizes[layer]! + 1) * units, 0);
}

/** Returns the layers, whose weights and biases are views of the parameters. */
function layersOf({ sizes, parameters }: Network): Layer[] {
  let end = 0;
  function take(length: number): Float32Array {
    end += length;
    return parameters.subarray(end - length, end);
  }
  return sizes.slice(1).map((units, layer) => {
    const inputs = sizes[layer]!;
    return { inputs, units, weights: take(inputs * units), biases: take(units) };
  });
}

/** Glorot's uniform initialisation. */
export function randomNetwork(sizes: readonly number[], random: () => number): Network {
  const network = { sizes, parameters: new Float32Array(parameterCount(sizes)) };
  for (const { inputs, units, weights } of layersOf(network)) {
    const bound = Math.sqrt(6 / (inputs + units));
    weights.set(weights.map(() => bound * (2 * random() - 1)));
  }
  return network;
}

/** Adds the derivatives of the L2 penalty, `factor` times each weight, to `gradient`. Biases have no penalty. */
export function addWeightDecay(network: Network, gradient: Float32Array, factor: number): void {
  const sums = layersOf({ ...network, parameters: gradient });
  layersOf(network).forEach(({ weights }, layer) => axpy(factor, weights, sums[layer]!.weights));
}

/** How rows become a network's inputs and the outputs wanted of it. */
export interface Encoding {
  readonly means: Float64Array;
  readonly scales: Float64Array;
  /** For regression: the network learns the label less `mean`, over `scale`. */
  readonly target?: { readonly mean: number; readonly scale: number };
  /** Rows' weights count in this power of two, which is near their mean, so that 32-bit floats hold them. */
  readonly weightUnit: number;
}

/** Weighted sums over rows. */
export interface Score {
  weight: number;
  /** Log loss, or the squared error of the standardised label. */
  loss: number;
  correct: number;
}

const chunkRows = 128;

export const emptyScore = (): Score => ({ weight: 0, loss: 0, correct: 0 });

function standardizedColumn(column: Floats, mean: number, scale: number): Float32Array {
  const values = new Float32Array(column.length);
  const factor = 1 / scale;
  for (let row = 0; row < values.length; row++) values[row] = (column[row]! - mean) * factor;
  return values;
}

/** A batch in the network's own units, in which 32-bit floats are precise enough. */
export function standardized(dataset: Dataset, { means, scales, target, weightUnit }: Encoding): Dataset {
  const { rows, numbers, sparse, targets, weights } = dataset;
  const ofEntry = (value: number, entry: number): number => {
    const feature = numbers.length + sparse!.indices[entry]!;
    return (value - means[feature]!) / scales[feature]!;
  };
  return {
    rows,
    numbers: numbers.map((column, at) => standardizedColumn(column, means[at]!, scales[at]!)),
    sparse: sparse && { ...sparse, values: sparse.values.map(ofEntry) },
    targets: target ? targets.map((value) => (value - target.mean) / target.scale) : targets,
    weights: weights?.map((weight) => weight / weightUnit),
  };
}

/** A smaller probability is taken as 0, since its products would be subnormal numbers, which are slow. */
const negligibleOdds = 1e-12;

// Each of these scores the row whose outputs start at `first`, and replaces them with the derivatives of its weighted loss.

function scoreClass(
  outputs: Float32Array,
  first: number,
  odds: Float64Array,
  wanted: number,
  weight: number,
  score: Score,
): void {
  let likeliest = 0;
  for (let at = 1; at < odds.length; at++) if (outputs[first + at]! > outputs[first + likeliest]!) likeliest = at;
  const greatest = outputs[first + likeliest]!;
  let sum = 0;
  for (let at = 0; at < odds.length; at++) {
    const own = at === likeliest ? 1 : Math.exp(outputs[first + at]! - greatest);
    sum += own;
    odds[at] = own < negligibleOdds ? 0 : own;
  }
  score.loss += weight * (Math.log(sum) + (greatest - outputs[first + wanted]!));
  if (likeliest === wanted) score.correct += weight;
  for (let at = 0; at < odds.length; at++) outputs[first + at] = weight * (odds[at]! / sum - Number(at === wanted));
}

function scoreNumber(outputs: Float32Array, first: number, wanted: number, weight: number, score: Score): void {
  const error = outputs[first]! - wanted;
  outputs[first] = 2 * weight * error;
  score.loss += weight * error * error;
}

/** Writes the features of the example at `start` to a row of `inputs`, and returns where the next example starts. */
function unpackExample(
  { values, numericCount }: Examples,
  start: number,
  zeros: Float32Array,
  inputs: Float32Array,
  first: number,
): number {
  let from = start + exampleHead;
  for (let feature = 0; feature < numericCount; feature++) inputs[first + feature] = values[from++]!;
  if (zeros.length > 0) inputs.set(zeros, first + numericCount);
  for (let entries = values[start + 2]!; entries > 0; entries--, from += 2) {
    inputs[first + numericCount + values[from]!] = values[from + 1]!;
  }
  return from;
}

/**
 * Adds the score of some rows, which have been `standardized`, to `score`. With `gradient`, it also adds the derivatives
 * of their loss to that.
 */
export function scoreRows(
  examples: Examples,
  { network, encoding }: { network: Network; encoding: Encoding },
  score: Score,
  gradient?: Float32Array,
): void {
  const { values, numericCount } = examples;
  const { means, scales, target } = encoding;
  const units = network.sizes.at(-1)!;
  // What each sparse feature is in a row that lacks it.
  const zeros = Float32Array.from(means.subarray(numericCount), (mean, at) => -mean / scales[numericCount + at]!);
  const odds = new Float64Array(units);
  const starts = new Uint32Array(chunkRows);
  const pass = new PerceptronPass(network, chunkRows);
  const { inputs, outputs } = pass;
  for (let next = 0; next < values.length;) {
    let rows = 0;
    for (; rows < chunkRows && next < values.length; rows++) {
      starts[rows] = next;
      next = unpackExample(examples, next, zeros, inputs, rows * means.length);
    }
    pass.forward(rows);
    for (let row = 0; row < rows; row++) {
      const wanted = values[starts[row]!]!;
      const weight = values[starts[row]! + 1]!;
      score.weight += weight;
      if (target) scoreNumber(outputs, row, wanted, weight, score);
      else scoreClass(outputs, row * units, odds, wanted, weight, score);
    }
    if (gradient) pass.backward(rows);
  }
  if (gradient) axpy(1, pass.gradient, gradient);
}

/** `loss` is the mean log loss, or the mean squared error in the label's own units. */
export type Quality = { loss: number; accuracy?: number; r2?: number };

export function encodingOf({ inputs, means, variances, target, meanWeight }: Problem): Encoding {
  // Categorical levels stay 0 or 1, because a rare one would become huge if it were standardised.
  const firstLevel = inputs.sparse ? means.length : inputs.numeric.length;
  return {
    means: means.slice().fill(0, firstLevel),
    scales: variances.map((variance) => Math.sqrt(variance) || 1).fill(1, firstLevel),
    target: target!.classes ? undefined : { mean: target!.mean, scale: Math.sqrt(target!.variance) || 1 },
    weightUnit: 2 ** Math.round(Math.log2(meanWeight)),
  };
}

export function qualityOf({ weight, loss, correct }: Score, { target }: Encoding): Quality {
  if (target) return { loss: (loss / weight) * target.scale ** 2, r2: 1 - loss / weight };
  return { loss: loss / weight, accuracy: correct / weight };
}

/** The label's mean and scale go into the last layer, so that it gives the label's own units. */
export function savedNetwork(
  network: Network,
  encoding: Encoding,
  inputs: Inputs,
  classes: Label[] | undefined,
): Saved<"neural-network"> {
  const { means, scales, target } = encoding;
  const layers = layersOf(network).map(({ inputs: length, units, weights, biases }, layer, all) => {
    const { mean, scale } = target && layer === all.length - 1 ? target : { mean: 0, scale: 1 };
    return {
      weights: Array.from(biases, (_, unit) =>
        Array.from({ length }, (_, from) => weights[from * units + unit]! * scale),
      ),
      biases: Array.from(biases, (bias) => bias * scale + mean),
    };
  });
  return { kind: "neural-network", inputs, classes, means: [...means], scales: [...scales], layers };
}

/**
 * The reverse of `savedNetwork`, for the model that training goes on from. A feature that it lacks starts without
 * effect.
 */
export function earlierNetwork(problem: Problem): { network: Network; encoding: Encoding } {
  const saved = problem.earlier as Saved<"neural-network">;
  const fresh = encodingOf(problem);
  const places = earlierFeatures(problem);
  const sizes = [fresh.means.length, ...saved.layers.map(({ biases }) => biases.length)];
  const network = { sizes, parameters: new Float32Array(parameterCount(sizes)) };
  layersOf(network).forEach(({ units, weights, biases }, layer, all) => {
    const { mean, scale } = fresh.target && layer === all.length - 1 ? fresh.target : { mean: 0, scale: 1 };
    biases.set(saved.layers[layer]!.biases.map((bias) => (bias - mean) / scale));
    saved.layers[layer]!.weights.forEach((row, unit) => {
      for (const [from, weight] of row.entries())
        weights[(layer === 0 ? places[from]! : from) * units + unit] = weight / scale;
    });
  });
  const means = widened(saved.means, places, fresh.means);
  return { network, encoding: { ...fresh, means, scales: widened(saved.scales, places, fresh.scales) } };
}

/** A standardised row in which each column is drawn alone, from about the distribution that it has. */
function randomRow({ inputs, means, variances }: Problem, encoding: Encoding, random: () => number): Float64Array {
  const row = means.map((mean, at) => mean + Math.sqrt(3 * variances[at]!) * (2 * random() - 1));
  firstLevels(inputs).forEach((first, column) => {
    const end = first + inputs.categorical[column]!.levels.length;
    let level = first;
    for (let left = random() - means[level]!; left > 0 && level + 1 < end; left -= means[level]!) level++;
    row.fill(0, first, end).fill(1, level, level + 1);
  });
  return row.map((value, at) => (value - encoding.means[at]!) / encoding.scales[at]!);
}

const maxProbes = 512;
/** Fewer probes are made of a network so large that they would take more operations. */
const probeBudget = 1e8;

/**
 * The derivatives of the outputs by the features, at random rows. Each is taken along a random direction among the
 * outputs, which for a softmax leaves out what they have in common.
 */
export function* probedSlopes(
  network: Network,
  encoding: Encoding,
  problem: Problem,
  random: () => number,
): Generator<Float64Array> {
  for (let probe = 0; probe < Math.min(maxProbes, probeBudget / network.parameters.length); probe++) {
    const pass = new PerceptronPass(network, 1);
    pass.inputs.set(randomRow(problem, encoding, random));
    pass.forward(1);
    const signs = pass.outputs.map(() => Math.sign(random() - 0.5));
    const common = signs.length === 1 ? 0 : signs.reduce((sum, sign) => sum + sign) / signs.length;
    pass.outputs.set(signs.map((sign) => sign - common));
    yield Float64Array.from(pass.backward(1, true)!, (slope, at) => slope / encoding.scales[at]!);
  }
}
