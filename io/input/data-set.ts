// A job's files as one table: the columns of all of them and of their folders, and how each file fills those.
import { LockstepError } from "../../base/errors.js";
import { quote } from "../../base/wording.js";
import { mapFiles } from "../output/listing.js";
import type { ColumnType } from "../types/column-type.js";
import { folderColumns, folderTexts } from "./files/hive.js";
import type { PinnedFile } from "./files/pinned-file.js";
import type { Slice } from "./files/split.js";
import { openFile, openSlice } from "./formats/open-file.js";
import { ColumnKinds, Unsettled, type RowBatches } from "./records/column-kinds.js";
import { columnCollector, columnFinder, foldName, nameMatcher, noColumnError } from "./records/column-names.js";
import {
  wholeFile,
  type FileReader,
  type FillableFile,
  type Input,
  type PartitionInput,
} from "./records/file-reader.js";
import { failsOnMissing } from "./records/options.js";
import type { InputDescription } from "./records/partition.js";
import { RecordError } from "./records/record-error.js";
import type { RowSink, SlotPlan } from "./records/row-sink.js";

export function checkHasInput({ files }: Input): void {
  if (files.length === 0) throw new LockstepError("invalid", "The job reads input, and has none. Give --input.");
}

/** Opens the first file with anything in it, which decides the input's format and how its columns are spelled. */
export async function findNonEmptyFile(input: Input): Promise<FileReader | undefined> {
  checkHasInput(input);
  for (const file of input.files) {
    const reader = await openFile(file, input.options);
    if (reader !== undefined) return reader;
  }
  return undefined;
}

/** As `findNonEmptyFile`, but it refuses an input that has none. */
export async function firstNonEmptyFile(input: Input): Promise<FileReader> {
  const reader = await findNonEmptyFile(input);
  if (reader !== undefined) return reader;
  const { files } = input;
  const which = files.length === 1 ? `${files[0]!.path} is` : `its ${files.length} files are`;
  throw new LockstepError("invalid", `The input has no rows: ${which} empty.`);
}

/** The names under which pandas and Dask save an index that has none, also after it has been read back from CSV. */
const unnamedIndex = /^(__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?)$/;

export const indexOf = ({ columns, index = [] }: Pick<FileReader, "columns" | "index">): string[] =>
  columns.filter((name) => index.includes(name) || unnamedIndex.test(name));

const folderColumnsByFiles = new WeakMap<Input["files"], ReturnType<typeof folderColumns>>();

function folderColumnsOf({ files }: Input): ReturnType<typeof folderColumns> {
  if (!folderColumnsByFiles.has(files)) folderColumnsByFiles.set(files, folderColumns(files));
  return folderColumnsByFiles.get(files)!;
}

/** What a file's folders add to each of its rows. Beside CSV, whose cells are all text, they are text too. */
export function folderValues(input: Input, { file, format, columns }: FillableFile): Map<string, unknown> {
  const own = nameMatcher(columns);
  const values = new Map<string, unknown>();
  for (const [column, text] of folderTexts(file)) {
    const valueOf = format === "csv" ? undefined : folderColumnsOf(input).get(column);
    if (own(column).length === 0) values.set(column, text === null || valueOf === undefined ? text : valueOf(text));
  }
  return values;
}

/**
 * Every thread looks through the input for its columns, so the search is bounded. A column that lies beyond it is
 * refused when it is met.
 */
const surveyedFilesAtEachEnd = 128;
export const surveyedJsonBytes = 32 * 2 ** 20;

export interface Survey {
  readonly description: InputDescription;
  /** True if all files and records were seen. */
  readonly isComplete: boolean;
}

async function survey(input: Input): Promise<Survey> {
  const { files, options } = input;
  const { format } = await firstNonEmptyFile(input);
  if (format === "libsvm") return { description: { format, columns: [] }, isComplete: true };
  const chosen = files.filter((_, at) => at < surveyedFilesAtEachEnd || at >= files.length - surveyedFilesAtEachEnd);
  const chosenBytes = chosen.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  const found = await mapFiles(chosen, async (file) => {
    const reader = await openFile(file, options);
    const scanned = await reader?.scanColumns?.((surveyedJsonBytes * file.sizeBytes) / chosenBytes);
    const columns = scanned?.columns ?? reader?.columns ?? [];
    return { columns, index: indexOf({ ...reader, columns }), isComplete: scanned?.isComplete ?? true };
  });

  const all: string[] = [];
  const collect = columnCollector(all);
  for (const { columns } of found) collect(columns);
  const inFiles = all.length;
  collect([...folderColumnsOf(input).keys()]);
  const indexNames = new Set(found.flatMap(({ index }) => index));
  const index = all.filter((name) => indexNames.has(name));
  const categorical = all.slice(inFiles).filter((name) => folderColumnsOf(input).get(name) === undefined);
  const description = {
    format,
    columns: all.filter((name) => !indexNames.has(name)),
    ...(index.length > 0 && { index }),
    ...(categorical.length > 0 && { categorical }),
  };
  return { description, isComplete: chosen.length === files.length && found.every(({ isComplete }) => isComplete) };
}

const surveys = new WeakMap<Input["files"], { options: Input["options"]; survey: Survey }>();

/** Finds the input's columns, once for all partitions of a thread. It refuses an input that is empty or ambiguous. */
export async function surveyInput(input: Input): Promise<Survey> {
  const { files, options } = input;
  if (surveys.get(files)?.options !== options) surveys.set(files, { options, survey: await survey(input) });
  return surveys.get(files)!.survey;
}

export const describeInput = async (input: Input): Promise<InputDescription> => (await surveyInput(input)).description;

/** All the columns that can be asked for by name. */
export const namedColumns = ({ columns, index = [] }: InputDescription): string[] => [...columns, ...index];

/** The types of the columns of the input's first file, if it has any. */
export async function inputTypes(input: Input): Promise<ReadonlyMap<string, ColumnType>> {
  try {
    return (await firstNonEmptyFile(input)).types ?? new Map();
  } catch (error) {
    // The input need not be a table.
    if (error instanceof LockstepError && error.code === "invalid") return new Map();
    throw error;
  }
}

/** Refuses a file that lacks a column, unless `--missing` says what to do without a value. */
export function checkMayLack({ options }: Input, { file, columns }: FillableFile, name: string): void {
  if (!failsOnMissing(options)) return;
  const remedy = " Other files have it. To read it as missing here, give --missing skip or --missing fill=NUMBER.";
  throw noColumnError(file.path, name, columns, remedy);
}

/** Returns a check that refuses the columns of a file that the survey did not find. */
function unknownColumnCheck({ description }: Survey, { file, format }: FillableFile): SlotPlan["checkColumns"] {
  const known = new Set(namedColumns(description).flatMap((name) => [name, foldName(name)]));
  const remedy = format === "jsonl" ? "List all columns with --column-names." : "Give this file as the first --input.";
  return (columns) => {
    const name = columns.find((each) => !known.has(each) && !known.has(foldName(each)));
    if (name === undefined) return;
    const problem = `has a column ${quote(name)}, which was not in the part of the input that was searched for columns`;
    throw new LockstepError("invalid", `${file.path} ${problem}. ${remedy}`);
  };
}

const kindsByReader = new WeakMap<FillableFile, ColumnKinds>();

export function kindsOf(reader: FillableFile, { options }: Input, dateColumns?: ReadonlySet<string>): ColumnKinds {
  const allRows = (): RowBatches => reader.rows?.(wholeFile(reader.file), reader.columns, () => undefined) ?? [];
  if (!kindsByReader.has(reader))
    kindsByReader.set(reader, new ColumnKinds(reader.sample ?? [], allRows, options, dateColumns));
  return kindsByReader.get(reader)!;
}

/** Finds where a file has each of the columns `names`. `relied` is the survey, if the job has been shown its result. */
export function planSlots(
  input: Input,
  reader: FillableFile,
  names: readonly (string | undefined)[],
  relied?: Survey,
): SlotPlan {
  const fromFolders = folderValues(input, reader);
  const findInFolders = columnFinder([...fromFolders.keys()], reader.file.path);
  const findInFile = reader.keyFor?.bind(reader) ?? columnFinder(reader.columns, reader.file.path);
  const constants: [number, unknown][] = [];
  const sources = names.map((name, slot) => {
    if (name === undefined) return undefined;
    const folder = findInFolders(name);
    const source = folder === undefined ? findInFile(name) : undefined;
    if (folder === undefined && source === undefined) checkMayLack(input, reader, name);
    if (source === undefined) constants.push([slot, folder && fromFolders.get(folder)]);
    return source;
  });
  const checkColumns = relied?.isComplete === false ? unknownColumnCheck(relied, reader) : undefined;
  checkColumns?.(reader.columns);
  return { sources, constants, kinds: kindsOf(reader, input), checkColumns };
}

export interface FileToFill {
  readonly reader: FillableFile;
  readonly plan: SlotPlan;
}

/**
 * Fills a sink from each of a partition's slices, tells it how many rows to expect, and counts what `--missing` did.
 */
export async function fillFromSlices(
  { files, slices, countRows, warn }: PartitionInput,
  sink: RowSink,
  open: (file: PinnedFile, slice: Slice) => Promise<FileToFill | undefined>,
): Promise<void> {
  let bytesLeft = slices.reduce((sum, { start, end }) => sum + end - start, 0);
  const copiedRows = slices.reduce((sum, { copied }) => sum + (copied?.rows ?? 0), 0);
  if (copiedRows > 0) sink.reserve(copiedRows);

  async function fill(slice: Slice, reader: FillableFile, plan: SlotPlan): Promise<void> {
    const rowsBefore = sink.rows;
    const progress = (bytesDone: number): void =>
      sink.reserve(((sink.rows - rowsBefore) / bytesDone) * (bytesLeft - bytesDone));
    const takeBack = sink.savepoint();
    for (;;) {
      sink.usePlan(plan);
      try {
        return await reader.fill(slice, sink, progress, warn);
      } catch (error) {
        // A copied record has no line number. Reading the slice of the file itself gives such an error with one.
        if (error instanceof RecordError && slice.copied) await fill({ ...slice, copied: undefined }, reader, plan);
        if (!(error instanceof Unsettled)) throw error;
        takeBack();
        await error.settle();
      }
    }
  }
  for (const slice of slices) {
    const opened = await open(files[slice.file]!, slice);
    if (opened) await fill(slice, opened.reader, opened.plan);
    bytesLeft -= slice.end - slice.start;
  }
  if (sink.rowsSkipped > 0) countRows("input.rowsSkipped", sink.rowsSkipped);
  if (sink.valuesFilled > 0) countRows("input.valuesFilled", sink.valuesFilled);
}

/** Fills a sink with the columns that it names. */
export function fillTable(input: PartitionInput, sink: RowSink, relied?: Survey): Promise<void> {
  return fillFromSlices(input, sink, async (_file, slice) => {
    const reader = await openSlice(input, slice);
    return reader && { reader, plan: planSlots(input, reader, sink.names, relied) };
  });
}
