// Reads a partition's share of an edge list or of a list of vertices, in any format that has columns, and chooses which
// of those are the source, the target and the weight.
import { LockstepError } from "../../../base/errors.js";
import { counted, quote } from "../../../base/wording.js";
import { pinFile } from "../files/pin.js";
import type { PinnedFile } from "../files/pinned-file.js";
import { splitInput, type Slice } from "../files/split.js";
import { checkHasInput, openByFormat, OpenFileCache } from "../formats/open-file.js";
import { foldName, listNames, nameMatcher, resolveColumns } from "../records/column-names.js";
import {
  fillFromSlices,
  type FileReader,
  type PartitionInput,
  type Progress,
  type Warn,
} from "../records/file-reader.js";
import { checkInputOptions, type CheckedOptions } from "../records/options.js";
import type { EdgeColumns, EdgeTable, IdList } from "../records/partition.js";
import { countBreaks, lineGrammar } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import { readHead, type Head, type TextFile } from "../text/text-file.js";
import { detectEdgeDialect } from "./dialect.js";
import { EdgeBuilder, EdgeScanner } from "./scanner.js";

type FileColumns = Pick<FileReader, "path" | "columns">;

/** The names that the job asks for. */
const namesAskedFor = ({ from, to, weight }: EdgeColumns): string[] =>
  [from, to, weight].filter((column) => typeof column === "string");

function columnOf({ path, columns }: FileColumns, asked: string | number): string {
  if (typeof asked === "string") return resolveColumns(columns, [asked], path)[0]!;
  // `--param from=2024` arrives as a number.
  const name = columns.includes(String(asked)) ? String(asked) : columns[asked - 1];
  if (name !== undefined) return name;
  throw new LockstepError("invalid", `${path} has no column ${asked}. Its columns are: ${listNames(columns)}.`);
}

/** A file's columns in the order of `EdgeBuilder`'s slots. Those not asked for are the first that are left. */
function chooseColumns(file: FileColumns, asked: EdgeColumns): string[] {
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
function positionWarnings({ path, columns }: FileColumns, asked: EdgeColumns, chosen: readonly string[]): string[] {
  return (["weight", "from", "to"] as const).slice(-chosen.length).flatMap((role, slot) => {
    const named = columns.filter((name) => usualNames[role].includes(foldName(name)));
    if (asked[role] !== undefined || named.length === 0 || named.includes(chosen[slot]!)) return [];
    return `${path}: "${role}" is the column ${quote(chosen[slot]!)} by its position, and not ${quote(named[0]!)}. Set "${role}" to choose.`;
  });
}

/** Chooses the columns of a later file: those named as in the first file, if it has them, or else by the same rules. */
function matchColumns(file: FileColumns, asked: EdgeColumns, first: readonly string[]): string[] {
  const match = nameMatcher(file.columns);
  if (first.every((name) => match(name).length === 1)) return first.map((name) => match(name)[0]!);
  const own = chooseColumns(file, first.length === 2 ? { ...asked, weight: false } : asked);
  if (own.length === first.length) return own;
  throw new LockstepError("invalid", `${file.path} has no column of weights, and the input's first file has one.`);
}

/** One file of edges whose format and dialect are known. */
interface EdgeFile extends FileColumns {
  /** Adds the edges that start in a slice, from the columns that the builder names. */
  fill(slice: Slice, builder: EdgeBuilder, progress: Progress, warn: Warn): Promise<void>;
}

const cache = new OpenFileCache<EdgeFile | undefined>();

/** `wanted` are the column names that the job asks for. Undefined for a file with nothing in it but comments. */
async function openDelimited(text: TextFile, head: Head, wanted: readonly string[]): Promise<EdgeFile | undefined> {
  const dialect = detectEdgeDialect(head, wanted);
  if (dialect === undefined) {
    // The opening comments may be longer than the head.
    const longer = await readHead(text, countBreaks(head.raw));
    return longer.raw.length === head.raw.length ? undefined : openDelimited(text, longer, wanted);
  }
  const { syntax, names, dataStart } = dialect;
  // Comments may hold any quotes, so between spaces no quote reaches past its line.
  const layout = layoutOf(head, dataStart, syntax.dropsEmptyCells ? lineGrammar : syntax.grammar);
  return {
    path: head.file.path,
    columns: names.filter((name) => name !== undefined),
    fill(slice, builder, progress) {
      const cells = builder.names.map((name) => names.indexOf(name));
      const scanner = new EdgeScanner(dialect, builder, cells);
      return drain(readSlice(layout, slice, (records) => scanner.scan(records), progress));
    },
  };
}

const openEdgeFile = (file: PinnedFile, options: CheckedOptions, wanted: string[]): Promise<EdgeFile | undefined> =>
  cache.get(file, [options, wanted], (source) =>
    openByFormat(source, { file, options }, (head, text) => openDelimited(text, head, wanted)),
  );

/** Chooses the columns from the head of the first file that has any, and refuses a choice that cannot work. */
export async function chooseEdgeColumns(
  files: readonly PinnedFile[],
  options: CheckedOptions,
  asked: EdgeColumns,
): Promise<{ columns: string[]; warnings: string[] }> {
  checkHasInput(files);
  for (const file of files) {
    const opened = await openEdgeFile(file, options, namesAskedFor(asked));
    if (opened === undefined) continue;
    const columns = chooseColumns(opened, asked);
    return { columns, warnings: positionWarnings(opened, asked, columns) };
  }
  return { columns: ["from", "to"], warnings: [] };
}

export async function readEdges(spec: PartitionInput, asked: EdgeColumns): Promise<EdgeTable> {
  const { files, options } = spec;
  const { columns, warnings } = await chooseEdgeColumns(files, options, asked);
  const builder = new EdgeBuilder(columns, asked.allowNegative ?? true, options);
  await fillFromSlices(spec, builder, async (slice, progress) => {
    const file = await openEdgeFile(files[slice.file]!, options, namesAskedFor(asked));
    if (file === undefined) return;
    builder.names = matchColumns(file, asked, columns);
    await file.fill(slice, builder, progress, spec.warn);
  });
  return { ...builder.finish(), warnings };
}

/** Reads the distinct ids in the first column of a list of vertices, for partition `index` of `count`. */
export async function readIds(path: string, index: number, count: number): Promise<IdList> {
  const pinned = await pinFile(path);
  const options = checkInputOptions({ missingValues: "" });
  const file = await openEdgeFile(pinned, options, []);
  const column = file?.columns[0] ?? "id";
  // Each line is read as an edge from its vertex to itself.
  const builder = new EdgeBuilder([column, column], true, options);
  const ignore = (): void => undefined;
  for (const slice of splitInput([pinned], count)[index]!) await file?.fill(slice, builder, ignore, ignore);
  return builder.ids.list();
}
