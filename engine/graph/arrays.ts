// Operations on the typed arrays in which a graph is stored.
import { resized } from "../../base/resized.js";
import type { Numbers } from "../peers/columns.js";

export const sumOf = <T>(items: readonly T[], value: (item: T) => number): number =>
  items.reduce((sum, item) => sum + value(item), 0);

export const zerosLike = <T extends Numbers>(array: T, length: number): T =>
  new (array.constructor as new (length: number) => T)(length);

/** Turns counts into offsets, in place, by a prefix sum. The count of item `i` must be at index `i + 1`. */
export function countsToOffsets(counts: Uint32Array): Uint32Array {
  for (let at = 1; at < counts.length; at++) counts[at]! += counts[at - 1]!;
  return counts;
}

/** A stable counting sort. The indices whose key is `k` lie in `order` from `offsets[k]` up to `offsets[k + 1]`. */
export function groupBy(keys: Uint32Array, keyCount: number): { offsets: Uint32Array; order: Uint32Array } {
  const offsets = new Uint32Array(keyCount + 1);
  for (let at = 0; at < keys.length; at++) offsets[keys[at]! + 1]!++;
  const next = countsToOffsets(offsets).slice();
  const order = new Uint32Array(keys.length);
  for (let at = 0; at < keys.length; at++) order[next[keys[at]!]!++] = at;
  return { offsets, order };
}

export function pick<T extends Numbers>(array: T, indices: Uint32Array): T {
  const picked = zerosLike(array, indices.length);
  for (let at = 0; at < indices.length; at++) picked[at] = array[indices[at]!]!;
  return picked;
}

/** `array` if it has at least `length` elements, and otherwise a copy with room to spare. */
export const grownTo = <T extends Numbers>(array: T, length: number): T =>
  length <= array.length ? array : resized(array, array.length, Math.ceil(1.5 * length));

/** If fewer than one vertex in this many is listed, sorting the list is quicker than a pass over all vertices. */
const sparseness = 32;

/** Sorts a list of vertices below `count` and drops its repeats, in place. */
export function ascendingDistinct(vertices: Uint32Array, count: number): Uint32Array {
  let used = 0;
  if (vertices.length * sparseness < count) {
    for (const vertex of vertices.sort()) if (used === 0 || vertices[used - 1] !== vertex) vertices[used++] = vertex;
  } else {
    const marks = new Uint8Array(count);
    for (let at = 0; at < vertices.length; at++) marks[vertices[at]!] = 1;
    for (let vertex = 0; vertex < count; vertex++) if (marks[vertex] === 1) vertices[used++] = vertex;
  }
  return vertices.subarray(0, used);
}
