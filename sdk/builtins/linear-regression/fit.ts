import { LockstepError } from "../../errors.js";
import { featureNames, type Inputs } from "../../models/inputs.js";
import type { Overview } from "../training/survey.js";
import { dot } from "../training/vectors.js";
import { findDependencies, project, squaredResidual, withDiagonal, type Triangle } from "./least-squares.js";

export interface Fit {
  readonly coefficients: number[];
  readonly intercept: number;
  readonly r2: number;
  readonly meanSquaredError: number;
}

function firstLevels({ numeric, categorical }: Inputs): number[] {
  let end = numeric.length;
  return categorical.map(({ levels }) => (end += levels.length) - levels.length);
}

function checkIndependent(triangle: Triangle, { inputs, means, weight }: Overview): void {
  const noise = [0, ...means.map((mean) => Number.EPSILON * Math.abs(mean) * Math.sqrt(weight))];
  const names = featureNames(inputs);
  const faults = findDependencies(triangle, noise).map(({ column, on }) => {
    const others = on.filter((other) => other > 0).map((other) => `"${names[other - 1]}"`);
    return `"${names[column - 1]}" ${others.length === 0 ? "is constant" : `is collinear with ${others.join(", ")}`}`;
  });
  if (faults.length === 0) return;
  const remedy = "Leave such columns out with --param exclude=NAME, or set l2 above 0.";
  throw new LockstepError("invalid", `The coefficients are not determined: ${faults.join("; ")}. ${remedy}`);
}

/** `triangle` is that of the columns: 1, each feature less its mean, and the label less its mean. */
export function fitOf(triangle: Triangle, overview: Overview, l2: number): Fit {
  const { inputs, means, rows, weight } = overview;
  const target = overview.target!;
  // A column's levels add up to the intercept. A penalty on the first alone makes it 0 and leaves the fit as it is.
  const references = l2 === 0 ? firstLevels(inputs) : [];
  const unknowns = 1 + means.length - references.length;
  if (l2 === 0 && rows < unknowns) {
    throw new LockstepError("invalid", `${rows} rows cannot determine ${unknowns} coefficients. Set l2 above 0.`);
  }
  const penalties = new Float64Array(triangle.size).fill(Math.sqrt(l2) * Math.sqrt(weight), 1, -1);
  for (const feature of references) penalties[1 + feature] = Math.sqrt(weight);
  const penalized = withDiagonal(triangle, penalties);
  checkIndependent(penalized, overview);

  const factors = project(penalized, triangle.size - 1);
  for (const feature of references) factors[1 + feature] = 0;
  const coefficients = factors.subarray(1);
  const meanSquaredError = squaredResidual(triangle, factors) / weight;
  return {
    coefficients: [...coefficients],
    intercept: target.mean + factors[0]! - dot(coefficients, means),
    r2: target.variance === 0 ? 1 : 1 - meanSquaredError / target.variance,
    meanSquaredError,
  };
}
