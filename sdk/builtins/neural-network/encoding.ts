import type { Label } from "../../models/inputs.js";
import type { SavedModel } from "../../models/model-file.js";
import type { Overview } from "../training/survey.js";
import { layersOf, type Network } from "./network.js";
import type { Encoding, Score } from "./pass.js";

/** `loss` is the mean log loss, or the mean squared error in the label's own units. */
export type Quality = { loss: number; accuracy?: number; r2?: number };

export function encodingOf({ inputs, means, variances, classes, target }: Overview): Encoding {
  // Levels stay 0 or 1: standardised, a rare one would be huge.
  const firstLevel = inputs.sparse ? means.length : inputs.numeric.length;
  return {
    inputs,
    means: means.slice().fill(0, firstLevel),
    scales: variances.map((variance) => Math.sqrt(variance) || 1).fill(1, firstLevel),
    classOfText: classes?.indexOfText,
    target: target && { mean: target.mean, scale: Math.sqrt(target.variance) || 1 },
  };
}

export function qualityOf({ weight, loss, correct }: Score, { target }: Encoding): Quality {
  if (target) return { loss: (loss / weight) * target.scale ** 2, r2: 1 - loss / weight };
  return { loss: loss / weight, accuracy: correct / weight };
}

/** The label's mean and scale go into the last layer, so that it gives the label's own units. */
export function savedNetwork(network: Network, encoding: Encoding, classes: Label[] | undefined): SavedModel {
  const { inputs, means, scales, target } = encoding;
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
