// Copies and freezes the arrays and plain objects of which parameters and rows are made.
import { decodeCopy } from "./decode.js";
import { encodeValue } from "./encode.js";

export const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** Anything else that it holds, such as a date, stays as it is. */
export function deepFreeze<Value>(value: Value): Value {
  if (Array.isArray(value) || isPlainObject(value)) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

/** A copy of a row, or of a value in one, that shares nothing which could be changed. */
export function deepCopy<Value>(value: Value): Value {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(deepCopy) as Value;
  if (!isPlainObject(value)) return decodeCopy(encodeValue(value, "row")) as Value;
  const copy: Record<string, unknown> = { ...value };
  for (const key in copy) if (typeof copy[key] === "object") copy[key] = deepCopy(copy[key]);
  return copy as Value;
}
