import { LockstepError, RetryableError } from "../errors.js";
import { describeThrown } from "./describe-thrown.js";
import type { CallSite } from "./host.js";
import type { Failure } from "../../proto/generated/index.js";

function describeSite({ fn, partition, superstep }: CallSite): string {
  const place = partition === undefined ? [] : [`partition ${partition}`];
  if (fn !== "load" && fn !== "init") place.push(`superstep ${superstep}`);
  return place.length === 0 ? `${fn} failed` : `${fn} failed in ${place.join(", ")}`;
}

/** A `Failure` on its way up the stack. Whatever ends an epoch in a container is thrown as this, and classed by `code`. */
export class FailureError extends Error implements Failure {
  constructor(
    readonly code: Failure["code"],
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/**
 * For an error that a job's own code threw. The message names the function, the partition and the superstep. A
 * `RetryableError` whose call could not be tried again in place, so that it has no `tries`, asks for a new epoch.
 */
export function callFailure(site: CallSite, thrown: unknown, tries?: number): FailureError {
  const asksForRetry = tries === undefined && thrown instanceof RetryableError;
  const after = tries !== undefined && tries > 1 ? ` after ${tries} tries` : "";
  const message = `${describeSite(site)}${after}: ${describeThrown(thrown)}`;
  return new FailureError(asksForRetry ? "FAILURE_CODE_RETRY_REQUESTED" : "FAILURE_CODE_JOB_ERROR", message, {
    cause: thrown,
  });
}

/** For an exception or a rejection that no call of a job's function was there to catch. */
export const uncaughtFailure = (thrown: unknown): FailureError =>
  new FailureError("FAILURE_CODE_JOB_ERROR", `The job's code threw outside any call: ${describeThrown(thrown)}`, {
    cause: thrown,
  });

/** Thrown to leave the work of an epoch or superstep that nobody waits for any more. */
export const abandoned = (): FailureError => new FailureError("FAILURE_CODE_STOPPED", "Its work was abandoned.");

/** What was thrown, as plain data that can go to another thread or process. */
export function failureOf(thrown: unknown): Failure {
  if (thrown instanceof FailureError) return { code: thrown.code, message: thrown.message };
  return { code: "FAILURE_CODE_JOB_ERROR", message: describeThrown(thrown) };
}

/** The error for an `action`, such as "ctx.write() was called", that came after `fn` had returned. */
export const lateUseError = (action: string, fn: string): LockstepError =>
  new LockstepError(
    "invalid",
    `${action} after ${fn} had returned. Await all that ${fn} starts: forEach(async ...), for one, does not wait.`,
  );
