// The `lockstep` package: the SDK, with a `runLocal` that also knows the built-in jobs.
import { runLocal as runJob, type LocalOptions, type LocalOutcome, type MapResult } from "../sdk/index.js";
import { loadBuiltin } from "./registry.js";

export * from "../sdk/index.js";

/** Runs a job, or a built-in by its name, in this process, on one thread, with exactly the result that a cluster gives. */
export function runLocal(job: { readonly kind: "map" }, options?: LocalOptions): Promise<LocalOutcome<MapResult>>;
export function runLocal(job: { readonly kind: string } | string, options?: LocalOptions): Promise<LocalOutcome>;
export async function runLocal(
  job: { readonly kind: string } | string,
  options: LocalOptions = {},
): Promise<LocalOutcome> {
  if (typeof job !== "string") return runJob(job, options);
  const builtin = await loadBuiltin(job);
  return runJob(builtin.job, options, (params, submission) => builtin.check(params, submission));
}
