import { cut, lowerBound, pick, sumOf } from "../../graph/arrays.js";
import { CheckpointSchedule } from "../../graph/checkpoint-schedule.js";
import { buildGraph, type Graph, type GraphPeer } from "../../graph/graph.js";
import { idCount } from "../../graph/ids.js";
import { VertexHeap } from "./vertex-heap.js";

/** Lower values for some vertices of one rank, which are given by number. */
export interface Offers {
  readonly numbers: Uint32Array;
  readonly values: Float64Array;
}

export interface Relaxed {
  readonly graph: Graph;
  /** By vertex. */
  readonly values: Float64Array;
}

interface State extends Relaxed {
  /** By slot, the least value sent so far. */
  readonly sent: Float64Array;
  offers: readonly Offers[];
}

const edgeNs = 10;

/** Dijkstra's algorithm within one rank. It notes what it would offer the vertices of others. */
class Search {
  private readonly heap: VertexHeap;
  private readonly isChanged: Uint8Array;
  private readonly changed: Uint32Array;

  constructor(
    private readonly state: State,
    private readonly rank: number,
    private readonly step: number,
  ) {
    this.heap = new VertexHeap(state.values);
    this.isChanged = new Uint8Array(state.sent.length);
    this.changed = new Uint32Array(state.sent.length);
  }

  /** Takes the state's offers, and gives those for each rank and how many edges it followed. */
  run(): { outgoing: Offers[]; followed: number } {
    const { state, heap, isChanged, changed, rank, step } = this;
    const { graph, values, sent } = state;
    const { offsets, targets, weights } = graph;
    const { numbers, starts } = graph.slots;
    const first = graph.vertices.firsts[rank]!;
    const [ownStart, ownEnd] = [starts[rank]!, starts[rank + 1]!];
    for (const offer of state.offers)
      offer.numbers.forEach((number, at) => heap.offer(number - first, offer.values[at]!));

    let changes = 0;
    let followed = 0;
    while (heap.size > 0) {
      const vertex = heap.pop();
      followed += offsets[vertex + 1]! - offsets[vertex]!;
      for (let edge = offsets[vertex]!; edge < offsets[vertex + 1]!; edge++) {
        const slot = targets[edge]!;
        const value = values[vertex]! + (weights === undefined ? step : weights[edge]!);
        if (value >= sent[slot]!) continue;
        sent[slot] = value;
        if (slot >= ownStart && slot < ownEnd) heap.offer(numbers[slot]! - first, value);
        else if (isChanged[slot] === 0) {
          isChanged[slot] = 1;
          changed[changes++] = slot;
        }
      }
    }

    const slots = changed.subarray(0, changes).sort();
    for (const slot of slots) isChanged[slot] = 0;
    const byOwner = cut(
      slots,
      starts.map((start) => lowerBound(slots, start)),
    );
    return {
      outgoing: byOwner.map((owned) => ({ numbers: pick(numbers, owned), values: pick(sent, owned) })),
      followed,
    };
  }
}

async function firstState(peer: GraphPeer, seed: (graph: Graph) => Offers): Promise<State> {
  const graph = await buildGraph(peer);
  return {
    graph,
    values: new Float64Array(idCount(graph.vertices.ids)).fill(Infinity),
    sent: new Float64Array(graph.slots.numbers.length).fill(Infinity),
    offers: [seed(graph)],
  };
}

/**
 * Gives each vertex the least, over all paths from a seed, of the seed's value plus the path's weights. An edge without
 * a weight counts as `step`. A superstep follows every path as far as it stays within a rank.
 */
export async function relax(peer: GraphPeer, step: number, seed: (graph: Graph) => Offers): Promise<Relaxed> {
  const state = (peer.restored as State | undefined) ?? (await firstState(peer, seed));
  const search = new Search(state, peer.rank, step);
  const schedule = new CheckpointSchedule(state.graph.vertices);
  for (;;) {
    const { outgoing, followed } = search.run();
    const isBusy = outgoing.some(({ numbers }) => numbers.length > 0);
    const parcels = await peer.allToAll(
      outgoing.map((offers) => ({ offers: offers.numbers.length > 0 ? [offers] : [], isBusy, followed })),
    );
    if (!parcels.some((parcel) => parcel.isBusy)) return state;
    state.offers = parcels.flatMap((parcel) => parcel.offers);
    if (schedule.isDue(edgeNs * sumOf(parcels, (parcel) => parcel.followed))) await peer.checkpoint(state);
  }
}
