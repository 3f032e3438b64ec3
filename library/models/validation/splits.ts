// Which rows are held out. Each row has a key, and a split holds out a range of keys. Rows of one group or one time
// have one key, and so stay on one side.
import { quote } from "../../../base/wording.js";
import { scramble } from "../../../engine/runtime/random.js";
import { levelKey } from "../../../engine/scoring/spellings.js";
import { refuse, type Columns } from "../dataset/columns.js";
import type { RawRows } from "../dataset/raw-rows.js";
import { chanceOf, type RowNumbers } from "../dataset/sampling.js";

/** The rows whose key is at least `from` and below `to` are held out. */
export interface Split {
  readonly from: number;
  readonly to: number;
  /** With `true`, the rows after those are not trained on either. */
  readonly isInTime: boolean;
}

/** The kernels know these numbers too. */
export const Role = { unused: 0, training: 1, heldOut: 2 } as const;

const goldenShare = (Math.sqrt(5) - 1) / 2;
const runRows = 64;

/**
 * Steps of the golden ratio spread each run of rows evenly over the keys, so that a split takes its share of every
 * class from a file that is sorted by class. Each run starts at random.
 */
function rowKey(row: number, salt: number): number {
  return (chanceOf(Math.floor(row / runRows), salt) + (row % runRows) * goldenShare) % 1;
}

function groupKey(group: string, salt: number): number {
  const key = levelKey(group);
  let hash = salt;
  for (let at = 0; at < key.length; at++) hash = scramble(hash + key.charCodeAt(at));
  return chanceOf(hash, salt);
}

/** A row whose group is blank is on its own. */
export function keysOf(
  { rows, groups, times }: Pick<RawRows, "rows" | "groups" | "times">,
  numbers: RowNumbers,
): Float64Array {
  if (times) return times;
  const { salt, firstRow } = numbers;
  const keyOfCode = groups?.values.map((group) => (group === "" ? undefined : groupKey(group, salt)));
  return new Float64Array(rows).map((_, row) => keyOfCode?.[groups!.codes[row]!] ?? rowKey(firstRow + row, salt));
}

export function rolesOf(keys: Float64Array, { from, to, isInTime }: Split): Uint8Array {
  const later = isInTime ? Role.unused : Role.training;
  return new Uint8Array(keys.length).map((_, row) =>
    keys[row]! < from ? Role.training : keys[row]! < to ? Role.heldOut : later,
  );
}

/** The rows that have a mark, ascending. */
export function rowsWith(marks: Uint8Array, mark: number): Uint32Array {
  const rows = new Uint32Array(marks.length);
  let count = 0;
  for (let row = 0; row < marks.length; row++) if (marks[row] === mark) rows[count++] = row;
  return rows.slice(0, count);
}

/**
 * Cuts sorted keys as near to each of the ascending `shares` as their ties allow, and leaves no part empty. Undefined
 * if the keys are too few.
 */
function cutsAt(sorted: Float64Array, shares: readonly number[]): number[] | undefined {
  const starts = [...sorted.keys()].filter((at) => at > 0 && sorted[at] !== sorted[at - 1]);
  if (starts.length < shares.length) return undefined;
  let next = 0;
  return shares.map((share, index) => {
    const distance = (at: number): number => Math.abs(starts[at]! - share * sorted.length);
    const last = starts.length - (shares.length - index);
    while (next < last && distance(next + 1) < distance(next)) next++;
    return sorted[starts[next++]!]!;
  });
}

/**
 * The splits for a share of the rows, or for folds. `sample` has the keys of all rows, or of a fair sample. With
 * `time`, each fold learns from what came before it, so there is one more part than there are folds. It is empty if the
 * input is too small for the share.
 */
export function splitsOf(
  sample: Float64Array,
  { share, folds }: { share: number; folds?: number },
  { group, time }: Columns,
): Split[] {
  const isInTime = time !== undefined;
  const parts = (folds ?? 0) + Number(isInTime);
  const shares = folds ? Array.from({ length: parts - 1 }, (_, at) => (at + 1) / parts) : [1 - share];
  const cuts = cutsAt(sample.toSorted(), shares);
  const by = group ?? time;
  if (!cuts && (folds || by !== undefined)) {
    const subject =
      by === undefined ? "The input has too few rows" : `Column ${quote(by)} has too few different values`;
    refuse(`${subject} ${folds ? `for ${folds} folds` : "to hold some out"}.`);
  }
  if (!cuts || (!folds && by === undefined && Math.round(share * sample.length) === 0)) return [];
  const starts = folds && !isInTime ? [-Infinity, ...cuts] : cuts;
  return starts.map((from, at) => ({ from, to: starts[at + 1] ?? Infinity, isInTime }));
}
