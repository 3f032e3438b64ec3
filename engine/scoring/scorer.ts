// Predictions from a saved model of any kind, one row at a time.
import { featureCount, type Entries, type Label } from "./inputs.js";
import type { SavedModel } from "./model-file.js";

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

type Saved<Kind> = Extract<SavedModel, { kind: Kind }>;

function weightedSum({ indices, values }: Entries, coefficients: readonly number[], intercept: number): number {
  let sum = intercept;
  for (let entry = 0; entry < indices.length; entry++) sum += coefficients[indices[entry]!]! * values[entry]!;
  return sum;
}

function toDense({ indices, values }: Entries, width: number): Float64Array {
  const features = new Float64Array(width);
  for (let entry = 0; entry < indices.length; entry++) features[indices[entry]!] = values[entry]!;
  return features;
}

function classify(scores: readonly number[], classes: readonly Label[]): Prediction {
  const likeliest = scores.reduce((best, score, index) => (score > scores[best]! ? index : best), 0);
  const odds = scores.map((score) => Math.exp(score - scores[likeliest]!));
  const total = odds.reduce((sum, value) => sum + value);
  const probabilities = odds.map((value) => value / total);
  return { prediction: classes[likeliest]!, probability: probabilities[likeliest]!, probabilities };
}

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

function runNetwork({ means, scales, layers, classes }: Saved<"neural-network">, features: Float64Array): Prediction {
  let values = means.map((mean, at) => (features[at]! - mean) / scales[at]!);
  for (const layer of layers) {
    const input = { indices: values.map((_, at) => at), values };
    const floor = layer === layers.at(-1) ? -Infinity : 0;
    values = layer.weights.map((weights, unit) => Math.max(floor, weightedSum(input, weights, layer.biases[unit]!)));
  }
  return classes ? classify(values, classes) : { prediction: values[0]! };
}

/** Both the predict job and `loadModel` score with this, so they agree to the bit. */
export function score(model: SavedModel, row: Entries): Prediction {
  switch (model.kind) {
    case "logistic-regression": {
      const scores = model.coefficients.map((coefficients, at) =>
        weightedSum(row, coefficients, model.intercepts[at]!),
      );
      return classify(scores.length === 1 ? [0, ...scores] : scores, model.classes);
    }
    case "linear-regression":
      return { prediction: weightedSum(row, model.coefficients, model.intercept) };
    case "k-means":
      return nearestCenter(model, toDense(row, featureCount(model.inputs)));
    case "neural-network":
      return runNetwork(model, toDense(row, featureCount(model.inputs)));
  }
}
