// The partition of a key, and the search for a key that has too many rows.
import type { Key } from "../../io/input/records/key-sink.js";
import type { LargeKey } from "../../proto/generated/index.js";
import { scramble } from "../runtime/random.js";

const double = new Float64Array(1);
const words = new Int32Array(double.buffer);

const firstHash = 0x811c9dc5;

export function partitionOfNumber(key: number, partitions: number): number {
  // The addition makes 0 of -0.
  double[0] = key + 0;
  return (scramble(scramble(words[1]! ^ firstHash) ^ words[0]!) >>> 1) % partitions;
}

/** Results depend on it, as they do on the partition count. */
export function partitionOf(key: Key, partitions: number): number {
  if (typeof key === "number") return partitionOfNumber(key, partitions);
  let hash = firstHash;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return (scramble(hash) >>> 1) % partitions;
}

/** The most frequent keys among some rows. */
export interface KeyCounts {
  readonly rows: number;
  readonly frequent: { readonly key: Key; readonly text: string; rows: number }[];
}

const sampleSize = 4096;
const keptKeys = 16;
const shownLength = 200;

/** Keeps an even sample of keys, which it thins out as the rows grow. */
export class KeySample {
  private rows = 0;
  private stride = 1;
  private nextRow = 0;
  private sample: { key: Key; text: string | undefined }[] = [];

  /** Counts a row, and returns true if its key is to be added. */
  passRow(): boolean {
    this.rows++;
    return this.rows > this.nextRow;
  }

  add(key: Key, text: string | undefined): void {
    const row = this.rows - 1;
    this.sample.push({ key, text });
    // The gaps vary, since keys often repeat in a cycle.
    this.nextRow = row + 1 + ((scramble(row) >>> 0) % (2 * this.stride - 1));
    if (this.sample.length < 2 * sampleSize) return;
    this.sample = this.sample.filter((_, at) => (scramble(at + row) & 1) === 0);
    this.stride *= 2;
  }

  counts(): KeyCounts {
    const { rows, sample } = this;
    const each = rows / sample.length;
    const frequent = sample.map(({ key, text }) => ({ key, text: text ?? String(key), rows: each }));
    return mergeCounts([{ rows, frequent }]);
  }
}

function mergeCounts(all: readonly KeyCounts[]): KeyCounts {
  const byKey = new Map<Key, KeyCounts["frequent"][number]>();
  for (const { key, text, rows } of all.flatMap(({ frequent }) => frequent)) {
    if (!byKey.has(key)) byKey.set(key, { key, text: text.slice(0, shownLength), rows: 0 });
    byKey.get(key)!.rows += rows;
  }
  const frequent = [...byKey.values()].sort((a, b) => b.rows - a.rows).slice(0, keptKeys);
  return { rows: all.reduce((sum, { rows }) => sum + rows, 0), frequent };
}

/** Below this, no key costs time worth a mention. */
const minLargeRows = 1_000;
/** A smaller share cannot be told from chance in the sample. */
const minLargeShare = 0.005;

/** The most frequent key, if it alone has more than twice the rows of a mean partition. */
export function largeKeyAmong(counts: readonly KeyCounts[], column: string, partitions: number): LargeKey | undefined {
  const { rows, frequent } = mergeCounts(counts);
  const [top] = frequent;
  if (!top || top.rows < Math.max(minLargeRows, rows * minLargeShare, (2 * rows) / partitions)) return undefined;
  const value = top.key === "" ? "" : top.text;
  return { column, value, partition: partitionOf(top.key, partitions), share: top.rows / rows };
}
