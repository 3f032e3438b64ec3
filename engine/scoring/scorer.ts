// Predictions from a saved model of any kind, one row at a time.
import { forestScorer, type Forest, type TreeWalker } from "./forest.js";
import { featureCount, type Entries, type Label } from "./inputs.js";
import type { Saved, SavedModel } from "./model-file.js";

export interface Prediction {
  /** The likeliest class, the predicted quantity, or the index of the nearest center. */
  prediction: Label;
  /** From a classifier: the probability of `prediction`. */
  probability?: number;
  /** From a classifier: the probability of each class, in the order of the model's `classes`. */
  probabilities?: number[];
  /** From k-means: the distance to the nearest center. */
  distance?: number;
}

export type Scorer = (row: Entries) => Prediction;

function weightedSum({ count, indices, values }: Entries, coefficients: readonly number[], intercept: number): number {
  let sum = intercept;
  for (let entry = 0; entry < count; entry++) sum += coefficients[indices[entry]!]! * values[entry]!;
  return sum;
}

function toDense({ count, indices, values }: Entries, width: number): Float64Array {
  const features = new Float64Array(width);
  for (let entry = 0; entry < count; entry++) features[indices[entry]!] = values[entry]!;
  return features;
}

/** `outputs` go through a softmax. A single one is the log odds of the second class. */
function classify(outputs: ArrayLike<number>, classes: readonly Label[]): Prediction {
  const probabilities = outputs.length === 1 ? [0, outputs[0]!] : Array.from(outputs);
  let likeliest = 0;
  for (let at = 1; at < probabilities.length; at++) if (probabilities[at]! > probabilities[likeliest]!) likeliest = at;
  const greatest = probabilities[likeliest]!;
  let total = 0;
  for (let at = 0; at < probabilities.length; at++) {
    probabilities[at] = Math.exp(probabilities[at]! - greatest);
    total += probabilities[at]!;
  }
  for (let at = 0; at < probabilities.length; at++) probabilities[at]! /= total;
  return { prediction: classes[likeliest]!, probability: probabilities[likeliest]!, probabilities };
}

const predictionFrom = (outputs: ArrayLike<number>, classes: readonly Label[] | undefined): Prediction =>
  classes ? classify(outputs, classes) : { prediction: outputs[0]! };

function nearestCenter({ centers }: Saved<"k-means">, point: Float64Array): Prediction {
  let prediction = 0;
  let least = Infinity;
  centers.forEach((center, index) => {
    let squares = 0;
    for (let at = 0; at < point.length; at++) {
      const gap = point[at]! - center[at]!;
      squares += gap * gap;
    }
    if (squares < least) {
      prediction = index;
      least = squares;
    }
  });
  return { prediction, distance: Math.sqrt(least) };
}

function runNetwork({ means, scales, layers }: Saved<"neural-network">, features: Float64Array): number[] {
  let values = means.map((mean, at) => (features[at]! - mean) / scales[at]!);
  for (const layer of layers) {
    const input = values;
    const floor = layer === layers.at(-1) ? -Infinity : 0;
    values = layer.weights.map((weights, unit) => {
      let sum = layer.biases[unit]!;
      for (let at = 0; at < input.length; at++) sum += weights[at]! * input[at]!;
      return Math.max(floor, sum);
    });
  }
  return values;
}

/** Training, `predict`, `evaluate` and `loadModel` all score with this, so they agree to the bit. */
export function scorerOf(model: SavedModel, walkerOf: (forest: Forest) => TreeWalker): Scorer {
  const width = featureCount(model.inputs);
  switch (model.kind) {
    case "logistic-regression": {
      const { coefficients, intercepts, classes } = model;
      return (row) => {
        const outputs = coefficients.map((own, at) => weightedSum(row, own, intercepts[at]!));
        return classify(outputs, classes);
      };
    }
    case "linear-regression":
      return (row) => ({ prediction: weightedSum(row, model.coefficients, model.intercept) });
    case "k-means":
      return (row) => nearestCenter(model, toDense(row, width));
    case "neural-network":
      return (row) => predictionFrom(runNetwork(model, toDense(row, width)), model.classes);
    case "boosted-trees": {
      const outputsFor = forestScorer(model, walkerOf(model));
      return (row) => predictionFrom(outputsFor(row), model.classes);
    }
  }
}
