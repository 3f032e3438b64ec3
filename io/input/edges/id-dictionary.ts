import { resized } from "../../../base/resized.js";
import type { IdList } from "../records/partition.js";

const ZERO = 0x30;
const maxKeyDigits = 9;

/** A short whole number is its own key, so that finding it compares no bytes. Any other id has a negative hash. */
function keyOf(bytes: Uint8Array, start: number, end: number): number {
  if (end - start <= maxKeyDigits && end > start && (bytes[start] !== ZERO || end - start === 1)) {
    let value = 0;
    let at = start;
    for (; at < end && (bytes[at]! - ZERO) >>> 0 <= 9; at++) value = (value * 10 + bytes[at]! - ZERO) | 0;
    if (at === end) return value;
  }
  let hash = 0x811c9dc5 | 0;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ bytes[at]!, 0x01000193);
  return hash | (1 << 31);
}

/** Numbers distinct ids in order of first appearance. It is all typed arrays, because a `Map` stops at 2^24 entries. */
export class IdDictionary {
  size = 0;
  private bytes = new Uint8Array(256);
  private offsets = new Uint32Array(64);
  /** A hash table with open addressing. Each bucket is a key followed by its id's number plus one. */
  private buckets = new Int32Array(2 * 64);
  private shift = 32 - 6;

  /** Returns the number of the id in these bytes, and adds the id if it is new. */
  add(source: Uint8Array, start: number, end: number): number {
    const key = keyOf(source, start, end);
    const { buckets } = this;
    for (let at = this.bucketOf(key); ; at = (at + 2) & (buckets.length - 1)) {
      const id = buckets[at + 1]! - 1;
      if (id < 0) {
        buckets[at] = key;
        buckets[at + 1] = this.size + 1;
        return this.append(source, start, end);
      }
      if (buckets[at] === key && (key >= 0 || this.hasBytes(id, source, start, end))) return id;
    }
  }

  list(): IdList {
    const offsets = this.offsets.subarray(0, this.size + 1);
    return { bytes: this.bytes.subarray(0, offsets[this.size]), offsets };
  }

  private bucketOf(key: number): number {
    return (Math.imul(key, 0x9e3779b1) >>> this.shift) << 1;
  }

  private hasBytes(id: number, source: Uint8Array, start: number, end: number): boolean {
    const { bytes, offsets } = this;
    let own = offsets[id]!;
    if (offsets[id + 1]! - own !== end - start) return false;
    for (let at = start; at < end; at++) if (bytes[own++] !== source[at]) return false;
    return true;
  }

  private append(source: Uint8Array, start: number, end: number): number {
    const id = this.size++;
    let used = this.offsets[id]!;
    if (used + end - start > this.bytes.length) this.bytes = resized(this.bytes, used, 2 * (used + end - start));
    if (this.size === this.offsets.length) this.offsets = resized(this.offsets, this.size, 2 * this.size);
    const { bytes } = this;
    for (let at = start; at < end; at++) bytes[used++] = source[at]!;
    this.offsets[this.size] = used;
    if (3 * this.size > this.buckets.length) this.grow();
    return id;
  }

  private grow(): void {
    const old = this.buckets;
    const buckets = new Int32Array(2 * old.length);
    this.buckets = buckets;
    this.shift--;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let at = this.bucketOf(old[from]!);
      while (buckets[at + 1] !== 0) at = (at + 2) & (buckets.length - 1);
      buckets[at] = old[from]!;
      buckets[at + 1] = old[from + 1]!;
    }
  }
}
