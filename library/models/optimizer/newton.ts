// Newton's method: the direction that second derivatives give, and when it is worth what they cost.

/** Curvature that is lost in the rounding of a Hessian whose entries are at most 1. */
const minDamping = 1e-13;
/** Damping by this share of the gradient bounds a step along which the function is flat, and fades near the minimum. */
const dampingShare = 1e-4;

/** Replaces the lower triangle of a square matrix with the Cholesky factor of that matrix plus `damping` on its diagonal. */
function factorize(matrix: Float64Array, size: number, damping: number): void {
  for (let row = 0; row < size; row++) {
    for (let column = 0; column <= row; column++) {
      let rest = matrix[row * size + column]!;
      for (let at = 0; at < column; at++) rest -= matrix[row * size + at]! * matrix[column * size + at]!;
      // Rounding may leave a column that others imply a little below 0.
      matrix[row * size + column] =
        column < row ? rest / matrix[column * size + column]! : Math.sqrt(Math.abs(rest) + damping);
    }
  }
}

export const steepestSlope = (gradient: Float64Array): number =>
  gradient.reduce((most, slope) => Math.max(most, Math.abs(slope)), 0);

/** The step to the minimum of the quadratic with these derivatives. It reads and overwrites the Hessian's lower triangle. */
export function newtonDirection(hessian: Float64Array, gradient: Float64Array): Float64Array {
  const size = gradient.length;
  factorize(hessian, size, minDamping + dampingShare * steepestSlope(gradient));
  const direction = gradient.map((slope) => -slope);
  for (let row = 0; row < size; row++) {
    for (let at = 0; at < row; at++) direction[row]! -= hessian[row * size + at]! * direction[at]!;
    direction[row]! /= hessian[row * size + row]!;
  }
  for (let row = size - 1; row >= 0; row--) {
    direction[row]! /= hessian[row * size + row]!;
    for (let at = 0; at < row; at++) direction[at]! -= hessian[row * size + at]! * direction[row]!;
  }
  return direction;
}

/** How a descent has gone so far. Each slope is the steepest of a gradient. */
export interface Descent {
  readonly passes: number;
  readonly firstSlope: number;
  readonly slope: number;
  readonly wantedSlope: number;
}

/** About how many steps Newton's method takes from a fair start. */
const usualSteps = 6;
/** Before this, the passes say little of the rate. */
const minPasses = 4;

/**
 * True if the descent has cost as much as Newton steps at `stepCost` passes each would, or will at its rate so far.
 * Columns that are hardly correlated need only a few passes of L-BFGS, and most real ones need hundreds.
 */
export function isNewtonQuicker({ passes, firstSlope, slope, wantedSlope }: Descent, stepCost: number): boolean {
  // A slope may rise for a while, so costly steps wait until one of them would have been paid for.
  if (passes < Math.max(minPasses, stepCost)) return false;
  const newtonPasses = usualSteps * stepCost;
  const gainPerPass = Math.log(firstSlope / slope) / passes;
  return passes >= newtonPasses || newtonPasses * gainPerPass < Math.log(slope / wantedSlope);
}
