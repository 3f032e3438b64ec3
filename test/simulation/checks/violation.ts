export type Check =
  | "one owner"
  | "capacity"
  | "priority"
  | "size"
  | "one final state"
  | "true final state"
  | "same bits"
  | "survivors keep their data"
  | "no needless kill"
  | "no repeated superstep"
  | "a reason to wait"
  | "an end";

/** A broken promise. */
export class Violation extends Error {
  constructor(check: Check, details: string) {
    super(`[${check}] ${details}`);
  }
}
