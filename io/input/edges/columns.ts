// Chooses which columns of an edge list are the source, the target and the weight.
import { LockstepError } from "../../../base/errors.js";
import { counted, quote } from "../../../base/wording.js";
import { foldName, listNames, nameMatcher, resolveColumns } from "../records/column-names.js";
import type { EdgeColumns } from "../records/partition.js";

export interface FileColumns {
  readonly path: string;
  readonly columns: readonly string[];
}

/** The names that the job asks for. */
export const namesAskedFor = ({ from, to, weight }: EdgeColumns): string[] =>
  [from, to, weight].filter((column) => typeof column === "string");

function columnOf({ path, columns }: FileColumns, asked: string | number): string {
  if (typeof asked === "string") return resolveColumns(columns, [asked], path)[0]!;
  // `--param from=2024` arrives as a number.
  const name = columns.includes(String(asked)) ? String(asked) : columns[asked - 1];
  if (name !== undefined) return name;
  throw new LockstepError("invalid", `${path} has no column ${asked}. Its columns are: ${listNames(columns)}.`);
}

/** A file's columns in the order of `EdgeBuilder`'s slots. Those not asked for are the first that are left. */
export function chooseColumns(file: FileColumns, asked: EdgeColumns): string[] {
  const { path, columns } = file;
  const given = [asked.from, asked.to, asked.weight].map((column) =>
    column === undefined || column === false ? undefined : columnOf(file, column),
  );
  // An unnamed first column beside named ones is a row index, as pandas and R write it.
  const hasIndex = columns.length > 2 && columns[0] === "column1" && columns[1] !== "column2";
  const left = columns.slice(hasIndex ? 1 : 0).filter((name) => !given.includes(name));
  const from = given[0] ?? left.shift();
  const to = given[1] ?? left.shift();
  if (from === undefined || to === undefined) {
    const found = counted(columns.length, "column");
    const remedy = "If they are set apart in an unusual way, give --delimiter.";
    throw new LockstepError("invalid", `${path} has ${found}, and an edge needs a source and a target. ${remedy}`);
  }
  const third = columns[hasIndex ? 3 : 2];
  const weight = asked.weight === false ? undefined : (given[2] ?? left.find((name) => name === third));
  return weight === undefined ? [from, to] : [weight, from, to];
}

const usualNames = {
  from: ["from", "source", "src"],
  to: ["to", "target", "dst", "dest", "destination"],
  weight: ["weight"],
};

/** Warns of each `chosen` column that was taken by its position, although another's name suggests that role. */
export function positionWarnings(
  { path, columns }: FileColumns,
  asked: EdgeColumns,
  chosen: readonly string[],
): string[] {
  return (["weight", "from", "to"] as const).slice(-chosen.length).flatMap((role, slot) => {
    const named = columns.filter((name) => usualNames[role].includes(foldName(name)));
    if (asked[role] !== undefined || named.length === 0 || named.includes(chosen[slot]!)) return [];
    return `${path}: "${role}" is the column ${quote(chosen[slot]!)} by its position, and not ${quote(named[0]!)}. Set "${role}" to choose.`;
  });
}

/** Chooses the columns of a later file: those named as in the first file, if it has them, or else by the same rules. */
export function matchColumns(file: FileColumns, asked: EdgeColumns, first: readonly string[]): string[] {
  const match = nameMatcher(file.columns);
  if (first.every((name) => match(name).length === 1)) return first.map((name) => match(name)[0]!);
  const own = chooseColumns(file, first.length === 2 ? { ...asked, weight: false } : asked);
  if (own.length === first.length) return own;
  throw new LockstepError("invalid", `${file.path} has no column of weights, and the input's first file has one.`);
}
