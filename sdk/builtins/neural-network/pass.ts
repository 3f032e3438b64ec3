import type { Inputs } from "../../models/inputs.js";
import type { Dataset } from "../training/dataset.js";
import { DenseRows } from "../training/dense-rows.js";
import { backward, forward, type Network } from "./network.js";

/** How rows become a network's inputs and the outputs wanted of it. */
export interface Encoding {
  readonly inputs: Inputs;
  readonly means: Float64Array;
  readonly scales: Float64Array;
  /** For classification. */
  readonly classOfText?: ReadonlyMap<string, number>;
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

export function addScores(a: Score, b: Score): Score {
  return { weight: a.weight + b.weight, loss: a.loss + b.loss, correct: a.correct + b.correct };
}

// Each of these scores one row, and replaces its outputs with the derivatives of its weighted loss.

function scoreClass(outputs: Float64Array, wanted: number, weight: number, score: Score): void {
  let likeliest = 0;
  for (let at = 1; at < outputs.length; at++) if (outputs[at]! > outputs[likeliest]!) likeliest = at;
  const [greatest, own] = [outputs[likeliest]!, outputs[wanted]!];
  let sum = 0;
  for (let at = 0; at < outputs.length; at++) sum += outputs[at] = Math.exp(outputs[at]! - greatest);
  for (let at = 0; at < outputs.length; at++) outputs[at] = weight * (outputs[at]! / sum - Number(at === wanted));
  score.loss += weight * (Math.log(sum) + (greatest - own));
  if (likeliest === wanted) score.correct += weight;
}

function scoreNumber(outputs: Float64Array, wanted: number, weight: number, score: Score): void {
  const error = outputs[0]! - wanted;
  outputs[0] = 2 * weight * error;
  score.loss += weight * error * error;
}

function standardized(features: DenseRows, rows: Uint32Array, { means, scales }: Encoding): Float64Array {
  const { width } = features;
  const batch = new Float64Array(rows.length * width);
  rows.forEach((row, index) => {
    features.copyRow(row, batch, index * width);
    for (let feature = 0, at = index * width; feature < width; feature++, at++) {
      batch[at] = (batch[at]! - means[feature]!) / scales[feature]!;
    }
  });
  return batch;
}

/** Scores some of a partition's rows. With `gradient`, it also adds the derivatives of their loss to that. */
export function scoreRows(
  dataset: Dataset,
  rows: Uint32Array,
  { network, encoding }: { network: Network; encoding: Encoding },
  gradient?: Float64Array,
): Score {
  const { labels, targets, weights } = dataset;
  const { classOfText, target } = encoding;
  const features = new DenseRows(dataset, encoding.inputs);
  const classOfCode = labels?.values.map((text) => classOfText!.get(text)!);
  const units = network.sizes.at(-1)!;
  const score = emptyScore();
  for (let first = 0; first < rows.length; first += chunkRows) {
    const chunk = rows.subarray(first, first + chunkRows);
    const activations = forward(network, standardized(features, chunk, encoding));
    const outputs = activations.pop()!;
    chunk.forEach((row, index) => {
      const own = outputs.subarray(index * units, (index + 1) * units);
      const weight = weights?.[row] ?? 1;
      score.weight += weight;
      if (target) scoreNumber(own, (targets![row]! - target.mean) / target.scale, weight, score);
      else scoreClass(own, classOfCode![labels!.codes[row]!]!, weight, score);
    });
    if (gradient) backward(network, activations, outputs, gradient);
  }
  return score;
}
