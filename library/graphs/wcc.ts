// Weakly connected components. Each vertex is labelled with the least vertex that reaches it over edges of length 0.
import type { GraphPeer } from "../../engine/graph/edges.js";
import { graphSize, ownNumbers } from "../../engine/graph/graph.js";
import { figureTable } from "../builtin.js";
import { graphBuiltin, graphParams, saveLabels } from "./graph-job.js";
import { relax } from "./shortest-paths.js";

type Result = Record<"vertices" | "edges" | "components" | "largest", number>;

async function run(peer: GraphPeer): Promise<Result> {
  const { graph, values } = await relax(peer, 0, ({ vertices }) => {
    const numbers = ownNumbers(vertices, peer.rank);
    return { numbers, values: new Float64Array(numbers) };
  });
  const { count, max } = await saveLabels(peer, graph.vertices, new Uint32Array(values));
  return { ...graphSize(graph.vertices), components: count, largest: max };
}

export const builtin = graphBuiltin(graphParams, { storage: "both" }, run, figureTable);
