// Authority only rises. A leader's term and each adoption of a job take their number from storage, which outlasts a
// store that is emptied or rolls back. Epochs count under their adoption, and commits under their epoch.
import type { Storage } from "../io/storage/storage.js";
import type { Epoch } from "../proto/generated/index.js";

/** Numbers that are compared from the left, as the parts of a version are. */
export type Rank = readonly number[];

/** Positive if `a` is the later. A missing part counts as 0. */
export function compareRanks(a: Rank, b: Rank): number {
  for (let at = 0; at < Math.max(a.length, b.length); at++) {
    const difference = (a[at] ?? 0) - (b[at] ?? 0);
    if (difference !== 0) return difference;
  }
  return 0;
}

type EpochOrder = Pick<Epoch, "adoption" | "number">;

export const isLaterEpoch = (a: EpochOrder, b: EpochOrder): boolean =>
  compareRanks([a.adoption, a.number], [b.adoption, b.number]) > 0;

/** Older numbers are removed. A process that has slept through this many may take one again, and outranks nobody. */
const keptNumbers = 100;

/** The highest of the names that are numbers, or 0. */
export const highestNumber = (names: readonly string[]): number =>
  names.reduce((highest, name) => Math.max(highest, Number(name) || 0), 0);

/**
 * Takes the next number in `folder` by creating it, so that no two callers get the same. `contentAfter` is given the
 * latest number, or 0. It returns what to store under the next, or throws if the caller may not follow that one.
 */
export async function takeNumber(
  storage: Storage,
  folder: string,
  contentAfter: (latest: number) => Promise<Uint8Array> | string = () => "",
): Promise<number> {
  for (;;) {
    const latest = highestNumber(await storage.list(folder));
    const number = latest + 1;
    if (!(await storage.create(`${folder}/${number}`, await contentAfter(latest)))) continue;
    if (number > keptNumbers) await storage.remove(`${folder}/${number - keptNumbers}`);
    return number;
  }
}
