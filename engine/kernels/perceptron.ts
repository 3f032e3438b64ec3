// The forward and backward passes of a multilayer perceptron, in single precision.
import { Arena } from "./arena.js";

/** Dense layers with ReLU between them. */
export interface Network {
  /** The number of features, then the size of each layer. */
  readonly sizes: readonly number[];
  /** For each layer: its weights, laid out [input][unit], then its biases. */
  readonly parameters: Float32Array;
}

/** A layer's sizes, and the addresses of its arrays. */
type Layer = Record<"inputs" | "units" | "weights" | "transposed" | "gradient" | "input" | "output", number>;

/**
 * Runs a network on up to `maxRows` rows at a time. It works in the thread's scratch arena, so its views end when any
 * other kernel runs there.
 */
export class PerceptronPass {
  /** The caller writes the features here, by rows. */
  readonly inputs: Float32Array;
  /** `forward` writes these, by rows. For `backward`, the caller replaces each with the loss's derivative by it. */
  readonly outputs: Float32Array;
  /** `backward` adds to this. It is laid out like the parameters, and starts at 0. */
  readonly gradient: Float32Array;
  private readonly arena = Arena.forScratch();
  private readonly layers: Layer[];
  private readonly at: Record<string, number>;
  private isTransposed = false;

  constructor({ sizes, parameters }: Network, maxRows: number) {
    const { arena } = this;
    const { byteLength } = parameters;
    const rowsOf = (size: number): number => 4 * maxRows * size;
    const activations = Object.fromEntries(sizes.map((size, layer) => [`layer${layer}`, rowsOf(size)]));
    const slopes = rowsOf(Math.max(...sizes));
    const own = { parameters: byteLength, transposed: byteLength, gradient: byteLength, ones: rowsOf(1) };
    const at: Record<string, number> = arena.borrow({ ...own, ...activations, even: slopes, odd: slopes }, false);
    let offset = 0;
    this.at = at;
    this.layers = sizes.slice(1).map((units, layer) => {
      const inputs = sizes[layer]!;
      const start = offset;
      offset += 4 * (inputs + 1) * units;
      const [weights, transposed, gradient] = [at.parameters! + start, at.transposed! + start, at.gradient! + start];
      const [input, output] = [at[`layer${layer}`]!, at[`layer${layer + 1}`]!];
      return { inputs, units, weights, transposed, gradient, input, output };
    });
    arena.floats(at.parameters!, parameters.length).set(parameters);
    arena.floats(at.ones!, maxRows).fill(1);
    this.inputs = arena.floats(at.layer0!, maxRows * sizes[0]!);
    this.outputs = arena.floats(this.layers.at(-1)!.output, maxRows * sizes.at(-1)!);
    this.gradient = arena.floats(at.gradient!, parameters.length).fill(0);
  }

  forward(rows: number): void {
    const { kernels } = this.arena;
    for (const layer of this.layers) {
      const { inputs, units, weights, input, output } = layer;
      kernels.repeatRow(weights + 4 * inputs * units, 4 * units, output, rows);
      kernels.multiply32(input, inputs, 1, weights, output, rows, inputs, units);
      if (layer !== this.layers.at(-1)) kernels.gate(output, output, 4 * rows * units);
    }
  }

  /** Adds the derivatives by the parameters to `gradient`. With `toInputs`, it returns those by the inputs. */
  backward(rows: number, toInputs = false): Float32Array | undefined {
    const { arena, at, layers } = this;
    const { kernels } = arena;
    let above = layers.at(-1)!.output;
    for (let layer = layers.length - 1; layer >= 0; layer--) {
      const { inputs, units, weights, transposed, gradient, input } = layers[layer]!;
      kernels.multiply32(input, 1, inputs, above, gradient, inputs, rows, units);
      kernels.multiply32(at.ones!, 0, 1, above, gradient + 4 * inputs * units, 1, rows, units);
      if (layer === 0 && !toInputs) break;
      if (layer === 0 || !this.isTransposed) kernels.transpose32(weights, units, transposed, inputs, inputs, units);
      const below = layer % 2 === 0 ? at.even! : at.odd!;
      arena.floats(below, rows * inputs).fill(0);
      kernels.multiply32(above, units, 1, transposed, below, rows, units, inputs);
      if (layer > 0) kernels.gate(below, input, 4 * rows * inputs);
      above = below;
    }
    this.isTransposed = true;
    return toInputs ? arena.floats(above, rows * layers[0]!.inputs) : undefined;
  }
}
