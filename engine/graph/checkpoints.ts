// The checkpoints of graph jobs. The ranges of ids grow with the ranks and are the same on all, so they are stored once,
// as the checkpoint's common part. A checkpoint without one is of version 1, in which each rank has its own ranges, and a
// run for every rank in its slots and its watched vertices.
import { concat } from "../../base/concat.js";
import type { Runs } from "../peers/columns.js";
import { checkpointKey, internalsOf, restoredCommonKey } from "../peers/internals.js";
import { countsToOffsets, pick } from "./arrays.js";
import type { GraphPeer } from "./edges.js";
import type { Graph, Vertices } from "./graph.js";
import { columnOf } from "./runs.js";

/** A rank's state. It holds the vertices, by themselves or in a graph. */
type GraphState = { readonly vertices: Vertices } | { readonly graph: Graph };

const verticesOf = (state: GraphState): Vertices => ("graph" in state ? state.graph : state).vertices;

const withVertices = (state: GraphState, vertices: Partial<Vertices>): unknown =>
  "graph" in state ? { ...state, graph: { ...state.graph, vertices } } : { ...state, vertices };

/** One superstep. */
export function checkpointGraph(peer: GraphPeer, state: GraphState): Promise<void> {
  const { ids, ...common } = verticesOf(state);
  return internalsOf(peer)[checkpointKey](withVertices(state, { ids }), common);
}

/** The state from which this run starts, or undefined in a run from the beginning. */
export function restoredGraph<State extends GraphState>(peer: GraphPeer): State | undefined {
  const state = peer.restored as State | undefined;
  if (state === undefined) return undefined;
  const common = internalsOf(peer)[restoredCommonKey] as Omit<Vertices, "ids"> | undefined;
  return (common ? withVertices(state, { ...common, ...verticesOf(state) }) : upgraded(state)) as State;
}

/** The fields that version 1 has in another form. They may be those of a state, its graph or its slots. */
interface VersionOne {
  readonly graph?: VersionOne;
  readonly slots?: VersionOne;
  /** Where the slots of each rank's vertices start. */
  readonly starts?: Uint32Array;
  readonly watched?: Uint32Array[];
}

function withoutEmptyRuns(starts: Uint32Array): Runs {
  const ranks = Uint32Array.from(starts.keys()).filter((rank) => starts[rank]! < (starts[rank + 1] ?? 0));
  return { ranks, starts: concat([pick(starts, ranks), starts.subarray(-1)]) };
}

function upgraded(old: object): object {
  const { graph, slots, starts, watched, ...same } = old as VersionOne;
  const watchers = watched && countsToOffsets(Uint32Array.from([0, ...watched.map(({ length }) => length)]));
  return {
    ...same,
    ...(graph && { graph: upgraded(graph) }),
    ...(slots && { slots: upgraded(slots) }),
    ...(starts && { owners: withoutEmptyRuns(starts) }),
    ...(watchers && { watched: columnOf(withoutEmptyRuns(watchers), concat(watched)) }),
  };
}
