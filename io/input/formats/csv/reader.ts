// Reads CSV and other delimited text. Rows go through `csv-parse`, and typed columns through the faster `Scanner`.
import type { Slice } from "../../files/split.js";
import { rowMaker, type FileReader, type Progress, type Warn } from "../../records/file-reader.js";
import type { Row } from "../../records/partition.js";
import { withOffset } from "../../records/record-error.js";
import { drain, layoutOf, readSlice } from "../../text/read-slice.js";
import type { Head } from "../../text/text-file.js";
import { cellConverter, checkShape, detectDialect, isRowIfBlank, type Dialect } from "./dialect.js";
import { isBlankRecord, recordsIn } from "./sample.js";
import { Scanner } from "./scanner.js";
import { TotalsFilter } from "./totals.js";

function cellsToRow(
  dialect: Dialect,
  keys: readonly string[],
  convert = cellConverter(dialect),
): (cells: readonly string[]) => Row {
  const namedCells = dialect.names.flatMap((name, cell) => (name === undefined ? [] : [cell]));
  const makeRow = rowMaker(keys);
  return (cells) => makeRow((column) => convert(cells[namedCells[column]!] ?? ""));
}

/** The first records of data, as rows. */
export const sampleRows = (dialect: Dialect, columns: readonly string[]): Row[] =>
  dialect.sample.filter((cells) => !dialect.repeats?.isSame(cells)).map(cellsToRow(dialect, columns));

function rowParser(dialect: Dialect, keys: readonly string[], keepsCommas = false): (block: Buffer) => Row[] {
  const { syntax, names, repeats } = dialect;
  const rowOf = cellsToRow(dialect, keys, keepsCommas && !dialect.isOutput ? String : undefined);
  return (block) => {
    const rows: Row[] = [];
    for (const { cells, start } of recordsIn(block, syntax)) {
      try {
        const isEmpty = isBlankRecord(cells) && !isRowIfBlank(dialect, block, start);
        if (isEmpty || repeats?.matches(cells)) continue;
        const stray = cells.find((cell, index) => names[index] === undefined && cell !== "");
        checkShape(dialect, cells.length, stray);
        rows.push(rowOf(cells));
      } catch (error) {
        throw withOffset(error, start);
      }
    }
    return rows;
  };
}

export function openCsv(head: Head): FileReader | undefined {
  const dialect = detectDialect(head);
  if (dialect === undefined) return undefined;
  const layout = layoutOf(head, dialect.dataStart, dialect.syntax.grammar);
  const columns = dialect.names.filter((name) => name !== undefined);
  const totals = dialect.isOutput || head.options.totals === "keep" ? undefined : new TotalsFilter(layout, dialect);

  function read<T>(
    slice: Slice,
    parse: (block: Buffer, following: Buffer) => T | Promise<T>,
    warn: Warn,
    progress?: Progress,
  ): AsyncGenerator<T> {
    async function parseData(records: Buffer, following: Buffer): Promise<T> {
      if (!slice.copied) await totals?.apply(records, following, warn);
      return parse(records, following);
    }
    return readSlice(layout, slice, parseData, progress);
  }

  return {
    file: head.file,
    format: "csv",
    columns,
    index: dialect.index,
    decimal: dialect.decimal,
    sample: sampleRows(dialect, columns),
    rows: (slice, keys, warn) => read(slice, rowParser(dialect, keys, head.options.keepsDecimalCommas), warn),
    async fill(slice, sink, progress, warn) {
      const scanner = new Scanner(dialect, sink);
      async function scan(records: Buffer, following: Buffer): Promise<void> {
        scanner.scan(records, following);
        await sink.copier?.drain();
      }
      await drain(read(slice, scan, warn, progress));
    },
  };
}
