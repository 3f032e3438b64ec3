import { addProduct } from "../../kernels/multiply.js";

/** Dense layers with ReLU between them. */
export interface Network {
  /** The number of features, then the size of each layer. */
  readonly sizes: readonly number[];
  /** For each layer: its weights, laid out [input][unit], then its biases. */
  readonly parameters: Float64Array;
}

export interface Layer {
  readonly inputs: number;
  readonly units: number;
  readonly weights: Float64Array;
  readonly biases: Float64Array;
}

export function parameterCount(sizes: readonly number[]): number {
  return sizes.slice(1).reduce((count, units, layer) => count + (sizes[layer]! + 1) * units, 0);
}

/** Views of the parameters. */
export function layersOf({ sizes, parameters }: Network): Layer[] {
  let end = 0;
  const take = (length: number): Float64Array => parameters.subarray(end, (end += length));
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

/** `batch`, then each layer's output for it, all stored by rows. */
export function forward(network: Network, batch: Float64Array): Float64Array[] {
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

/** Adds the loss's derivatives by the parameters to `gradient`. `slopes` are its derivatives by the outputs. */
export function backward(
  network: Network,
  activations: readonly Float64Array[],
  slopes: Float64Array,
  gradient: Float64Array,
): void {
  const layers = layersOf(network);
  const sums = layersOf({ ...network, parameters: gradient });
  for (let layer = layers.length - 1, above = slopes; layer >= 0; layer--) {
    const { inputs, units, weights } = layers[layer]!;
    const { weights: weightSums, biases: biasSums } = sums[layer]!;
    const input = activations[layer]!;
    const rows = input.length / inputs;
    addProduct(weightSums, input, above, { m: inputs, k: rows, n: units, transpose: "a" });
    for (let at = 0; at < above.length; at += units) {
      for (let unit = 0; unit < units; unit++) biasSums[unit]! += above[at + unit]!;
    }
    if (layer === 0) return;
    const below = new Float64Array(input.length);
    addProduct(below, above, weights, { m: rows, k: units, n: inputs, transpose: "b" });
    for (let at = 0; at < below.length; at++) if (input[at] === 0) below[at] = 0;
    above = below;
  }
}
