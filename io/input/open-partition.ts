// Implements `Partition`: each method reads the partition's slices through the readers of their files.
import { LockstepError } from "../../base/errors.js";
import {
  checkHasInput,
  checkMayLack,
  fillTable,
  firstNonEmptyFile,
  folderValues,
  indexOf,
  namedColumns,
  surveyInput,
  type Survey,
} from "./data-set.js";
import type { Slice } from "./files/split.js";
import { SparseBuilder } from "./formats/libsvm.js";
import { openLines, openSlice } from "./formats/open-file.js";
import { nameMatcher, resolveColumns } from "./records/column-names.js";
import type { FileReader, Input, PartitionInput } from "./records/file-reader.js";
import type { EdgeColumns, EdgeTable, Partition, Row, SparseTable, Table } from "./records/partition.js";
import { RawTableBuilder, type RawRequest, type RawTable } from "./records/raw-table.js";
import { TableBuilder, type Batching } from "./records/table-builder.js";
import { splitLines } from "./text/grammar.js";
import { readSlice } from "./text/read-slice.js";

/** Where a partition reports what it finds in its input. */
export interface InputReporter extends Pick<PartitionInput, "countRows" | "warn"> {
  /** Runs when the job asks for data, and again for each batch of it that arrives. */
  readonly onRead?: () => void;
}

type ColumnNames = Parameters<Partition["table"]>[0];

/**
 * Reads the partition a batch at a time, and returns how many rows it has. `take` gets at least one batch, which is empty
 * only if the partition is. It must copy what it keeps of one.
 */
type EachBatch<Request, Batch> = (request: Request, batching: Batching<Batch>) => Promise<number>;

/** A partition, with what only the engine and the built-in jobs use. The engine adds `batches`. */
export type OpenPartition = Omit<Partition, "batches"> & {
  /** The whole job's input. */
  readonly input: Input;
  readonly eachTable: EachBatch<ColumnNames, Table>;
  /** It leaves missing values to the caller. */
  readonly eachRawTable: EachBatch<RawRequest, RawTable>;
  readonly eachSparse: (batching: Batching<SparseTable>) => Promise<number>;
  /** How many records the last complete read gave. Undefined until one has reached the end. */
  readonly recordsRead: number | undefined;
  /** Throws if a read of a whole table is under way. The error's stack has the line that started it. */
  checkIdle(): void;
};

type Rows = Pick<Table, "rows">;

/** `finish` gives the rows that no batch has taken. */
interface Builder<T> {
  readonly takenRows: number;
  finish(): T;
}

async function* readersOf(spec: PartitionInput): AsyncGenerator<[FileReader, Slice]> {
  for (const slice of spec.slices) {
    const reader = await openSlice(spec, slice);
    if (reader !== undefined) yield [reader, slice];
  }
}

async function* lineBatches(spec: PartitionInput): AsyncGenerator<readonly string[]> {
  checkHasInput(spec);
  for (const slice of spec.slices) {
    yield* readSlice(await openLines(spec.files[slice.file]!, spec.options), slice, splitLines);
  }
}

/** Gives the row keys for a file's columns, spelled as the input's first file spells them. */
function keysFor(spec: PartitionInput, reader: FileReader, first: FileReader): string[] {
  if (reader.keyFor === undefined) {
    const present = nameMatcher([...reader.columns, ...folderValues(spec, reader).keys(), ...indexOf(first)]);
    const absent = first.columns.find((name) => present(name).length === 0);
    if (absent !== undefined) checkMayLack(spec, reader, absent);
  }
  const own = new Set(reader.columns);
  const match = nameMatcher(first.columns);
  return reader.columns.map((name) => match(name).find((spelling) => !own.has(spelling)) ?? name);
}

/** The rows of some slices, as `Partition.rows` gives them. */
export async function* rowBatches(spec: PartitionInput): AsyncGenerator<readonly Row[]> {
  const first = await firstNonEmptyFile(spec);
  for await (const [reader, slice] of readersOf(spec)) {
    const fromFolders = Object.fromEntries(folderValues(spec, reader));
    const hasFolders = Object.keys(fromFolders).length > 0;
    for await (const rows of reader.rows(slice, keysFor(spec, reader, first), spec.warn)) {
      yield hasFolders ? rows.map((row) => ({ ...row, ...fromFolders })) : rows;
    }
  }
}

/** The input's spelling of each wanted column. Most are in its first file, which saves a survey of the others. */
export async function spellingsOf(spec: Input, wanted: readonly string[]): Promise<readonly string[]> {
  const first = await firstNonEmptyFile(spec);
  if (first.format === "libsvm") return wanted;
  const match = nameMatcher(first.columns);
  const areInFirst = wanted.every((name) => match(name).length > 0);
  const known = areInFirst ? first.columns : namedColumns((await surveyInput(spec)).description);
  return resolveColumns(known, wanted, areInFirst || spec.files.length === 1 ? first.file.path : "The input");
}

/** A list in place of the object, or a misspelt key, would read no column. */
function checkColumnNames(names: unknown): ColumnNames {
  const isList = (value: unknown): boolean => Array.isArray(value) && value.every((name) => typeof name === "string");
  const isEntry = ([key, value]: [string, unknown]): boolean =>
    ["numbers", "texts"].includes(key) && (value === undefined || isList(value));
  if (typeof names === "object" && names !== null && Object.entries(names).every(isEntry)) return names;
  throw new LockstepError("invalid", 'Name the columns to read as in { numbers: ["price"], texts: ["town"] }.');
}

async function readTable(
  spec: PartitionInput,
  { numbers = [], texts = [] }: ColumnNames,
  relied: Survey | undefined,
  batching?: Batching<Table>,
): Promise<TableBuilder> {
  const names = await spellingsOf(spec, [...numbers, ...texts]);
  const table = new TableBuilder(names, numbers.length, spec.options, batching);
  await fillTable(spec, table, relied);
  return table;
}

async function readRawTable(
  spec: PartitionInput,
  request: RawRequest,
  relied: Survey | undefined,
  batching: Batching<RawTable>,
): Promise<RawTableBuilder> {
  const { numbers, texts, copies = [] } = request;
  const options = { ...spec.options, ...request.options };
  const names = await spellingsOf(spec, [...numbers, ...texts, ...copies]);
  const table = new RawTableBuilder(names, request, options, batching);
  await fillTable({ ...spec, options }, table, relied);
  return table;
}

async function readSparse(spec: PartitionInput, batching?: Batching<SparseTable>): Promise<SparseBuilder> {
  await firstNonEmptyFile(spec);
  const sparse = new SparseBuilder({ batching });
  for await (const [reader, slice] of readersOf(spec)) {
    if (reader.fillSparse === undefined) {
      const remedy = "If it is LIBSVM, give --input-format libsvm.";
      throw new LockstepError(
        "invalid",
        `${reader.file.path} reads as ${reader.format}, which is not sparse. ${remedy}`,
      );
    }
    await reader.fillSparse(slice, (lines) => sparse.add(lines));
  }
  return sparse;
}

async function readEdges(spec: PartitionInput, columns: EdgeColumns): Promise<EdgeTable> {
  if (!spec.slices.some(({ copied }) => copied))
    return (await import("./edges/read-edges.js")).readEdges(spec, columns);
  throw new LockstepError("invalid", "--partition-by is for tables. A graph's vertices are placed by their ids.");
}

/** Nothing is read until a method is called, and each call reads the partition anew. */
export function openPartition(
  spec: PartitionInput & InputReporter & Pick<Partition, "index" | "count">,
): OpenPartition {
  let recordsRead: number | undefined;
  /** Set once the job has been told the columns. It may then take those for all. */
  let relied: Survey | undefined;
  const unfinished = new Set<LockstepError>();

  async function* records<T>(batches: AsyncIterable<readonly T[]>): AsyncGenerator<T> {
    let count = 0;
    spec.onRead?.();
    for await (const batch of batches) {
      spec.onRead?.();
      for (const record of batch) yield record;
      count += batch.length;
    }
    recordsRead = count;
  }

  /** The error is made when the read starts, so that its stack has the line of the job that did not await it. */
  async function tracked<T>(read: () => Promise<T>): Promise<T> {
    spec.onRead?.();
    const error = new LockstepError(
      "invalid",
      "It returned while the partition was still being read. Await each read.",
    );
    unfinished.add(error);
    return read().finally(() => unfinished.delete(error));
  }

  async function whole<T extends Rows>(read: () => Promise<Builder<T>>): Promise<T> {
    const table = (await tracked(read)).finish();
    recordsRead = table.rows;
    return table;
  }

  async function inBatches<T extends Rows>({ take }: Batching<T>, read: () => Promise<Builder<T>>): Promise<number> {
    const builder = await tracked(read);
    const last = builder.finish();
    if (last.rows > 0 || builder.takenRows === 0) take(last);
    recordsRead = builder.takenRows + last.rows;
    return recordsRead;
  }

  return {
    index: spec.index,
    count: spec.count,
    input: spec,
    get recordsRead() {
      return recordsRead;
    },
    checkIdle() {
      for (const error of unfinished) throw error;
    },
    lines: () => records(lineBatches(spec)),
    rows: () => records(rowBatches(spec)),
    async columns<Name extends string>(names: readonly Name[]) {
      const { numbers } = await whole(() => readTable(spec, { numbers: names }, relied));
      return Object.fromEntries(names.map((name, slot) => [name, numbers[slot]!])) as Record<Name, Float64Array>;
    },
    async describe() {
      relied = await tracked(() => surveyInput(spec));
      return structuredClone(relied.description);
    },
    table: (names) => whole(() => readTable(spec, checkColumnNames(names), relied)),
    sparse: () => whole(() => readSparse(spec)),
    eachTable: (names, batching) =>
      inBatches(batching, () => readTable(spec, checkColumnNames(names), relied, batching)),
    eachRawTable: (request, batching) => inBatches(batching, () => readRawTable(spec, request, relied, batching)),
    eachSparse: (batching) => inBatches(batching, () => readSparse(spec, batching)),
    // Reading edges leaves `recordsRead` unset, because a graph may have vertices and no edges.
    edges: (columns = {}) => tracked(() => readEdges(spec, columns)),
  };
}
