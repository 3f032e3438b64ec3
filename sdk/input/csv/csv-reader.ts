import type { PinnedFile } from "../byte-source.js";
import { resolveColumns } from "../column-names.js";
import { placed } from "../fault.js";
import { rowMaker, type FileReader } from "../file-reader.js";
import type { CheckedOptions } from "../options.js";
import type { Row } from "../partition.js";
import { brokenQuotes, nextRecord } from "../text/grammar.js";
import type { Head } from "../text/head.js";
import { withFinalBreak } from "../text/line-breaks.js";
import { readSlice, scanSlice } from "../text/read-slice.js";
import { RecordFinder } from "../text/record-finder.js";
import { isBlankRecord, parseRecords } from "./cells.js";
import { checkShape, settleDialect, textRespeller, type Dialect } from "./dialect.js";
import { Scanner } from "./scanner.js";
import { TotalsWatch } from "./totals-watch.js";

function rowParser(dialect: Dialect, keys: readonly string[]): (block: Buffer) => Row[] {
  const { syntax, names } = dialect;
  const namedCells = names.flatMap((name, cell) => (name === undefined ? [] : [cell]));
  const makeRow = rowMaker(keys);
  const respell = textRespeller(dialect);
  return (block) => {
    const bytes = withFinalBreak(block);
    const starts = [0];
    while (starts.at(-1)! < bytes.length) starts.push(nextRecord(syntax.grammar, bytes, starts.at(-1)!));
    const all = parseRecords(bytes, syntax);
    // Where the library and the grammar disagree about records, going one at a time finds the line.
    const agreed = all?.length === starts.length - 1 ? all : undefined;
    const rows: Row[] = [];
    for (let record = 0; record < starts.length - 1; record++) {
      try {
        const cells = agreed?.[record] ?? parseRecords(bytes.subarray(starts[record], starts[record + 1]), syntax)?.[0];
        if (cells === undefined) throw brokenQuotes();
        if (isBlankRecord(cells)) continue;
        const stray = cells.find((cell, index) => names[index] === undefined && cell !== "");
        checkShape(dialect, cells.length, stray);
        rows.push(makeRow((column) => respell(cells[namedCells[column]!]!)));
      } catch (error) {
        throw placed(error, starts[record]!);
      }
    }
    return rows;
  };
}

export function openCsv(file: PinnedFile, options: CheckedOptions, head: Head): FileReader | undefined {
  const dialect = settleDialect(head, options);
  if (dialect === undefined) return undefined;
  const layout = { file, options, finder: new RecordFinder(dialect.syntax.grammar, dialect.dataStart) };
  const columns = dialect.names.filter((name) => name !== undefined);
  const cellByName = new Map(dialect.names.map((name, cell) => [name, cell]));
  return {
    path: file.path,
    format: "csv",
    columns,
    async *rows(slice, keys, warn) {
      const parse = rowParser(dialect, keys);
      const totals = new TotalsWatch(layout, dialect.syntax, slice);
      yield* readSlice(layout, slice, (records) => {
        totals.see(records);
        return parse(records);
      });
      await totals.finish(warn);
    },
    async fill(slice, table, progress, warn) {
      const cells = resolveColumns(columns, table.names, file.path).map((name) => cellByName.get(name)!);
      const scanner = new Scanner(dialect, table, cells);
      const totals = new TotalsWatch(layout, dialect.syntax, slice);
      await scanSlice(layout, slice, (records, bytesDone) => {
        totals.see(records);
        scanner.scan(records);
        progress(bytesDone);
      });
      await totals.finish(warn);
    },
  };
}
