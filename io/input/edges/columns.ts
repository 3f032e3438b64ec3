// Chooses which columns of an edge list are the source, the target and the weight. Where their names and their number
// leave that open, it asks.
import { LockstepError } from "../../../base/errors.js";
import { counted, quote } from "../../../base/wording.js";
import { listNames, nameMatcher, resolveColumns } from "../records/column-names.js";
import type { EdgeColumns } from "../records/partition.js";
import { endNames, isLabelName, isMeasureName, isPair, isTimeName, isWeightName, namesBothEnds } from "./names.js";
import { EdgeOptionError } from "./option-error.js";

/** What a column's type or its first values say of it as the weight. */
export type WeightFit = "yes" | "no" | "unsure";

/** The columns of one file. */
export interface Candidates {
  readonly path: string;
  readonly columns: readonly string[];
  /** Those of `columns` that count only by their names, such as a row index, and those that the file's folders add. */
  readonly index: readonly string[];
  readonly fromFolders: readonly string[];
  readonly weightFit: (column: string) => WeightFit;
  /** False if the columns are called by their positions. */
  readonly hasNames: boolean;
  /** True if the file has no names, and its columns are known to be the source, the target and the weight in turn. */
  readonly isInOrder: boolean;
}

export interface ChosenColumns {
  readonly from: string;
  readonly to: string;
  readonly weight: string | undefined;
}

function columnOf({ path, columns, fromFolders }: Candidates, asked: string | number): string {
  if (typeof asked === "string") return resolveColumns([...columns, ...fromFolders], [asked], path)[0]!;
  // `--param from=2024` arrives as a number.
  const name = columns.includes(String(asked)) ? String(asked) : columns[asked - 1];
  if (name !== undefined) return name;
  throw new LockstepError("invalid", `${path} has no column ${asked}. Its columns are: ${listNames(columns)}.`);
}

function choiceError(
  { path, columns }: Candidates,
  question: string,
  remedy: string,
  example: EdgeColumns,
): LockstepError {
  const problem = `${path} has the columns ${listNames(columns)}, and does not say which ${question}`;
  return new EdgeOptionError(`${problem}. ${remedy}`, example);
}

const only = (names: readonly string[]): string | undefined => (names.length === 1 ? names[0] : undefined);

/** The source and the target, as far as the job or their names say. */
function namedEnds(file: Candidates, given: Partial<ChosenColumns>): [string | undefined, string | undefined] {
  const free = file.columns.filter((name) => !Object.values(given).includes(name));
  const [plainest] = endNames;
  // One plain name says enough, while the others need their counterpart.
  const [isSource, isTarget] = endNames.find((ends) => ends.every((isEnd) => file.columns.some(isEnd))) ?? plainest;
  let from = given.from ?? only(free.filter(isSource));
  let to = given.to ?? only(free.filter(isTarget));
  if (to !== undefined) from ??= only(file.fromFolders.filter(isSource));
  if (from !== undefined) to ??= only(file.fromFolders.filter(isTarget));
  return [from, to];
}

function chooseEnds(file: Candidates, given: Partial<ChosenColumns>, readsWeights: boolean): [string, string] {
  const [from, to] = namedEnds(file, given);
  const needed = Number(from === undefined) + Number(to === undefined);
  const others = file.columns.filter((name) => !file.index.includes(name) && ![from, to, given.weight].includes(name));
  if (file.columns.length < 2 && needed > others.length) {
    const found = counted(file.columns.length, "column");
    const remedy = "If they are set apart in an unusual way, give --delimiter.";
    throw new LockstepError("invalid", `${file.path} has ${found}, and an edge needs a source and a target. ${remedy}`);
  }
  const left = others.length > needed ? others.filter((name) => !isMeasureName(name)) : others;
  const [first = "", second = "", third = ""] = left;
  const isPairAndWeight =
    readsWeights && file.hasNames && others.length === 3 && isPair(first, second) && file.weightFit(third) === "yes";
  if (needed > 0 && left.length !== needed && !(needed === 2 && isPairAndWeight) && !file.isInOrder) {
    const remedy = 'Set "from" and "to" to their names or positions.';
    throw choiceError(file, "are the source and the target", remedy, { from: "NAME", to: "NAME" });
  }
  return [from ?? left.shift()!, to ?? left.shift()!];
}

function chooseWeight(file: Candidates, ends: readonly string[]): string | undefined {
  const left = file.columns.filter((name) => !file.index.includes(name) && !ends.includes(name));
  if (file.isInOrder) return left.find((name) => name === file.columns[2]);
  const weight = only(left.filter(isWeightName)) ?? only(file.fromFolders.filter(isWeightName));
  if (weight !== undefined) return weight;
  const possible = left.filter((name) => isMeasureName(name) || (!isLabelName(name) && file.weightFit(name) !== "no"));
  const [sole, ...more] = possible;
  if (sole === undefined || (more.length === 0 && !isTimeName(sole) && file.weightFit(sole) !== "unsure")) return sole;
  const remedy = 'Set "weight" to its name or position, or to false for none.';
  throw choiceError(file, "is the weight", remedy, { weight: "NAME" });
}

export function chooseColumns(file: Candidates, asked: EdgeColumns): ChosenColumns {
  const given = (column: EdgeColumns["weight"]): string | undefined =>
    column === undefined || column === false ? undefined : columnOf(file, column);
  const weight = given(asked.weight);
  const [from, to] = chooseEnds(file, { from: given(asked.from), to: given(asked.to), weight }, asked.weight !== false);
  if (from === to) {
    const problem = `"from" and "to" both mean the column ${quote(from)} of ${file.path}`;
    throw new LockstepError("invalid", `${problem}. A number is a column's name if one has it, and else its position.`);
  }
  return { from, to, weight: asked.weight === undefined ? chooseWeight(file, [from, to]) : weight };
}

/** A file with the columns that were chosen in it. */
export interface Choice {
  readonly file: Candidates;
  readonly columns: ChosenColumns;
}

function laterColumns(file: Candidates, asked: EdgeColumns, first: Choice): ChosenColumns {
  const { from, to, weight } = first.columns;
  // `split` leaves the header in the first part alone.
  const isRest = !file.hasNames && file.columns.length === first.file.columns.length;
  const match = nameMatcher([...file.columns, ...file.fromFolders]);
  const counterpart = (name: string): string | undefined =>
    isRest && first.file.columns.includes(name) ? file.columns[first.file.columns.indexOf(name)] : only(match(name));
  const [ownFrom, ownTo, ownWeight] = [from, to, weight].map((name) => name && counterpart(name));
  if (ownFrom && ownTo && (ownWeight || !weight) && (isRest || file.hasNames)) {
    return {
      from: ownFrom,
      to: ownTo,
      weight: ownWeight ?? (isRest || asked.weight === false ? undefined : chooseWeight(file, [ownFrom, ownTo])),
    };
  }

  const own = chooseColumns(file, asked);
  const hasEnds =
    typeof asked.from === "number" || namesBothEnds([own.from, own.to]) || (own.from === ownFrom && own.to === ownTo);
  const hasWeight =
    own.weight === undefined || typeof asked.weight === "number" || isWeightName(own.weight) || !first.file.hasNames;
  if (!file.hasNames || (hasEnds && (hasWeight || own.weight === ownWeight))) return own;
  const problem = `${file.path} has the columns ${listNames(file.columns)}, and ${first.file.path} has others`;
  const remedy = 'If it holds edges too, set "from", "to" and "weight" to positions.';
  throw new EdgeOptionError(`${problem}. ${remedy}`, { from: 1, to: 2, weight: 3 });
}

/** Chooses the columns of a later file: those of the first file, or else by the same rules if their names are usual. */
export function matchColumns(file: Candidates, asked: EdgeColumns, first: Choice): ChosenColumns {
  const own = laterColumns(file, asked, first);
  const hasWeights = first.columns.weight !== undefined;
  if ((own.weight !== undefined) === hasWeights) return own;
  const difference = hasWeights
    ? "no column of weights, and the input's first file has one"
    : "a column of weights, and the input's first file has none";
  const remedy = 'To read no weights, set "weight" to false.';
  throw new EdgeOptionError(`${file.path} has ${difference}. ${remedy}`, { weight: false });
}
