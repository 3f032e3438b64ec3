import { checkKeys } from "../check-keys.js";
import { LockstepError } from "../errors.js";

/**
 * Checks what a job file passed to `kind()`: job files are bundled without a type check. Every kind may have `params`
 * and `load`.
 */
export function checkDefinition(kind: string, definition: object, requiredFunctions: readonly string[]): void {
  const given = definition as Record<string, unknown>;
  checkKeys(`${kind}()`, given, ["params", "load", ...requiredFunctions]);
  for (const name of given.load === undefined ? requiredFunctions : ["load", ...requiredFunctions]) {
    if (typeof given[name] !== "function") {
      throw new LockstepError("invalid", `${kind}() needs "${name}" to be a function.`);
    }
  }
  if (given.params !== undefined && !("~standard" in Object(given.params))) {
    throw new LockstepError("invalid", `${kind}() needs "params" to be a Standard Schema, such as z.object({...}).`);
  }
}
