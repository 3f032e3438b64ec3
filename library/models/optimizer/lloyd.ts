// The steps of k-means: a pass of Lloyd's algorithm over a batch of rows, and the reclustering of candidates that
// ends the k-means|| seeding of Bahmani and others.
import { assignToNearest, matrixRows } from "../../../engine/kernels/dense.js";
import { DenseRows, type Features } from "../dataset/features.js";
import { addScaled, dot } from "./vectors.js";

export interface PassOptions {
  /** Laid out [center][feature]. */
  readonly centers: Float64Array;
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
export interface Clusters {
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

/** Adds each row to its cluster's size, and returns the sum of the distances. */
function countChoices(choices: Uint32Array, distances: Float64Array, sizes: Float64Array): number {
  let inertia = 0;
  for (let row = 0; row < choices.length; row++) {
    sizes[choices[row]!]!++;
    inertia += distances[row]!;
  }
  return inertia;
}

export function clusterRows(features: Features, options: PassOptions): Clusters {
  const rows = new DenseRows(features);
  const { choices, distances, offsets } = assignToNearest(rows, options.centers);
  const sizes = new Float64Array(offsets.length / rows.width);
  const inertia = countChoices(choices, distances, sizes);
  return { sizes, offsets, inertia, picks: options.picks, picked: pickRows(rows, distances, options) };
}

export function mergeClusters(a: Clusters, b: Clusters): Clusters {
  return {
    sizes: addScaled(a.sizes, b.sizes),
    offsets: addScaled(a.offsets, b.offsets),
    inertia: a.inertia + b.inertia,
    picks: a.picks,
    picked: highest([...a.picked, ...b.picked], a.picks),
  };
}

/** The mean of each cluster. An empty one keeps its center. */
export function meansOf(centers: Float64Array, { sizes, offsets }: Pick<Clusters, "sizes" | "offsets">): Float64Array {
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
export function recluster(candidates: Candidates, k: number, random: () => number): Float64Array {
  const draws = 2 + Math.floor(Math.log(k));
  const restarts = Math.min(maxRestarts, Math.ceil(workBudget / (k * draws * candidates.points.length)));
  const tries = Array.from({ length: restarts }, () => refine(candidates, spreadCenters(candidates, k, draws, random)));
  return tries.reduce((a, b) => (b.cost < a.cost ? b : a)).centers;
}
