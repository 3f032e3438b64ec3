// A rank keeps one slot for each vertex that its edges lead to, whichever rank owns that vertex. Edges refer to slots,
// and values move between slots and their owners once in a superstep, not once for each edge.
import { lowerBound } from "../../base/lower-bound.js";
import type { IdList } from "../../io/input/records/partition.js";
import { scatterAdd } from "../kernels/sparse.js";
import type { Column, Runs } from "../peers/columns.js";
import { ascendingDistinct, pick } from "./arrays.js";
import type { GraphPeer } from "./edges.js";
import { pickIds } from "./ids.js";
import { columnOf, moveColumns, moveIds, runsOfNumbers } from "./runs.js";

/** The vertices, of any rank, that one rank refers to. A slot is an index into `numbers`. */
export interface Slots {
  /** The vertex number of each slot, ascending. */
  readonly numbers: Uint32Array;
  /** Divides the slots among the owners of their vertices. */
  readonly owners: Runs;
}

/** Which of this rank's vertices each rank has slots for, in the order of those slots. */
export type Watched = Column<Uint32Array>;

function countBits(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

/** These two replace each of `references` by its place among the distinct ones, and return those. */
function numberBySorting(references: Uint32Array, count: number): Uint32Array {
  const numbers = ascendingDistinct(references.slice(), count).slice();
  for (let at = 0; at < references.length; at++) references[at] = lowerBound(numbers, references[at]!);
  return numbers;
}

function numberByBits(references: Uint32Array, count: number): Uint32Array {
  const bits = new Int32Array(Math.ceil(count / 32));
  for (let at = 0; at < references.length; at++) bits[references[at]! >>> 5]! |= 1 << references[at]!;
  const before = new Uint32Array(bits.length + 1);
  for (let word = 0; word < bits.length; word++) before[word + 1] = before[word]! + countBits(bits[word]!);
  const numbers = new Uint32Array(before[bits.length]!);
  for (let at = 0; at < references.length; at++) {
    const number = references[at]!;
    const slot = before[number >>> 5]! + countBits(bits[number >>> 5]! & ~(-1 << number));
    numbers[slot] = number;
    references[at] = slot;
  }
  return numbers;
}

/** With more than this many vertices to a reference, sorting the references is quicker than a bit for each vertex. */
const verticesPerReference = 512;

/** Replaces each vertex number in `references` by its slot. Rank `r` owns the numbers from `firsts[r]` on. */
export function assignSlots(references: Uint32Array, firsts: Uint32Array): Slots {
  const count = firsts.at(-1)!;
  const numbers = (references.length * verticesPerReference < count ? numberBySorting : numberByBits)(
    references,
    count,
  );
  return { numbers, owners: runsOfNumbers(numbers, firsts) };
}

/** Tells each owner which of its vertices this rank has slots for. One superstep. */
export async function watchSlots(peer: GraphPeer, { numbers, owners }: Slots, firsts: Uint32Array): Promise<Watched> {
  const first = firsts[peer.rank]!;
  const { watched } = await moveColumns(peer, { watched: columnOf(owners, numbers.slice()) });
  const { values } = watched;
  for (let at = 0; at < values.length; at++) values[at]! -= first;
  return watched;
}

/** The values of this rank's vertices, for each rank that has slots for them. */
export const forWatchers = (watched: Watched, values: Uint32Array): Column<Uint32Array> =>
  columnOf(watched, pick(values, watched.values));

/** Takes a value for each of this rank's vertices, and gives one for each of its slots. One superstep. */
export async function fetchValues(peer: GraphPeer, watched: Watched, values: Uint32Array): Promise<Uint32Array> {
  return (await moveColumns(peer, { wanted: forWatchers(watched, values) })).wanted.values;
}

/** Like `fetchValues`, for the ids of the vertices. */
export async function fetchIds(peer: GraphPeer, watched: Watched, ids: IdList): Promise<IdList> {
  return (await moveIds(peer, watched, pickIds(ids, watched.values))).ids;
}

/** Frees an amount for each slot, and gives each of this rank's `count` vertices its total. One superstep. */
export async function sumAtOwners(
  peer: GraphPeer,
  { owners }: Slots,
  watched: Watched,
  amounts: Float64Array,
  count: number,
): Promise<Float64Array> {
  const arrived = await moveColumns(peer, { amounts: columnOf(owners, amounts) });
  return scatterAdd([watched.values], [arrived.amounts.values], count).slice();
}
