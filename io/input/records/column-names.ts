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

export const noColumnError = (where: string, name: string, known: readonly string[], remedy = ""): LockstepError =>
  new LockstepError("invalid", `${where} has no column ${quote(name)}. Its columns are: ${listNames(known)}.${remedy}`);

/** Returns a function that gives the known spelling of a name, if it has one. It refuses a name that fits several. */
export function columnFinder(known: readonly string[], where: string): (name: string) => string | undefined {
  const match = nameMatcher(known);
  return (name) => {
    const found = match(name);
    if (found.length <= 1) return found[0];
    const problem = `has several columns that ${quote(name)} could mean: ${listNames(found)}`;
    throw new LockstepError("invalid", `${where} ${problem}. Spell it as one of them.`);
  };
}

/** The known spelling of each wanted name. An unknown one is refused with the list of known ones. */
export function resolveColumns(known: readonly string[], wanted: readonly string[], where = "The input"): string[] {
  const find = columnFinder(known, where);
  return wanted.map((name) => {
    const found = find(name);
    if (found === undefined) throw noColumnError(where, name, known);
    return found;
  });
}

/**
 * Returns a function that adds to `columns`, which starts empty, the names that it lacks in any spelling. Two spellings
 * that come in one call are two columns.
 */
export function columnCollector(columns: string[]): (names: readonly string[]) => void {
  const exact = new Set<string>();
  const folded = new Set<string>();
  return (names) => {
    const added = names.filter((name) => !exact.has(name) && !folded.has(foldName(name)));
    for (const name of added) {
      columns.push(name);
      exact.add(name);
      folded.add(foldName(name));
    }
  };
}
