import { LockstepError } from "../errors.js";
import { maxDepth, maxObjects } from "./format.js";

const whatValuesAre =
  "A value is undefined, null, a boolean, number, bigint or string, a typed array, an array, a plain object, a Map, " +
  "a Set or a Date.";
const shownSteps = 12;
const shownKeyLength = 60;

/** Something that is not a value. Its path is gathered as the stack unwinds, so a good value pays nothing for it. */
export class ValueFault extends Error {
  readonly steps: string[] = [];

  constructor(
    problem: string,
    readonly code: "invalid" | "too-large" = "invalid",
  ) {
    super(problem);
  }
}

export function notAValue(what: string): ValueFault {
  return new ValueFault(`is ${what}, which is not a value. ${whatValuesAre}`);
}

export function cycle(): ValueFault {
  return new ValueFault("refers to an object that contains it. A value cannot have cycles.");
}

export function tooDeep(): ValueFault {
  return new ValueFault(`is nested more than ${maxDepth} levels deep. Use a flatter shape, such as an array of nodes.`);
}

export function tooManyObjects(): ValueFault {
  return new ValueFault(`is past the limit of ${maxObjects} objects in one value. Use typed arrays.`, "too-large");
}

/** Puts `step` at the front of a fault's path. Any other error, such as a getter's, passes unchanged. */
export function within(error: unknown, step: string): unknown {
  if (error instanceof ValueFault) error.steps.unshift(step);
  return error;
}

export function propertyStep(key: string): string {
  return key.length <= shownKeyLength && /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${quoted(key)}]`;
}

export function mapKeyStep(index: number): string {
  return `.keys()[${index}]`;
}

export function memberStep(index: number): string {
  return `.values()[${index}]`;
}

export function mapValueStep(key: unknown, index: number): string {
  if (typeof key === "string") return `.get(${quoted(key)})`;
  return typeof key === "number" ? `.get(${key})` : memberStep(index);
}

/** Turns a fault into the error that users see, with `name` at the start of its path. */
export function named(error: unknown, name: string): unknown {
  if (!(error instanceof ValueFault)) return error;
  const { steps } = error;
  const shown =
    steps.length > 2 * shownSteps ? [...steps.slice(0, shownSteps), "…", ...steps.slice(-shownSteps)] : steps;
  return new LockstepError(error.code, `${name}${shown.join("")} ${error.message}`);
}

function quoted(key: string): string {
  return JSON.stringify(key.length > shownKeyLength ? `${key.slice(0, shownKeyLength)}…` : key);
}
