import { Arena } from "./arena.js";

/** How many ranks share one entry of `peaks`, as in the kernel. */
export const peakSpan = 32;
/** A block stays in the cache between being copied in, computed and copied out. */
const blockVertices = 4096;

/** One iteration's PageRank of some vertices. */
export interface Ranking {
  readonly ranks: Float64Array;
  /** Each rank divided by the vertex's edges. */
  readonly shares: Float64Array;
  /** The highest of each `peakSpan` ranks. */
  readonly peaks: Float64Array;
  /** How far the ranks are from those before, in all. */
  change: number;
  /** The total rank of the vertices without edges. */
  dangling: number;
}

/**
 * Turns what each vertex received, which `next.ranks` holds, into its rank of `base + damping * received`, and sets the
 * rest of `next`. Vertex `v` has `offsets[v + 1] - offsets[v]` edges.
 */
export function advanceRanks(
  before: Float64Array,
  next: Ranking,
  offsets: Uint32Array,
  base: number,
  damping: number,
): void {
  const arena = Arena.forScratch();
  const at = arena.borrow({
    received: 8 * blockVertices,
    ranks: 8 * blockVertices,
    offsets: 4 * (blockVertices + 1),
    peaks: next.peaks.byteLength,
    totals: 16,
  });
  for (let first = 0; first < before.length; first += blockVertices) {
    const end = Math.min(first + blockVertices, before.length);
    const count = end - first;
    const [received, ranks] = [arena.doubles(at.received, count), arena.doubles(at.ranks, count)];
    received.set(next.ranks.subarray(first, end));
    ranks.set(before.subarray(first, end));
    arena.words(at.offsets, count + 1).set(offsets.subarray(first, end + 1));
    const peaks = at.peaks + (8 * first) / peakSpan;
    arena.kernels.advanceRanks(at.received, at.ranks, at.offsets, count, peaks, at.totals, base, damping);
    next.ranks.set(received, first);
    next.shares.set(ranks, first);
  }
  next.peaks.set(arena.doubles(at.peaks, next.peaks.length));
  const totals = arena.doubles(at.totals, 2);
  next.change = totals[0]!;
  next.dangling = totals[1]!;
}

export const emptyRanking = (count: number): Ranking => ({
  ranks: new Float64Array(count),
  shares: new Float64Array(count),
  peaks: new Float64Array(Math.ceil(count / peakSpan)),
  change: 0,
  dangling: 0,
});
