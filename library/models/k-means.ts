// The `k-means` job: the k-means|| seeding of Bahmani and others, then Lloyd's algorithm, one superstep an iteration.
import * as z from "zod";
import { LockstepError } from "../../base/errors.js";
import { assignToNearest, matrixRows } from "../../engine/kernels/dense.js";
import { featureCount, featureNames, type Inputs } from "../../engine/scoring/inputs.js";
import type { Context } from "../../sdk/index.js";
import { figureTable, textTable } from "../builtin.js";
import { DenseRows, featureParams, type Features } from "./dataset/dataset.js";
import { addScaled, dot, toRows } from "./optimizer/vectors.js";
import { saveModel, trainingBuiltin, warnOfLimit } from "./training-job.js";

interface Model {
  readonly inputs: Inputs;
  /** Laid out [center][feature]. Until `seedingSupersteps` have passed, these are the candidates of k-means||. */
  readonly centers: Float64Array;
}

interface PassOptions extends Model {
  /** How many rows to pick, of those that lie on no center. */
  readonly picks: number;
  /** Picks rows with chances in proportion to their squared distance. Without it, the farthest are picked. */
  readonly random?: () => number;
}

interface PickedRow {
  readonly priority: number;
  readonly point: Float64Array;
}

/** What a pass learns about the rows nearest to each center. */
interface Clusters {
  readonly sizes: Float64Array;
  /** The sum of each center's rows less itself, laid out like the centers. */
  readonly offsets: Float64Array;
  readonly inertia: number;
  readonly picks: number;
  /** The picked rows, by falling priority. */
  readonly picked: readonly PickedRow[];
}

function highest<Item extends { priority: number }>(items: Item[], count: number): Item[] {
  return items.sort((a, b) => b.priority - a.priority).slice(0, count);
}

function pickRows(rows: DenseRows, distances: Float64Array, { picks, random }: PassOptions): PickedRow[] {
  let best: { priority: number; row: number }[] = [];
  let threshold = 0;
  for (let row = 0; row < distances.length && picks > 0; row++) {
    // Dividing by an exponential draw makes the highest priorities a weighted sample, however the rows are grouped.
    const priority = random ? distances[row]! / -Math.log(random()) : distances[row]!;
    if (priority > threshold) best.push({ priority, row });
    if (best.length >= 2 * picks) {
      best = highest(best, picks);
      threshold = best.at(-1)!.priority;
    }
  }
  return highest(best, picks).map(({ priority, row }) => {
    const point = new Float64Array(rows.width);
    rows.copyRow(row, point, 0);
    return { priority, point };
  });
}

function clusterRows(features: Features, options: PassOptions): Clusters {
  const rows = new DenseRows(features, options.inputs);
  const { choices, distances, offsets } = assignToNearest(rows, options.centers);
  const sizes = new Float64Array(offsets.length / rows.width);
  let inertia = 0;
  for (let row = 0; row < choices.length; row++) {
    sizes[choices[row]!]!++;
    inertia += distances[row]!;
  }
  return { sizes, offsets, inertia, picks: options.picks, picked: pickRows(rows, distances, options) };
}

function mergeClusters(a: Clusters, b: Clusters): Clusters {
  return {
    sizes: addScaled(a.sizes, b.sizes),
    offsets: addScaled(a.offsets, b.offsets),
    inertia: a.inertia + b.inertia,
    picks: a.picks,
    picked: highest([...a.picked, ...b.picked], a.picks),
  };
}

/** The mean of each cluster. An empty one keeps its center. */
function meansOf(centers: Float64Array, { sizes, offsets }: Pick<Clusters, "sizes" | "offsets">): Float64Array {
  const width = centers.length / sizes.length;
  return centers.map((value, at) => value + offsets[at]! / (sizes[Math.floor(at / width)]! || 1));
}

/** Weighted points that stand in for the whole input. */
interface Candidates {
  readonly points: Float64Array;
  readonly weights: Float64Array;
}

const maxRestarts = 10;
const maxRefinements = 20;
/** Restarts are cut down to fit about this many operations. */
const workBudget = 2e8;

function drawIndex(chances: Float64Array, random: () => number): number {
  let left = random() * chances.reduce((sum, chance) => sum + chance);
  for (let index = 0; index < chances.length; index++) {
    left -= chances[index]!;
    if (left < 0) return index;
  }
  return 0;
}

/** Greedy k-means++: each center is the best of several draws. Centers repeat if the points are too few. */
function spreadCenters({ points, weights }: Candidates, k: number, draws: number, random: () => number): Float64Array {
  const width = points.length / weights.length;
  const centers = new Float64Array(k * width);
  let nearest: Float64Array | undefined;
  for (let center = 0; center < k; center++) {
    const before = nearest;
    const chances = before ? before.map((distance, at) => distance * weights[at]!) : weights;
    const options = Array.from({ length: before ? draws : 1 }, () => {
      const first = width * drawIndex(chances, random);
      const point = points.subarray(first, first + width);
      const { distances } = assignToNearest(matrixRows(points, width), point);
      const after = distances.map((distance, at) => Math.min(distance, before?.[at] ?? Infinity));
      return { point, after, cost: dot(after, weights) };
    });
    const best = options.reduce((a, b) => (b.cost < a.cost ? b : a));
    centers.set(best.point, center * width);
    nearest = best.after;
  }
  return centers;
}

function refine({ points, weights }: Candidates, start: Float64Array): { centers: Float64Array; cost: number } {
  const width = points.length / weights.length;
  let centers = start;
  let cost = Infinity;
  for (let round = 0; round < maxRefinements; round++) {
    const { choices, distances } = assignToNearest(matrixRows(points, width), centers);
    const before = cost;
    cost = dot(distances, weights);
    if (cost >= before) break;
    const sizes = new Float64Array(centers.length / width);
    const offsets = new Float64Array(centers.length);
    for (const [point, center] of choices.entries()) {
      sizes[center]! += weights[point]!;
      for (let from = point * width, to = center * width; from < (point + 1) * width; from++, to++) {
        offsets[to]! += weights[point]! * (points[from]! - centers[to]!);
      }
    }
    centers = meansOf(centers, { sizes, offsets });
  }
  return { centers, cost };
}

/** The last stage of k-means||: the best of several clusterings of the candidates. */
function recluster(candidates: Candidates, k: number, random: () => number): Float64Array {
  const draws = 2 + Math.floor(Math.log(k));
  const restarts = Math.min(maxRestarts, Math.ceil(workBudget / (k * draws * candidates.points.length)));
  const tries = Array.from({ length: restarts }, () => refine(candidates, spreadCenters(candidates, k, draws, random)));
  return tries.reduce((a, b) => (b.cost < a.cost ? b : a)).centers;
}

const params = z.object({
  k: z.int().min(1).max(10_000),
  ...featureParams,
  tolerance: z.number().min(0).default(1e-6),
  maxIterations: z.int().min(1).default(1_000),
});

type Params = z.infer<typeof params>;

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
