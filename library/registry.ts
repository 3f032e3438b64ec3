// The built-in jobs by name. Each is imported only when it is asked for, so that a container loads just the one it
// runs.
import { LockstepError } from "../base/errors.js";
import type { Builtin } from "./builtin.js";

const modules = new Map<string, () => Promise<{ builtin: Builtin }>>([
  ["logistic-regression", () => import("./models/logistic-regression.js")],
  ["linear-regression", () => import("./models/linear-regression.js")],
  ["k-means", () => import("./models/k-means.js")],
  ["neural-network", () => import("./models/neural-network.js")],
  ["boosted-trees", () => import("./models/boosted-trees.js")],
  ["evaluate", () => import("./models/evaluate.js")],
  ["predict", () => import("./models/predict.js")],
  ["pagerank", () => import("./graphs/pagerank.js")],
  ["bfs", async () => ({ builtin: (await import("./graphs/shortest-paths.js")).bfs })],
  ["sssp", async () => ({ builtin: (await import("./graphs/shortest-paths.js")).sssp })],
  ["wcc", () => import("./graphs/wcc.js")],
  ["cdlp", () => import("./graphs/cdlp.js")],
  ["lcc", () => import("./graphs/lcc.js")],
]);

export const builtinNames: readonly string[] = [...modules.keys()];

export async function loadBuiltin(name: string): Promise<Builtin> {
  const load = modules.get(name);
  if (load) return (await load()).builtin;
  throw new LockstepError("invalid", `There is no built-in job "${name}". There are ${builtinNames.join(", ")}.`);
}
