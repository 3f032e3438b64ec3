// The levels of a categorical column: which spellings are one level, and what that level is called.
import { levelKey, plainNumber } from "../../../engine/scoring/spellings.js";

export const ascending = <Value>(a: Value, b: Value): number => Number(a > b) - Number(a < b);

/**
 * One name for each value, ascending: its commonest spelling. `counts` says how many rows have each of `texts`. Where a
 * value has several spellings, letter case is an accident, and the order ignores it.
 */
export function levelsOf(texts: readonly string[], counts: ArrayLike<number>): string[] {
  const countOf = new Map<string, number>();
  texts.forEach((text, at) => {
    const trimmed = text.trim().normalize("NFC");
    const name = plainNumber(trimmed) ?? trimmed;
    countOf.set(name, (countOf.get(name) ?? 0) + counts[at]!);
  });
  const nameOf = new Map<string, string>();
  for (const name of [...countOf.keys()].sort()) {
    const key = levelKey(name);
    const rival = nameOf.get(key);
    if (rival === undefined || countOf.get(name)! > countOf.get(rival)!) nameOf.set(key, name);
  }
  const names = [...nameOf.values()].sort();
  return names.length === countOf.size ? names : names.sort((a, b) => ascending(a.toLowerCase(), b.toLowerCase()));
}
