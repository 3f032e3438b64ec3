// Vertex ids, which are kept as UTF-8 bytes in one array. They compare as integers if every id in the graph is one, and
// otherwise as strings.
import type { IdList } from "../../io/input/records/partition.js";
import { discard } from "../values/buffers.js";

/** A vertex's id. An integer is a `number` where that is exact, and a `bigint` beyond. */
export type VertexId = number | bigint | string;

const ZERO = 0x30;
const MINUS = 0x2d;
/** Any integer of this many digits fits 64 bits. */
const safeDigits = 18;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export const idCount = (ids: IdList): number => ids.offsets.length - 1;

export function idText({ bytes, offsets }: IdList, index: number): string {
  return decoder.decode(bytes.subarray(offsets[index], offsets[index + 1]));
}

export function oneId(text: string): IdList {
  const bytes = new TextEncoder().encode(text);
  return { bytes, offsets: Uint32Array.of(0, bytes.length) };
}

/** True for a signed or unsigned 64-bit integer in its one plain spelling: `007` and `+7` are not 7. */
export function isInteger(ids: IdList, index: number): boolean {
  const { bytes, offsets } = ids;
  const start = offsets[index]!;
  const end = offsets[index + 1]!;
  const first = bytes[start] === MINUS ? start + 1 : start;
  if (first >= end || (bytes[first] === ZERO && end - start > 1)) return false;
  for (let at = first; at < end; at++) if ((bytes[at]! - ZERO) >>> 0 > 9) return false;
  if (end - first <= safeDigits) return true;
  const value = BigInt(idText(ids, index));
  return value >= -(2n ** 63n) && value < 2n ** 64n;
}

/** The value of an integer id, which is exact only if it is a safe integer. */
function approximateValue({ bytes, offsets }: IdList, index: number): number {
  const start = offsets[index]!;
  const isNegative = bytes[start] === MINUS;
  let value = 0;
  for (let at = isNegative ? start + 1 : start; at < offsets[index + 1]!; at++)
    value = value * 10 + (bytes[at]! - ZERO);
  return isNegative ? -value : value;
}

export function idValue(ids: IdList, index: number, isNumeric: boolean): VertexId {
  if (!isNumeric) return idText(ids, index);
  const value = approximateValue(ids, index);
  return Number.isSafeInteger(value) ? value : BigInt(idText(ids, index));
}

/** Compares `a[i]` with `b[j]`: integers by value, and strings by code point. */
export function compareIds(a: IdList, i: number, b: IdList, j: number, isNumeric: boolean): number {
  const aStart = a.offsets[i]!;
  const bStart = b.offsets[j]!;
  const aLength = a.offsets[i + 1]! - aStart;
  const bLength = b.offsets[j + 1]! - bStart;
  let sign = 1;
  if (isNumeric) {
    if (a.bytes[aStart] === MINUS) sign = -1;
    if ((b.bytes[bStart] === MINUS) !== sign < 0) return sign;
    if (aLength !== bLength) return sign * (aLength - bLength);
  }
  for (let at = 0; at < aLength && at < bLength; at++) {
    const difference = a.bytes[aStart + at]! - b.bytes[bStart + at]!;
    if (difference !== 0) return sign * difference;
  }
  return aLength - bLength;
}

/** How many of the ascending `sorted` are at most `ids[index]`. */
export function countUpTo(sorted: IdList, ids: IdList, index: number, isNumeric: boolean): number {
  let low = 0;
  for (let high = idCount(sorted); low < high;) {
    const middle = (low + high) >>> 1;
    if (compareIds(sorted, middle, ids, index, isNumeric) <= 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Where `ids[index]` is in the ascending `sorted`, or -1. */
export function findId(sorted: IdList, ids: IdList, index: number, isNumeric: boolean): number {
  const last = countUpTo(sorted, ids, index, isNumeric) - 1;
  return last >= 0 && compareIds(sorted, last, ids, index, isNumeric) === 0 ? last : -1;
}

export function pickIds(ids: IdList, indices: Uint32Array): IdList {
  const offsets = new Uint32Array(indices.length + 1);
  for (let at = 0; at < indices.length; at++) {
    offsets[at + 1] = offsets[at]! + ids.offsets[indices[at]! + 1]! - ids.offsets[indices[at]!]!;
  }
  const bytes = new Uint8Array(offsets[indices.length]!);
  for (let at = 0; at < indices.length; at++) {
    let from = ids.offsets[indices[at]!]!;
    for (let to = offsets[at]!; to < offsets[at + 1]!; to++) bytes[to] = ids.bytes[from++]!;
  }
  return { bytes, offsets };
}

export function joinIds(lists: readonly IdList[]): IdList {
  const bytes = new Uint8Array(lists.reduce((sum, list) => sum + list.bytes.length, 0));
  const offsets = new Uint32Array(lists.reduce((sum, list) => sum + idCount(list), 1));
  let count = 0;
  for (const list of lists) {
    const base = offsets[count]!;
    bytes.set(list.bytes, base);
    for (let at = 1; at < list.offsets.length; at++) offsets[++count] = base + list.offsets[at]!;
  }
  return { bytes, offsets };
}

const keyBytes = 6;

/** A number that sorts as the id does. Ids with equal keys must still be compared in full. */
function sortKey(ids: IdList, index: number, isNumeric: boolean): number {
  const start = ids.offsets[index]!;
  const length = ids.offsets[index + 1]! - start;
  if (isNumeric) {
    const value = approximateValue(ids, index);
    return Number.isSafeInteger(value) ? value : Math.sign(value) * 2 ** 53;
  }
  let key = 0;
  for (let at = 0; at < keyBytes; at++) key = key * 256 + (at < length ? ids.bytes[start + at]! : 0);
  return key;
}

/**
 * Returns the indices of `ids` in ascending order, by a merge sort. The built-in sort would copy them onto the heap,
 * and is several times slower.
 */
export function sortedOrder(ids: IdList, isNumeric: boolean): Uint32Array {
  const count = idCount(ids);
  let order = new Uint32Array(count);
  let nextOrder = new Uint32Array(count);
  let keys = new Float64Array(count);
  let nextKeys = new Float64Array(count);
  for (let index = 0; index < count; index++) {
    order[index] = index;
    keys[index] = sortKey(ids, index, isNumeric);
  }
  for (let width = 1; width < count; width *= 2) {
    for (let start = 0; start < count; start += 2 * width) {
      const middle = Math.min(start + width, count);
      const end = Math.min(middle + width, count);
      for (let left = start, right = middle, to = start; to < end; to++) {
        let takesLeft = left < middle;
        if (takesLeft && right < end) {
          takesLeft =
            keys[left] === keys[right] && !(isNumeric && Math.abs(keys[left]!) < 2 ** 53)
              ? compareIds(ids, order[left]!, ids, order[right]!, isNumeric) <= 0
              : keys[left]! <= keys[right]!;
        }
        const from = takesLeft ? left++ : right++;
        nextOrder[to] = order[from]!;
        nextKeys[to] = keys[from]!;
      }
    }
    [order, nextOrder] = [nextOrder, order];
    [keys, nextKeys] = [nextKeys, keys];
  }
  discard(nextOrder, keys, nextKeys);
  return order;
}

/** The distinct ids, ascending, and for each of the given ones its place among them. */
export function distinctIds(all: IdList, isNumeric: boolean): { ids: IdList; places: Uint32Array } {
  const order = sortedOrder(all, isNumeric);
  const places = new Uint32Array(order.length);
  let count = 0;
  for (let at = 0; at < order.length; at++) {
    const index = order[at]!;
    if (count === 0 || compareIds(all, order[count - 1]!, all, index, isNumeric) !== 0) order[count++] = index;
    places[index] = count - 1;
  }
  const ids = pickIds(all, order.subarray(0, count));
  discard(order);
  return { ids, places };
}
