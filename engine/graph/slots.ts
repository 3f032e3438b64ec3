// A rank keeps one slot for each vertex that its edges lead to, whichever rank owns that vertex. Edges refer to slots,
// and values move between slots and their owners once in a superstep, not once for each edge.
import { concat } from "../../base/concat.js";
import type { IdList } from "../../io/input/records/partition.js";
import { scatterAdd } from "../kernels/sparse.js";
import { discard } from "../values/buffers.js";
import { lowerBound, pick, splitAt } from "./arrays.js";
import { moveAllToAll, type GraphPeer } from "./edges.js";
import { joinIds, pickIds } from "./ids.js";

/** The vertices, of any rank, that one rank refers to. A slot is an index into `numbers`. */
export interface Slots {
  /** The vertex number of each slot, ascending. */
  readonly numbers: Uint32Array;
  /** Rank `r` owns the vertices in the slots from `starts[r]` up to `starts[r + 1]`. */
  readonly starts: Uint32Array;
}

/** For each rank, which of this rank's vertices it has slots for, in the order of those slots. */
export type Watched = readonly Uint32Array[];

function countBits(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

/** Replaces each vertex number in `references` by its slot. Rank `r` owns the numbers from `firsts[r]` on. */
export function assignSlots(references: Uint32Array, firsts: Uint32Array): Slots {
  const bits = new Int32Array(Math.ceil(firsts.at(-1)! / 32));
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
  return { numbers, starts: firsts.map((first) => lowerBound(numbers, first)) };
}

/** Tells each owner which of its vertices this rank has slots for. One superstep. */
export function watchSlots(peer: GraphPeer, { numbers, starts }: Slots, firsts: Uint32Array): Promise<Watched> {
  const vertices = splitAt(numbers, starts).map((owned, rank) => owned.map((number) => number - firsts[rank]!));
  return moveAllToAll(peer, vertices);
}

/** Takes a value for each of this rank's vertices, and gives one for each of its slots. One superstep. */
export async function fetchValues(peer: GraphPeer, watched: Watched, values: Uint32Array): Promise<Uint32Array> {
  const wanted = watched.map((vertices) => pick(values, vertices));
  return concat(await moveAllToAll(peer, wanted));
}

/** Like `fetchValues`, for the ids of the vertices. */
export async function fetchIds(peer: GraphPeer, watched: Watched, ids: IdList): Promise<IdList> {
  const wanted = watched.map((vertices) => pickIds(ids, vertices));
  const lists = await moveAllToAll(peer, wanted);
  const joined = joinIds(lists);
  discard(lists);
  return joined;
}

/** Takes an amount for each slot, and gives each of this rank's `count` vertices its total. One superstep. */
export async function sumAtOwners(
  peer: GraphPeer,
  { starts }: Slots,
  watched: Watched,
  amounts: Float64Array,
  count: number,
): Promise<Float64Array> {
  return scatterAdd(watched, await peer.allToAll(splitAt(amounts, starts)), count).slice();
}
