// Reads a row group of any size in batches, with a cursor for each wanted column.
import type { ColumnMetaData, ParquetParsers, RowGroup, SchemaTree } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { isFlatColumn } from "hyparquet/src/schema.js";
import { sharedPool, type BufferPool } from "../../files/buffer-pool.js";
import type { ByteSource, PinnedFile } from "../../files/pinned-file.js";
import { mapAtOnce, readLimitsOf } from "../../files/read-limits.js";
import { batchBytes, orUnreadable, rowsPerBatch, storesNumbers, valueBytes, type Batch } from "../columnar.js";
import { joined } from "../stored-arrays.js";
import { ChunkCursor } from "./chunk-cursor.js";
import { rangeOf, type ByteRange, type ChunkSource } from "./pages.js";
import { typeOf } from "./schema.js";
import { isNumberType, type LeafColumn } from "./values.js";

export interface PlacedGroup extends Pick<Batch, "rowStart" | "rows"> {
  readonly chunks: RowGroup["columns"];
}

/** A column that is wanted, with what is the same for it in every row group. */
export interface WantedColumn {
  readonly node: SchemaTree;
  readonly isFlat: boolean;
  /** True if `readNumbers` can decode it. */
  readonly hasNumbers: boolean;
  readonly bytesPerValue: number;
  /** A nested column is stored as a chunk for each of its leaves. */
  readonly leaves: readonly { readonly chunkNumber: number; readonly column: LeafColumn }[];
}

const leafPaths = (path: SchemaTree[]): SchemaTree[][] =>
  path.at(-1)!.children.length === 0 ? [path] : path.at(-1)!.children.flatMap((child) => leafPaths([...path, child]));

/** Describes a file's columns by name, from its schema as it is written and as it is stored. */
export function columnsOf(written: SchemaTree, stored: SchemaTree, parsers: ParquetParsers): Map<string, WantedColumn> {
  let chunkNumber = 0;
  return new Map(
    stored.children.map((node, at) => {
      const type = typeOf(written.children[at]!);
      const leaves = leafPaths([stored, node]).map((schemaPath) => {
        const { element, path: pathInSchema } = schemaPath.at(-1)!;
        // Pages are decompressed before the library sees them.
        const column = { pathInSchema, type: element.type!, element, schemaPath, parsers, utf8: false };
        return { chunkNumber: chunkNumber++, column: { ...column, codec: "UNCOMPRESSED" as const } };
      });
      const isFlat = isFlatColumn([stored, node]);
      const fitsSigned = type.kind === "integer" && (type.isSigned || type.bits < 32);
      const hasNumbers = isFlat && isNumberType(node.element.type!) && (type.kind === "float" || fitsSigned);
      const bytesPerValue = storesNumbers(type) ? valueBytes.number : valueBytes.other;
      return [node.element.name, { node, isFlat, hasNumbers, bytesPerValue, leaves }];
    }),
  );
}

function chunkOf({ chunks }: PlacedGroup, leaf: WantedColumn["leaves"][number], file: PinnedFile): ColumnMetaData {
  const { file_path: otherFile, meta_data: chunk } = chunks[leaf.chunkNumber] ?? {};
  if (otherFile) throw new Error("its values are in another file");
  const isOfLeaf = chunk?.type === leaf.column.type && chunk.path_in_schema.join() === leaf.column.pathInSchema.join();
  if (!isOfLeaf) throw new Error("its row group does not match the schema");
  const { start, end } = rangeOf(chunk);
  if (!(start >= 0 && start <= end && end <= file.sizeBytes)) throw new Error("it lies outside the file");
  return chunk;
}

/** Reads small chunks whole, and neighbours in one read. Returns the pool's buffer that holds them all. */
async function preload(
  ranges: readonly ByteRange[],
  source: ByteSource,
  pool: BufferPool,
  preloaded: Map<number, Uint8Array>,
): Promise<Uint8Array> {
  const buffer = pool.take(bytesIn(ranges));
  const sorted = ranges.toSorted((a, b) => a.start - b.start);
  let placed = 0;
  let read = 0;
  for (const [at, { start, end }] of sorted.entries()) {
    preloaded.set(start, buffer.subarray(placed, placed + end - start));
    placed += end - start;
    if (sorted[at + 1]?.start === end) continue;
    await source.read(buffer.subarray(read, placed), end - (placed - read));
    read = placed;
  }
  return buffer;
}

const bytesIn = (ranges: readonly ByteRange[]): number => ranges.reduce((sum, { start, end }) => sum + end - start, 0);

async function readStored(
  column: WantedColumn,
  cursors: readonly ChunkCursor[],
  rows: number,
): Promise<ArrayLike<unknown>> {
  if (column.isFlat) return joined(await cursors[0]!.readFlat(rows));
  const leaves: Parameters<typeof assembleColumn>[1] = new Map();
  for (const cursor of cursors) {
    const parts = await cursor.readEntries(rows);
    leaves.set(cursor.chunk.path_in_schema.join("."), {
      skipped: 0,
      data: parts.map(({ values }) => values),
      definitionLevels: joined(parts.map(({ definitionLevels }) => definitionLevels)) as Uint32Array,
      repetitionLevels: joined(parts.map(({ repetitionLevels }) => repetitionLevels)) as Uint32Array,
    });
  }
  return assembleColumn(column.node, leaves, column.leaves[0]!.column.parsers, 0, rows) as unknown[];
}

/** About what a chunk takes once it is decoded. */
function decodedBytes({ type, num_values, total_uncompressed_size }: ColumnMetaData, bytesPerValue: number): number {
  return Number(num_values) * bytesPerValue + (type.endsWith("BYTE_ARRAY") ? Number(total_uncompressed_size) : 0);
}

/** A wide table's reads are no smaller than this. */
const minReadBytes = 16 * 1024;

/** A batch has a cost for each column. The pages that a wide table holds have more rows than this anyway. */
const minBatchRows = 2_048;

export async function* batchesOfGroup(
  file: PinnedFile,
  source: ByteSource,
  group: PlacedGroup,
  columns: readonly WantedColumn[],
  keepsAll: boolean,
): AsyncGenerator<Batch> {
  const inColumn = <T>({ node }: WantedColumn, read: () => Promise<T> | T): Promise<T> => {
    const rows = `rows ${group.rowStart + 1} to ${group.rowStart + group.rows}`;
    return orUnreadable(`${file.path}, in ${rows} of column "${node.element.name}",`, "Parquet", read);
  };
  const chunks = await mapAtOnce(columns, 1, (column) =>
    inColumn(column, () => column.leaves.map((leaf) => chunkOf(group, leaf, file))),
  );
  const ranges = chunks.flat().map(rangeOf);
  const { bufferBytes, readsAtOnce } = readLimitsOf(file);
  const pool = sharedPool();
  const preloaded = new Map<number, Uint8Array>();
  const buffer = bytesIn(ranges) <= bufferBytes ? await preload(ranges, source, pool, preloaded) : undefined;
  const readBytes = Math.max(minReadBytes, Math.floor(bufferBytes / ranges.length));
  const from: ChunkSource = { source, pool, readBytes, preloaded };

  const opened = new Map<string, { column: WantedColumn; cursors: ChunkCursor[] }>();
  // The rows of a large column of text or lists may differ much in size, so a batch ends where their page does.
  const uneven: { column: WantedColumn; cursor: ChunkCursor }[] = [];
  let groupBytes = 0;
  for (const [at, column] of columns.entries()) {
    const cursors = column.leaves.map((leaf, n) => new ChunkCursor(chunks[at]![n]!, leaf.column, from, group.rows));
    opened.set(column.node.element.name, { column, cursors });
    for (const cursor of cursors) {
      const bytes = decodedBytes(cursor.chunk, column.bytesPerValue);
      groupBytes += bytes;
      if (bytes > batchBytes && (cursor.isRepeated || cursor.chunk.type === "BYTE_ARRAY"))
        uneven.push({ column, cursor });
    }
  }

  const batchOf = (rowStart: number, rows: number): Batch => ({
    rowStart,
    rows,
    stored(name) {
      const { column, cursors } = opened.get(name)!;
      return inColumn(column, () => readStored(column, cursors, rows));
    },
    async readNumbers(name, target) {
      const { column, cursors } = opened.get(name)!;
      if (column.hasNumbers) await inColumn(column, () => cursors[0]!.readNumbers(target));
      return column.hasNumbers;
    },
  });

  // One batch of all rows reads each column to its end before the next, and so holds one page at a time.
  const isWhole = keepsAll && columns.every(({ hasNumbers }) => hasNumbers);
  const maxRows = isWhole ? group.rows : Math.max(minBatchRows, rowsPerBatch(group.rows, groupBytes));
  try {
    for (let done = 0; done < group.rows;) {
      const inPages = await mapAtOnce(uneven, readsAtOnce, ({ column, cursor }) =>
        inColumn(column, () => cursor.rowsInPage()),
      );
      const rows = Math.max(1, Math.min(maxRows, group.rows - done, ...inPages));
      yield batchOf(group.rowStart + done, rows);
      done += rows;
    }
  } finally {
    for (const { cursors } of opened.values()) for (const cursor of cursors) cursor.close();
    if (buffer) pool.release(buffer);
  }
}
