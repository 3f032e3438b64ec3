import { assignToNearest } from "../../kernels/nearest.js";
import { DenseRows } from "../training/dense-rows.js";
import type { Features } from "../training/features.js";
import { addScaled } from "../training/vectors.js";
import type { Inputs } from "../../models/inputs.js";

export interface Request {
  readonly inputs: Inputs;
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
  /** By falling priority. */
  readonly picked: readonly PickedRow[];
}

function highest<Item extends { priority: number }>(items: Item[], count: number): Item[] {
  return items.sort((a, b) => b.priority - a.priority).slice(0, count);
}

function pickRows(rows: DenseRows, distances: Float64Array, { picks, random }: Request): PickedRow[] {
  let leaders: { priority: number; row: number }[] = [];
  let bar = 0;
  for (let row = 0; row < distances.length && picks > 0; row++) {
    // Dividing by an exponential draw makes the highest priorities a weighted sample, however the rows are grouped.
    const priority = random ? distances[row]! / -Math.log(random()) : distances[row]!;
    if (priority > bar && leaders.push({ priority, row }) >= 2 * picks) {
      leaders = highest(leaders, picks);
      bar = leaders.at(-1)!.priority;
    }
  }
  return highest(leaders, picks).map(({ priority, row }) => {
    const point = new Float64Array(rows.width);
    rows.copyRow(row, point, 0);
    return { priority, point };
  });
}

export function clusterRows(features: Features, request: Request): Clusters {
  const rows = new DenseRows(features, request.inputs);
  const { choices, distances, offsets } = assignToNearest(rows, request.centers);
  const sizes = new Float64Array(offsets.length / rows.width);
  let inertia = 0;
  for (let row = 0; row < choices.length; row++) {
    sizes[choices[row]!]!++;
    inertia += distances[row]!;
  }
  return { sizes, offsets, inertia, picks: request.picks, picked: pickRows(rows, distances, request) };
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
