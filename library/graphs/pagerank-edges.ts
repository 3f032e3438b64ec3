// PageRank's layout of a rank's edges, which is by target, and the sums along them.
import { LockstepError } from "../../base/errors.js";
import { quote } from "../../base/wording.js";
import { countsToOffsets, groupBy, pick } from "../../engine/graph/arrays.js";
import type { Graph } from "../../engine/graph/graph.js";
import { idText } from "../../engine/graph/ids.js";
import { runOfEach } from "../../engine/graph/runs.js";
import type { Slots } from "../../engine/graph/slots.js";
import { planGroups, type Groups } from "../../engine/kernels/sparse.js";
import type { Runs } from "../../engine/peers/columns.js";
import { discard } from "../../engine/values/buffers.js";

/** Slots and sources with more edges than this stay in the order of their numbers. */
const longestSorted = 255;

/** The vertices that have edges, those with the most first. */
function busiestFirst(offsets: Uint32Array): Uint32Array {
  const keys = offsets.subarray(1).map((end, vertex) => Math.max(0, longestSorted - (end - offsets[vertex]!)));
  const groups = groupBy(keys, longestSorted + 1);
  return groups.order.subarray(0, groups.offsets[longestSorted]);
}

/** The slots, with those of each owner sorted by their `lengths`. It is a stable sort by length, and then by owner. */
function shortestFirst(lengths: Uint32Array, owners: Runs): Uint32Array {
  const keys = lengths.map((length) => Math.min(length, longestSorted));
  const byLength = groupBy(keys, longestSorted + 1).order;
  const runOfSlot = runOfEach(owners);
  const next = owners.starts.slice();
  const order = new Uint32Array(lengths.length);
  for (let at = 0; at < byLength.length; at++) order[next[runOfSlot[byLength[at]!]!]!++] = byLength[at]!;
  discard(keys, byLength, runOfSlot);
  return order;
}

interface EdgesByTarget {
  readonly slots: Slots;
  readonly sources: Groups;
  /** In the order of `sources.indices`. */
  readonly weights: Float64Array | undefined;
}

/**
 * Gives, for each slot, the sources of its edges. Each owner's slots are sorted by how many edges lead to them, and no
 * longer ascend, so that the processor can predict the length of the inner loop. Most slots have few edges, and a
 * misprediction costs more than summing those.
 */
export function sortByTarget({ offsets, targets, weights, slots }: Graph): EdgesByTarget {
  const { owners } = slots;
  const lengths = new Uint32Array(slots.numbers.length);
  for (let edge = 0; edge < targets.length; edge++) lengths[targets[edge]!]!++;

  const order = shortestFirst(lengths, owners);
  const numbers = pick(slots.numbers, order);
  const sizes = pick(lengths, order);
  const next = new Uint32Array(lengths.length);
  for (let at = 0, placed = 0; at < order.length; placed += sizes[at++]!) next[order[at]!] = placed;

  const used = busiestFirst(offsets);
  const indices = new (used.length <= 2 ** 16 ? Uint16Array : Uint32Array)(targets.length);
  const sortedWeights = weights && new Float64Array(weights.length);
  for (let index = 0; index < used.length; index++) {
    const vertex = used[index]!;
    for (let edge = offsets[vertex]!; edge < offsets[vertex + 1]!; edge++) {
      const place = next[targets[edge]!]!++;
      indices[place] = index;
      if (sortedWeights) sortedWeights[place] = weights[edge]!;
    }
  }
  const sources = { ...planGroups(sizes), used, indices };
  discard(lengths, order, sizes, next);
  return { slots: { numbers, owners }, sources, weights: sortedWeights };
}

/**
 * Divides each weight, in place, by the total of its source. It returns offsets under which a vertex has one edge, or
 * none if its total is 0: such a vertex is dangling, as one without edges is.
 */
export function normalizeWeights({ offsets, vertices }: Graph, weights: Float64Array): Uint32Array {
  const counts = new Uint32Array(offsets.length);
  for (let vertex = 0; vertex + 1 < offsets.length; vertex++) {
    const end = offsets[vertex + 1]!;
    let total = 0;
    for (let edge = offsets[vertex]!; edge < end; edge++) total += weights[edge]!;
    if (total === Infinity) {
      const problem = `The weights of the edges from ${quote(idText(vertices.ids, vertex))} add up to Infinity`;
      throw new LockstepError("invalid", `${problem}, and PageRank needs a finite total.`);
    }
    if (total === 0) continue;
    for (let edge = offsets[vertex]!; edge < end; edge++) weights[edge]! /= total;
    counts[vertex + 1] = 1;
  }
  return countsToOffsets(counts);
}

/** For each slot, the sum over its edges of the source's rank times the edge's weight. */
export function sumWeighted(
  { used, indices, runs, blocks }: Groups,
  weights: Float64Array,
  ranks: Float64Array,
): Float64Array {
  const picked = pick(ranks, used);
  const sums = new Float64Array(blocks.at(-1) ?? 0);
  for (let run = 0, slot = 0, edge = 0; run < runs.length; run += 2) {
    const size = runs[run]!;
    for (const lastSlot = slot + runs[run + 1]!; slot < lastSlot; slot++) {
      let sum = 0;
      for (const end = edge + size; edge < end; edge++) sum += weights[edge]! * picked[indices[edge]!]!;
      sums[slot] = sum;
    }
  }
  discard(picked);
  return sums;
}
