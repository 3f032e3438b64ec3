import { z } from "zod";
import { cut, sumOf } from "../../graph/arrays.js";
import { CheckpointSchedule } from "../../graph/checkpoint-schedule.js";
import { discard } from "../../graph/discard.js";
import { buildGraph, sizeOf, vertexCount, type GraphPeer, type Vertices } from "../../graph/graph.js";
import { idCount, idValue, type VertexId } from "../../graph/ids.js";
import { saveValues } from "../../graph/save-values.js";
import { watch, type Watched } from "../../graph/slots.js";
import { peers } from "../../index.js";
import { asJob } from "../../job.js";
import { scatterAdd, sumGroups, type Groups } from "../../kernels/sparse.js";
import type { Builtin } from "../builtin.js";
import { figureTable, textTable } from "../text-table.js";
import { asDirected, checker, graphParams, loader } from "./graph-job.js";
import { layOut } from "./rank-layout.js";

const params = graphParams
  .extend({ damping: z.number().min(0).max(1).default(0.85), iterations: z.int().min(0).optional() })
  .refine(({ damping, iterations }) => damping < 1 || iterations !== undefined, {
    error: "with a damping of 1 the ranks need not converge. Give iterations.",
  });

interface Ranked {
  id: VertexId;
  rank: number;
}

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
  readonly ranks: Float64Array;
  iterations: number;
  /** How far this rank's vertices moved in the last iteration, in all. */
  change: number;
}

/** The ranks have converged once an iteration moves them by less than this in all. They sum to 1. */
const tolerance = 1e-9;
const topCount = 10;
const costNs = { edge: 1, vertex: 10 };

async function firstState(peer: GraphPeer): Promise<State> {
  const graph = await buildGraph(peer);
  const { vertices, offsets } = graph;
  const { slots, sources } = layOut(graph);
  discard(graph.targets, graph.slots.numbers);
  const watched = await watch(peer, slots, vertices.firsts);
  discard(slots.numbers);
  const ranks = new Float64Array(idCount(vertices.ids)).fill(1 / vertexCount(vertices));
  return { vertices, offsets, sources, starts: slots.starts, watched, ranks, iterations: 0, change: Infinity };
}

/** Divides each rank among the vertex's edges, and returns the total of those that have none. */
function divide({ ranks, offsets }: State, shares: Float64Array): number {
  let dangling = 0;
  for (let vertex = 0; vertex < ranks.length; vertex++) {
    const degree = offsets[vertex + 1]! - offsets[vertex]!;
    shares[vertex] = ranks[vertex]! / degree;
    // Without a branch, which would be as good as random.
    dangling += ranks[vertex]! * +(degree === 0);
  }
  return dangling;
}

/** Returns how far the ranks moved. */
function update(ranks: Float64Array, received: Float64Array, base: number, damping: number): number {
  let change = 0;
  for (let vertex = 0; vertex < ranks.length; vertex++) {
    const rank = base + damping * received[vertex]!;
    change += Math.abs(rank - ranks[vertex]!);
    ranks[vertex] = rank;
  }
  return change;
}

/** A stable sort keeps the smaller id first among equals. */
const highest = (all: Ranked[]): Ranked[] => all.sort((a, b) => b.rank - a.rank).slice(0, topCount);

function ownTop({ ranks, vertices }: State): Ranked[] {
  let top: Ranked[] = [];
  ranks.forEach((rank, vertex) => {
    if (top.length === topCount && rank <= top.at(-1)!.rank) return;
    top = highest([...top, { id: idValue(vertices.ids, vertex, vertices.isNumeric), rank }]);
  });
  return top;
}

async function run(peer: GraphPeer<z.infer<typeof params>>): Promise<Result> {
  const { damping, iterations } = peer.params;
  const state = (peer.restored as State | undefined) ?? (await firstState(peer));
  const { vertices, sources, starts, watched, ranks } = state;
  const count = vertexCount(vertices);
  const schedule = new CheckpointSchedule(vertices);
  const shares = new Float64Array(ranks.length);

  while (state.iterations !== iterations) {
    const dangling = divide(state, shares);
    const sumsByOwner = cut(sumGroups(sources, shares), starts);
    const parcels = await peer.allToAll(sumsByOwner.map((sums) => ({ sums, dangling, change: state.change })));
    const change = sumOf(parcels, (parcel) => parcel.change);
    if (peer.rank === 0 && state.iterations > 0) peer.metric("change", change);
    if (iterations === undefined && change < tolerance) break;
    const sums = parcels.map((parcel) => parcel.sums);
    const base = (1 - damping + damping * sumOf(parcels, (parcel) => parcel.dangling)) / count;
    state.change = update(ranks, scatterAdd(watched, sums, ranks.length), base, damping);
    discard(sums);
    state.iterations++;
    if (schedule.isDue(costNs.edge * vertices.storedEdgeCount + costNs.vertex * count)) await peer.checkpoint(state);
  }

  const ends = (await peer.gather(0, { top: ownTop(state), change: state.change })) ?? [];
  saveValues(peer, vertices.ids, (vertex) => String(ranks[vertex]));
  return {
    ...sizeOf(vertices),
    iterations: state.iterations,
    converged: sumOf(ends, (end) => end.change) < tolerance,
    top: highest(ends.flatMap((end) => end.top)),
  };
}

export const builtin: Builtin = {
  job: asJob(peers({ params, load: loader(asDirected), run })),
  check: checker(asDirected),
  summarize: ({ top, ...figures }: Result) =>
    `${textTable([["vertex", "rank"], ...top.map(({ id, rank }) => [String(id), rank])])}\n\n${figureTable(figures)}`,
};
