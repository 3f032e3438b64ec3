import { inspect } from "node:util";

/** Up to this length, listing every index costs less than `inspect`. */
const shortLength = 64;
const withoutItems = { maxArrayLength: 0, depth: 0, customInspect: false, showHidden: false, colors: false };

/** The name of an enumerable property that an array, typed array, Map, Set or Date has beside its contents, if any. */
export function namedPropertyOf(value: object): string | undefined {
  const isList = Array.isArray(value) || ArrayBuffer.isView(value);
  const length = isList ? (value as ArrayLike<unknown>).length : 0;
  // Only `inspect` can list names without first listing every index. It writes a colon after each name.
  if (length > shortLength && !inspect(value, withoutItems).includes(":")) return undefined;
  // Indices come before names.
  const last = Object.keys(value).at(-1);
  if (last !== undefined && !(String(Number(last) >>> 0) === last && Number(last) < length)) return last;
  const symbols = Object.getOwnPropertySymbols(value);
  return symbols.find((key) => Object.prototype.propertyIsEnumerable.call(value, key))?.toString();
}
