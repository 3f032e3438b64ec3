// The L-BFGS optimiser with a Wolfe line search. It is written as steps between evaluations, because each evaluation is
// a superstep. The same line search serves directions from elsewhere, such as Newton's.
import { axpy, dot } from "../../../engine/kernels/linear-algebra.js";

/** A function's value and gradient at a point. */
export interface Sample {
  readonly point: Float64Array;
  readonly value: number;
  readonly gradient: Float64Array;
}

interface Correction {
  readonly step: Float64Array;
  readonly change: Float64Array;
  readonly curvature: number;
}

/** A place on the line that is being searched. */
interface LinePoint {
  readonly distance: number;
  readonly slope: number;
}

/** L-BFGS on a convex function, between two evaluations. It is a value, so it can be a job's state. */
export interface Search<Found extends Sample> {
  /** The last accepted sample. */
  readonly best: Found;
  readonly history: readonly Correction[];
  readonly direction: Float64Array;
  /** How far along `direction` the next sample lies. */
  readonly distance: number;
  readonly tooNear: LinePoint;
  readonly tooFar?: LinePoint;
  readonly tries: number;
}

const sufficientDecrease = 1e-4;
const sufficientFlattening = 0.9;
const valueNoise = 1e-12;
const maxTries = 30;

/** A long history saves many supersteps on correlated features; a large model gets the customary 10. */
const historyLength = (size: number): number => Math.max(10, Math.min(100, Math.floor(6_000 / size)));

function descentDirection(gradient: Float64Array, history: readonly Correction[]): Float64Array {
  let direction = gradient.map((slope) => -slope);
  const shares = history.toReversed().map(({ step, change, curvature }) => {
    const share = dot(step, direction) / curvature;
    axpy(-share, change, direction);
    return share;
  });
  const newest = history.at(-1);
  const scale = newest ? newest.curvature / dot(newest.change, newest.change) : 1;
  direction = direction.map((value) => value * scale);
  for (const { step, change, curvature } of history) {
    axpy(shares.pop()! - dot(change, direction) / curvature, step, direction);
  }
  return direction;
}

export function searchFrom<Found extends Sample>(
  best: Found,
  history: readonly Correction[] = [],
  direction = descentDirection(best.gradient, history),
): Search<Found> {
  const tooNear = { distance: 0, slope: dot(best.gradient, direction) };
  return { best, history, direction, distance: 1, tooNear, tries: 0 };
}

export function nextPoint({ best, direction, distance }: Search<Sample>): Float64Array {
  return axpy(distance, direction, best.point.slice());
}

/** True once rounding hides any further descent. */
export const isStuck = ({ tries }: Search<Sample>): boolean => tries >= maxTries;

function distanceBetween(near: LinePoint, far: LinePoint | undefined): number {
  if (!far) return 4 * near.distance;
  const secant = near.slope / (near.slope - far.slope);
  const share = Number.isFinite(secant) ? Math.min(0.9, Math.max(0.1, secant)) : 0.1;
  return near.distance + share * (far.distance - near.distance);
}

/**
 * Continues the search with the sample that was evaluated at `nextPoint(search)`. If that is accepted, `nextDirection`
 * gives the way on from it, in place of L-BFGS.
 */
export function advance<Found extends Sample>(
  search: Search<Found>,
  sample: Found,
  nextDirection?: () => Float64Array,
): Search<Found> {
  const { best, direction, distance, history } = search;
  const startSlope = dot(best.gradient, direction);
  const reached = { distance, slope: dot(sample.gradient, direction) };
  const rise = sample.value - best.value;
  // Near the minimum, rounding swamps the change in value but not the slope: Hager and Zhang's approximate Wolfe test.
  const hasFallen =
    rise <= sufficientDecrease * distance * startSlope ||
    (rise <= valueNoise * Math.abs(best.value) && reached.slope <= (2 * sufficientDecrease - 1) * startSlope);

  if (hasFallen && reached.slope >= sufficientFlattening * startSlope) {
    if (nextDirection) return searchFrom(sample, [], nextDirection());
    const step = direction.map((value) => value * distance);
    const change = axpy(-1, best.gradient, sample.gradient.slice());
    const curvature = dot(step, change);
    if (curvature > 0) {
      return searchFrom(sample, [...history, { step, change, curvature }].slice(-historyLength(step.length)));
    }
  }
  const tooNear = hasFallen ? reached : search.tooNear;
  const tooFar = hasFallen ? search.tooFar : reached;
  return { ...search, tooNear, tooFar, distance: distanceBetween(tooNear, tooFar), tries: search.tries + 1 };
}
