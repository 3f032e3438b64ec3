import { LockstepError } from "./errors.js";

/** Refuses a key that `what` does not know. JavaScript has no type check, and a misspelt option would do nothing. */
export function checkKeys<Given extends object>(what: string, given: Given, known: readonly (keyof Given)[]): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key as keyof Given));
  if (unknown === undefined) return;
  throw new LockstepError("invalid", `${what} does not take "${unknown}". It takes ${known.join(", ")}.`);
}
