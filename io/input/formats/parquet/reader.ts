// Reads Parquet. A partition takes whole row groups, and decodes only the columns that are asked for.
import {
  parquetMetadataAsync,
  parquetScan,
  parquetSchema,
  type AsyncBuffer,
  type FileMetaData,
  type ParquetParsers,
  type ParquetScan,
  type RowGroup,
} from "hyparquet";
import { LockstepError } from "../../../../base/errors.js";
import { parseExactJson } from "../../../types/exact-json.js";
import { openSource, readRange, type ByteSource, type PinnedFile } from "../../files/pinned-file.js";
import type { Slice } from "../../files/split.js";
import type { FileReader } from "../../records/file-reader.js";
import { columnarReader, orUnreadable, type Batch } from "../columnar.js";
import { decodeNumbers, hasFastPath, pageUnpacker } from "./numbers.js";
import { storedSchema, typeOf } from "./schema.js";

interface PlacedGroup extends Pick<Batch, "rowStart" | "rows"> {
  readonly chunks: RowGroup["columns"];
  /** The group belongs to the slice that holds this byte. */
  readonly middle: number;
}

const asyncBuffer = (source: ByteSource, { sizeBytes }: PinnedFile): AsyncBuffer => ({
  byteLength: sizeBytes,
  slice: async (start, end = sizeBytes) => (await readRange(source, start, Math.min(end, sizeBytes))).buffer,
});

/** Spreads the groups over the file by their rows, since writers do not agree on what a group's offset is. */
function rowGroupsOf(metadata: FileMetaData, sizeBytes: number): PlacedGroup[] {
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
  const nodes = new Map(root.children.map((node) => [node.element.name, node]));
  const groups = rowGroupsOf(metadata, file.sizeBytes);
  const groupsIn = ({ start, end }: Slice): PlacedGroup[] =>
    groups.filter(({ middle }) => middle >= start && middle < end);
  const chunkNumbers = new Map(groups[0]?.chunks.map((chunk, at) => [chunk.meta_data?.path_in_schema[0], at]));
  const parsers: Partial<ParquetParsers> = {
    // Only INT96 still has its meaning in the stored schema.
    timestampFromNanoseconds: (nanoseconds) => nanoseconds,
    jsonFromBytes: (bytes) => bytes && parseExactJson(Buffer.from(bytes).toString(), file.isOutput),
  };

  async function* batches(slice: Slice): AsyncGenerator<Batch> {
    const owned = groupsIn(slice);
    if (owned.length === 0) return;
    const source = await openSource(file);
    const options = { file: asyncBuffer(source, file), metadata, parsers, utf8: false };
    let scan: ParquetScan | undefined;
    const unpack = pageUnpacker();
    let buffer = Buffer.alloc(0);

    function batchOf({ rowStart, rows, chunks }: PlacedGroup): Batch {
      const rowEnd = rowStart + rows;
      const placeOf = (column: string): string =>
        `${path}, in rows ${rowStart + 1} to ${rowEnd} of column "${column}",`;
      return {
        rowStart,
        rows,
        stored: (column) =>
          orUnreadable(placeOf(column), "Parquet", async () => {
            scan ??= await parquetScan({
              ...options,
              compressors: (await import("hyparquet-compressors")).compressors,
            });
            const values = await scan.readColumn({ column, rowStart, rowEnd });
            if (values.length === rows) return values;
            throw new LockstepError("invalid", `${placeOf(column)} is cut short.`);
          }),
        readNumbers: (column, target) =>
          orUnreadable(placeOf(column), "Parquet", async () => {
            const node = nodes.get(column)!;
            const type = typeOf(node);
            const chunk = chunks[chunkNumbers.get(column)!]!.meta_data!;
            if (!hasFastPath(chunk) || (type.kind === "integer" && !type.isSigned && type.bits >= 32)) return false;
            const sizeBytes = Math.min(Number(chunk.total_compressed_size), file.sizeBytes);
            if (buffer.length < sizeBytes) buffer = Buffer.allocUnsafeSlow(sizeBytes);
            const bytes = buffer.subarray(0, sizeBytes);
            const read = await source.read(bytes, Number(chunk.dictionary_page_offset || chunk.data_page_offset));
            return decodeNumbers(bytes.subarray(0, read), chunk, node.element, unpack, target);
          }),
      };
    }

    try {
      for (const group of owned) yield batchOf(group);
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
