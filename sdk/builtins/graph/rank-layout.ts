import { groupBy } from "../../graph/arrays.js";
import { discard } from "../../graph/discard.js";
import type { Graph } from "../../graph/graph.js";
import type { Slots } from "../../graph/slots.js";
import { planGroups, type Groups } from "../../kernels/sparse.js";

/**
 * A rank's edges by target. Each owner's slots are sorted by how many edges lead to them, so that the length of the
 * inner loop is one that the processor has just seen. Most slots have few edges, and a wrong guess costs more than they do.
 */
export interface RankLayout {
  /** Here an owner's slots are in that order, and not ascending. */
  readonly slots: Slots;
  /** For each slot, the sources of its edges. */
  readonly sources: Groups;
}

/** Slots and sources with more edges than this stay in the order of their numbers. */
const longestSorted = 255;

/** The vertices that have edges, those with the most first. */
function busiestFirst(offsets: Uint32Array): Uint32Array {
  const keys = offsets.subarray(1).map((end, vertex) => Math.max(0, longestSorted - (end - offsets[vertex]!)));
  const groups = groupBy(keys, longestSorted + 1);
  return groups.order.subarray(0, groups.offsets[longestSorted]);
}

export function layOut({ offsets, targets, slots }: Graph): RankLayout {
  const { starts } = slots;
  const lengths = new Uint32Array(slots.numbers.length);
  for (let edge = 0; edge < targets.length; edge++) lengths[targets[edge]!]!++;

  const numbers = new Uint32Array(lengths.length);
  const sizes = new Uint32Array(lengths.length);
  const next = new Uint32Array(lengths.length);
  for (let rank = 0, placed = 0; rank + 1 < starts.length; rank++) {
    const start = starts[rank]!;
    const keys = lengths.subarray(start, starts[rank + 1]).map((length) => Math.min(length, longestSorted));
    const { order } = groupBy(keys, longestSorted + 1);
    for (let at = 0; at < order.length; at++) {
      const slot = start + order[at]!;
      numbers[start + at] = slots.numbers[slot]!;
      sizes[start + at] = lengths[slot]!;
      next[slot] = placed;
      placed += lengths[slot]!;
    }
    discard(keys, order);
  }

  const used = busiestFirst(offsets);
  const indices = new (used.length <= 2 ** 16 ? Uint16Array : Uint32Array)(targets.length);
  for (let index = 0; index < used.length; index++) {
    const vertex = used[index]!;
    for (let edge = offsets[vertex]!; edge < offsets[vertex + 1]!; edge++) indices[next[targets[edge]!]!++] = index;
  }
  const sources = { ...planGroups(sizes), used, indices };
  discard(lengths, sizes, next);
  return { slots: { numbers, starts }, sources };
}
