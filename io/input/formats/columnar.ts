// What the readers of Parquet and Arrow share: both store typed columns in batches of rows.
import { LockstepError, messageOf } from "../../../base/errors.js";
import { quote } from "../../../base/wording.js";
import { valueReader, type ColumnType } from "../../types/column-type.js";
import { numberLikeValue } from "../../types/scalars.js";
import { mapAtOnce, readLimitsOf } from "../files/read-limits.js";
import type { ColumnBlock, CopiedRecords, Slice } from "../files/split.js";
import { rowMaker, wholeFile, type FileReader } from "../records/file-reader.js";
import { RecordError } from "../records/record-error.js";
import type { BatchColumn, RowSink } from "../records/row-sink.js";
import { pandasIndex, type RangeIndex } from "./pandas-index.js";
import { arePlainNumbers, copyNumbers } from "./stored-arrays.js";

/**
 * Some rows of a file, whose columns are decoded when they are asked for. Each wanted column must be decoded exactly
 * once, and its values be used up, before the next batch is asked for.
 */
export interface Batch {
  /** How many of the file's rows come before it. It is NaN for rows that were copied from all over the file. */
  readonly rowStart: number;
  readonly rows: number;
  /** A column's values as they are stored, which `valueReader` takes. */
  stored(column: string): Promise<ArrayLike<unknown>>;
  /** Decodes a column of plain numbers, with NaN for a null. False if it is stored in a way that needs `stored`. */
  readNumbers(column: string, target: Float64Array): Promise<boolean>;
}

export interface ColumnarFile extends Pick<FileReader, "file" | "format"> {
  readonly fields: readonly (readonly [name: string, type: ColumnType])[];
  /** What pandas has noted under the key "pandas", if it wrote the file. */
  readonly pandasMetadata: string | undefined;
  /** How many rows belong to a slice. */
  rowsIn(slice: Slice): number;
  /** `columns` are the wanted ones, each named once. With `keepsAll`, the caller holds every row anyway. */
  batches(slice: Slice, columns: readonly string[], keepsAll: boolean): AsyncIterable<Batch>;
}

/** About how much the decoded values of a batch may take. */
export const batchBytes = 4 * 2 ** 20;
/** A narrow table's batches stay small enough for the processor's cache. */
const maxBatchRows = 2 ** 16;

/** About what a decoded value takes, beside the bytes of a text: a double, or else a reference and a small object. */
export const valueBytes = { number: 8, other: 40 };

/** The size of the batches into which to cut so many rows, whose decoded values take `bytes` in all. */
export const rowsPerBatch = (rows: number, bytes: number): number =>
  Math.ceil(rows / Math.ceil(Math.max(bytes / batchBytes, rows / maxBatchRows)));

/** Gives any error of a format's library a message that names the place. */
export async function orUnreadable<T>(place: string, format: string, read: () => Promise<T> | T): Promise<T> {
  try {
    return await read();
  } catch (cause) {
    if (cause instanceof LockstepError) throw cause;
    throw new LockstepError("invalid", `${place} cannot be read as ${format}: ${messageOf(cause)}.`, { cause });
  }
}

/** Gives a file the column of its range index, if that has a name: `set_index("id")` of the ids 1, 2, 3 makes one. */
function withRange(source: ColumnarFile, range: RangeIndex | undefined): ColumnarFile {
  const name = range?.name;
  if (typeof name !== "string" || source.fields.some(([other]) => other === name)) return source;
  const { start, stop, step } = range!;
  // Another tool may have kept the metadata, and changed the rows.
  if (Math.ceil((Number(stop) - Number(start)) / step) !== source.rowsIn(wholeFile(source.file))) return source;
  const valuesIn = ({ rowStart, rows }: Batch): bigint[] =>
    Array.from({ length: rows }, (_, row) => BigInt(start) + BigInt((rowStart + row) * step));
  return {
    ...source,
    fields: [...source.fields, [name, { kind: "integer", bits: 64, isSigned: true }]],
    async *batches(slice, columns, keepsAll) {
      const inFile = columns.filter((column) => column !== name);
      for await (const batch of source.batches(slice, inFile, keepsAll)) {
        yield {
          ...batch,
          stored: async (column) => (column === name ? valuesIn(batch) : batch.stored(column)),
          readNumbers: async (column, target) => column !== name && batch.readNumbers(column, target),
        };
      }
    },
  };
}

export const storesNumbers = ({ kind }: ColumnType): boolean => kind === "integer" || kind === "float";

const storesBigints = (type: ColumnType): boolean => type.kind === "integer" && type.bits === 64;

/** Gives the value in a row of a column, for a numeric slot as a number where it has one. */
function cellReader(
  name: string,
  type: ColumnType,
  stored: ArrayLike<unknown>,
  isNumeric = false,
): (row: number) => unknown {
  const read = valueReader(type);
  const isNumberLike = isNumeric && ["boolean", "date", "time", "timestamp"].includes(type.kind);
  return (row) => {
    try {
      const value = read(stored[row]);
      return isNumberLike ? (numberLikeValue(value) ?? value) : value;
    } catch (error) {
      throw new RecordError(`${messageOf(error)}.`, name).atOffset(row);
    }
  };
}

/** The sum is finite only if each number is. It is taken in four parts, which a processor adds side by side. */
function sumOf(numbers: Float64Array): number {
  let first = 0;
  let second = 0;
  let third = 0;
  let fourth = 0;
  const odd = numbers.length % 4;
  for (let at = 0; at < odd; at++) first += numbers[at]!;
  for (let at = odd; at < numbers.length; at += 4) {
    first += numbers[at]!;
    second += numbers[at + 1]!;
    third += numbers[at + 2]!;
    fourth += numbers[at + 3]!;
  }
  return first + second + third + fourth;
}

const hasInfinity = (numbers: Float64Array): boolean => numbers.includes(Infinity) || numbers.includes(-Infinity);

const rowsPerYield = 4096;

function largestSize(numbers: Float64Array): number {
  let largest = 0;
  for (let at = 0; at < numbers.length; at++) if (Math.abs(numbers[at]!) > largest) largest = Math.abs(numbers[at]!);
  return largest;
}

/** The numbers of a column in the smallest array that holds them, unless they may have been rounded. */
function packed(numbers: Float64Array, type: ColumnType): ArrayLike<number> | undefined {
  if (type.kind === "float") return type.bits === 32 ? new Float32Array(numbers) : numbers;
  const largest = largestSize(numbers);
  if (largest < 2 ** 31) return new Int32Array(numbers);
  return largest <= Number.MAX_SAFE_INTEGER ? numbers : undefined;
}

/** Lets the columns of a batch be read more than once, by keeping what they store. */
function rereadable(batch: Batch): Batch {
  const kept = new Map<string, Promise<ArrayLike<unknown>>>();
  function stored(column: string): Promise<ArrayLike<unknown>> {
    if (!kept.has(column)) kept.set(column, batch.stored(column));
    return kept.get(column)!;
  }
  async function readNumbers(column: string, target: Float64Array): Promise<boolean> {
    const values = await stored(column);
    if (arePlainNumbers(values)) copyNumbers(values, target);
    return arePlainNumbers(values);
  }
  return { ...batch, stored, readNumbers };
}

/** A column for a `ColumnBlock`. Plain numbers are far quicker to read, but cannot tell a null from NaN. */
async function copyOfColumn(batch: Batch, name: string, type: ColumnType): Promise<[ArrayLike<unknown>, boolean]> {
  const numbers = new Float64Array(storesNumbers(type) ? batch.rows : 0);
  const isRead = storesNumbers(type) && (await batch.readNumbers(name, numbers)) && Number.isFinite(sumOf(numbers));
  const plain = isRead && packed(numbers, type);
  return plain ? [plain, true] : [await batch.stored(name), false];
}

async function blockOf(batch: Batch, fields: ColumnarFile["fields"], atOnce: number): Promise<ColumnBlock> {
  const copies = await mapAtOnce(fields, atOnce, ([name, type]) => copyOfColumn(batch, name, type));
  return { rows: batch.rows, columns: copies.map(([values]) => values), areNumbers: copies.map(([, is]) => is) };
}

async function* copiedBatches(copied: CopiedRecords, fields: ColumnarFile["fields"]): AsyncGenerator<Batch> {
  const places = new Map(fields.map(([name], at) => [name, at]));
  for await (const block of copied.blocks()) {
    const { rows, columns, areNumbers } = block as ColumnBlock;
    yield {
      rowStart: NaN,
      rows,
      stored(name) {
        const at = places.get(name)!;
        const wereBigints = areNumbers[at] && storesBigints(fields[at]![1]);
        return Promise.resolve(wereBigints ? Array.from(columns[at] as Float64Array, BigInt) : columns[at]!);
      },
      readNumbers(name, target) {
        const at = places.get(name)!;
        if (areNumbers[at]) target.set(columns[at] as Float64Array);
        return Promise.resolve(areNumbers[at]!);
      },
    };
  }
}

export async function columnarReader(stored: ColumnarFile): Promise<FileReader> {
  const index = await orUnreadable(stored.file.path, "a data frame", () => pandasIndex(stored.pandasMetadata));
  const source = withRange(stored, index.range);
  const { file, format, fields } = source;
  const columns = fields.map(([name]) => name);
  const types = new Map(fields);
  if (columns.some((name) => typeof name !== "string")) {
    throw new LockstepError("invalid", `${file.path} has a column without a name. The file may be damaged.`);
  }
  if (types.size < columns.length) {
    const twice = columns.find((name, at) => columns.indexOf(name) < at)!;
    throw new LockstepError("invalid", `${file.path} has two columns named ${quote(twice)}. Rename one.`);
  }

  /** Gives an error in a batch its row in the file. */
  function inBatch<T>({ rowStart }: Batch, work: () => T): T {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof RecordError) || Number.isNaN(rowStart)) throw error;
      throw error.atLine(file, rowStart + error.offset + 1, "row");
    }
  }

  const { readsAtOnce } = readLimitsOf(file);
  const batchesIn = (slice: Slice, wanted: readonly string[], keepsAll = false): AsyncIterable<Batch> =>
    slice.copied ? copiedBatches(slice.copied, fields) : source.batches(slice, wanted, keepsAll);

  async function columnFor(batch: Batch, sink: RowSink, name: string, slot: number): Promise<BatchColumn> {
    const type = types.get(name)!;
    const isNumeric = slot < sink.numberCount;
    if (isNumeric && storesNumbers(type)) {
      const numbers = sink.room(slot, batch.rows);
      if (await batch.readNumbers(name, numbers)) {
        const isSound = Number.isFinite(sumOf(numbers)) || (sink.takesNaN && !hasInfinity(numbers));
        return isSound ? numbers : (row) => numbers[row];
      }
    }
    return cellReader(name, type, await batch.stored(name), isNumeric);
  }

  return {
    file,
    format,
    columns,
    types,
    index: [...index.columns, ...columns.slice(stored.fields.length)],
    async *rows(slice, keys) {
      const makeRow = rowMaker(keys);
      for await (const batch of batchesIn(slice, columns)) {
        const cells = await mapAtOnce(fields, readsAtOnce, async ([name, type]) =>
          cellReader(name, type, await batch.stored(name)),
        );
        for (let first = 0; first < batch.rows; first += rowsPerYield) {
          const length = Math.min(rowsPerYield, batch.rows - first);
          yield inBatch(batch, () =>
            Array.from({ length }, (_, row) => makeRow((column) => cells[column]!(first + row))),
          );
        }
      }
    },
    async fill(slice, sink) {
      sink.ensureRoom(slice.copied?.rows ?? source.rowsIn(slice));
      const { sources } = sink.plan;
      const inSlots = sources.filter((name) => name !== undefined);
      const wanted = sink.copier ? columns : [...new Set(inSlots)];
      const isReadTwice = !slice.copied && (sink.copier !== undefined || wanted.length < inSlots.length);
      for await (const read of batchesIn(slice, wanted, sink.keepsAllNumbers)) {
        const batch = isReadTwice ? rereadable(read) : read;
        const filled = await mapAtOnce(sources, readsAtOnce, async (name, slot) =>
          name === undefined ? undefined : columnFor(batch, sink, name, slot),
        );
        inBatch(batch, () => sink.addBatch(batch.rows, filled));
        if (sink.copier) await sink.copier.columns(await blockOf(batch, fields, readsAtOnce));
      }
    },
  };
}
