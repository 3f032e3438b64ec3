// Matches the column names that a job asks for to those of a file, allowing for letter case and padding.
import { LockstepError } from "../../../base/errors.js";
import { quote } from "../../../base/wording.js";

const shownNames = 50;

/** Normalizes a name, so that spellings which differ in case or padding compare equal. */
export const foldName = (name: string): string => name.trim().normalize("NFC").toLowerCase();

export function listNames(names: readonly string[]): string {
  const more = names.length > shownNames ? ` and ${names.length - shownNames} more` : "";
  return names.slice(0, shownNames).map(quote).join(", ") + more;
}

/** Returns a function that finds the known name spelled exactly as a given one, or else all that fold to the same. */
export function nameMatcher(known: readonly string[]): (name: string) => readonly string[] {
  const exact = new Set(known);
  const folded = new Map<string, string[]>();
  for (const name of exact) folded.set(foldName(name), [...(folded.get(foldName(name)) ?? []), name]);
  return (name) => (exact.has(name) ? [name] : (folded.get(foldName(name)) ?? []));
}

/** The known spelling of each wanted name. An unknown one is refused with the list of known ones. */
export function resolveColumns(known: readonly string[], wanted: readonly string[], where = "The input"): string[] {
  const match = nameMatcher(known);
  return wanted.map((name) => {
    const found = match(name);
    if (found.length === 1) return found[0]!;
    const problem =
      found.length === 0
        ? `has no column ${quote(name)}. Its columns are: ${listNames(known)}.`
        : `has several columns that ${quote(name)} could mean: ${listNames(found)}. Spell it as one of them.`;
    throw new LockstepError("invalid", `${where} ${problem}`);
  });
}
