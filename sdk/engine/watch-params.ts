import { LockstepError } from "../errors.js";
import { watchValue, type IsUnchanged } from "../values/watch.js";

const watches = new WeakMap<object, IsUnchanged>();

/**
 * Throws if a job's parameters have changed since it was first given them. All calls on a thread share them, and
 * freezing does not protect a Map, Set, Date or typed array that a schema has made.
 */
export function checkParamsUnchanged(params: unknown): void {
  if (typeof params !== "object" || params === null) return;
  const isUnchanged = watches.get(params);
  if (isUnchanged === undefined) watches.set(params, watchValue(params));
  else if (!isUnchanged())
    throw new LockstepError("invalid", "It changed ctx.params, which is read-only. Change a copy.");
}
