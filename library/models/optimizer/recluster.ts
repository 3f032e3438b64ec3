// The reclustering of candidates that ends the k-means|| seeding of Bahmani and others.
import { dot } from "../../../engine/kernels/linear-algebra.js";
import { NearestCenters } from "../../../engine/kernels/nearest.js";
import { PointRows } from "../../../engine/kernels/point-rows.js";
import { meansOf } from "./lloyd.js";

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

/** Each point's squared distance to its nearest center, once `center` has joined those that gave `before`. */
function distancesWith(points: Float64Array, center: Float64Array, before: Float64Array | undefined): Float64Array {
  const after = new Float64Array(points.length / center.length);
  for (let point = 0, at = 0; point < after.length; point++) {
    let distance = 0;
    for (let column = 0; column < center.length; column++) {
      const gap = points[at++]! - center[column]!;
      distance += gap * gap;
    }
    after[point] = before ? Math.min(distance, before[point]!) : distance;
  }
  return after;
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
      const after = distancesWith(points, point, before);
      return { point, after, cost: dot(after, weights) };
    });
    const best = options.reduce((a, b) => (b.cost < a.cost ? b : a));
    centers.set(best.point, center * width);
    nearest = best.after;
  }
  return centers;
}

/** `rows` holds the candidates' points. */
function refine(
  { points, weights }: Candidates,
  rows: PointRows,
  start: Float64Array,
): { centers: Float64Array; cost: number } {
  const width = points.length / weights.length;
  let centers = start;
  let cost = Infinity;
  for (let round = 0; round < maxRefinements; round++) {
    const { distances } = new NearestCenters(centers).assign(rows);
    const before = cost;
    cost = dot(distances, weights);
    if (cost >= before) break;
    const sizes = new Float64Array(centers.length / width);
    const offsets = new Float64Array(centers.length);
    for (const [point, center] of rows.choices.entries()) {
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
export function recluster(candidates: Candidates, k: number, random: () => number): Float64Array {
  const { points, weights } = candidates;
  const width = points.length / weights.length;
  const numbers = Array.from({ length: width }, (_, column) => weights.map((_, row) => points[row * width + column]!));
  const rows = new PointRows({ rows: weights.length, numbers });
  const draws = 2 + Math.floor(Math.log(k));
  const restarts = Math.min(maxRestarts, Math.ceil(workBudget / (k * draws * points.length)));
  const tries = Array.from({ length: restarts }, () =>
    refine(candidates, rows, spreadCenters(candidates, k, draws, random)),
  );
  return tries.reduce((a, b) => (b.cost < a.cost ? b : a)).centers;
}
