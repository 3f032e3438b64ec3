// Summaries of groups of values, one for each key, that can be merged over partitions.
import { summarizeColumn } from "../../../engine/kernels/columns.js";
import type { Numbers } from "./blanks.js";

export type Key = string | number;

const fields = ["counts", "weights", "means", "squares", "least", "greatest"] as const;

/**
 * For each key, ascending: how many values it has, their weight, their weighted mean, their weighted squared distance
 * from that, and their range.
 */
export type Moments<Own extends Key = Key> = { readonly keys: readonly Own[] } & {
  readonly [Field in (typeof fields)[number]]: Float64Array;
};

export function emptyMoments<Own extends Key>(keys: readonly Own[], capacity = keys.length): Moments<Own> {
  const zeros = (): Float64Array => new Float64Array(capacity);
  const [least, greatest] = [zeros().fill(Infinity), zeros().fill(-Infinity)];
  return { keys, counts: zeros(), weights: zeros(), means: zeros(), squares: zeros(), least, greatest };
}

/** The update of Chan, Golub and LeVeque, in which equal values add no variance. */
function addSpread(to: Moments, index: number, weight: number, mean: number, squares: number): void {
  if (weight === 0) return;
  const before = to.weights[index]!;
  const share = weight / (before + weight);
  const gap = mean - to.means[index]!;
  to.weights[index] = before + weight;
  to.means[index]! += gap * share;
  to.squares[index]! += squares + gap * before * share * gap;
}

/** Adds `count` equal values, which weigh `weight` together. */
export function addValue(to: Moments, index: number, value: number, weight: number, count = 1): void {
  if (count === 0) return;
  to.counts[index]! += count;
  to.least[index] = Math.min(to.least[index]!, value);
  to.greatest[index] = Math.max(to.greatest[index]!, value);
  addSpread(to, index, weight, value, 0);
}

export function addMoments(to: Moments, index: number, from: Moments, at: number): void {
  to.counts[index]! += from.counts[at]!;
  to.least[index] = Math.min(to.least[index]!, from.least[at]!);
  to.greatest[index] = Math.max(to.greatest[index]!, from.greatest[at]!);
  addSpread(to, index, from.weights[at]!, from.means[at]!, from.squares[at]!);
}

/** The moments of a column's values that are not blank, under the key 0. Without `hasSpread`, it keeps only their range. */
export function columnMoments(column: Numbers, weights: Float64Array | undefined, hasSpread = true): Moments {
  const { count, least, greatest, weight, mean, squares } = summarizeColumn(column, weights);
  const moments = emptyMoments([0]);
  moments.counts[0] = count;
  moments.least[0] = least;
  moments.greatest[0] = greatest;
  if (hasSpread) addSpread(moments, 0, weight, mean, squares);
  return moments;
}

/** Those of the first `count` keys. */
export function firstMoments<Own extends Key>(moments: Moments<Own>, count: number): Moments<Own> {
  if (moments.counts.length === count) return moments;
  const cut = fields.map((field) => [field, moments[field].slice(0, count)]);
  return { keys: moments.keys.slice(0, count), ...Object.fromEntries(cut) } as Moments<Own>;
}

export function mergeMoments<Own extends Key>(a: Moments<Own>, b: Moments<Own>): Moments<Own> {
  const keys: Own[] = [];
  const merged = emptyMoments(keys, a.keys.length + b.keys.length);
  let i = 0;
  let j = 0;
  while (i < a.keys.length || j < b.keys.length) {
    const left = a.keys[i];
    const right = b.keys[j];
    const key = right === undefined || (left !== undefined && left < right) ? left! : right;
    if (left === key) addMoments(merged, keys.length, a, i++);
    if (right === key) addMoments(merged, keys.length, b, j++);
    keys.push(key);
  }
  return firstMoments(merged, keys.length);
}
