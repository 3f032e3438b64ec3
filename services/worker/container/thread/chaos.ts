import type { CallSite } from "../../../../sdk/engine/host.js";
import { seededRandom } from "../../../../sdk/engine/random.js";
import type { ThreadTask } from "./protocol.js";

/** Apart from the streams of `ctx.random()`. */
const randomStream = -1;

/** What `--chaos` crashes at this call, if anything. An attempt that repeats an earlier epoch's is spared. */
export function chaosAt(
  { fn, partition, superstep }: CallSite,
  { chaos, seed }: { chaos: number; seed: number },
  { epochNumber, reached }: Pick<ThreadTask, "epochNumber" | "reached">,
): "task" | "container" | undefined {
  if (chaos === 0 || partition === undefined) return undefined;
  if (fn === "load" ? epochNumber > 1 : superstep <= reached) return undefined;
  const random = seededRandom(seed, randomStream, partition, fn === "load" ? -1 : superstep);
  if (random() >= chaos) return undefined;
  return random() < 0.5 ? "task" : "container";
}
