import { resized } from "../../base/resized.js";
import type { IdList } from "../../io/input/records/partition.js";
import { compareIds, findId, idCount, joinIds } from "./ids.js";

/** FNV-1a, with its high bits folded into the low ones that choose a bucket. */
function hashOf({ bytes, offsets }: IdList, index: number): number {
  let hash = 0x811c9dc5 | 0;
  for (let at = offsets[index]!; at < offsets[index + 1]!; at++) hash = Math.imul(hash ^ bytes[at]!, 0x01000193);
  return hash ^ (hash >>> 15);
}

/**
 * Distinct ids that can be looked up and added to. An id keeps its index for good. The table is searched by bisection
 * until it is hashed, so one that never changes takes no memory beyond its list.
 */
export class IdTable {
  /** The backing arrays of `list`, with room to grow. */
  private bytes: Uint8Array;
  private offsets: Uint32Array;
  /** A hash table with open addressing. A bucket holds one more than an id's index, or 0. */
  private buckets: Uint32Array | undefined;

  /** The first `sortedCount` of `list` ascend. Any others are in the order in which they were added. */
  constructor(
    public list: IdList,
    readonly sortedCount: number,
    private readonly isNumeric: boolean,
  ) {
    this.bytes = list.bytes;
    this.offsets = list.offsets;
    if (this.count > sortedCount) this.hash();
  }

  /** A hashed table of the ids in some lists, which may repeat them. */
  static of(lists: readonly IdList[]): IdTable {
    const table = new IdTable(joinIds([]), 0, false);
    table.hash();
    for (const ids of lists) for (let at = 0; at < idCount(ids); at++) table.add(ids, at);
    return table;
  }

  get count(): number {
    return idCount(this.list);
  }

  /** Makes `find` take constant time. */
  hash(): void {
    if (this.buckets !== undefined && 2 * this.count < this.buckets.length) return;
    this.buckets = new Uint32Array(2 ** Math.ceil(Math.log2(2 * this.count + 2)));
    for (let index = 0; index < this.count; index++) this.buckets[this.bucketOf(this.list, index)] = index + 1;
  }

  /** The index in this table of `ids[index]`, or -1. */
  find(ids: IdList, index: number): number {
    if (this.buckets === undefined) return findId(this.list, ids, index, this.isNumeric);
    return this.buckets[this.bucketOf(ids, index)]! - 1;
  }

  /** The indices of those ids that `other` has too. It goes through the smaller table, and needs both to be hashed. */
  alsoIn(other: IdTable): number[] {
    const indices: number[] = [];
    if (this.count <= other.count) {
      for (let index = 0; index < this.count; index++) if (other.find(this.list, index) >= 0) indices.push(index);
      return indices;
    }
    for (let at = 0; at < other.count; at++) indices.push(this.find(other.list, at));
    return indices.filter((index) => index >= 0);
  }

  /** The index in this table of `ids[index]`, which is added if it is new. */
  add(ids: IdList, index: number): number {
    this.hash();
    const buckets = this.buckets!;
    const bucket = this.bucketOf(ids, index);
    if (buckets[bucket] === 0) {
      this.append(ids.bytes.subarray(ids.offsets[index], ids.offsets[index + 1]));
      buckets[bucket] = this.count;
    }
    return buckets[bucket]! - 1;
  }

  /** The bucket that holds this id, or the empty one where it belongs. */
  private bucketOf(ids: IdList, index: number): number {
    const buckets = this.buckets!;
    const mask = buckets.length - 1;
    let at = hashOf(ids, index) & mask;
    while (buckets[at] !== 0 && compareIds(this.list, buckets[at]! - 1, ids, index, false) !== 0) at = (at + 1) & mask;
    return at;
  }

  private append(id: Uint8Array): void {
    const { count } = this;
    const start = this.offsets[count]!;
    const end = start + id.length;
    if (end > this.bytes.length) this.bytes = resized(this.bytes, start, Math.ceil(1.5 * end));
    if (count + 2 > this.offsets.length) this.offsets = resized(this.offsets, count + 1, Math.ceil(1.5 * count) + 2);
    this.bytes.set(id, start);
    this.offsets[count + 1] = end;
    this.list = { bytes: this.bytes.subarray(0, end), offsets: this.offsets.subarray(0, count + 2) };
  }
}
