import { LockstepError, RetryableError } from "../errors.js";
import { max, min, sum } from "../peers/combiners.js";
import { describeThrown } from "./describe-thrown.js";
import type { CallSite } from "./host.js";
import type { Combine } from "./reduction.js";

function describeSite({ fn, partition, superstep }: CallSite): string {
  const place = partition === undefined ? [] : [`partition ${partition}`];
  if (fn !== "load" && fn !== "init") place.push(`superstep ${superstep}`);
  return place.length === 0 ? `${fn} failed` : `${fn} failed in ${place.join(", ")}`;
}

/** An error out of a job's own code, with its place. */
export class JobFailure extends Error {
  /** True for a `RetryableError` whose call cannot be repeated in place: the job goes back to its commit. */
  readonly isRetryable: boolean;

  constructor(site: CallSite, thrown: unknown, tries?: number) {
    const after = tries !== undefined && tries > 1 ? ` after ${tries} tries` : "";
    super(`${describeSite(site)}${after}: ${describeThrown(thrown)}`, { cause: thrown });
    this.isRetryable = tries === undefined && thrown instanceof RetryableError;
  }
}

/** The error for `deed`, such as "ctx.write() was called", after `fn` has returned. Its stack has the user's line. */
export const usedLate = (deed: string, fn: string): LockstepError =>
  new LockstepError(
    "invalid",
    `${deed} after ${fn} had returned. Await all that ${fn} starts: forEach(async ...), for one, does not wait.`,
  );

/** A job's `combine`, with its errors placed. */
export function placedCombine(combine: Combine, superstep: number): Combine {
  const placed = async (a: unknown, b: unknown): Promise<unknown> => {
    try {
      return await combine(a, b);
    } catch (thrown) {
      throw new JobFailure({ fn: "combine", superstep }, thrown);
    }
  };
  return Object.assign(placed, { isReady: combine === sum || combine === min || combine === max });
}
