import type { IdList } from "../input/partition.js";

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
export function roughValue({ bytes, offsets }: IdList, index: number): number {
  const start = offsets[index]!;
  const isNegative = bytes[start] === MINUS;
  let value = 0;
  for (let at = isNegative ? start + 1 : start; at < offsets[index + 1]!; at++)
    value = value * 10 + (bytes[at]! - ZERO);
  return isNegative ? -value : value;
}

export function idValue(ids: IdList, index: number, isNumeric: boolean): VertexId {
  if (!isNumeric) return idText(ids, index);
  const value = roughValue(ids, index);
  return Number.isSafeInteger(value) ? value : BigInt(idText(ids, index));
}

/** Integers by value, and strings by code point. */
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
