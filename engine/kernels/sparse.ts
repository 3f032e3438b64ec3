// Kernels for graphs: sums over edges, scattered additions, and PageRank's update of each vertex.
import { Arena } from "./arena.js";

/** Groups of indices, end to end. No group is empty. */
export interface Groups {
  /** The values that any group picks. Those picked most should come first, where they share the cache's lines. */
  readonly used: Uint32Array;
  /** The members of the groups, as indices into `used`. */
  readonly indices: Uint16Array | Uint32Array;
  /** Pairs of a group's size, and how many groups in a row have that size. */
  readonly runs: Uint32Array;
  /** Where each block ends: triples of a place in `runs`, a place in `indices`, and a number of groups. */
  readonly blocks: Uint32Array;
}

/** A block stays in the cache between being copied in and being read. */
const blockIndices = 8192;

/** The `runs` and `blocks` of groups with these sizes. A block ends with the group that fills it. */
export function planGroups(sizes: Uint32Array): Pick<Groups, "runs" | "blocks"> {
  const runs: number[] = [];
  const blocks: number[] = [];
  for (let group = 0, end = 0; group < sizes.length;) {
    const full = end + blockIndices;
    while (group < sizes.length && end < full) {
      const first = group;
      const size = sizes[first]!;
      for (; sizes[group] === size && end < full; group++) end += size;
      runs.push(size, group - first);
    }
    blocks.push(runs.length, end, group);
  }
  return { runs: Uint32Array.from(runs), blocks: Uint32Array.from(blocks) };
}

/** For each group, the sum of the values that it picks. The result lasts until this thread's next call of a kernel. */
export function sumGroups({ used, indices, runs, blocks }: Groups, values: Float64Array): Float64Array {
  const count = blocks.at(-1) ?? 0;
  let largest = 0;
  for (let run = 0; run < runs.length; run += 2) largest = Math.max(largest, runs[run]!);
  const arena = Arena.forScratch();
  const sizes = {
    runs: runs.byteLength,
    used: used.byteLength,
    picked: 8 * used.length,
    block: 4 * (blockIndices + largest),
    values: values.byteLength,
    sums: 8 * count,
  };
  const at = arena.borrow(sizes, false);
  arena.words(at.runs, runs.length).set(runs);
  arena.doubles(at.values, values.length).set(values);
  arena.words(at.used, used.length).set(used);
  arena.kernels.gather(at.used, at.values, used.length, at.picked);
  const words = arena.words(at.block, blockIndices + largest);
  const block = indices instanceof Uint16Array ? new Uint16Array(words.buffer, at.block, words.length) : words;
  for (let next = 0, run = 0, index = 0, group = 0; next < blocks.length;) {
    block.set(indices.subarray(index, blocks[next + 1]));
    const runsEnd = at.runs + 4 * blocks[next]!;
    arena.kernels.sumGroups(
      at.runs + 4 * run,
      runsEnd,
      at.block,
      block.BYTES_PER_ELEMENT,
      at.picked,
      at.sums + 8 * group,
    );
    run = blocks[next++]!;
    index = blocks[next++]!;
    group = blocks[next++]!;
  }
  return arena.doubles(at.sums, count);
}

/**
 * Gives `count` totals, having added each of `amounts[part]` to the one that `indices[part]` names, part by part. The
 * result lasts until this thread's next call of a kernel.
 */
export function scatterAdd(
  indices: readonly Uint32Array[],
  amounts: readonly Float64Array[],
  count: number,
): Float64Array {
  const arena = Arena.forScratch();
  const at = arena.borrow({ indices: 4 * blockIndices, amounts: 8 * blockIndices, totals: 8 * count });
  const indexBlock = arena.words(at.indices, blockIndices);
  const amountBlock = arena.doubles(at.amounts, blockIndices);
  indices.forEach((own, part) => {
    for (let first = 0; first < own.length; first += blockIndices) {
      const end = Math.min(first + blockIndices, own.length);
      indexBlock.set(own.subarray(first, end));
      amountBlock.set(amounts[part]!.subarray(first, end));
      arena.kernels.scatterAdd(at.indices, at.amounts, end - first, at.totals);
    }
  });
  return arena.doubles(at.totals, count);
}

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
  /** The sum of the absolute changes from the ranks before. */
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
    const received = arena.doubles(at.received, count);
    const ranks = arena.doubles(at.ranks, count);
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
