// Reads Parquet. A partition takes whole row groups, and decodes only the columns that are asked for.
import { parquetMetadataAsync, parquetScan, parquetSchema, type AsyncBuffer, type FileMetaData } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { LockstepError, messageOf } from "../../../base/errors.js";
import { openSource, readRange, type ByteSource, type PinnedFile } from "../files/pinned-file.js";
import type { Slice } from "../files/split.js";
import { resolveColumns } from "../records/column-names.js";
import { pointDecimal } from "../records/decimal.js";
import { rowMaker, type FileReader } from "../records/file-reader.js";
import { RecordError } from "../records/record-error.js";

interface RowGroup {
  readonly rowStart: number;
  readonly rowEnd: number;
  /** The group belongs to the slice that holds this byte. */
  readonly middle: number;
}

const rowsPerBatch = 4096;

const asyncBuffer = (source: ByteSource, { sizeBytes }: PinnedFile): AsyncBuffer => ({
  byteLength: sizeBytes,
  slice: async (start, end = sizeBytes) => (await readRange(source, start, Math.min(end, sizeBytes))).buffer,
});

async function orUnreadable<T>(place: string, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (cause) {
    if (cause instanceof LockstepError) throw cause;
    throw new LockstepError("invalid", `${place} cannot be read as Parquet: ${messageOf(cause)}.`, { cause });
  }
}

/** Spreads the groups over the file by their rows, since writers do not agree on what a group's offset is. */
function rowGroupsOf(metadata: FileMetaData, sizeBytes: number): RowGroup[] {
  const counts = metadata.row_groups.map((group) => Number(group.num_rows)).filter((rows) => rows > 0);
  const total = counts.reduce((sum, rows) => sum + rows, 0);
  let rowEnd = 0;
  return counts.map((rows) => {
    rowEnd += rows;
    return { rowStart: rowEnd - rows, rowEnd, middle: Math.floor(((rowEnd - rows / 2) / total) * sizeBytes) };
  });
}

export async function openParquet(file: PinnedFile, source: ByteSource): Promise<FileReader> {
  const { path } = file;
  const metadata = await orUnreadable(path, () => parquetMetadataAsync(asyncBuffer(source, file)));
  const columns = parquetSchema(metadata).children.map((child) => child.element.name);
  const groups = rowGroupsOf(metadata, file.sizeBytes);

  async function* readGroups(
    { start, end }: Slice,
    names: string[],
  ): AsyncGenerator<RowGroup & { values: ArrayLike<unknown>[] }> {
    const owned = groups.filter(({ middle }) => middle >= start && middle < end);
    if (owned.length === 0) return;
    const source = await openSource(file);
    try {
      const options = { file: asyncBuffer(source, file), metadata, columns: names, compressors };
      const scan = await orUnreadable(path, () => parquetScan(options));
      for (const group of owned) {
        const { rowStart, rowEnd } = group;
        const values: ArrayLike<unknown>[] = [];
        for (const column of names) {
          const place = `${path}, in rows ${rowStart + 1} to ${rowEnd} of column "${column}",`;
          const read = await orUnreadable(place, () => scan.readColumn({ column, rowStart, rowEnd }));
          if (read.length !== rowEnd - rowStart) throw new LockstepError("invalid", `${place} is cut short.`);
          values.push(read);
        }
        yield { ...group, values };
      }
    } finally {
      await source.close();
    }
  }

  return {
    path,
    format: "parquet",
    columns,
    async *rows(slice, keys) {
      const makeRow = rowMaker(keys);
      for await (const { rowStart, rowEnd, values } of readGroups(slice, columns)) {
        for (let first = 0; first < rowEnd - rowStart; first += rowsPerBatch) {
          const length = Math.min(rowsPerBatch, rowEnd - rowStart - first);
          yield Array.from({ length }, (_, row) => makeRow((column) => values[column]![first + row]));
        }
      }
    },
    async fill(slice, table) {
      for await (const { rowStart, rowEnd, values } of readGroups(slice, resolveColumns(columns, table.names, path))) {
        let row = 0;
        try {
          for (; row < rowEnd - rowStart; row++) {
            for (let slot = 0; slot < values.length; slot++) table.setValue(slot, values[slot]![row], pointDecimal);
            table.endRow();
          }
        } catch (error) {
          throw error instanceof RecordError ? error.atLine(file, rowStart + row + 1, "row") : error;
        }
      }
    },
  };
}
