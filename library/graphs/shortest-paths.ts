// Shortest paths, and the jobs `bfs` and `sssp`. In each superstep, every rank runs Dijkstra's algorithm over its own
// vertices, and sends the shorter distances that it found for other vertices to their owners.
import type * as z from "zod";
import { lowerBound } from "../../base/lower-bound.js";
import { pick, sumOf } from "../../engine/graph/arrays.js";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { checkpointGraph, restoredGraph } from "../../engine/graph/checkpoints.js";
import type { GraphPeer } from "../../engine/graph/edges.js";
import { buildGraph, graphSize, saveValues, type Graph } from "../../engine/graph/graph.js";
import { idCount } from "../../engine/graph/ids.js";
import { columnOf, runsOfNumbers } from "../../engine/graph/runs.js";
import { isEndingEarly } from "../../engine/interceptors/support.js";
import { sparseAllToAll } from "../../engine/peers/internals.js";
import { figureTable, type Builtin } from "../builtin.js";
import { countAndMax, graphBuiltin, graphParams } from "./graph-job.js";
import { findNamedVertex, vertexParam } from "./named-vertices.js";

/** A binary heap of vertices with the least key on top. Each vertex is in it at most once. */
class VertexHeap {
  size = 0;
  private readonly heap: Uint32Array;
  /** By vertex, one more than its index in `heap`, or 0. */
  private readonly places: Uint32Array;

  constructor(private readonly keys: Float64Array) {
    this.heap = new Uint32Array(keys.length);
    this.places = new Uint32Array(keys.length);
  }

  /** Lowers a vertex's key to `key` and queues the vertex, unless its key is that low already. */
  decreaseKey(vertex: number, key: number): void {
    const { heap, keys, places } = this;
    if (key >= keys[vertex]!) return;
    keys[vertex] = key;
    let at = places[vertex] === 0 ? this.size++ : places[vertex]! - 1;
    for (; at > 0 && keys[heap[(at - 1) >>> 1]!]! > key; at = (at - 1) >>> 1) this.put(at, heap[(at - 1) >>> 1]!);
    this.put(at, vertex);
  }

  pop(): number {
    const { heap, keys } = this;
    const top = heap[0]!;
    const last = heap[--this.size]!;
    let at = 0;
    for (let child = 1; child < this.size; child = 2 * at + 1) {
      if (child + 1 < this.size && keys[heap[child + 1]!]! < keys[heap[child]!]!) child++;
      if (keys[heap[child]!]! >= keys[last]!) break;
      this.put(at, heap[child]!);
      at = child;
    }
    this.put(at, last);
    this.places[top] = 0;
    return top;
  }

  private put(at: number, vertex: number): void {
    this.heap[at] = vertex;
    this.places[vertex] = at + 1;
  }
}

/** Lower values for some vertices, which are given by number. */
interface Updates {
  readonly numbers: Uint32Array;
  readonly values: Float64Array;
}

interface State {
  readonly graph: Graph;
  /** By vertex. */
  readonly values: Float64Array;
  /** By slot, the least value sent so far. */
  readonly sent: Float64Array;
  /** The updates that this rank has received and not yet applied. */
  offers: readonly Updates[];
}

const edgeNs = 10;

/**
 * Dijkstra's algorithm within one rank. Each call of the search applies the received updates, and returns the lower
 * values that it found for other ranks' vertices, in the order of their numbers, and how many edges it followed.
 */
function localSearch(state: State, rank: number, step: number): () => { outgoing: Updates; followed: number } {
  const heap = new VertexHeap(state.values);
  const isChanged = new Uint8Array(state.sent.length);
  const changed = new Uint32Array(state.sent.length);
  return () => {
    const { graph, values, sent } = state;
    const { offsets, targets, weights } = graph;
    const { numbers } = graph.slots;
    const first = graph.vertices.firsts[rank]!;
    const ownStart = lowerBound(numbers, first);
    const ownEnd = lowerBound(numbers, first + values.length);
    for (const offer of state.offers)
      offer.numbers.forEach((number, at) => heap.decreaseKey(number - first, offer.values[at]!));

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
        if (slot >= ownStart && slot < ownEnd) heap.decreaseKey(numbers[slot]! - first, value);
        else if (isChanged[slot] === 0) {
          isChanged[slot] = 1;
          changed[changes++] = slot;
        }
      }
    }

    const slots = changed.subarray(0, changes).sort();
    for (const slot of slots) isChanged[slot] = 0;
    return { outgoing: { numbers: pick(numbers, slots), values: pick(sent, slots) }, followed };
  };
}

async function firstState(peer: GraphPeer, seed: (graph: Graph) => Updates): Promise<State> {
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
export async function relax(peer: GraphPeer, step: number, seed: (graph: Graph) => Updates): Promise<State> {
  const state = restoredGraph<State>(peer) ?? (await firstState(peer, seed));
  const search = localSearch(state, peer.rank, step);
  const schedule = new CheckpointSchedule(state.graph.vertices);
  for (;;) {
    const { outgoing, followed } = search();
    const owners = runsOfNumbers(outgoing.numbers, state.graph.vertices.firsts);
    const { columns, summary } = await sparseAllToAll(peer, {
      columns: { numbers: columnOf(owners, outgoing.numbers), values: columnOf(owners, outgoing.values) },
      note: { sent: outgoing.numbers.length, followed },
      summarize: (all) => ({ sent: sumOf(all, ({ sent }) => sent), followed: sumOf(all, (each) => each.followed) }),
    });
    if (summary.sent === 0) return state;
    if (isEndingEarly(peer)) {
      if (peer.rank === 0) peer.log.warn("The job was ended early, before it had followed every path.");
      return state;
    }
    state.offers = [{ numbers: columns.numbers.values, values: columns.values.values }];
    if (schedule.isDue(edgeNs * summary.followed)) await checkpointGraph(peer, state);
  }
}

const params = graphParams.extend({ source: vertexParam });

type Distances = Record<"vertices" | "edges" | "reached" | "maxDistance", number>;

function seedAt(source: string | number, rank: number, { vertices }: Graph): Updates {
  const vertex = findNamedVertex(vertices, rank, "source", source);
  if (vertex === undefined) return { numbers: new Uint32Array(0), values: new Float64Array(0) };
  return { numbers: Uint32Array.of(vertices.firsts[rank]! + vertex), values: Float64Array.of(0) };
}

function distances(isWeighted: boolean): Builtin {
  async function run(peer: GraphPeer<z.infer<typeof params>>): Promise<Distances> {
    const { graph, values } = await relax(peer, 1, (graph) => seedAt(peer.params.source, peer.rank, graph));
    const finite = values.filter((value) => value < Infinity);
    const { count, max } = await countAndMax(peer, finite);
    if (peer.rank === 0 && isWeighted && graph.weights === undefined && peer.params.weight !== false) {
      peer.log.warn("The input has no column of weights, so each edge counts as 1.");
    }
    saveValues(peer, graph.vertices, (vertex) => values[vertex]);
    return { ...graphSize(graph.vertices), reached: count, maxDistance: max };
  }
  return graphBuiltin(
    params,
    { storage: "one", weights: () => (isWeighted ? "optional" : "unused") },
    run,
    ({ maxDistance, ...figures }) => figureTable({ ...figures, "greatest distance": maxDistance }),
  );
}

export const bfs = distances(false);
export const sssp = distances(true);
