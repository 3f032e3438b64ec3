// Reads Parquet. A partition takes whole row groups, and decodes only the columns that are asked for.
import {
  parquetMetadataAsync,
  parquetSchema,
  type AsyncBuffer,
  type FileMetaData,
  type ParquetParsers,
} from "hyparquet";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { parseExactJson } from "../../../types/exact-json.js";
import { openSource, readRange, type ByteSource, type PinnedFile } from "../../files/pinned-file.js";
import type { Slice } from "../../files/split.js";
import type { FileReader } from "../../records/file-reader.js";
import { columnarReader, orUnreadable, type Batch } from "../columnar.js";
import { batchesOfGroup, columnsOf, type PlacedGroup } from "./row-group.js";
import { storedSchema, typeOf } from "./schema.js";

interface OwnedGroup extends PlacedGroup {
  /** The group belongs to the slice that holds this byte. */
  readonly middle: number;
}

const asyncBuffer = (source: ByteSource, { sizeBytes }: PinnedFile): AsyncBuffer => ({
  byteLength: sizeBytes,
  slice: async (start, end = sizeBytes) => (await readRange(source, start, Math.min(end, sizeBytes))).buffer,
});

/** Spreads the groups over the file by their rows, since writers do not agree on what a group's offset is. */
function rowGroupsOf(metadata: FileMetaData, sizeBytes: number): OwnedGroup[] {
  const groups = metadata.row_groups.filter((group) => group.num_rows > 0);
  const total = groups.reduce((sum, group) => sum + Number(group.num_rows), 0);
  let rowEnd = 0;
  return groups.map(({ num_rows, columns }) => {
    const rows = Number(num_rows);
    rowEnd += rows;
    const middle = Math.floor(((rowEnd - rows / 2) / total) * sizeBytes);
    return { rowStart: rowEnd - rows, rows, chunks: columns, middle };
  });
}

export async function openParquet(file: PinnedFile, source: ByteSource): Promise<FileReader> {
  const { path } = file;
  const written = await orUnreadable(path, "Parquet", () => parquetMetadataAsync(asyncBuffer(source, file)));
  const root = parquetSchema(written);
  const metadata = { ...written, schema: storedSchema(root) };
  const groups = rowGroupsOf(metadata, file.sizeBytes);
  const groupsIn = ({ start, end }: Slice): PlacedGroup[] =>
    groups.filter(({ middle }) => middle >= start && middle < end);
  const parsers: ParquetParsers = {
    ...DEFAULT_PARSERS,
    // Only INT96 still has its meaning in the stored schema.
    timestampFromNanoseconds: (nanoseconds) => nanoseconds,
    jsonFromBytes: (bytes) => bytes && parseExactJson(Buffer.from(bytes).toString(), file.isOutput),
  };
  const columns = await orUnreadable(path, "Parquet", () => columnsOf(root, parquetSchema(metadata), parsers));

  async function* batches(slice: Slice, names: readonly string[], keepsAll: boolean): AsyncGenerator<Batch> {
    const owned = groupsIn(slice);
    if (owned.length === 0) return;
    const wanted = names.map((name) => columns.get(name)!);
    const source = await openSource(file);
    try {
      for (const group of owned) yield* batchesOfGroup(file, source, group, wanted, keepsAll);
    } finally {
      await source.close();
    }
  }

  return columnarReader({
    file,
    format: "parquet",
    fields: root.children.map((node) => [node.element.name, typeOf(node)]),
    pandasMetadata: metadata.key_value_metadata?.find(({ key }) => key === "pandas")?.value,
    rowsIn: (slice) => groupsIn(slice).reduce((sum, { rows }) => sum + rows, 0),
    batches,
  });
}
