// Newton's method: the direction that second derivatives give, and when it is worth what they cost.
import type { Sample } from "./lbfgs.js";

/** Curvature that is lost in the rounding of a Hessian whose entries are at most 1. */
const minDamping = 1e-16;
/** A slope that is lost in the rounding of a gradient. Followed where the function is flat, it would lead anywhere. */
const slopeNoise = 1e-14;
const flatCurvature = 1e-8;

/**
 * The damping, as a share of the steepest slope, after so many whole steps in a row. It bounds a step along which the function
 * is nearly flat, and fades while the steps hold, since nearly collinear columns have their answer that way.
 */
const dampingShare = (wholeSteps: number): number => 1e-4 * 0.01 ** wholeSteps;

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
export function newtonDirection(hessian: Float64Array, gradient: Float64Array, wholeSteps: number): Float64Array {
  const size = gradient.length;
  factorize(hessian, size, minDamping + dampingShare(wholeSteps) * steepestSlope(gradient));
  const direction = gradient.map((slope) => -slope);
  for (let row = 0; row < size; row++) {
    for (let at = 0; at < row; at++) direction[row]! -= hessian[row * size + at]! * direction[at]!;
    const pivot = hessian[row * size + row]!;
    const isNoise = Math.abs(direction[row]!) < slopeNoise && pivot ** 2 < flatCurvature;
    direction[row] = isNoise ? 0 : direction[row]! / pivot;
  }
  for (let row = size - 1; row >= 0; row--) {
    direction[row]! /= hessian[row * size + row]!;
    for (let at = 0; at < row; at++) direction[at]! -= hessian[row * size + at]! * direction[row]!;
  }
  return direction;
}

/** How the Newton steps have gone so far. */
export interface NewtonProgress {
  /** How many in a row the line search has not shortened. */
  readonly wholeSteps: number;
  /** How many passes in a row have lowered neither the least value nor the least slope. */
  readonly idlePasses: number;
  readonly leastValue: number;
  readonly leastSlope: number;
}

export function progressAfter(
  before: NewtonProgress | undefined,
  { value, gradient }: Sample,
  isWholeStep: boolean,
): NewtonProgress {
  const { wholeSteps = -1, idlePasses = 0, leastValue = Infinity, leastSlope = Infinity } = before ?? {};
  const slope = steepestSlope(gradient);
  return {
    wholeSteps: isWholeStep ? wholeSteps + 1 : 0,
    idlePasses: value < leastValue || slope < leastSlope ? 0 : idlePasses + 1,
    leastValue: Math.min(value, leastValue),
    leastSlope: Math.min(slope, leastSlope),
  };
}

/** True once the steps only follow the rounding, which a line search may accept for ever. */
export const isIdle = (progress: NewtonProgress | undefined): boolean => (progress?.idlePasses ?? 0) >= 30;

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
