// The `k-means` job: k-means|| seeding, then Lloyd's algorithm, one superstep an iteration.
import * as z from "zod";
import { LockstepError } from "../../base/errors.js";
import { featureCount, featureNames, type Inputs } from "../../engine/scoring/inputs.js";
import type { Context } from "../../sdk/index.js";
import { figureTable, textTable } from "../builtin.js";
import { featureParams, type Features } from "./dataset/dataset.js";
import { clusterRows, meansOf, mergeClusters, recluster, type Clusters } from "./optimizer/lloyd.js";
import { toRows } from "./optimizer/vectors.js";
import { saveModel, trainingBuiltin, warnOfLimit } from "./training-job.js";

const params = z.object({
  k: z.int().min(1).max(10_000),
  ...featureParams,
  tolerance: z.number().min(0).default(1e-6),
  maxIterations: z.int().min(1).default(1_000),
});

type Params = z.infer<typeof params>;

interface Model {
  readonly inputs: Inputs;
  /** Until `seedingSupersteps` have passed, these are the candidates of k-means||. */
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
function firstCenters({ inputs, centers }: Model, k: number): Float64Array {
  return Float64Array.from({ length: k * featureCount(inputs) }, (_, at) => centers[at % centers.length]!);
}

type Sizes = Pick<Clusters, "sizes" | "inertia">;

function finish(ctx: Context<Params>, model: Model, { sizes, inertia }: Sizes, converged: boolean): { result: Result } {
  const { inputs } = model;
  const centers = toRows(firstCenters(model, ctx.params.k), featureCount(inputs));
  if (!converged) warnOfLimit(ctx, "maxIterations");
  saveModel(ctx, { kind: "k-means", inputs, centers });
  const rows = sizes.reduce((sum, size) => sum + size);
  return { result: { features: featureNames(inputs), centers, sizes: [...sizes], inertia, rows, converged } };
}

function seed({ centers }: Model, clusters: Clusters, ctx: Context<Params>): Float64Array {
  if (ctx.superstep < seedingSupersteps) {
    return Float64Array.from([centers, ...clusters.picked.map(({ point }) => point)].flatMap((values) => [...values]));
  }
  return recluster({ points: meansOf(centers, clusters), weights: clusters.sizes }, ctx.params.k, () => ctx.random());
}

/** One step of Lloyd's algorithm. An empty cluster starts again at one of the rows farthest from their centers. */
function moveCenters({ centers }: Model, clusters: Clusters): Float64Array {
  const { sizes, picked } = clusters;
  const moved = meansOf(centers, clusters);
  const empty = [...sizes.keys()].filter((center) => sizes[center] === 0);
  if (empty.length > 0 && picked.length === 0) {
    const distinct = sizes.length - empty.length;
    throw new LockstepError("invalid", `k is ${sizes.length}, but the input has only ${distinct} distinct rows.`);
  }
  picked.slice(0, empty.length).forEach(({ point }, at) => moved.set(point, empty[at]! * point.length));
  return moved;
}

export const builtin = trainingBuiltin<Params, Features, Model, undefined, Clusters, Result>({
  params,
  labelKind: () => "none",
  prepare: (dataset) => dataset,
  combine: mergeClusters,

  start({ inputs, rows, means, variances }, ctx) {
    const { k } = ctx.params;
    if (rows < k) throw new LockstepError("invalid", `k is ${k}, but the input has only ${rows} rows.`);
    const model = { inputs, centers: means };
    const inertia = rows * variances.reduce((sum, variance) => sum + variance);
    ctx.metric("inertia", inertia);
    if (ctx.isLast) return finish(ctx, model, { sizes: new Float64Array(k).fill(rows, 0, 1), inertia }, false);
    return { model, state: undefined };
  },

  compute(features, model, ctx) {
    const { k } = ctx.params;
    if (ctx.isLast) return clusterRows(features, { ...model, centers: firstCenters(model, k), picks: 0 });
    if (ctx.superstep > seedingSupersteps) return clusterRows(features, { ...model, picks: maxRefills });
    const picks = ctx.superstep < seedingSupersteps ? Math.max(minDraws, 2 * k) : 0;
    return clusterRows(features, { ...model, picks, random: () => ctx.random() });
  },

  update(clusters, { model }, ctx) {
    const { sizes, inertia } = clusters;
    const iteration = ctx.superstep - seedingSupersteps;
    ctx.metric("inertia", inertia);
    if (iteration > 0 && !sizes.includes(0)) {
      const shift = meansOf(model.centers, clusters).reduce((sum, to, at) => sum + (to - model.centers[at]!) ** 2, 0);
      const meanDistance = inertia / sizes.reduce((sum, size) => sum + size);
      if (shift <= ctx.params.tolerance * meanDistance) return finish(ctx, model, clusters, true);
    }
    if (ctx.isLast || iteration >= ctx.params.maxIterations) return finish(ctx, model, clusters, false);
    const centers = iteration > 0 ? moveCenters(model, clusters) : seed(model, clusters, ctx);
    return { model: { ...model, centers }, state: undefined };
  },

  summarize({ features, centers, sizes, inertia, rows, converged }) {
    const clusters = centers.map((center, index) => [index, sizes[index], ...center]);
    return `${textTable([["cluster", "size", ...features], ...clusters])}\n\n${figureTable({ rows, inertia, converged })}`;
  },
});
