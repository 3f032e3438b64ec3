import type { IdList } from "../input/partition.js";
import { scatterAdd } from "../kernels/sparse.js";
import { cut, join, lowerBound, pick } from "./arrays.js";
import { discard, handOver } from "./discard.js";
import type { GraphPeer } from "./graph.js";
import { joinIds, pickIds } from "./ids.js";

/** The vertices, of any rank, that one rank refers to. A slot is an index into `numbers`. */
export interface Slots {
  /** Ascending. */
  readonly numbers: Uint32Array;
  /** Rank `r` owns the vertices in the slots from `starts[r]` up to `starts[r + 1]`. */
  readonly starts: Uint32Array;
}

/** For each rank, the vertices of this one that it has slots for, in the order of those slots. */
export type Watched = readonly Uint32Array[];

function countBits(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

/** Replaces each vertex number in `references` by its slot. `firsts` is as in `Graph`. */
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
export function watch(peer: GraphPeer, { numbers, starts }: Slots, firsts: Uint32Array): Promise<Watched> {
  return handOver(
    peer,
    cut(numbers, starts).map((owned, rank) => owned.map((number) => number - firsts[rank]!)),
  );
}

/** Takes a value for each of this rank's vertices, and gives one for each of its slots. One superstep. */
export async function fetchValues(peer: GraphPeer, watched: Watched, values: Uint32Array): Promise<Uint32Array> {
  return join(
    await handOver(
      peer,
      watched.map((vertices) => pick(values, vertices)),
    ),
  );
}

export async function fetchIds(peer: GraphPeer, watched: Watched, ids: IdList): Promise<IdList> {
  const lists = await handOver(
    peer,
    watched.map((vertices) => pickIds(ids, vertices)),
  );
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
  return scatterAdd(watched, await peer.allToAll(cut(amounts, starts)), count).slice();
}
