// Community detection by label propagation: in each iteration, every vertex takes its neighbours' commonest label.
import * as z from "zod";
import { concat, pick } from "../../engine/graph/arrays.js";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { moveAllToAll, type GraphPeer } from "../../engine/graph/edges.js";
import { buildGraph, graphSize, ownNumbers, type Graph } from "../../engine/graph/graph.js";
import { watchSlots, type Watched } from "../../engine/graph/slots.js";
import { discard } from "../../engine/values/buffers.js";
import { figureTable } from "../builtin.js";
import { graphBuiltin, graphParams, saveLabels } from "./graph-job.js";

const params = graphParams.extend({ iterations: z.int().min(0).default(10) });

type Result = Record<"vertices" | "edges" | "iterations" | "communities" | "largest", number>;

interface State {
  readonly graph: Graph;
  readonly watched: Watched;
  /** By vertex, the number of the vertex whose id is its label. */
  readonly labels: Uint32Array;
  iterations: number;
  /** True if the last iteration changed none of this rank's labels. */
  isSettled: boolean;
}

const edgeNs = 20;

async function firstState(peer: GraphPeer): Promise<State> {
  const graph = await buildGraph(peer);
  const watched = await watchSlots(peer, graph.slots, graph.vertices.firsts);
  return { graph, watched, labels: ownNumbers(graph.vertices, peer.rank), iterations: 0, isSettled: false };
}

/** The smallest of the commonest values among the ascending `sorted`. */
function mode(sorted: Uint32Array): number {
  let best = 0;
  let bestCount = 0;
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

/** Gives each vertex its neighbours' commonest label, and returns true if none changed. */
function relabel({ offsets, targets }: Graph, labelBySlot: Uint32Array, labels: Uint32Array): boolean {
  let isSettled = true;
  let seen = new Uint32Array(0);
  for (let vertex = 0; vertex < labels.length; vertex++) {
    const first = offsets[vertex]!;
    const degree = offsets[vertex + 1]! - first;
    if (degree === 0) continue;
    if (degree > seen.length) seen = new Uint32Array(2 * degree);
    for (let at = 0; at < degree; at++) seen[at] = labelBySlot[targets[first + at]!]!;
    const label = mode(seen.subarray(0, degree).sort());
    isSettled &&= label === labels[vertex];
    labels[vertex] = label;
  }
  return isSettled;
}

async function run(peer: GraphPeer<z.infer<typeof params>>): Promise<Result> {
  const state = (peer.restored as State | undefined) ?? (await firstState(peer));
  const { graph, watched, labels } = state;
  const schedule = new CheckpointSchedule(graph.vertices);
  while (state.iterations < peer.params.iterations) {
    const outgoing = watched.map((vertices) => ({ labels: pick(labels, vertices), isSettled: state.isSettled }));
    const received = await moveAllToAll(peer, outgoing);
    if (received.every((part) => part.isSettled)) break;
    const labelBySlot = concat(received.map((part) => part.labels));
    state.isSettled = relabel(graph, labelBySlot, labels);
    discard(received, labelBySlot);
    state.iterations++;
    if (schedule.isDue(edgeNs * graph.vertices.storedEdgeCount)) await peer.checkpoint(state);
  }
  const { count, max } = await saveLabels(peer, graph.vertices, labels);
  return { ...graphSize(graph.vertices), iterations: state.iterations, communities: count, largest: max };
}

export const builtin = graphBuiltin(params, { storage: "both" }, run, figureTable);
