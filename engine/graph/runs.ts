// Divides lists among the ranks that own their items, as columns for a sparse all-to-all. Nothing here takes time or
// memory for a rank that owns none.
import { limits } from "../../base/limits.js";
import { lowerBound } from "../../base/lower-bound.js";
import type { IdList } from "../../io/input/records/partition.js";
import type { Column, Numbers, Runs } from "../peers/columns.js";
import { sparseAllToAll, type Columns } from "../peers/internals.js";
import { discard } from "../values/buffers.js";
import { countsToOffsets, pick } from "./arrays.js";

export const columnOf = <Values extends Numbers>({ ranks, starts }: Runs, values: Values): Column<Values> => ({
  ranks,
  starts,
  values,
});

/** Sends columns, and frees their values. It gives the columns that arrive. One superstep. */
export async function moveColumns<Sent extends Columns>(peer: object, columns: Sent): Promise<Sent> {
  const arrival = sparseAllToAll(peer, { columns });
  discard(Object.values(columns).map(({ values }) => values));
  return (await arrival).columns;
}

/** A count for each rank. All are 0 between two calls of `groupByRank`, which therefore need not clear them all. */
const counts = new Uint32Array(limits.partitions);

/** A stable sort of items by the rank that owns each. The runs divide `order`, which has the items' indices. */
export function groupByRank(owners: Uint32Array): Runs & { order: Uint32Array } {
  const found: number[] = [];
  for (let at = 0; at < owners.length; at++) if (counts[owners[at]!]!++ === 0) found.push(owners[at]!);
  const ranks = new Uint32Array(found).sort();
  const starts = new Uint32Array(ranks.length + 1);
  for (let run = 0; run < ranks.length; run++) {
    starts[run + 1] = starts[run]! + counts[ranks[run]!]!;
    counts[ranks[run]!] = starts[run]!;
  }
  const order = new Uint32Array(owners.length);
  for (let at = 0; at < owners.length; at++) order[counts[owners[at]!]!++] = at;
  for (let run = 0; run < ranks.length; run++) counts[ranks[run]!] = 0;
  return { ranks, starts, order };
}

/** Divides ascending vertex numbers among their owners. Rank `r` owns those from `firsts[r]` on. */
export function runsOfNumbers(numbers: Uint32Array, firsts: Uint32Array): Runs {
  const ranks: number[] = [];
  const starts = [0];
  for (let at = 0, next = 0; at < numbers.length;) {
    next = lowerBound(firsts, numbers[at]! + 1, next);
    at = lowerBound(numbers, firsts[next]!, at);
    ranks.push(next - 1);
    starts.push(at);
  }
  return { ranks: new Uint32Array(ranks), starts: new Uint32Array(starts) };
}

/** For each item, the index of its run. */
export function runOfEach({ starts }: Runs): Uint16Array {
  const runs = new Uint16Array(starts.at(-1)!);
  for (let run = 0; run + 1 < starts.length; run++) {
    for (let at = starts[run]!; at < starts[run + 1]!; at++) runs[at] = run;
  }
  return runs;
}

/**
 * Rows of any length travel as a column of their lengths, and columns of their items. Given the runs of the rows and
 * their offsets, this gives the former, and the runs of the latter.
 */
export function divideRows(rows: Runs, offsets: Uint32Array): { lengths: Column<Uint32Array>; items: Runs } {
  const lengths = new Uint32Array(offsets.length - 1);
  for (let row = 0; row < lengths.length; row++) lengths[row] = offsets[row + 1]! - offsets[row]!;
  return { lengths: columnOf(rows, lengths), items: { ranks: rows.ranks, starts: pick(offsets, rows.starts) } };
}

/** The offsets of rows that have arrived. It frees their lengths. */
export function offsetsOf({ values }: Column<Uint32Array>): Uint32Array {
  const offsets = new Uint32Array(values.length + 1);
  offsets.set(values, 1);
  discard(values);
  return countsToOffsets(offsets);
}

/** Sends each run of ids to its rank, and frees them. It gives those that arrive, and who sent them. One superstep. */
export async function moveIds(peer: object, runs: Runs, ids: IdList): Promise<{ ids: IdList; senders: Runs }> {
  const { lengths, items } = divideRows(runs, ids.offsets);
  discard(ids.offsets);
  const arrived = await moveColumns(peer, { lengths, bytes: columnOf(items, ids.bytes) });
  const { ranks, starts } = arrived.lengths;
  return { ids: { bytes: arrived.bytes.values, offsets: offsetsOf(arrived.lengths) }, senders: { ranks, starts } };
}
