// The histograms that a batch of rows gives for some nodes. All their sums are whole numbers below 2^53, so they come out
// the same in any order of adding.
import { concat } from "../../../base/concat.js";
import { HistogramSums, type BinnedRows, type RowRange } from "../../../engine/kernels/binned-rows.js";
import { discard } from "../../../engine/values/buffers.js";
import { sum } from "../../../sdk/index.js";

/** The nodes' histograms end to end or, if that is shorter, the additions that would make them. */
export type Histograms = { readonly sums: Float64Array } | { readonly slots: number; readonly entries: Uint32Array };

/** An entry is about as large as a slot, and costs a few times as much to add. */
const areFew = (entries: number, slots: number): boolean => 4 * entries < slots;

/** What the batches of this thread have added up so far, for the requests of one superstep. */
const threadSums = new WeakMap<object, HistogramSums>();

/**
 * Since the order of adding is of no matter, a thread's batches add to one set of histograms, and the last of them
 * sends it for all. `requests` is any object that they share in this superstep alone.
 */
export function histogramsOf(
  rows: BinnedRows,
  ranges: readonly RowRange[],
  slotsOfNode: number,
  thread: { readonly requests: object; readonly isLast: boolean },
): Histograms {
  const slots = ranges.length * slotsOfNode;
  const count = ranges.reduce((sum, range) => sum + rows.entriesIn(range), 0);
  const shared = threadSums.get(thread.requests);
  if (!shared && areFew(count, slots)) return { slots, entries: rows.entries(ranges, slotsOfNode, count) };
  const sums = shared ?? new HistogramSums(slots);
  threadSums.set(thread.requests, sums);
  rows.addTo(sums, ranges);
  return thread.isLast ? { sums: sums.total() } : { slots, entries: new Uint32Array(0) };
}

function addEntries(sums: Float64Array, entries: Uint32Array): Float64Array {
  const floats = new Float32Array(entries.buffer, entries.byteOffset, entries.length);
  for (let at = 0; at < entries.length; at += 3) {
    sums[2 * entries[at]!]! += floats[at + 1]!;
    sums[2 * entries[at]! + 1]! += floats[at + 2]!;
  }
  return sums;
}

export function sumsOf(histograms: Histograms): Float64Array {
  return "sums" in histograms
    ? histograms.sums
    : addEntries(new Float64Array(2 * histograms.slots), histograms.entries);
}

/**
 * It frees what it does not reuse: left to the garbage collector, histograms would bring on a full collection for each
 * tree.
 */
export function mergeHistograms(a: Histograms, b: Histograms): Histograms {
  if ("entries" in b && b.entries.length === 0) return a;
  if ("entries" in a && a.entries.length === 0) return b;
  if ("entries" in a && "sums" in b) return mergeHistograms(b, a);
  let merged: Histograms;
  if ("sums" in b) merged = { sums: sum(sumsOf(a), b.sums) };
  else if ("sums" in a || !areFew((a.entries.length + b.entries.length) / 3, a.slots))
    merged = { sums: addEntries(sumsOf(a), b.entries) };
  else merged = { slots: a.slots, entries: concat([a.entries, b.entries]) };
  discard(b, "entries" in a && a);
  return merged;
}
