import * as z from "zod";
import { cut, sumOf } from "../../graph/arrays.js";
import { CheckpointSchedule } from "../../graph/checkpoint-schedule.js";
import { discard } from "../../graph/discard.js";
import { buildGraph, sizeOf, vertexCount, type GraphPeer, type Vertices } from "../../graph/graph.js";
import { idCount } from "../../graph/ids.js";
import { saveValues } from "../../graph/save-values.js";
import { watch, type Watched } from "../../graph/slots.js";
import { peers } from "../../index.js";
import { asJob } from "../../job.js";
import { advanceRanks, emptyRanking, type Ranking } from "../../kernels/ranks.js";
import { scatterAdd, sumGroups, type Groups } from "../../kernels/sparse.js";
import type { Builtin } from "../builtin.js";
import { figureTable, textTable } from "../text-table.js";
import { asDirected, checker, graphParams, loader } from "./graph-job.js";
import { layOut } from "./rank-layout.js";
import { highest, ownTop, type Ranked } from "./top-ranks.js";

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
  /** How many gave `ranks`; -1 before there are any. */
  iterations: number;
  /** How far the last of them moved all vertices. */
  change: number;
  /** Of all vertices, on rank 0. */
  top: Ranked[];
  /** The iteration after. */
  next: Ranking;
}

/** The ranks have converged once an iteration moves them by less than this in all. They sum to 1. */
const tolerance = 1e-9;
const costNs = { edge: 1, vertex: 10 };

async function firstState(peer: GraphPeer): Promise<State> {
  const graph = await buildGraph(peer);
  const { vertices, offsets } = graph;
  const { slots, sources } = layOut(graph);
  discard(graph.targets, graph.slots.numbers);
  const watched = await watch(peer, slots, vertices.firsts);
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
    const parcels = await peer.allToAll(
      cut(sumGroups(sources, shares), starts).map((sums, rank) => ({
        sums,
        change,
        dangling,
        top: rank === 0 ? top : [],
      })),
    );
    state.change = sumOf(parcels, (parcel) => parcel.change);
    state.top = highest(parcels.flatMap((parcel) => parcel.top));
    if (peer.rank === 0 && state.iterations > 0) peer.metric("change", state.change);
    if (isDone()) break;
    const sums = parcels.map((parcel) => parcel.sums);
    const base = (1 - damping + damping * sumOf(parcels, (parcel) => parcel.dangling)) / count;
    state.next.ranks.set(scatterAdd(watched, sums, ranks.length));
    advanceRanks(ranks, state.next, offsets, base, damping);
    discard(sums);
    const workNs = costNs.edge * vertices.storedEdgeCount + costNs.vertex * count;
    if (schedule.isDue(workNs) && !peer.isLast) await peer.checkpoint(state);
  }

  if (peer.rank === 0 && !isDone()) {
    peer.log.warn(`PageRank stopped at --max-supersteps after ${state.iterations} iterations. Raise the limit.`);
  }
  saveValues(peer, vertices.ids, (vertex) => String(state.ranks[vertex]));
  return { ...sizeOf(vertices), iterations: state.iterations, converged: state.change < tolerance, top: state.top };
}

export const builtin: Builtin = {
  job: asJob(peers({ params, load: loader(asDirected), run })),
  check: checker(asDirected),
  summarize: ({ top, ...figures }: Result) =>
    `${textTable([["vertex", "rank"], ...top.map(({ id, rank }) => [String(id), rank])])}\n\n${figureTable(figures)}`,
};
