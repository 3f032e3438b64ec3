// Chooses which columns of an edge list are the source, the target and the weight. Where their names and their number
// leave that open, it asks.
import { LockstepError } from "../../../base/errors.js";
import { counted } from "../../../base/wording.js";
import { foldName, listNames, nameMatcher, resolveColumns } from "../records/column-names.js";
import type { EdgeColumns } from "../records/partition.js";

/** The columns of one file. */
export interface Candidates {
  readonly path: string;
  readonly columns: readonly string[];
  /** Those of `columns` that are a row index, and the columns that the file's folders add. */
  readonly index: readonly string[];
  readonly fromFolders: readonly string[];
  /** Those whose first values are words without any digit. */
  readonly ofWords: readonly string[];
  /** True if the file has no names, and its columns are known to be the source, the target and the weight in turn. */
  readonly isInOrder: boolean;
}

export interface ChosenColumns {
  readonly from: string;
  readonly to: string;
  readonly weight: string | undefined;
}

const named =
  (pattern: RegExp) =>
  (name: string): boolean =>
    pattern.test(foldName(name).replace(/[\s_-]/g, ""));

export const isSourceName = named(/^(from|source|src|origin)(node|vertex)?(id)?$/);
export const isTargetName = named(/^(to|target|tgt|dst|dest|destination)(node|vertex)?(id)?$/);
/** These say less: `u` may as well be a vertex. */
export const isFirstName = named(/^(u|(node|vertex|id)(1|a))$/);
export const isSecondName = named(/^(v|(node|vertex|id)(2|b))$/);
export const isVertexName = named(/^((node|vertex)?id|node|vertex|name)$/);
export const isTypeName = named(/^type$/);
const isWeightName = named(/^(edge)?weights?$/);
const isMeasureName = named(/^((edge)?weights?|w|cost|distance|dist|length|value|count|score|rating|amount)$/);
/** A column of such a name is no weight, whatever it holds. Gephi writes most of them for every edge. */
const isLabelName = named(/^((edge|row)?id|index|key|type|label|timeset|kind)$/);
/** A time may say when, or how long. */
const isTimeName = named(/^(.*(year|date|time|timestamp)|month|day|ts)$/);

function columnOf({ path, columns, fromFolders }: Candidates, asked: string | number): string {
  if (typeof asked === "string") return resolveColumns([...columns, ...fromFolders], [asked], path)[0]!;
  // `--param from=2024` arrives as a number.
  const name = columns.includes(String(asked)) ? String(asked) : columns[asked - 1];
  if (name !== undefined) return name;
  throw new LockstepError("invalid", `${path} has no column ${asked}. Its columns are: ${listNames(columns)}.`);
}

function choiceError({ path, columns }: Candidates, question: string, remedy: string): LockstepError {
  const problem = `${path} has the columns ${listNames(columns)}, and does not say which ${question}`;
  return new LockstepError("invalid", `${problem}. ${remedy}`);
}

const only = (names: readonly string[]): string | undefined => (names.length === 1 ? names[0] : undefined);

function chooseEnds(file: Candidates, given: Partial<ChosenColumns>, readsWeights: boolean): [string, string] {
  const free = file.columns.filter((name) => !file.index.includes(name) && !Object.values(given).includes(name));
  function byName(isUsual: (name: string) => boolean, isOrdinal: (name: string) => boolean): string | undefined {
    return only(free.some(isUsual) ? free.filter(isUsual) : free.filter(isOrdinal));
  }
  let from = given.from ?? byName(isSourceName, isFirstName);
  let to = given.to ?? byName(isTargetName, isSecondName);
  if (to !== undefined) from ??= only(file.fromFolders.filter(isSourceName));
  if (from !== undefined) to ??= only(file.fromFolders.filter(isTargetName));

  const needed = Number(from === undefined) + Number(to === undefined);
  const others = free.filter((name) => name !== from && name !== to);
  const left = others.length > needed ? others.filter((name) => !isMeasureName(name)) : others;
  if (others.length < needed) {
    const found = counted(file.columns.length, "column");
    const remedy = "If they are set apart in an unusual way, give --delimiter.";
    throw new LockstepError("invalid", `${file.path} has ${found}, and an edge needs a source and a target. ${remedy}`);
  }
  const endsWithWeight =
    readsWeights &&
    given.weight === undefined &&
    others.length === needed + 1 &&
    !file.ofWords.includes(others.at(-1)!) &&
    !others.some((name) => isLabelName(name) || isTimeName(name));
  if (needed > 0 && left.length !== needed && !(left.length > needed && (endsWithWeight || file.isInOrder))) {
    const remedy = 'Set "from" and "to" to their names or positions, as with --param from=NAME --param to=NAME.';
    throw choiceError(file, "are the source and the target", remedy);
  }
  return [from ?? left.shift()!, to ?? left.shift()!];
}

function chooseWeight(file: Candidates, ends: readonly string[]): string | undefined {
  const left = file.columns.filter((name) => !file.index.includes(name) && !ends.includes(name));
  if (file.isInOrder) return left.find((name) => name === file.columns[2]);
  const weight = only(left.filter(isWeightName));
  const numeric = left.filter((name) => isMeasureName(name) || !(isLabelName(name) || file.ofWords.includes(name)));
  if (weight !== undefined || numeric.length === 0) return weight;
  if (numeric.length === 1 && !isTimeName(numeric[0]!)) return numeric[0];
  const remedy = `Set "weight" to its name or position, as with --param weight=NAME, or to false for none.`;
  throw choiceError(file, "is the weight", remedy);
}

export function chooseColumns(file: Candidates, asked: EdgeColumns): ChosenColumns {
  const given = (column: EdgeColumns["weight"]): string | undefined =>
    column === undefined || column === false ? undefined : columnOf(file, column);
  const weight = given(asked.weight);
  const [from, to] = chooseEnds(file, { from: given(asked.from), to: given(asked.to), weight }, asked.weight !== false);
  return { from, to, weight: asked.weight === undefined ? chooseWeight(file, [from, to]) : weight };
}

/** Chooses the columns of a later file: those named as in the first file, if it has them, or else by the same rules. */
export function matchColumns(file: Candidates, asked: EdgeColumns, first: ChosenColumns): ChosenColumns {
  const match = nameMatcher([...file.columns, ...file.fromFolders]);
  const [from, to, weight] = [first.from, first.to, first.weight].map((name) => name && only(match(name)));
  const hasWeights = first.weight !== undefined;
  const own = from && to && Boolean(weight) === hasWeights ? { from, to, weight } : chooseColumns(file, asked);
  const weightHere = hasWeights || asked.weight === false ? own.weight : chooseWeight(file, [own.from, own.to]);
  if ((weightHere !== undefined) === hasWeights) return own;
  const difference = hasWeights
    ? "no column of weights, and the input's first file has one"
    : "a column of weights, and the input's first file has none";
  throw new LockstepError("invalid", `${file.path} has ${difference}. To read no weights, set "weight" to false.`);
}
