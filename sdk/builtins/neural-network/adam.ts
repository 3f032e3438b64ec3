import { layersOf, type Network } from "./network.js";
import { addScaled } from "../training/vectors.js";

/** The running moments of Kingma and Ba's optimiser. */
export interface Adam {
  steps: number;
  readonly means: Float64Array;
  readonly squares: Float64Array;
}

const meanDecay = 0.9;
const squareDecay = 0.999;
const epsilon = 1e-8;
/** Keeps the moments and weights of a dead unit from decaying into subnormal numbers, which are slow. */
const negligible = 1e-60;

const flushed = (value: number): number => (Math.abs(value) < negligible ? 0 : value);

export function startAdam(size: number): Adam {
  return { steps: 0, means: new Float64Array(size), squares: new Float64Array(size) };
}

/** Takes one step, changing all of its arguments. `sums` is the gradient of a batch whose rows have `weight` in all. */
export function descend(
  network: Network,
  adam: Adam,
  sums: Float64Array,
  { weight, learningRate, l2 }: { weight: number; learningRate: number; l2: number },
): void {
  const layers = layersOf(network);
  layersOf({ ...network, parameters: sums }).forEach(({ weights }, layer) => {
    addScaled(weights, layers[layer]!.weights, l2 * weight);
  });
  const { parameters } = network;
  const { means, squares } = adam;
  adam.steps++;
  const rate = (learningRate * Math.sqrt(1 - squareDecay ** adam.steps)) / (1 - meanDecay ** adam.steps);
  for (let at = 0; at < parameters.length; at++) {
    const slope = sums[at]! / weight;
    means[at] = flushed(meanDecay * means[at]! + (1 - meanDecay) * slope);
    squares[at] = flushed(squareDecay * squares[at]! + (1 - squareDecay) * slope * slope);
    parameters[at] = flushed(parameters[at]! - (rate * means[at]!) / (Math.sqrt(squares[at]!) + epsilon));
  }
}
