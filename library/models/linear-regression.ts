// The `linear-regression` job. It solves least squares exactly, from QR factors that the partitions combine in one
// superstep.
import * as z from "zod";
import { quote, someOf } from "../../base/wording.js";
import { dot } from "../../engine/kernels/linear-algebra.js";
import { matrixRows, triangleOf, type RowSource } from "../../engine/kernels/qr.js";
import { featureNames, firstLevels } from "../../engine/scoring/inputs.js";
import type { Context } from "../../sdk/index.js";
import { figureTable, textTable } from "../builtin.js";
import { refuse } from "./dataset/columns.js";
import { DenseRows, type Dataset } from "./dataset/features.js";
import type { Problem } from "./dataset/problem.js";
import { spreadsOf } from "./metric/importance.js";
import {
  pinDependencies,
  project,
  squaredResidual,
  withDiagonal,
  without,
  type Dependency,
  type Triangle,
} from "./optimizer/least-squares.js";
import { trainingBuiltin } from "./training/job.js";
import type { Fit, Fitted, Settings } from "./training/learner.js";
import { Role } from "./validation/splits.js";

const settings = { l2: z.number().min(0).default(0), intercept: z.boolean().default(true) };

type OwnFit = Fit<Settings<typeof settings>>;

interface Result {
  features: string[];
  coefficients: number[];
  intercept: number;
  r2: number;
  rows: number;
}

/** The R factor of the system that `systemOf` describes, and how many rows went into it. */
type Part = Triangle & { readonly rows: number };

/** What is taken off each column of the system: 0, the features' means, and the label's. */
const centersOf = ({ means, target }: Problem): Float64Array =>
  Float64Array.from([0, ...means, (target as { mean: number }).mean]);

/** The columns 1, the features and the label, centred, and with each row scaled by the root of its weight. */
function systemOf(dataset: Dataset, centers: Float64Array, weights: Float64Array | undefined): RowSource {
  const features = new DenseRows(dataset);
  return {
    rows: dataset.rows,
    width: centers.length,
    fill(block, stride, first, count) {
      features.fill(block.fill(1, 0, count).subarray(stride), stride, first, count);
      block.set(dataset.targets.subarray(first, first + count), block.length - stride);
      const roots = weights?.subarray(first, first + count).map(Math.sqrt);
      centers.forEach((center, column) => {
        for (let row = 0, at = column * stride; row < count; row++, at++) {
          block[at] = (block[at]! - center) * (roots ? roots[row]! : 1);
        }
      });
    },
  };
}

/** The system without an intercept. Only the first row of R holds multiples of the column of ones. */
function throughOrigin({ values, size }: Triangle, centers: Float64Array): Triangle {
  return without(
    { values: values.map((value, at) => (at < size ? value + centers[at]! * values[0]! : value)), size },
    0,
  );
}

/**
 * A constant column, or a level that other columns imply, is common in a raw table, and gets the coefficient 0. Numeric
 * columns that imply each other are refused, since any of them could be the one that the user meant. Dependencies are
 * numbered by feature, with the intercept as -1.
 */
function warningsOn(dependencies: readonly Dependency[], { inputs }: Problem): string[] {
  const names = featureNames(inputs).map(quote);
  const isLevel = (feature: number): boolean => !inputs.sparse && feature >= inputs.numeric.length;
  const faults = dependencies.flatMap(({ column, on }) => {
    const others = on.filter((other) => other >= 0).map((other) => names[other]!);
    return others.length === 0 || isLevel(column) ? [] : [`${names[column]} is collinear with ${others.join(", ")}`];
  });
  if (faults.length > 0) {
    const remedy = "Leave such columns out with --param exclude=NAME, or set l2 above 0.";
    refuse(`The coefficients are not determined: ${faults.slice(0, 5).join("; ")}. ${remedy}`);
  }
  const pinned = someOf(dependencies.map(({ column }) => names[column]!));
  return pinned === "" ? [] : [`The coefficient is 0 for what is constant or follows from other features: ${pinned}.`];
}

function solve(
  triangle: Part,
  { problem, settings: { l2, intercept: hasIntercept } }: OwnFit,
  ctx: Context<unknown>,
): Fitted {
  const { inputs, means } = problem;
  const { values, size, rows } = triangle;
  const rootWeight = Math.abs(values[0]!);
  if (rootWeight === 0) refuse("Every row that is not held out has weight 0.");
  const centers = centersOf(problem);
  const system = hasIntercept ? triangle : throughOrigin(triangle, centers);
  const firstFeature = Number(hasIntercept);
  const unknowns = firstFeature + (inputs.sparse ?? inputs.numeric).length;
  if (l2 === 0 && rows < unknowns) refuse(`${rows} rows cannot determine ${unknowns} coefficients. Set l2 above 0.`);

  // A column's levels add up to the intercept. A penalty on the first alone makes it 0 and leaves the fit as it is.
  const references = l2 === 0 ? firstLevels(inputs).slice(1 - firstFeature) : [];
  const penalties = new Float64Array(system.size).fill(Math.sqrt(l2) * rootWeight, firstFeature, -1);
  for (const feature of references) penalties[firstFeature + feature] = rootWeight;
  const noise = centers.subarray(1 - firstFeature).map((center) => Number.EPSILON * Math.abs(center) * rootWeight);
  const pinned = pinDependencies(withDiagonal(system, penalties), noise);
  const dependencies = pinned.dependencies.map(({ column, on }) => ({
    column: column - firstFeature,
    on: on.map((other) => other - firstFeature),
  }));
  const warnings = warningsOn(dependencies, problem);
  if (problem.earlier)
    warnings.push(
      "Least squares is solved exactly, so only the columns and their preparation come from the given model.",
    );

  const factors = project(pinned.triangle, system.size - 1);
  for (const feature of [...references, ...dependencies.map(({ column }) => column)])
    factors[firstFeature + feature] = 0;
  const slopes = factors.subarray(firstFeature);
  const coefficients = [...slopes];
  const intercept = hasIntercept ? centers.at(-1)! + factors[0]! - dot(slopes, means) : 0;
  const squaredError = squaredResidual(system, factors);
  const aboutMean = squaredResidual(triangle, Float64Array.of(values[size - 1]! / values[0]!));
  const r2 = aboutMean === 0 ? Number(squaredError === 0) : 1 - squaredError / aboutMean;
  ctx.metric("loss", squaredError / rootWeight ** 2);
  ctx.metric("r2", r2);
  return {
    model: { kind: "linear-regression", inputs, coefficients, intercept },
    converged: true,
    figures: { features: featureNames(inputs), coefficients, intercept, r2 },
    importance: spreadsOf([coefficients], problem),
    warnings,
  };
}

/** The limit exists because each partition's part grows with the square of the feature count. */
const maxFeatures = 2_000;

function checkWidth({ means: { length }, inputs }: Problem): void {
  if (length <= maxFeatures) return;
  const [widest] = inputs.categorical.toSorted((a, b) => b.levels.length - a.levels.length);
  const hint = widest
    ? ` ${widest.levels.length} are levels of ${quote(widest.name)}: exclude it, or use boosted-trees.`
    : "";
  refuse(`linear-regression takes ${maxFeatures} features at most. The input has ${length}.${hint}`);
}

export const builtin = trainingBuiltin<typeof settings, undefined, Float64Array, undefined, Part>({
  kind: "linear-regression",
  settings,
  supervision: { tasks: ["regression"], maxWholeClasses: 0 },
  prepare: () => undefined,

  start({ problem }) {
    checkWidth(problem);
    return { step: centersOf(problem), state: undefined };
  },

  async compute(_data, centers, fit) {
    let values: Float64Array | undefined;
    let rows = 0;
    await fit.each((dataset, { roles, weights }) => {
      values = triangleOf(systemOf(dataset, centers, weights), values);
      rows += roles.reduce((count, role) => count + Number(role === Role.training), 0);
    });
    return { values: values!, size: centers.length, rows };
  },

  combine: (a, { values, size, rows }) => ({
    values: triangleOf(matrixRows(values, size), a.values),
    size,
    rows: a.rows + rows,
  }),

  update: (triangle, _position, fit, ctx) => ({ fitted: solve(triangle, fit, ctx) }),

  summarize({ features, coefficients, intercept, r2, rows }: Result) {
    const terms = features.map((name, feature) => [name, coefficients[feature]]);
    const table = textTable([["feature", "coefficient"], ["(intercept)", intercept], ...terms]);
    return `${table}\n\n${figureTable({ rows, "training r2": r2 })}`;
  },
});
