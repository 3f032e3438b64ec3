import { LockstepError, RetryableError } from "../errors.js";
import { describeThrown } from "./describe-thrown.js";
import type { CallSite } from "./host.js";

function describeSite({ fn, partition, superstep }: CallSite): string {
  const place = partition === undefined ? [] : [`partition ${partition}`];
  if (fn !== "load" && fn !== "init") place.push(`superstep ${superstep}`);
  return place.length === 0 ? `${fn} failed` : `${fn} failed in ${place.join(", ")}`;
}

/** An error that a job's own code threw. Its message names the function, the partition and the superstep. */
export class JobFailure extends Error {
  /**
   * True for a `RetryableError` whose call cannot simply be repeated, so that the job must go back to its last commit.
   */
  readonly isRetryable: boolean;

  constructor(site: CallSite, thrown: unknown, tries?: number) {
    const after = tries !== undefined && tries > 1 ? ` after ${tries} tries` : "";
    super(`${describeSite(site)}${after}: ${describeThrown(thrown)}`, { cause: thrown });
    this.isRetryable = tries === undefined && thrown instanceof RetryableError;
  }
}

/** The error for an `action`, such as "ctx.write() was called", that came after `fn` had returned. */
export const lateUseError = (action: string, fn: string): LockstepError =>
  new LockstepError(
    "invalid",
    `${action} after ${fn} had returned. Await all that ${fn} starts: forEach(async ...), for one, does not wait.`,
  );
