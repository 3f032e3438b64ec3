// The `linear-regression` job. It solves least squares exactly, from QR factors that the partitions combine in one
// superstep.
import * as z from "zod";
import { LockstepError } from "../../base/errors.js";
import { matrixRows, triangleOf, type RowSource } from "../../engine/kernels/dense.js";
import { featureNames, type Inputs } from "../../engine/scoring/inputs.js";
import type { Context } from "../../sdk/index.js";
import { figureTable, textTable } from "../builtin.js";
import { DenseRows, labelledParams, type Dataset } from "./dataset/dataset.js";
import type { Statistics } from "./dataset/statistics.js";
import { findDependencies, project, squaredResidual, withDiagonal, type Triangle } from "./optimizer/least-squares.js";
import { dot } from "./optimizer/vectors.js";
import { saveModel, trainingBuiltin } from "./training-job.js";

const params = z.object({ ...labelledParams, l2: z.number().min(0).default(0) });

type Params = z.infer<typeof params>;

interface Result {
  features: string[];
  coefficients: number[];
  intercept: number;
  r2: number;
  rows: number;
}

/** The feature index of each categorical column's first level. */
function firstLevels({ numeric, categorical }: Inputs): number[] {
  let next = numeric.length;
  return categorical.map(({ levels }) => {
    const first = next;
    next += levels.length;
    return first;
  });
}

function checkIndependent(triangle: Triangle, { inputs, means, weight }: Statistics): void {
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

/** Solves for the model and saves it. `triangle` is the R factor of the system that `systemOf` describes. */
function solve(triangle: Triangle, statistics: Statistics, ctx: Context<Params>): Result {
  const { inputs, means, rows, weight } = statistics;
  const { l2 } = ctx.params;
  const target = statistics.target!;
  // A column's levels add up to the intercept. A penalty on the first alone makes it 0 and leaves the fit as it is.
  const references = l2 === 0 ? firstLevels(inputs) : [];
  const unknowns = 1 + means.length - references.length;
  if (l2 === 0 && rows < unknowns) {
    throw new LockstepError("invalid", `${rows} rows cannot determine ${unknowns} coefficients. Set l2 above 0.`);
  }
  const penalties = new Float64Array(triangle.size).fill(Math.sqrt(l2) * Math.sqrt(weight), 1, -1);
  for (const feature of references) penalties[1 + feature] = Math.sqrt(weight);
  const penalized = withDiagonal(triangle, penalties);
  checkIndependent(penalized, statistics);

  const factors = project(penalized, triangle.size - 1);
  for (const feature of references) factors[1 + feature] = 0;
  const coefficients = [...factors.subarray(1)];
  const intercept = target.mean + factors[0]! - dot(factors.subarray(1), means);
  const meanSquaredError = squaredResidual(triangle, factors) / weight;
  const r2 = target.variance === 0 ? 1 : 1 - meanSquaredError / target.variance;
  ctx.metric("loss", meanSquaredError);
  ctx.metric("r2", r2);
  saveModel(ctx, { kind: "linear-regression", inputs, coefficients, intercept });
  return { features: featureNames(inputs), coefficients, intercept, r2, rows };
}

/** The limit exists because each partition's part grows with the square of the feature count. */
const maxFeatures = 2_000;

/** The columns 1, the features and the label, centred, and with each row scaled by the root of its weight. */
function systemOf(dataset: Dataset, { inputs, means, target }: Statistics): RowSource {
  const features = new DenseRows(dataset, inputs);
  const centers = [0, ...means, target!.mean];
  return {
    rows: dataset.rows,
    width: centers.length,
    fill(block, stride, first, count) {
      features.fill(block.fill(1, 0, count).subarray(stride), stride, first, count);
      block.set(dataset.targets!.subarray(first, first + count), block.length - stride);
      const roots = dataset.weights?.subarray(first, first + count).map(Math.sqrt);
      centers.forEach((center, column) => {
        for (let row = 0, at = column * stride; row < count; row++, at++) {
          block[at] = (block[at]! - center) * (roots ? roots[row]! : 1);
        }
      });
    },
  };
}

export const builtin = trainingBuiltin<Params, Dataset, Statistics, undefined, Triangle, Result>({
  params,
  labelKind: () => "number",
  prepare: (dataset) => dataset,

  start(statistics) {
    const { length } = statistics.means;
    if (length <= maxFeatures) return { model: statistics, state: undefined };
    throw new LockstepError(
      "invalid",
      `linear-regression takes ${maxFeatures} features at most. The input has ${length}.`,
    );
  },

  compute(dataset, statistics) {
    const system = systemOf(dataset, statistics);
    return { values: triangleOf(system), size: system.width };
  },

  combine: (a, { values, size }) => ({ values: triangleOf(matrixRows(values, size), a.values), size }),

  update: (triangle, { model }, ctx) => ({ result: solve(triangle, model, ctx) }),

  summarize({ features, coefficients, intercept, r2, rows }) {
    const terms = features.map((name, feature) => [name, coefficients[feature]]);
    const table = textTable([["feature", "coefficient"], ["(intercept)", intercept], ...terms]);
    return `${table}\n\n${figureTable({ rows, r2 })}`;
  },
});
