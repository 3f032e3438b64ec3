// A pass of Lloyd's algorithm over a partition's rows, which also draws the candidates of k-means||.
import { axpy } from "../../../engine/kernels/linear-algebra.js";
import { NearestCenters } from "../../../engine/kernels/nearest.js";
import type { PointRows } from "../../../engine/kernels/point-rows.js";
import type { PageList } from "../../../engine/spill/page-list.js";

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

/** Picks among the rows whose priority is above `least`. */
function pickRows(
  rows: PointRows,
  distances: Float64Array,
  { picks, random }: PassOptions,
  least: number,
): PickedRow[] {
  let best: { priority: number; row: number }[] = [];
  let threshold = least;
  for (let row = 0; row < distances.length && picks > 0; row++) {
    // Dividing by an exponential draw makes the highest priorities a weighted sample, however the rows are grouped. That
    // draw is at least 1 - chance, which rules out most rows without a logarithm.
    const chance = random ? random() : 0;
    if (distances[row]! <= threshold * (1 - chance)) continue;
    const priority = random ? distances[row]! / -Math.log(chance) : distances[row]!;
    if (priority > threshold) best.push({ priority, row });
    if (best.length >= 2 * picks) {
      best = highest(best, picks);
      threshold = best.at(-1)!.priority;
    }
  }
  return highest(best, picks).map(({ priority, row }) => ({ priority, point: rows.pointAt(row) }));
}

function sumOf(values: Float64Array): number {
  let sum = 0;
  for (let at = 0; at < values.length; at++) sum += values[at]!;
  return sum;
}

export async function clusterRows(batches: PageList<PointRows>, options: PassOptions): Promise<Clusters> {
  const { picks } = options;
  const search = new NearestCenters(options.centers);
  let total: Clusters | undefined;
  await batches.each((rows) => {
    const { distances, sizes, offsets } = search.assign(rows);
    const picked = pickRows(rows, distances, options, total?.picked[picks - 1]?.priority ?? 0);
    const own = { sizes, offsets, inertia: sumOf(distances), picks, picked };
    total = total ? mergeClusters(total, own) : own;
  });
  return total!;
}

export function mergeClusters(a: Clusters, b: Clusters): Clusters {
  return {
    sizes: axpy(1, b.sizes, a.sizes),
    offsets: axpy(1, b.offsets, a.offsets),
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
