// Community detection by label propagation: vertices take the commonest label among their neighbours.
//
// In a synchronous iteration, which is the one that Graphalytics defines, all vertices do so at once. Two neighbours
// can then swap labels for ever. So without a count of iterations, a graph that has not settled after a few of those
// goes on with semi-synchronous ones, in which vertices take turns where they must.
import * as z from "zod";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { checkpointGraph, restoredGraph } from "../../engine/graph/checkpoints.js";
import type { GraphPeer } from "../../engine/graph/edges.js";
import { buildGraph, graphSize, ownNumbers, type Graph } from "../../engine/graph/graph.js";
import { forWatchers, watchSlots, type Watched } from "../../engine/graph/slots.js";
import { isEndingEarly } from "../../engine/interceptors/support.js";
import { sparseAllToAll } from "../../engine/peers/internals.js";
import { scramble } from "../../engine/runtime/random.js";
import { discard } from "../../engine/values/buffers.js";
import { figureTable } from "../builtin.js";
import { graphBuiltin, graphParams, saveLabels } from "./graph-job.js";

const params = graphParams.extend({ iterations: z.int().min(0).optional() });

type Result = Record<"vertices" | "edges" | "iterations" | "communities" | "largest", number> & { settled: boolean };

/** Checkpoints hold it, so its field names are a stored format. */
interface State {
  readonly graph: Graph;
  readonly watched: Watched;
  /** By vertex, the number of the vertex whose id is its label. */
  readonly labels: Uint32Array;
  iterations: number;
  /** True if the last synchronous iteration changed none of this rank's labels. */
  isSettled: boolean;
}

const edgeNs = 20;
/** How many iterations are synchronous, if the job gives no count. */
const synchronousIterations = 10;

async function firstState(peer: GraphPeer): Promise<State> {
  const graph = await buildGraph(peer);
  const watched = await watchSlots(peer, graph.slots, graph.vertices.firsts);
  return { graph, watched, labels: ownNumbers(graph.vertices, peer.rank), iterations: 0, isSettled: false };
}

/** The smallest of the commonest values among the ascending `sorted`, or `own` if none is there over `toBeat` times. */
function mode(sorted: Uint32Array, own: number, toBeat: number): number {
  let best = own;
  let bestCount = toBeat;
  for (let start = 0, end = 1; end <= sorted.length; end++) {
    if (end < sorted.length && sorted[end] === sorted[start]) continue;
    if (end - start > bestCount) {
      best = sorted[start]!;
      bestCount = end - start;
    }
    start = end;
  }
  return best;
}

/**
 * Gives each vertex its neighbours' commonest label, and returns true if none changed. A tie goes to the smallest
 * label, unless `keepsOwn` is set and the vertex's own is in it.
 */
function relabel(
  { offsets, targets }: Graph,
  labelBySlot: Uint32Array,
  labels: Uint32Array,
  keepsOwn: boolean,
): boolean {
  let isSettled = true;
  let seen = new Uint32Array(0);
  for (let vertex = 0; vertex < labels.length; vertex++) {
    const own = labels[vertex]!;
    const first = offsets[vertex]!;
    const degree = offsets[vertex + 1]! - first;
    if (degree > seen.length) seen = new Uint32Array(2 * degree);
    let ownCount = 0;
    for (let at = 0; at < degree; at++) {
      const label = labelBySlot[targets[first + at]!]!;
      seen[at] = label;
      ownCount += Number(label === own);
    }
    if (degree === 0 || 2 * ownCount > degree) continue;
    const label = mode(seen.subarray(0, degree).sort(), own, keepsOwn ? ownCount : 0);
    isSettled &&= label === own;
    labels[vertex] = label;
  }
  return isSettled;
}

const areAll = (flags: boolean[]): boolean => flags.every(Boolean);

/** Gives the label of each slot, or undefined if all ranks say that they have settled. One superstep. */
async function exchangeLabels(
  peer: GraphPeer,
  watched: Watched,
  labels: Uint32Array,
  isSettled: boolean,
): Promise<Uint32Array | undefined> {
  const outgoing = forWatchers(watched, labels);
  const arrival = sparseAllToAll(peer, { columns: { labels: outgoing }, note: isSettled, summarize: areAll });
  discard(outgoing.values);
  const { columns, summary: haveSettled } = await arrival;
  return haveSettled ? undefined : columns.labels.values;
}

/** A synchronous iteration. It returns false, and does nothing, if the one before it changed no label. */
async function iterateAtOnce(peer: GraphPeer, state: State): Promise<boolean> {
  const labelBySlot = await exchangeLabels(peer, state.watched, state.labels, state.isSettled);
  if (labelBySlot === undefined) return false;
  state.isSettled = relabel(state.graph, labelBySlot, state.labels, false);
  discard(labelBySlot);
  return true;
}

/**
 * A vertex's priority in one iteration. Each step of this hash can be undone, so no two vertices have the same. With
 * the numbers themselves as priorities, the vertices of a path would wait for each other one by one.
 */
const priorityOf = (number: number, iteration: number): number => scramble(number ^ Math.imul(iteration, 0x9e3779b1));

/**
 * A semi-synchronous iteration, in two supersteps. It returns false, and does nothing, if the labels have settled.
 *
 * A vertex wants a label only if more of its edges lead to that one than to its own. Two neighbours conflict if one
 * wants the label that the other wants to leave, and then the one of lower priority waits. Without such conflicts,
 * changes made together put at least as many edges inside communities as the sum of what each would alone, which is at
 * least one. The vertex of the highest priority never waits. So each iteration adds to the edges inside communities,
 * and there are at most as many iterations as edges. Nothing here depends on which rank owns a vertex.
 */
async function iterateInTurns(peer: GraphPeer, state: State): Promise<boolean> {
  const { graph, watched, labels, iterations } = state;
  const labelBySlot = await exchangeLabels(peer, watched, labels, state.isSettled);
  if (labelBySlot === undefined) return false;
  const wanted = labels.slice();
  const isSettled = relabel(graph, labelBySlot, wanted, true);
  const wantedBySlot = await exchangeLabels(peer, watched, wanted, isSettled);
  if (wantedBySlot === undefined) return false;

  const { offsets, targets, slots, vertices } = graph;
  for (let vertex = 0; vertex < labels.length; vertex++) {
    if (wanted[vertex] === labels[vertex]) continue;
    const priority = priorityOf(vertices.firsts[peer.rank]! + vertex, iterations);
    let waits = false;
    for (let edge = offsets[vertex]!; edge < offsets[vertex + 1]! && !waits; edge++) {
      const slot = targets[edge]!;
      if (wantedBySlot[slot] === labelBySlot[slot]) continue;
      const conflicts = wanted[vertex] === labelBySlot[slot] || wantedBySlot[slot] === labels[vertex];
      waits = conflicts && priorityOf(slots.numbers[slot]!, iterations) > priority;
    }
    if (!waits) labels[vertex] = wanted[vertex]!;
  }
  discard(labelBySlot, wanted, wantedBySlot);
  return true;
}

async function run(peer: GraphPeer<z.infer<typeof params>>): Promise<Result> {
  const state = restoredGraph<State>(peer) ?? (await firstState(peer));
  const { graph, labels } = state;
  const count = peer.params.iterations;
  const schedule = new CheckpointSchedule(graph.vertices);
  let settled = false;
  while (state.iterations !== count && !isEndingEarly(peer)) {
    const iterate = state.iterations < (count ?? synchronousIterations) ? iterateAtOnce : iterateInTurns;
    settled = !(await iterate(peer, state));
    if (settled) break;
    state.iterations++;
    if (schedule.isDue(edgeNs * graph.vertices.storedEdgeCount)) await checkpointGraph(peer, state);
  }
  if (state.iterations === count) {
    settled = (await sparseAllToAll(peer, { note: state.isSettled, summarize: areAll })).summary;
  }
  const { count: communities, max } = await saveLabels(peer, graph.vertices, labels);
  return { ...graphSize(graph.vertices), iterations: state.iterations, settled, communities, largest: max };
}

export const builtin = graphBuiltin(params, { storage: "both" }, run, figureTable);
