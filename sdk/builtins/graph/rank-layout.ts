import { groupBy } from "../../graph/arrays.js";
import type { Graph } from "../../graph/graph.js";
import type { Slots } from "../../graph/slots.js";

/**
 * A rank's edges by target. Each owner's slots are sorted by how many edges lead to them, so that the length of the
 * inner loop is one that the processor has just seen. Most slots have few edges, and a wrong guess costs more than they do.
 */
export interface RankLayout {
  /** Here an owner's slots are in that order, and not ascending. */
  readonly slots: Slots;
  /** Pairs of a number of edges, and how many slots in a row have that many. */
  readonly runs: Uint32Array;
  readonly sources: Uint32Array;
}

/** Slots with more edges than this stay in the order of their numbers. */
const longestSorted = 255;

export function layOut({ offsets, targets, slots }: Graph): RankLayout {
  const { starts } = slots;
  const lengths = new Uint32Array(slots.numbers.length);
  for (let edge = 0; edge < targets.length; edge++) lengths[targets[edge]!]!++;

  const numbers = new Uint32Array(lengths.length);
  const next = new Uint32Array(lengths.length);
  const runs: number[] = [];
  let placed = 0;
  for (let rank = 0; rank + 1 < starts.length; rank++) {
    const start = starts[rank]!;
    const keys = lengths.slice(start, starts[rank + 1]).map((length) => Math.min(length, longestSorted));
    groupBy(keys, longestSorted + 1).order.forEach((offset, at) => {
      const length = lengths[start + offset]!;
      numbers[start + at] = slots.numbers[start + offset]!;
      next[start + offset] = placed;
      placed += length;
      if (runs.at(-2) === length) runs[runs.length - 1]!++;
      else runs.push(length, 1);
    });
  }

  const sources = new Uint32Array(targets.length);
  for (let vertex = 0; vertex + 1 < offsets.length; vertex++) {
    for (let edge = offsets[vertex]!; edge < offsets[vertex + 1]!; edge++) sources[next[targets[edge]!]!++] = vertex;
  }
  return { slots: { numbers, starts }, runs: Uint32Array.from(runs), sources };
}

/** Sets each slot's sum to the total of the shares of its edges' sources. */
export function sumShares({ runs, sources }: RankLayout, shares: Float64Array, sums: Float64Array): void {
  let edge = 0;
  let slot = 0;
  for (let run = 0; run < runs.length; run += 2) {
    const length = runs[run]! | 0;
    const end = (slot + runs[run + 1]!) | 0;
    for (; slot < end; slot++) {
      let even = 0;
      let odd = 0;
      const last = (edge + length - 1) | 0;
      for (; edge < last; edge += 2) {
        even += shares[sources[edge]!]!;
        odd += shares[sources[edge + 1]!]!;
      }
      if (edge === last) even += shares[sources[edge++]!]!;
      sums[slot] = even + odd;
    }
  }
}
