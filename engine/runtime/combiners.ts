// The built-in combiners `sum`, `min` and `max`, for numbers, typed arrays and structures of them.
import { LockstepError } from "../../base/errors.js";
import { combineElements, type Operation } from "../kernels/elementwise.js";
import type { TypedArray } from "../values/format.js";

type Scalar = number | bigint;

const scalarOperations: Record<Operation, (a: Scalar, b: Scalar) => Scalar> = {
  sum: (a, b) => (a as number) + (b as number),
  min: (a, b) => (typeof a === "number" ? Math.min(a, b as number) : a < b ? a : b),
  max: (a, b) => (typeof a === "number" ? Math.max(a, b as number) : a > b ? a : b),
};

const isTypedArray = (value: unknown): value is TypedArray => ArrayBuffer.isView(value) && !(value instanceof DataView);

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" &&
  value !== null &&
  [Object.prototype, null].includes(Object.getPrototypeOf(value) as null);

/** Describes the type and size of a value. Two values can be combined if their descriptions are equal. */
function shapeOf(value: unknown): string {
  if (isTypedArray(value)) return `${(value as Uint8Array)[Symbol.toStringTag]}(${value.length})`;
  if (Array.isArray(value)) return `an array of ${value.length}`;
  if (isRecord(value)) return `{ ${Object.keys(value).sort().join(", ")} }`;
  if (value === undefined || value === null) return String(value);
  return `a ${typeof value === "object" ? value.constructor.name : typeof value}`;
}

function apply(operation: Operation, a: unknown, b: unknown, path: string): unknown {
  const scalar = scalarOperations[operation];
  if ((typeof a === "number" || typeof a === "bigint") && typeof b === typeof a) return scalar(a, b as Scalar);
  if (shapeOf(a) === shapeOf(b)) {
    if (isTypedArray(a)) {
      // Inside a structure, one array may be reached twice, and must not be changed twice.
      const target = path === "" ? a : (Uint8Array.prototype.slice.call(a) as TypedArray);
      if (!combineElements(operation, target, b as TypedArray)) {
        const elements = target as unknown as Scalar[];
        for (let at = 0; at < target.length; at++) elements[at] = scalar(elements[at]!, (b as TypedArray)[at]!);
      }
      return target;
    }
    if (Array.isArray(a)) return a.map((item, at) => apply(operation, item, (b as unknown[])[at], `${path}[${at}]`));
    if (isRecord(a) && isRecord(b)) {
      return Object.fromEntries(Object.keys(a).map((key) => [key, apply(operation, a[key], b[key], `${path}.${key}`)]));
    }
  }
  throw new LockstepError(
    "invalid",
    `${operation} cannot combine ${shapeOf(a)} with ${shapeOf(b)}${path && ` at value${path}`}. It takes numbers, ` +
      "bigints and typed arrays, and arrays and objects of them, of one shape.",
  );
}

/** Adds element by element. A typed array `a` is changed in place, and its integers wrap around. */
export const sum = <Value>(a: Value, b: Value): Value => apply("sum", a, b, "") as Value;

/** The lesser, element by element, as by `Math.min`. A typed array `a` is changed in place. */
export const min = <Value>(a: Value, b: Value): Value => apply("min", a, b, "") as Value;

/** The greater, element by element, as by `Math.max`. A typed array `a` is changed in place. */
export const max = <Value>(a: Value, b: Value): Value => apply("max", a, b, "") as Value;

/** What `combine` does, if it is one of these three. */
export function operationOf(combine: unknown): Operation | undefined {
  if (combine === sum) return "sum";
  if (combine === min) return "min";
  return combine === max ? "max" : undefined;
}
