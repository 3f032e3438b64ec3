import type { Key } from "./features.js";

/** For each key, ascending: the weight of its values, their mean, and their weighted squared distance from it. */
export interface Moments {
  readonly keys: readonly Key[];
  readonly weights: Float64Array;
  readonly means: Float64Array;
  readonly squares: Float64Array;
}

export function emptyMoments(keys: readonly Key[], room = keys.length): Moments {
  return { keys, weights: new Float64Array(room), means: new Float64Array(room), squares: new Float64Array(room) };
}

/** Adds a group of values to one key's moments, by the update of Chan, Golub and LeVeque. Equal values add no spread. */
export function addMoments(to: Moments, index: number, weight: number, mean: number, squares: number): void {
  if (weight === 0) return;
  const before = to.weights[index]!;
  const share = weight / (before + weight);
  const gap = mean - to.means[index]!;
  to.weights[index] = before + weight;
  to.means[index]! += gap * share;
  to.squares[index]! += squares + gap * before * share * gap;
}

/** The moments of whole columns, keyed by position. */
export function columnMoments(columns: readonly Float64Array[], weights: Float64Array | undefined): Moments {
  const moments = emptyMoments(columns.map((_, index) => index));
  const total = weights?.reduce((sum, weight) => sum + weight, 0);
  const firstCounted = weights?.findIndex((weight) => weight > 0) ?? 0;
  columns.forEach((column, index) => {
    const origin = column[firstCounted]!;
    let [sum, squares] = [0, 0];
    for (let row = 0; row < column.length; row++) sum += (weights ? weights[row]! : 1) * (column[row]! - origin);
    const mean = origin + sum / (total ?? column.length);
    for (let row = 0; row < column.length; row++) {
      const gap = column[row]! - mean;
      squares += (weights ? weights[row]! : 1) * gap * gap;
    }
    addMoments(moments, index, total ?? column.length, mean, squares);
  });
  return moments;
}

export function mergeMoments(a: Moments, b: Moments): Moments {
  const keys: Key[] = [];
  const merged = emptyMoments(keys, a.keys.length + b.keys.length);
  const take = (from: Moments, at: number): void =>
    addMoments(merged, keys.length, from.weights[at]!, from.means[at]!, from.squares[at]!);
  for (let [i, j] = [0, 0]; i < a.keys.length || j < b.keys.length;) {
    const [left, right] = [a.keys[i], b.keys[j]];
    const key = right === undefined || (left !== undefined && left < right) ? left! : right;
    if (left === key) take(a, i++);
    if (right === key) take(b, j++);
    keys.push(key);
  }
  return sliceMoments(merged, keys, 0);
}

/** The moments of `keys`, which start at `first`. */
export function sliceMoments({ weights, means, squares }: Moments, keys: readonly Key[], first: number): Moments {
  const cut = (values: Float64Array): Float64Array => values.slice(first, first + keys.length);
  return { keys, weights: cut(weights), means: cut(means), squares: cut(squares) };
}
