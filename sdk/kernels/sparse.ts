import { Arena } from "./arena.js";

/** Groups of indices, end to end. No group is empty. */
export interface Groups {
  /** The values that any group picks. Those picked most should come first, where they share the cache's lines. */
  readonly used: Uint32Array;
  /** Into `used`. */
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
  const at = arena.borrowUncleared({
    runs: runs.byteLength,
    used: used.byteLength,
    picked: 8 * used.length,
    block: 4 * (blockIndices + largest),
    values: values.byteLength,
    sums: 8 * count,
  });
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
