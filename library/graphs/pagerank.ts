// PageRank by power iteration, one superstep an iteration. Each rank sums the shares along its edges by target, and
// sends one sum for each target to its owner.
import * as z from "zod";
import { groupBy, splitAt, sumOf } from "../../engine/graph/arrays.js";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import type { GraphPeer } from "../../engine/graph/edges.js";
import { buildGraph, graphSize, saveValues, vertexCount, type Graph, type Vertices } from "../../engine/graph/graph.js";
import { idCount, idValue, type VertexId } from "../../engine/graph/ids.js";
import { watchSlots, type Slots, type Watched } from "../../engine/graph/slots.js";
import {
  advanceRanks,
  emptyRanking,
  peakSpan,
  planGroups,
  scatterAdd,
  sumGroups,
  type Groups,
  type Ranking,
} from "../../engine/kernels/sparse.js";
import { discard } from "../../engine/values/buffers.js";
import { figureTable, textTable } from "../builtin.js";
import { graphBuiltin, graphParams } from "./graph-job.js";

/** Slots and sources with more edges than this stay in the order of their numbers. */
const longestSorted = 255;

/** The vertices that have edges, those with the most first. */
function busiestFirst(offsets: Uint32Array): Uint32Array {
  const keys = offsets.subarray(1).map((end, vertex) => Math.max(0, longestSorted - (end - offsets[vertex]!)));
  const groups = groupBy(keys, longestSorted + 1);
  return groups.order.subarray(0, groups.offsets[longestSorted]);
}

/**
 * Gives, for each slot, the sources of its edges. Each owner's slots are sorted by how many edges lead to them, and no
 * longer ascend, so that the processor can predict the length of the inner loop. Most slots have few edges, and a
 * misprediction costs more than summing those.
 */
function sortByTarget({ offsets, targets, slots }: Graph): { slots: Slots; sources: Groups } {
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

interface Ranked {
  id: VertexId;
  rank: number;
}

const topCount = 10;

/** A stable sort keeps the smaller id first among equals. */
const highest = (all: Ranked[]): Ranked[] => all.sort((a, b) => b.rank - a.rank).slice(0, topCount);

/** Returns the highest PageRanks among the vertices of this peer. It skips each span whose peak is too low. */
function ownTop({ ranks, peaks }: Ranking, { ids, isNumeric }: Vertices): Ranked[] {
  const top: number[] = [];
  for (let span = 0, least = -Infinity; span < peaks.length; span++) {
    if (peaks[span]! <= least) continue;
    const end = Math.min((span + 1) * peakSpan, ranks.length);
    for (let vertex = span * peakSpan; vertex < end; vertex++) {
      const rank = ranks[vertex]!;
      if (rank <= least) continue;
      let at = Math.min(top.length, topCount - 1);
      for (; at > 0 && ranks[top[at - 1]!]! < rank; at--) top[at] = top[at - 1]!;
      top[at] = vertex;
      if (top.length === topCount) least = ranks[top[topCount - 1]!]!;
    }
  }
  return top.map((vertex) => ({ id: idValue(ids, vertex, isNumeric), rank: ranks[vertex]! }));
}

const params = graphParams
  .extend({ damping: z.number().min(0).max(1).default(0.85), iterations: z.int().min(0).optional() })
  .refine(({ damping, iterations }) => damping < 1 || iterations !== undefined, {
    error: "with a damping of 1 the ranks need not converge. Give iterations.",
  });

interface Result {
  vertices: number;
  edges: number;
  iterations: number;
  converged: boolean;
  top: Ranked[];
}

interface State {
  readonly vertices: Vertices;
  readonly offsets: Uint32Array;
  /** By slot, the sources of its edges. */
  readonly sources: Groups;
  /** Where each owner's slots start. */
  readonly starts: Uint32Array;
  readonly watched: Watched;
  ranks: Float64Array;
  /** How many iterations led to `ranks`, or -1 before there are any ranks. */
  iterations: number;
  /** The total change of all vertices in the last iteration. */
  change: number;
  /** The highest ranks of the whole graph. Only rank 0 has them. */
  top: Ranked[];
  /** This rank's result of the next iteration. */
  next: Ranking;
}

/** The ranks have converged once an iteration moves them by less than this in all. They sum to 1. */
const tolerance = 1e-9;
const costNs = { edge: 1, vertex: 10 };

async function firstState(peer: GraphPeer): Promise<State> {
  const graph = await buildGraph(peer);
  const { vertices, offsets } = graph;
  const { slots, sources } = sortByTarget(graph);
  discard(graph.targets, graph.slots.numbers);
  const watched = await watchSlots(peer, slots, vertices.firsts);
  discard(slots.numbers);
  const ranks = new Float64Array(idCount(vertices.ids));
  const next = emptyRanking(ranks.length);
  advanceRanks(ranks, next, offsets, 1 / vertexCount(vertices), 0);
  const progress = { ranks, iterations: -1, change: Infinity, top: [], next };
  return { vertices, offsets, sources, starts: slots.starts, watched, ...progress };
}

async function run(peer: GraphPeer<z.infer<typeof params>>): Promise<Result> {
  const { damping, iterations } = peer.params;
  const state = (peer.restored as State | undefined) ?? (await firstState(peer));
  const { vertices, offsets, sources, starts, watched } = state;
  const count = vertexCount(vertices);
  const schedule = new CheckpointSchedule(vertices);
  const isDone = (): boolean => (iterations === undefined ? state.change < tolerance : state.iterations === iterations);

  // Any superstep may turn out to be the last, so each exchange also carries the summary of the ranks that it spreads.
  while (!peer.isLast || state.iterations < 0) {
    const { ranks, shares, change, dangling } = state.next;
    const top = ownTop(state.next, vertices);
    state.next = { ...state.next, ranks: state.ranks };
    state.ranks = ranks;
    state.iterations++;
    const received = await peer.allToAll(
      splitAt(sumGroups(sources, shares), starts).map((sums, rank) => ({
        sums,
        change,
        dangling,
        top: rank === 0 ? top : [],
      })),
    );
    state.change = sumOf(received, (part) => part.change);
    state.top = highest(received.flatMap((part) => part.top));
    if (peer.rank === 0 && state.iterations > 0) peer.metric("change", state.change);
    if (isDone()) break;
    const sums = received.map((part) => part.sums);
    const base = (1 - damping + damping * sumOf(received, (part) => part.dangling)) / count;
    state.next.ranks.set(scatterAdd(watched, sums, ranks.length));
    advanceRanks(ranks, state.next, offsets, base, damping);
    discard(sums);
    const workNs = costNs.edge * vertices.storedEdgeCount + costNs.vertex * count;
    if (schedule.isDue(workNs) && !peer.isLast) await peer.checkpoint(state);
  }

  if (peer.rank === 0 && !isDone()) {
    peer.log.warn(`PageRank stopped at --max-supersteps after ${state.iterations} iterations. Raise the limit.`);
  }
  saveValues(peer, vertices, (vertex) => state.ranks[vertex]);
  return { ...graphSize(vertices), iterations: state.iterations, converged: state.change < tolerance, top: state.top };
}

export const builtin = graphBuiltin(params, { storage: "one" }, run, ({ top, ...figures }) => {
  const table = textTable([["vertex", "rank"], ...top.map(({ id, rank }) => [String(id), rank])]);
  return `${table}\n\n${figureTable(figures)}`;
});
