import { resized } from "./resized.js";

/** A new array of one or more, end to end. */
export function concat<T extends Float64Array | Float32Array | Uint32Array | Uint8Array>(arrays: readonly T[]): T {
  const total = arrays.reduce((sum, { length }) => sum + length, 0);
  const all = resized(arrays[0]!, 0, total);
  let start = 0;
  for (const array of arrays) {
    all.set(array, start);
    start += array.length;
  }
  return all;
}
