// Checks of the objects that users pass to the public functions. Job files are bundled without a type check, so a
// misspelt option would otherwise be ignored in silence.
import { LockstepError } from "../../base/errors.js";

/** Throws if `given` has a key outside `known`. `what` names the function that was given it. */
export function checkKeys<Given extends object>(what: string, given: Given, known: readonly (keyof Given)[]): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key as keyof Given));
  if (unknown === undefined) return;
  throw new LockstepError("invalid", `${what} does not take "${unknown}". It takes ${known.join(", ")}.`);
}

/** Checks the definition that a job file passed to `kind()`. Every kind may also have `params` and `load`. */
export function checkDefinition(kind: string, definition: object, requiredFunctions: readonly string[]): void {
  const given = definition as Record<string, unknown>;
  checkKeys(`${kind}()`, given, ["params", "load", ...requiredFunctions]);
  for (const name of given.load === undefined ? requiredFunctions : ["load", ...requiredFunctions]) {
    if (typeof given[name] !== "function") {
      throw new LockstepError("invalid", `${kind}() needs "${name}" to be a function.`);
    }
  }
  checkSchema(kind, "params", given.params);
}

export function checkSchema(kind: string, name: string, given: unknown): void {
  if (given === undefined || "~standard" in Object(given)) return;
  throw new LockstepError("invalid", `${kind}() needs "${name}" to be a Standard Schema, such as z.object({...}).`);
}
