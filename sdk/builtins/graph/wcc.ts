import { ownNumbers, sizeOf, type GraphPeer } from "../../graph/graph.js";
import { peers } from "../../index.js";
import { asJob } from "../../job.js";
import type { Builtin } from "../builtin.js";
import { figureTable } from "../text-table.js";
import { bothWays, checker, graphParams, loader } from "./graph-job.js";
import { relax } from "./relax.js";
import { saveLabels } from "./save-labels.js";

type Result = Record<"vertices" | "edges" | "components" | "largest", number>;

async function run(peer: GraphPeer): Promise<Result> {
  const { graph, values } = await relax(peer, 0, ({ vertices }) => {
    const numbers = ownNumbers(vertices, peer.rank);
    return { numbers, values: new Float64Array(numbers) };
  });
  const { groups, largest } = await saveLabels(peer, graph.vertices, new Uint32Array(values));
  return { ...sizeOf(graph.vertices), components: groups, largest };
}

export const builtin: Builtin = {
  job: asJob(peers({ params: graphParams, load: loader(bothWays), run })),
  check: checker(bothWays),
  summarize: (result: Result) => figureTable(result),
};
