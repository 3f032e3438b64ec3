import { sumOf } from "../../graph/arrays.js";
import { CheckpointSchedule } from "../../graph/checkpoint-schedule.js";
import { buildGraph, sizeOf, vertexCount, type GraphPeer, type Vertices } from "../../graph/graph.js";
import { saveValues } from "../../graph/save-values.js";
import { fetchValues, sumAtOwners, watch, type Slots, type Watched } from "../../graph/slots.js";
import { peers } from "../../index.js";
import { asJob } from "../../job.js";
import type { Builtin } from "../builtin.js";
import { figureTable } from "../text-table.js";
import { checker, graphParams, loader, type Reading } from "./graph-job.js";
import { closeTriangles, fansFrom, neighboursOf, upward, type Credits, type Neighbours } from "./triangles.js";

type Result = Record<"vertices" | "edges" | "mean", number>;

interface State {
  readonly vertices: Vertices;
  readonly slots: Slots;
  readonly watched: Watched;
  /** By vertex, how many distinct neighbours it has. */
  readonly degrees: Uint32Array;
  readonly up: Neighbours;
  readonly credits: Credits;
  /** The first vertex whose row is yet to be sent. */
  next: number;
}

const reading: Reading = { ways: (directed) => (directed ? "both-marked" : "both") };
/** What a rank sends in one superstep. A row may go to every rank, so sending all at once could take many times the graph. */
const neighboursPerSuperstep = 2 ** 18;
const stepNs = 2;

async function firstState(peer: GraphPeer): Promise<State> {
  const graph = await buildGraph(peer);
  const { vertices, slots } = graph;
  const first = vertices.firsts[peer.rank]!;
  const all = neighboursOf(graph, first);
  const degrees = all.offsets.subarray(1).map((end, vertex) => end - all.offsets[vertex]!);
  const watched = await watch(peer, slots, vertices.firsts);
  const up = upward(all, slots.numbers, await fetchValues(peer, watched, degrees), first);
  const credits = { bySlot: new Float64Array(slots.numbers.length), byVertex: new Float64Array(degrees.length) };
  return { vertices, slots, watched, degrees, up, credits, next: 0 };
}

async function run(peer: GraphPeer): Promise<Result> {
  const state = (peer.restored as State | undefined) ?? (await firstState(peer));
  const { vertices, slots, watched, degrees, up, credits } = state;
  const first = vertices.firsts[peer.rank]!;
  const marks = new Uint8Array(slots.numbers.length);
  const schedule = new CheckpointSchedule(vertices);
  for (let steps = 0; ;) {
    const { fans, next } = fansFrom(up, slots, first, state.next, neighboursPerSuperstep);
    const parcels = await peer.allToAll(fans.map((fan) => ({ fan, isDone: next === degrees.length, steps })));
    steps = sumOf(parcels, ({ fan }) => closeTriangles(fan, up, slots.numbers, first, marks, credits));
    state.next = next;
    if (parcels.every((parcel) => parcel.isDone)) break;
    if (!schedule.isDue(stepNs * sumOf(parcels, (parcel) => parcel.steps))) continue;
    // A restored run starts from 0 too.
    steps = 0;
    await peer.checkpoint(state);
  }

  const links = await sumAtOwners(peer, slots, watched, credits.bySlot, degrees.length);
  const coefficients = links.map((count, vertex) => {
    const degree = degrees[vertex]!;
    return degree < 2 ? 0 : (count + credits.byVertex[vertex]!) / (degree * (degree - 1));
  });
  const totals =
    (await peer.gather(
      0,
      coefficients.reduce((a, b) => a + b, 0),
    )) ?? [];
  saveValues(peer, vertices.ids, (vertex) => String(coefficients[vertex]));
  return { ...sizeOf(vertices), mean: sumOf(totals, (total) => total) / vertexCount(vertices) };
}

export const builtin: Builtin = {
  job: asJob(peers({ params: graphParams, load: loader(reading), run })),
  check: checker(reading),
  summarize: ({ mean, ...figures }: Result) => figureTable({ ...figures, "mean coefficient": mean }),
};
