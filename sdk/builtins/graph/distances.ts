import * as z from "zod";
import { LockstepError } from "../../errors.js";
import { sumOf } from "../../graph/arrays.js";
import { sizeOf, type Graph, type GraphPeer } from "../../graph/graph.js";
import { countUpTo, findId, isInteger, oneId } from "../../graph/ids.js";
import { saveValues } from "../../graph/save-values.js";
import { peers } from "../../index.js";
import { quote } from "../../input/fault.js";
import { asJob } from "../../job.js";
import type { Builtin } from "../builtin.js";
import { figureTable } from "../text-table.js";
import { asDirected, checker, graphParams, loader, type Reading } from "./graph-job.js";
import { relax, type Offers } from "./relax.js";

const params = graphParams.extend({
  source: z.union([z.string(), z.int()], "give a vertex's id, in quotes unless it is an integer below 2^53"),
});

interface Result {
  vertices: number;
  edges: number;
  reached: number;
  maxDistance: number;
}

function seedAt(source: string, rank: number, { vertices }: Graph): Offers {
  const { splitters, ids, isNumeric, firsts } = vertices;
  const id = oneId(source);
  const canBeId = !isNumeric || isInteger(id, 0);
  const owner = canBeId ? countUpTo(splitters, id, 0, isNumeric) : 0;
  if (owner !== rank) return { numbers: new Uint32Array(0), values: new Float64Array(0) };
  const vertex = canBeId ? findId(ids, id, 0, isNumeric) : -1;
  if (vertex < 0) throw new LockstepError("invalid", `The source ${quote(source)} is not a vertex of the graph.`);
  return { numbers: Uint32Array.of(firsts[rank]! + vertex), values: Float64Array.of(0) };
}

function distances(reading: Reading): Builtin {
  async function run(peer: GraphPeer<z.infer<typeof params>>): Promise<Result> {
    const { graph, values } = await relax(peer, 1, (graph) => seedAt(String(peer.params.source), peer.rank, graph));
    const finite = values.filter((value) => value < Infinity);
    const own = { reached: finite.length, maxDistance: finite.reduce((a, b) => Math.max(a, b), 0) };
    const all = (await peer.gather(0, own)) ?? [];
    if (peer.rank === 0 && reading.isWeighted && graph.weights === undefined) {
      peer.log.warn("The input has no column of weights, so each edge counts as 1.");
    }
    saveValues(peer, graph.vertices.ids, (vertex) => String(values[vertex]));
    return {
      ...sizeOf(graph.vertices),
      reached: sumOf(all, (part) => part.reached),
      maxDistance: Math.max(...all.map((part) => part.maxDistance)),
    };
  }
  return {
    job: asJob(peers({ params, load: loader(reading), run })),
    check: checker(reading),
    summarize: ({ maxDistance, ...figures }: Result) => figureTable({ ...figures, "greatest distance": maxDistance }),
  };
}

export const bfs = distances(asDirected);
export const sssp = distances({ ...asDirected, isWeighted: true });
