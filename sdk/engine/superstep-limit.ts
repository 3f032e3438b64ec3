import { LockstepError } from "../errors.js";
import type { Host } from "./host.js";

export function checkSuperstepLimit({ maxSupersteps }: Host, nextSuperstep: number): void {
  if (nextSuperstep < maxSupersteps) return;
  throw new LockstepError(
    "invalid",
    `The job went past --max-supersteps ${maxSupersteps}. Return a result when ctx.isLast is true, or raise the limit.`,
  );
}
