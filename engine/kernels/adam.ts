// The Adam optimiser of Kingma and Ba, in single precision.
import { Arena } from "./arena.js";

/** The running first and second moments of the gradient. */
export interface Adam {
  steps: number;
  readonly means: Float32Array;
  readonly squares: Float32Array;
}

const meanDecay = 0.9;
const squareDecay = 0.999;
const epsilon = 1e-8;
/** A block of each array stays in the processor's cache between being copied in and out. */
const blockLength = 2_048;

export function startAdam(size: number): Adam {
  return { steps: 0, means: new Float32Array(size), squares: new Float32Array(size) };
}

/**
 * Takes one step, changing `parameters` and `adam`. `sums` is the gradient of a batch whose rows weigh `weight` in all.
 */
export function descend(
  parameters: Float32Array,
  adam: Adam,
  sums: Float32Array,
  { weight, learningRate }: { weight: number; learningRate: number },
): void {
  const { means, squares } = adam;
  adam.steps++;
  const rate = (learningRate * Math.sqrt(1 - squareDecay ** adam.steps)) / (1 - meanDecay ** adam.steps);
  const arena = Arena.forScratch();
  const blockBytes = 4 * blockLength;
  const at = arena.borrow({ parameters: blockBytes, means: blockBytes, squares: blockBytes, sums: blockBytes });
  const changed = [
    [parameters, at.parameters],
    [means, at.means],
    [squares, at.squares],
  ] as const;
  for (let first = 0; first < parameters.length; first += blockLength) {
    const length = Math.min(blockLength, parameters.length - first);
    for (const [values, address] of [...changed, [sums, at.sums] as const]) {
      arena.floats(address, length).set(values.subarray(first, first + length));
    }
    const factors = [1 / weight, 1 - meanDecay, 1 - squareDecay, rate, epsilon];
    arena.kernels.adamStep(at.parameters, at.means, at.squares, at.sums, 4 * length, ...factors);
    for (const [values, address] of changed) values.set(arena.floats(address, length), first);
  }
}
