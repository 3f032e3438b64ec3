// `--chaos`: which calls of a job's partitions are made to crash.
import { RetryableError } from "../../base/errors.js";
import type { CallSite } from "./host.js";
import { seededRandom } from "./random.js";

/** The numbers of `--chaos` come from a stream apart from those of `ctx.random()`. */
export const chaosStream = -1;

/**
 * Fails a call or crashes its container, if that is its lot. An attempt that repeats an earlier epoch's is spared:
 * `reached` is the highest superstep of those.
 */
export function injectChaos(
  { fn, partition, superstep, interceptor }: CallSite,
  { chaos, seed }: { chaos: number; seed: number },
  { epochNumber, reached }: { epochNumber: number; reached: number },
  crash: () => void,
): void {
  if (chaos === 0 || partition === undefined || interceptor) return;
  if (fn === "load" ? epochNumber > 1 : superstep <= reached) return;
  const random = seededRandom(seed, chaosStream, partition, fn === "load" ? -1 : superstep);
  if (random() >= chaos) return;
  if (random() < 0.5) throw new RetryableError("--chaos crashed this call.");
  crash();
}
