// The Adam optimiser of Kingma and Ba.

/** The running first and second moments of the gradient. */
export interface Adam {
  steps: number;
  readonly means: Float64Array;
  readonly squares: Float64Array;
}

const meanDecay = 0.9;
const squareDecay = 0.999;
const epsilon = 1e-8;
/** These keep the moments and weights of a dead unit from decaying until their products are subnormal, which is slow. */
const negligibleMoment = 1e-60;
const negligibleWeight = 1e-12;

const flushed = (value: number, negligible = negligibleMoment): number => (Math.abs(value) < negligible ? 0 : value);

export function startAdam(size: number): Adam {
  return { steps: 0, means: new Float64Array(size), squares: new Float64Array(size) };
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
  for (let at = 0; at < parameters.length; at++) {
    const slope = sums[at]! / weight;
    means[at] = flushed(meanDecay * means[at]! + (1 - meanDecay) * slope);
    squares[at] = flushed(squareDecay * squares[at]! + (1 - squareDecay) * slope * slope);
    parameters[at] = flushed(
      parameters[at]! - (rate * means[at]!) / (Math.sqrt(squares[at]!) + epsilon),
      negligibleWeight,
    );
  }
}
