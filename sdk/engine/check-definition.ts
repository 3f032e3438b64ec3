import { LockstepError } from "../errors.js";

/**
 * Checks what a job file passed to `kind()`: job files are bundled without a type check. Every kind may have `params`
 * and `load`.
 */
export function checkDefinition(kind: string, definition: object, requiredFunctions: readonly string[]): void {
  const given = definition as Record<string, unknown>;
  const members = ["params", "load", ...requiredFunctions];
  const unknown = Object.keys(given).find((key) => !members.includes(key));
  if (unknown !== undefined) {
    throw new LockstepError("invalid", `${kind}() does not take "${unknown}". It takes ${members.join(", ")}.`);
  }
  for (const name of given.load === undefined ? requiredFunctions : ["load", ...requiredFunctions]) {
    if (typeof given[name] !== "function") {
      throw new LockstepError("invalid", `${kind}() needs "${name}" to be a function.`);
    }
  }
  if (given.params !== undefined && !("~standard" in Object(given.params))) {
    throw new LockstepError("invalid", `${kind}() needs "params" to be a Standard Schema, such as z.object({...}).`);
  }
}
