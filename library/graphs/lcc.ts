// The local clustering coefficient of each vertex, found by counting triangles. Each edge is kept only at its end of
// lower degree, and each vertex's remaining neighbours are sent to the ranks that own one of them.
import { lowerBound } from "../../base/lower-bound.js";
import { pick, sumOf } from "../../engine/graph/arrays.js";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { checkpointGraph, restoredGraph } from "../../engine/graph/checkpoints.js";
import {
  BACKWARD,
  FORWARD,
  pickRows,
  rowColumns,
  rowsIn,
  type Adjacency,
  type GraphPeer,
  type RowColumns,
} from "../../engine/graph/edges.js";
import { buildGraph, graphSize, saveValues, vertexCount, type Graph, type Vertices } from "../../engine/graph/graph.js";
import { columnOf, groupByRank } from "../../engine/graph/runs.js";
import { fetchValues, sumAtOwners, watchSlots, type Slots, type Watched } from "../../engine/graph/slots.js";
import type { Column } from "../../engine/peers/columns.js";
import { sparseAllToAll } from "../../engine/peers/internals.js";
import { figureTable } from "../builtin.js";
import { graphBuiltin, graphParams } from "./graph-job.js";

/** Rows of distinct neighbours, ascending. A neighbour's direction has both bits if edges lead both ways. */
interface Neighbours extends Adjacency {
  readonly directions: Uint8Array;
}

/** The neighbours of some vertices, sent to a rank that owns at least one in each row. Vertices are given by number. */
interface NeighbourLists {
  readonly sources: Uint32Array;
  readonly rows: Neighbours;
}

const edgesBetween = (direction: number): number => (direction === (FORWARD | BACKWARD) ? 2 : 1);

/** The neighbours that `keeps` accepts. */
function filtered(all: Neighbours, keeps: (vertex: number, edge: number) => boolean): Neighbours {
  const offsets = new Uint32Array(all.offsets.length);
  const kept = new Uint32Array(all.targets.length);
  let count = 0;
  for (let vertex = 0; vertex + 1 < offsets.length; vertex++) {
    for (let edge = all.offsets[vertex]!; edge < all.offsets[vertex + 1]!; edge++)
      if (keeps(vertex, edge)) kept[count++] = edge;
    offsets[vertex + 1] = count;
  }
  const edges = kept.subarray(0, count);
  return { offsets, targets: pick(all.targets, edges), weights: undefined, directions: pick(all.directions, edges) };
}

/** Drops self-loops and repeats. It reorders the graph's targets. `first` is this rank's first number. */
function neighboursOf({ offsets, targets, directions, slots }: Graph, first: number): Neighbours {
  const merged = new Uint8Array(targets.length);
  const bySlot = new Uint8Array(slots.numbers.length);
  for (let vertex = 0; vertex + 1 < offsets.length; vertex++) {
    const start = offsets[vertex]!;
    const end = offsets[vertex + 1]!;
    for (let edge = start; edge < end; edge++) bySlot[targets[edge]!]! |= directions?.[edge] ?? FORWARD | BACKWARD;
    if (end - start > 1) targets.subarray(start, end).sort();
    for (let edge = start; edge < end; edge++) {
      merged[edge] = bySlot[targets[edge]!]!;
      bySlot[targets[edge]!] = 0;
    }
  }
  const all = { offsets, targets, weights: undefined, directions: merged };
  return filtered(all, (vertex, edge) => merged[edge] !== 0 && slots.numbers[targets[edge]!] !== first + vertex);
}

/**
 * Keeps each pair of neighbours only at the one with fewer neighbours. No row is then longer than the square root of
 * twice the edges, and each triangle is found once.
 */
function orientByDegree(all: Neighbours, numbers: Uint32Array, degreeBySlot: Uint32Array, first: number): Neighbours {
  return filtered(all, (vertex, edge) => {
    const slot = all.targets[edge]!;
    const degreeGap = degreeBySlot[slot]! - (all.offsets[vertex + 1]! - all.offsets[vertex]!);
    return degreeGap > 0 || (degreeGap === 0 && numbers[slot]! > first + vertex);
  });
}

/**
 * Collects the lists for each rank, from vertex `from` on, until they hold about `budget` neighbours. `next` is the
 * vertex to go on from.
 */
function neighbourListsFrom(
  up: Neighbours,
  { numbers, owners }: Slots,
  first: number,
  from: number,
  budget: number,
): { lists: RowColumns & { sources: Column<Uint32Array> }; next: number } {
  const { offsets, targets } = up;
  const { ranks, starts } = owners;
  const sources: number[] = [];
  const receivers: number[] = [];
  let next = from;
  for (let left = budget; left > 0 && next + 1 < offsets.length; next++) {
    const start = offsets[next]!;
    const end = offsets[next + 1]!;
    for (let edge = start, run = -1; end - start > 1 && edge < end; edge++) {
      if (targets[edge]! < starts[run + 1]!) continue;
      run = lowerBound(starts, targets[edge]! + 1) - 1;
      sources.push(next);
      receivers.push(ranks[run]!);
      left -= end - start;
    }
  }
  const runs = groupByRank(new Uint32Array(receivers));
  const vertices = pick(new Uint32Array(sources), runs.order);
  const rows = pickRows(up, vertices);
  const lists = {
    ...rowColumns(runs, { ...rows, targets: pick(numbers, rows.targets) }),
    sources: columnOf(
      runs,
      vertices.map((vertex) => first + vertex),
    ),
  };
  return { lists, next };
}

/**
 * For each vertex, the edges found so far between its neighbours. A vertex's count is the sum of its entry in its
 * owner's `byVertex` and its entries in the `bySlot` of all ranks.
 */
interface LinkCounts {
  readonly bySlot: Float64Array;
  readonly byVertex: Float64Array;
}

/**
 * Finds each triangle of a list's source, a vertex of this rank in that list, and another vertex in it. Each corner
 * counts the edges between the other two. `marks` must have a zero for each slot. It returns the steps taken.
 */
function closeTriangles(
  { sources, rows }: NeighbourLists,
  { offsets, targets, directions }: Neighbours,
  numbers: Uint32Array,
  first: number,
  marks: Uint8Array,
  { bySlot, byVertex }: LinkCounts,
): number {
  let steps = 0;
  sources.forEach((source, row) => {
    const start = rows.offsets[row]!;
    const end = rows.offsets[row + 1]!;
    const sourceSlot = lowerBound(numbers, source);
    const marked: number[] = [];
    for (let at = start, slot = 0; at < end; at++) {
      slot = lowerBound(numbers, rows.targets[at]!, slot);
      if (numbers[slot] !== rows.targets[at]) continue;
      marks[slot] = edgesBetween(rows.directions[at]!);
      marked.push(slot);
    }
    for (let at = start; at < end; at++) {
      const vertex = rows.targets[at]! - first;
      if (vertex < 0 || vertex >= byVertex.length) continue;
      steps += offsets[vertex + 1]! - offsets[vertex]!;
      for (let edge = offsets[vertex]!; edge < offsets[vertex + 1]!; edge++) {
        const third = targets[edge]!;
        if (marks[third] === 0) continue;
        bySlot[sourceSlot]! += edgesBetween(directions[edge]!);
        bySlot[third]! += edgesBetween(rows.directions[at]!);
        byVertex[vertex]! += marks[third]!;
      }
    }
    for (const slot of marked) marks[slot] = 0;
  });
  return steps;
}

type Result = Record<"vertices" | "edges" | "mean", number>;

interface State {
  readonly vertices: Vertices;
  readonly slots: Slots;
  readonly watched: Watched;
  /** By vertex, how many distinct neighbours it has. */
  readonly degrees: Uint32Array;
  /** Each vertex's neighbours of higher degree. */
  readonly up: Neighbours;
  readonly credits: LinkCounts;
  /** The first vertex whose row is yet to be sent. */
  next: number;
}

/**
 * How many neighbours a rank sends in one superstep. A row may go to every rank, so sending all rows at once could take
 * many times the memory of the graph.
 */
const neighboursPerSuperstep = 2 ** 18;
const stepNs = 2;

async function firstState(peer: GraphPeer): Promise<State> {
  const graph = await buildGraph(peer);
  const { vertices, slots } = graph;
  const first = vertices.firsts[peer.rank]!;
  const all = neighboursOf(graph, first);
  const degrees = all.offsets.subarray(1).map((end, vertex) => end - all.offsets[vertex]!);
  const watched = await watchSlots(peer, slots, vertices.firsts);
  const up = orientByDegree(all, slots.numbers, await fetchValues(peer, watched, degrees), first);
  const credits = { bySlot: new Float64Array(slots.numbers.length), byVertex: new Float64Array(degrees.length) };
  return { vertices, slots, watched, degrees, up, credits, next: 0 };
}

async function run(peer: GraphPeer): Promise<Result> {
  const state = restoredGraph<State>(peer) ?? (await firstState(peer));
  const { vertices, slots, watched, degrees, up, credits } = state;
  const first = vertices.firsts[peer.rank]!;
  const marks = new Uint8Array(slots.numbers.length);
  const schedule = new CheckpointSchedule(vertices);
  for (let steps = 0; ;) {
    const { lists, next } = neighbourListsFrom(up, slots, first, state.next, neighboursPerSuperstep);
    const { columns, summary } = await sparseAllToAll(peer, {
      columns: lists,
      note: { isDone: next === degrees.length, steps },
      summarize: (all) => ({ isDone: all.every(({ isDone }) => isDone), steps: sumOf(all, (each) => each.steps) }),
    });
    const arrived = { sources: columns.sources.values, rows: rowsIn(columns) as Neighbours };
    steps = closeTriangles(arrived, up, slots.numbers, first, marks, credits);
    state.next = next;
    if (summary.isDone) break;
    if (!schedule.isDue(stepNs * summary.steps)) continue;
    // A run that is restored from this checkpoint counts its steps from 0, so this one must too.
    steps = 0;
    await checkpointGraph(peer, state);
  }

  const links = await sumAtOwners(peer, slots, watched, credits.bySlot, degrees.length);
  const coefficients = links.map((count, vertex) => {
    const degree = degrees[vertex]!;
    return degree < 2 ? 0 : (count + credits.byVertex[vertex]!) / (degree * (degree - 1));
  });
  const ownTotal = coefficients.reduce((a, b) => a + b, 0);
  const totals = (await peer.gather(0, ownTotal)) ?? [];
  saveValues(peer, vertices, (vertex) => coefficients[vertex]);
  return { ...graphSize(vertices), mean: sumOf(totals, (total) => total) / vertexCount(vertices) };
}

export const builtin = graphBuiltin(
  graphParams,
  { storage: "both-marked", earlyEnd: "never" },
  run,
  ({ mean, ...figures }) => figureTable({ ...figures, "mean coefficient": mean }),
);
