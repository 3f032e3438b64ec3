import { Arena } from "./arena.js";
import { blockStride, type RowSource } from "./row-source.js";

export interface Assignment {
  /** Each point's nearest center; the first, in a tie. */
  readonly choices: Uint32Array;
  /** The squared distance to it. */
  readonly distances: Float64Array;
  /** For each center, the sum of its points less itself, laid out like the centers. */
  readonly offsets: Float64Array;
}

/** Finds the nearest of `centers`, which are laid out [center][column], for each point. */
export function assignToNearest(points: RowSource, centers: Float64Array): Assignment {
  const { rows, width } = points;
  const stride = blockStride(points);
  const arena = Arena.forScratch();
  const at = arena.borrow({
    block: 8 * stride * width,
    centers: centers.byteLength,
    offsets: centers.byteLength,
    choices: 8 * stride,
    distances: 8 * stride,
  });
  arena.doubles(at.centers, centers.length).set(centers);
  const block = arena.doubles(at.block, stride * width);
  const choices = new Uint32Array(rows);
  const distances = new Float64Array(rows);
  for (let first = 0; first < rows; first += stride) {
    const count = Math.min(stride, rows - first);
    points.fill(block.fill(0), stride, first, count);
    arena.kernels.nearest(at.block, stride, width, at.centers, centers.length / width, at.choices, at.distances);
    arena.kernels.addOffsets(at.block, stride, count, width, at.centers, at.choices, at.offsets);
    choices.set(arena.doubles(at.choices, count), first);
    distances.set(arena.doubles(at.distances, count), first);
  }
  return { choices, distances, offsets: arena.doubles(at.offsets, centers.length).slice() };
}
