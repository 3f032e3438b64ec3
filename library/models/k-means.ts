// The `k-means` job: k-means|| seeding, then Lloyd's algorithm, one superstep an iteration.
import * as z from "zod";
import { concat } from "../../base/concat.js";
import { counted } from "../../base/wording.js";
import { PointRows } from "../../engine/kernels/point-rows.js";
import { featureNames } from "../../engine/scoring/inputs.js";
import type { Saved } from "../../engine/scoring/model-file.js";
import type { PageList } from "../../engine/spill/page-list.js";
import type { Context } from "../../sdk/index.js";
import { figureTable, textTable } from "../builtin.js";
import { refuse } from "./dataset/columns.js";
import { earlierFeatures, widened, type Problem } from "./dataset/problem.js";
import { clusterRows, meansOf, mergeClusters, type Clusters, type PassOptions } from "./optimizer/lloyd.js";
import { recluster } from "./optimizer/recluster.js";
import { toRows } from "./optimizer/vectors.js";
import { trainingBuiltin } from "./training/job.js";
import { limitWarning, type Fitted } from "./training/learner.js";

const settings = {
  k: z.int().min(1).max(10_000),
  tolerance: z.number().min(0).default(1e-6),
  maxIterations: z.int().min(1).default(1_000),
};

interface Model {
  readonly k: number;
  readonly width: number;
  /** It counts from 1 once the seeding is over. Before that, the centers are the candidates of k-means||. */
  readonly iteration: number;
  readonly centers: Float64Array;
}

interface Result {
  features: string[];
  centers: number[][];
  sizes: number[];
  inertia: number;
  rows: number;
  converged: boolean;
}

/** Seeding takes five supersteps that draw candidates, and one that weighs them. */
const seedingSupersteps = 6;
const minDraws = 16;
/** How many empty clusters one superstep can refill. */
const maxRefills = 8;

/** Exactly k centers, also when the superstep limit cuts the seeding short. */
function firstCenters({ k, width, centers }: Model): Float64Array {
  return Float64Array.from({ length: k * width }, (_, at) => centers[at % centers.length]!);
}

function earlierCenters(problem: Problem, k: number): Float64Array {
  const { centers } = problem.earlier as Saved<"k-means">;
  if (centers.length !== k) refuse(`k is ${k}, but the given model has ${centers.length} centers.`);
  const places = earlierFeatures(problem);
  return Float64Array.from(
    centers.flatMap((center) => [
      ...widened(
        center,
        places,
        problem.means.map(() => 0),
      ),
    ]),
  );
}

type Sizes = Pick<Clusters, "sizes" | "inertia">;

function finish(
  { inputs }: Problem,
  model: Model,
  { sizes, inertia }: Sizes,
  converged: boolean,
  ctx: Context<unknown>,
): { fitted: Fitted } {
  const centers = toRows(firstCenters(model), model.width);
  const figures = { features: featureNames(inputs), centers, sizes: [...sizes], inertia };
  const warnings = converged ? [] : [limitWarning(ctx, "maxIterations")];
  return { fitted: { model: { kind: "k-means", inputs, centers }, converged, figures, warnings } };
}

function seed({ k, iteration, centers }: Model, clusters: Clusters, ctx: Context<unknown>): Float64Array {
  if (iteration < 0) {
    return concat([centers, ...clusters.picked.map(({ point }) => point)]);
  }
  return recluster({ points: meansOf(centers, clusters), weights: clusters.sizes }, k, () => ctx.random());
}

/** One step of Lloyd's algorithm. An empty cluster starts again at one of the rows farthest from their centers. */
function moveCenters({ centers }: Model, clusters: Clusters): Float64Array {
  const { sizes, picked } = clusters;
  const moved = meansOf(centers, clusters);
  const empty = [...sizes.keys()].filter((center) => sizes[center] === 0);
  if (empty.length > 0 && picked.length === 0) {
    const distinct = sizes.length - empty.length;
    refuse(`k is ${sizes.length}, but the input has only ${counted(distinct, "distinct row")}.`);
  }
  picked.slice(0, empty.length).forEach(({ point }, at) => moved.set(point, empty[at]! * point.length));
  return moved;
}

function passOf(model: Model, ctx: Context<unknown>): PassOptions {
  const { k, iteration, centers } = model;
  if (ctx.isLast) return { centers: firstCenters(model), picks: 0 };
  if (iteration > 0) return { centers, picks: maxRefills };
  return { centers, picks: iteration < 0 ? Math.max(minDraws, k) : 0, random: () => ctx.random() };
}

export const builtin = trainingBuiltin<typeof settings, PageList<PointRows>, Model, undefined, Clusters>({
  kind: "k-means",
  settings,
  prepare: (pages) => pages.newList(),
  combine: mergeClusters,

  start({ problem, settings: { k } }, ctx) {
    const { rows, means, variances, earlier } = problem;
    if (rows < k) refuse(`k is ${k}, but the input has only ${counted(rows, "row")}.`);
    const sizes = { k, width: means.length };
    if (earlier) return { step: { ...sizes, iteration: 1, centers: earlierCenters(problem, k) }, state: undefined };
    const model = { ...sizes, iteration: 1 - seedingSupersteps, centers: means };
    const inertia = rows * variances.reduce((sum, variance) => sum + variance);
    ctx.metric("inertia", inertia);
    if (!ctx.isLast) return { step: model, state: undefined };
    return finish(problem, model, { sizes: new Float64Array(k).fill(rows, 0, 1), inertia }, false, ctx);
  },

  async compute(batches, model, fit, ctx) {
    if (batches.length === 0) await fit.drain((rows) => batches.add((allocate) => new PointRows(rows, allocate)));
    return clusterRows(batches, passOf(model, ctx));
  },

  update(clusters, { step: model }, fit, ctx) {
    const { sizes, inertia } = clusters;
    const { iteration } = model;
    ctx.metric("inertia", inertia);
    if (iteration > 0 && !sizes.includes(0)) {
      const shift = meansOf(model.centers, clusters).reduce((sum, to, at) => sum + (to - model.centers[at]!) ** 2, 0);
      const meanDistance = inertia / sizes.reduce((sum, size) => sum + size);
      if (shift <= fit.settings.tolerance * meanDistance) return finish(fit.problem, model, clusters, true, ctx);
    }
    if (ctx.isLast || iteration >= fit.settings.maxIterations) return finish(fit.problem, model, clusters, false, ctx);
    const centers = iteration > 0 ? moveCenters(model, clusters) : seed(model, clusters, ctx);
    return { step: { ...model, iteration: iteration + 1, centers }, state: undefined };
  },

  modelSoFar: ({ step: { iteration, centers, width } }, { inputs }) =>
    iteration > 0 ? { kind: "k-means", inputs, centers: toRows(centers, width) } : undefined,

  summarize({ features, centers, sizes, inertia, rows, converged }: Result) {
    const clusters = centers.map((center, index) => [index, sizes[index], ...center]);
    return `${textTable([["cluster", "size", ...features], ...clusters])}\n\n${figureTable({ rows, inertia, converged })}`;
  },
});
