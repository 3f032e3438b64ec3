// A multilayer perceptron as an objective: the forward and backward passes, its loss over some rows, and the
// scaling of its inputs and outputs.
import { addProduct } from "../../../engine/kernels/dense.js";
import { firstLevels, type Inputs, type Label } from "../../../engine/scoring/inputs.js";
import type { Saved } from "../../../engine/scoring/model-file.js";
import { exampleHead, type Examples } from "../dataset/mini-batches.js";
import { earlierFeatures, widened, type Problem } from "../dataset/problem.js";
import { addScaled } from "../optimizer/vectors.js";

/** Dense layers with ReLU between them. */
export interface Network {
  /** The number of features, then the size of each layer. */
  readonly sizes: readonly number[];
  /** For each layer: its weights, laid out [input][unit], then its biases. */
  readonly parameters: Float64Array;
}

interface Layer {
  readonly inputs: number;
  readonly units: number;
  readonly weights: Float64Array;
  readonly biases: Float64Array;
}

export function parameterCount(sizes: readonly number[]): number {
  return sizes.slice(1).reduce((count, units, layer) => count + (sizes[layer]! + 1) * units, 0);
}

/** Returns the layers, whose weights and biases are views of the parameters. */
function layersOf({ sizes, parameters }: Network): Layer[] {
  let end = 0;
  function take(length: number): Float64Array {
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
  const network = { sizes, parameters: new Float64Array(parameterCount(sizes)) };
  for (const { inputs, units, weights } of layersOf(network)) {
    const bound = Math.sqrt(6 / (inputs + units));
    weights.set(weights.map(() => bound * (2 * random() - 1)));
  }
  return network;
}

/** Returns `batch`, and then each layer's output for it, all stored by rows. */
function forward(network: Network, batch: Float64Array): Float64Array[] {
  const rows = batch.length / network.sizes[0]!;
  const layers = layersOf(network);
  const activations = [batch];
  for (const layer of layers) {
    const { inputs, units, weights, biases } = layer;
    const sums = new Float64Array(rows * units);
    for (let row = 0; row < rows; row++) sums.set(biases, row * units);
    addProduct(sums, activations.at(-1)!, weights, { m: rows, k: inputs, n: units });
    if (layer !== layers.at(-1)) for (let at = 0; at < sums.length; at++) sums[at] = Math.max(0, sums[at]!);
    activations.push(sums);
  }
  return activations;
}

/**
 * Adds the loss's derivatives by the parameters to `gradient`. `slopes` are its derivatives by the outputs. It returns
 * those by the sums of the first layer.
 */
function backward(
  network: Network,
  activations: readonly Float64Array[],
  slopes: Float64Array,
  gradient: Float64Array,
): Float64Array {
  const layers = layersOf(network);
  const sums = layersOf({ ...network, parameters: gradient });
  for (let layer = layers.length - 1, above = slopes; ; layer--) {
    const { inputs, units, weights } = layers[layer]!;
    const { weights: weightSums, biases: biasSums } = sums[layer]!;
    const input = activations[layer]!;
    const rows = input.length / inputs;
    addProduct(weightSums, input, above, { m: inputs, k: rows, n: units, transpose: "a" });
    for (let at = 0; at < above.length; at += units) {
      for (let unit = 0; unit < units; unit++) biasSums[unit]! += above[at + unit]!;
    }
    if (layer === 0) return above;
    const below = new Float64Array(input.length);
    addProduct(below, above, weights, { m: rows, k: units, n: inputs, transpose: "b" });
    for (let at = 0; at < below.length; at++) if (input[at] === 0) below[at] = 0;
    above = below;
  }
}

/** Adds the derivatives of the L2 penalty, `factor` times each weight, to `gradient`. Biases have no penalty. */
export function addWeightDecay(network: Network, gradient: Float64Array, factor: number): void {
  const sums = layersOf({ ...network, parameters: gradient });
  layersOf(network).forEach(({ weights }, layer) => addScaled(sums[layer]!.weights, weights, factor));
}

/** How rows become a network's inputs and the outputs wanted of it. */
export interface Encoding {
  readonly means: Float64Array;
  readonly scales: Float64Array;
  /** For regression: the network learns the label less `mean`, over `scale`. */
  readonly target?: { readonly mean: number; readonly scale: number };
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

// Each of these scores one row, and replaces its outputs with the derivatives of its weighted loss.

function scoreClass(outputs: Float64Array, wanted: number, weight: number, score: Score): void {
  let likeliest = 0;
  for (let at = 1; at < outputs.length; at++) if (outputs[at]! > outputs[likeliest]!) likeliest = at;
  const greatest = outputs[likeliest]!;
  const own = outputs[wanted]!;
  let sum = 0;
  for (let at = 0; at < outputs.length; at++) {
    outputs[at] = Math.exp(outputs[at]! - greatest);
    sum += outputs[at]!;
  }
  for (let at = 0; at < outputs.length; at++) outputs[at] = weight * (outputs[at]! / sum - Number(at === wanted));
  score.loss += weight * (Math.log(sum) + (greatest - own));
  if (likeliest === wanted) score.correct += weight;
}

function scoreNumber(outputs: Float64Array, wanted: number, weight: number, score: Score): void {
  const error = outputs[0]! - wanted;
  outputs[0] = 2 * weight * error;
  score.loss += weight * error * error;
}

/** Up to `chunkRows` rows: where each starts among its examples, where the next would, and their features by rows. */
interface Chunk {
  readonly starts: number[];
  readonly end: number;
  readonly features: Float64Array;
}

function standardizedChunk({ values, numericCount }: Examples, first: number, { means, scales }: Encoding): Chunk {
  const width = means.length;
  const starts: number[] = [];
  const endOf = (start: number): number => start + exampleHead + numericCount + 2 * values[start + 2]!;
  let end = first;
  for (; end < values.length && starts.length < chunkRows; end = endOf(end)) starts.push(end);
  const features = new Float64Array(starts.length * width);
  starts.forEach((start, index) => {
    const row = index * width;
    let from = start + exampleHead;
    for (let feature = 0; feature < numericCount; feature++) features[row + feature] = values[from++]!;
    for (const last = endOf(start); from < last; from += 2)
      features[row + numericCount + values[from]!] = values[from + 1]!;
    for (let feature = 0, at = row; feature < width; feature++, at++) {
      features[at] = (features[at]! - means[feature]!) / scales[feature]!;
    }
  });
  return { starts, end, features };
}

/** Adds the score of some rows to `score`. With `gradient`, it also adds the derivatives of their loss to that. */
export function scoreRows(
  examples: Examples,
  { network, encoding }: { network: Network; encoding: Encoding },
  score: Score,
  gradient?: Float64Array,
): void {
  const { values } = examples;
  const { target } = encoding;
  const units = network.sizes.at(-1)!;
  for (let first = 0; first < values.length;) {
    const { starts, end, features } = standardizedChunk(examples, first, encoding);
    const activations = forward(network, features);
    const outputs = activations.pop()!;
    starts.forEach((start, index) => {
      const own = outputs.subarray(index * units, (index + 1) * units);
      const [wanted, weight] = [values[start]!, values[start + 1]!];
      score.weight += weight;
      if (target) scoreNumber(own, (wanted - target.mean) / target.scale, weight, score);
      else scoreClass(own, wanted, weight, score);
    });
    if (gradient) backward(network, activations, outputs, gradient);
    first = end;
  }
}

/** `loss` is the mean log loss, or the mean squared error in the label's own units. */
export type Quality = { loss: number; accuracy?: number; r2?: number };

export function encodingOf({ inputs, means, variances, target }: Problem): Encoding {
  // Categorical levels stay 0 or 1, because a rare one would become huge if it were standardised.
  const firstLevel = inputs.sparse ? means.length : inputs.numeric.length;
  return {
    means: means.slice().fill(0, firstLevel),
    scales: variances.map((variance) => Math.sqrt(variance) || 1).fill(1, firstLevel),
    target: target!.classes ? undefined : { mean: target!.mean, scale: Math.sqrt(target!.variance) || 1 },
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
  const network = { sizes, parameters: new Float64Array(parameterCount(sizes)) };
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
  const { inputs, units, weights } = layersOf(network)[0]!;
  const unused = new Float64Array(network.parameters.length);
  for (let probe = 0; probe < Math.min(maxProbes, probeBudget / unused.length); probe++) {
    const activations = forward(network, randomRow(problem, encoding, random));
    const signs = activations.pop()!.map(() => Math.sign(random() - 0.5));
    const common = signs.length === 1 ? 0 : signs.reduce((sum, sign) => sum + sign) / signs.length;
    const direction = signs.map((sign) => sign - common);
    const slopes = new Float64Array(inputs);
    addProduct(slopes, backward(network, activations, direction, unused), weights, {
      m: 1,
      k: units,
      n: inputs,
      transpose: "b",
    });
    yield slopes.map((slope, at) => slope / encoding.scales[at]!);
  }
}
