import { LockstepError } from "../errors.js";
import type { IdList } from "../input/partition.js";
import type { Peer } from "../peers/peer.js";
import { mergeRows, pickRows, type Adjacency } from "./adjacency.js";
import { accumulate, cut, groupBy, sumOf } from "./arrays.js";
import { discard, handOver } from "./discard.js";
import { countUpTo, idCount, joinIds, pickIds } from "./ids.js";
import type { Share } from "./share.js";
import { assignSlots, type Slots } from "./slots.js";
import { distinctIds } from "./sort-ids.js";
import { survey, type Survey } from "./survey.js";

export type GraphPeer<Params = unknown> = Peer<Params, Share>;

/** One rank's vertices. Each vertex of the graph has a number, which is its place in the order of ids. */
export interface Vertices extends Survey {
  /** Rank `r` owns the numbers from `firsts[r]` up to `firsts[r + 1]`. */
  readonly firsts: Uint32Array;
  /** This rank's, ascending. Within a rank, a vertex is an index into them. */
  readonly ids: IdList;
}

/** One rank's vertices and the edges that leave them. Targets are slots. It is a value, so a checkpoint can hold it. */
export interface Graph extends Adjacency {
  readonly vertices: Vertices;
  readonly slots: Slots;
}

const mostVertices = 2 ** 32 - 1;

export const vertexCount = ({ firsts }: Vertices): number => firsts.at(-1)!;

export const ownNumbers = ({ firsts, ids }: Vertices, rank: number): Uint32Array =>
  new Uint32Array(idCount(ids)).map((_, vertex) => firsts[rank]! + vertex);

export const sizeOf = (vertices: Vertices): { vertices: number; edges: number } => ({
  vertices: vertexCount(vertices),
  edges: vertices.edgeCount,
});

/** For each rank, the indices of the ids that it owns. */
function rowsByOwner(ids: IdList, { splitters, isNumeric }: Survey, ranks: number): Uint32Array[] {
  const owners = new Uint32Array(idCount(ids));
  for (let index = 0; index < owners.length; index++) owners[index] = countUpTo(splitters, ids, index, isNumeric);
  const { offsets, order } = groupBy(owners, ranks);
  discard(owners);
  return cut(order, offsets);
}

/** Gives this rank's ids, and for each rank the places among them of the ids that it sent. */
async function collectIds(
  peer: GraphPeer,
  rows: readonly Uint32Array[],
  isNumeric: boolean,
): Promise<{ ids: IdList; places: Uint32Array[] }> {
  const lists = await handOver(
    peer,
    rows.map((owned) => pickIds(peer.data.ids, owned)),
  );
  const starts = accumulate(Uint32Array.from([0, ...lists.map(idCount)]));
  const all = joinIds(lists);
  discard(lists);
  const { ids, places } = distinctIds(all, isNumeric);
  discard(all);
  return { ids, places: cut(places, starts) };
}

/** Gives the number of each id in this rank's share. */
async function collectNumbers(
  peer: GraphPeer,
  rows: readonly Uint32Array[],
  places: readonly Uint32Array[],
  count: number,
): Promise<{ firsts: Uint32Array; numbers: Uint32Array }> {
  const replies = await peer.allToAll(places.map((place) => ({ place, count })));
  if (sumOf(replies, (reply) => reply.count) > mostVertices) {
    throw new LockstepError("too-large", `The graph has more than ${mostVertices} vertices.`);
  }
  const firsts = accumulate(Uint32Array.from([0, ...replies.map((reply) => reply.count)]));
  const numbers = new Uint32Array(idCount(peer.data.ids));
  replies.forEach(({ place }, rank) => rows[rank]!.forEach((row, at) => (numbers[row] = firsts[rank]! + place[at]!)));
  discard(replies);
  return { firsts, numbers };
}

function numbered(edges: Adjacency, numbers: Uint32Array): Adjacency {
  const { targets } = edges;
  for (let at = 0; at < targets.length; at++) targets[at] = numbers[targets[at]!]!;
  return edges;
}

/** Numbers the vertices and moves each edge to the owner of its source. Five supersteps. */
export async function buildGraph(peer: GraphPeer): Promise<Graph> {
  const agreed = await survey(peer);
  const rows = rowsByOwner(peer.data.ids, agreed, peer.size);
  const { ids, places } = await collectIds(peer, rows, agreed.isNumeric);
  const { firsts, numbers } = await collectNumbers(peer, rows, places, idCount(ids));
  const leaving = rows.map((owned) => numbered(pickRows(peer.data, owned), numbers));
  discard(rows, numbers);
  const parts = await handOver(peer, leaving);
  const edges = mergeRows(parts, places, idCount(ids));
  discard(parts, places);
  return { ...edges, vertices: { ...agreed, firsts, ids }, slots: assignSlots(edges.targets, firsts) };
}
