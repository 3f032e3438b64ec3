import { LockstepError } from "../errors.js";
import type { Builtin } from "./builtin.js";

export type { Builtin, Submission } from "./builtin.js";

const modules = new Map<string, () => Promise<{ builtin: Builtin }>>([
  ["logistic-regression", () => import("./logistic-regression/builtin.js")],
  ["linear-regression", () => import("./linear-regression/builtin.js")],
  ["k-means", () => import("./k-means/builtin.js")],
  ["neural-network", () => import("./neural-network/builtin.js")],
  ["predict", () => import("./predict/builtin.js")],
  ["pagerank", () => import("./graph/pagerank.js")],
  ["bfs", async () => ({ builtin: (await import("./graph/distances.js")).bfs })],
  ["sssp", async () => ({ builtin: (await import("./graph/distances.js")).sssp })],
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
