import { inspect } from "node:util";
import { LockstepError, RetryableError } from "../errors.js";
import { builtFolder } from "../package-files.js";
import type { CallSite } from "./host.js";
import type { Combine } from "./reduction.js";

const shownFrames = 8;

const isOwnFrame = (frame: string): boolean =>
  frame.includes(`${builtFolder}/`) || /\bnode:|<anonymous>\)?$/.test(frame);

/** What was thrown, with the frames of its stack that are the user's. */
export function describeThrown(thrown: unknown): string {
  if (!(thrown instanceof Error)) return `it threw ${inspect(thrown)}`;
  const frames = (thrown.stack ?? "").split("\n").filter((line) => /^\s+at /.test(line) && !isOwnFrame(line));
  const headline = thrown instanceof LockstepError ? thrown.message : `${thrown.name}: ${thrown.message}`;
  return [headline, ...frames.slice(0, shownFrames)].join("\n");
}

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

/** A job's `combine`, with its errors placed. */
export function placedCombine(combine: Combine, superstep: number): Combine {
  return async (a, b) => {
    try {
      return await combine(a, b);
    } catch (thrown) {
      throw new JobFailure({ fn: "combine", superstep }, thrown);
    }
  };
}
