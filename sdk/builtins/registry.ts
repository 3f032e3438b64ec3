// The built-in jobs by name. Each is imported only when it is asked for, so that a container loads just the one it
// runs.
import { LockstepError } from "../errors.js";
import type { Builtin } from "./builtin.js";

const modules = new Map<string, () => Promise<{ builtin: Builtin }>>([
  ["logistic-regression", () => import("./logistic-regression/job.js")],
  ["linear-regression", () => import("./linear-regression/job.js")],
  ["k-means", () => import("./k-means/job.js")],
  ["neural-network", () => import("./neural-network/job.js")],
  ["predict", () => import("./predict/job.js")],
  ["pagerank", () => import("./graph/pagerank.js")],
  ["bfs", async () => ({ builtin: (await import("./graph/shortest-paths.js")).bfs })],
  ["sssp", async () => ({ builtin: (await import("./graph/shortest-paths.js")).sssp })],
  ["wcc", () => import("./graph/wcc.js")],
  ["cdlp", () => import("./graph/cdlp.js")],
  ["lcc", () => import("./graph/lcc.js")],
]);

export const builtinNames: readonly string[] = [...modules.keys()];

export async function loadBuiltin(name: string): Promise<Builtin> {
  const load = modules.get(name);
  if (load) return (await load()).builtin;
  throw new LockstepError("invalid", `There is no built-in job "${name}". There are ${builtinNames.join(", ")}.`);
}
