// PageRank by power iteration, one superstep an iteration. Each rank sums the shares along its edges by target, and
// sends one sum for each target to its owner.
import * as z from "zod";
import { LockstepError } from "../../base/errors.js";
import { quote } from "../../base/wording.js";
import { sumOf } from "../../engine/graph/arrays.js";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { checkpointGraph, restoredGraph } from "../../engine/graph/checkpoints.js";
import type { GraphPeer } from "../../engine/graph/edges.js";
import { buildGraph, graphSize, saveValues, vertexCount, type Vertices } from "../../engine/graph/graph.js";
import { idCount, idValue, type VertexId } from "../../engine/graph/ids.js";
import { columnOf } from "../../engine/graph/runs.js";
import { watchSlots, type Watched } from "../../engine/graph/slots.js";
import { isEndingEarly } from "../../engine/interceptors/support.js";
import {
  advanceRanks,
  emptyRanking,
  peakSpan,
  scatterAdd,
  sumGroups,
  type Groups,
  type Ranking,
} from "../../engine/kernels/sparse.js";
import type { Runs } from "../../engine/peers/columns.js";
import { sparseAllToAll } from "../../engine/peers/internals.js";
import { discard } from "../../engine/values/buffers.js";
import { figureTable, textTable } from "../builtin.js";
import { graphBuiltin, graphParams } from "./graph-job.js";
import { findNamedVertex, vertexParam } from "./named-vertices.js";
import { normalizeWeights, sortByTarget, sumWeighted } from "./pagerank-edges.js";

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

/**
 * On the command line, a list may be its ids with commas between them. A JSON list or object that the schema has refused
 * is offered again as its text, and must not then pass for ids.
 */
function parseSeeds(text: string): unknown {
  try {
    if (/^\s*[[{]/.test(text)) return JSON.parse(text);
  } catch {
    // An id may start with a bracket.
  }
  return text
    .split(",")
    .map((id) => id.trim())
    .filter((id) => id !== "");
}

const seedList = z.preprocess(
  (given) => (typeof given === "string" ? parseSeeds(given) : typeof given === "number" ? [given] : given),
  z.array(vertexParam, "give a list of ids").min(1, "give at least one id, or leave the parameter out"),
);

const params = graphParams
  .extend({
    damping: z.number().min(0).max(1).default(0.85),
    iterations: z.int().min(0).optional(),
    weighted: z.boolean().default(false),
    seeds: seedList.optional(),
  })
  .refine(({ weighted, weight }) => !weighted || weight !== false, {
    error: "weighted=true needs the weights that weight=false leaves out. Give one of the two.",
  })
  .refine(({ damping, iterations }) => damping < 1 || iterations !== undefined, {
    error: "with a damping of 1 the ranks need not converge. Give iterations.",
  });

type Params = z.infer<typeof params>;

interface Result {
  vertices: number;
  edges: number;
  iterations: number;
  converged: boolean;
  top: Ranked[];
  weighted: boolean;
}

/** Checkpoints hold it, so its field names are a stored format. */
interface State {
  readonly vertices: Vertices;
  /** They give each vertex's number of edges. With weights, they only tell which vertices are dangling. */
  readonly offsets: Uint32Array;
  /** By slot, the sources of its edges. */
  readonly sources: Groups;
  /** For each of those edges, its part of the total weight of its source. */
  readonly weights?: Float64Array;
  /** The seeds among this rank's vertices, if the job has seeds. */
  readonly seeds?: Uint32Array;
  /** Divides the slots among the owners of their vertices. */
  readonly owners: Runs;
  readonly watched: Watched;
  ranks: Float64Array;
  /** How many iterations led to `ranks`, or -1 before there are any ranks. */
  iterations: number;
  /** The total change of all vertices in the last iteration. */
  change: number;
  converged?: boolean;
  /** The highest ranks of the whole graph. Only rank 0 has them. */
  top: Ranked[];
  /** This rank's result of the next iteration. */
  next: Ranking;
}

/** How far a converged rank may be from its limit. */
const tolerance = 1e-9;
const costNs = { edge: 1, vertex: 10 };

/**
 * `change` is how far an iteration has moved the ranks in all, and `before` how far the one before it did. Each moves
 * them at most `damping` times as far as the last, which bounds the way that is left. The ranks always sum to 1, so no
 * vertex has more than half of that way. A change that no longer falls is rounding, which no iteration removes.
 */
function hasConverged(change: number, before: number, damping: number): boolean {
  if (change >= tolerance) return false;
  return damping === 1 || (change * damping) / (1 - damping) / 2 < tolerance || change >= before;
}

function ownSeeds(vertices: Vertices, rank: number, names: NonNullable<Params["seeds"]>): Uint32Array {
  const seeds = new Set<number>();
  for (const name of names) {
    const vertex = findNamedVertex(vertices, rank, "seed", name);
    if (vertex === undefined) continue;
    if (seeds.has(vertex)) throw new LockstepError("invalid", `The seed ${quote(String(name))} is given twice.`);
    seeds.add(vertex);
  }
  return Uint32Array.from(seeds);
}

/**
 * Turns what each vertex received, which `state.next.ranks` holds, into the next ranks. `restarting` is the total rank
 * that follows no edge. It is divided evenly among the seeds, or among all vertices if the job has no seeds.
 */
function advance(state: State, params: Params, restarting: number, damping: number): void {
  const { vertices, offsets, seeds, ranks, next } = state;
  if (seeds === undefined) return advanceRanks(ranks, next, offsets, restarting / vertexCount(vertices), damping);
  const received = next.ranks;
  for (let vertex = 0; vertex < received.length; vertex++) received[vertex]! *= damping;
  for (const seed of seeds) received[seed]! += restarting / params.seeds!.length;
  advanceRanks(ranks, next, offsets, 0, 1);
}

async function firstState(peer: GraphPeer<Params>): Promise<State> {
  const graph = await buildGraph(peer);
  const { vertices } = graph;
  const seeds = peer.params.seeds && ownSeeds(vertices, peer.rank, peer.params.seeds);
  const offsets = graph.weights ? normalizeWeights(graph, graph.weights) : graph.offsets;
  const { slots, sources, weights } = sortByTarget(graph);
  discard(graph.targets, graph.weights, graph.slots.numbers);
  const watched = await watchSlots(peer, slots, vertices.firsts);
  discard(slots.numbers);
  const ranks = new Float64Array(idCount(vertices.ids));
  const next = emptyRanking(ranks.length);
  const progress = { ranks, iterations: -1, change: Infinity, top: [], next };
  const state = { vertices, offsets, sources, weights, seeds, owners: slots.owners, watched, ...progress };
  advance(state, peer.params, 1, 0);
  return state;
}

type Totals = Pick<Ranking, "change" | "dangling">;

const addTotals = (all: Totals[]): Totals => ({
  change: sumOf(all, ({ change }) => change),
  dangling: sumOf(all, ({ dangling }) => dangling),
});

async function run(peer: GraphPeer<Params>): Promise<Result> {
  const { damping, iterations, weighted } = peer.params;
  const state = restoredGraph<State>(peer) ?? (await firstState(peer));
  const { vertices, sources, weights, owners, watched } = state;
  const count = vertexCount(vertices);
  const schedule = new CheckpointSchedule(vertices);
  const isDone = (): boolean => (iterations === undefined ? state.converged === true : state.iterations === iterations);

  // Any superstep may turn out to be the last, so each exchange also carries the summary of the ranks that it spreads.
  while (!peer.isLast || state.iterations < 0) {
    const { ranks, shares, change, dangling } = state.next;
    const top = ownTop(state.next, vertices);
    state.next = { ...state.next, ranks: state.ranks };
    state.ranks = ranks;
    state.iterations++;
    const sumsBySlot = weights ? sumWeighted(sources, weights, ranks) : sumGroups(sources, shares);
    const arrival = sparseAllToAll(peer, {
      columns: { sums: columnOf(owners, sumsBySlot) },
      messages: [[0, top]],
      note: { change, dangling },
      summarize: addTotals,
    });
    if (weights) discard(sumsBySlot);
    const { columns, messages: tops, summary: totals } = await arrival;
    state.converged = hasConverged(totals.change, state.change, damping);
    state.change = totals.change;
    state.top = highest(tops.flatMap(({ value }) => value));
    if (peer.rank === 0 && state.iterations > 0) peer.metric("change", state.change);
    if (isDone()) break;
    state.next.ranks.set(scatterAdd([watched.values], [columns.sums.values], ranks.length));
    advance(state, peer.params, 1 - damping + damping * totals.dangling, damping);
    discard(columns);
    const workNs = costNs.edge * vertices.storedEdgeCount + costNs.vertex * count;
    if (schedule.isDue(workNs) && !peer.isLast) await checkpointGraph(peer, state);
  }

  if (peer.rank === 0 && !isDone()) {
    peer.log.warn(
      isEndingEarly(peer)
        ? `PageRank was ended early, after ${state.iterations} iterations.`
        : `PageRank stopped at --max-supersteps after ${state.iterations} iterations. Raise the limit.`,
    );
  }
  saveValues(peer, vertices, (vertex) => state.ranks[vertex]);
  return {
    ...graphSize(vertices),
    iterations: state.iterations,
    converged: state.converged === true,
    top: state.top,
    weighted,
  };
}

export const builtin = graphBuiltin(
  params,
  { storage: "one", weights: ({ weighted }) => (weighted ? "required" : "unused") },
  run,
  ({ top, ...figures }) => {
    const table = textTable([["vertex", "rank"], ...top.map(({ id, rank }) => [String(id), rank])]);
    return `${table}\n\n${figureTable(figures)}`;
  },
);
