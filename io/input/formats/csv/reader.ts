// Reads CSV and other delimited text. Rows go through `csv-parse`, and typed columns through the faster `Scanner`.
import { quote } from "../../../../base/wording.js";
import type { Slice } from "../../files/split.js";
import { resolveColumns } from "../../records/column-names.js";
import { looksNumeric } from "../../records/decimal.js";
import { rowMaker, type FileReader, type Progress, type Warn } from "../../records/file-reader.js";
import type { Row } from "../../records/partition.js";
import { withOffset } from "../../records/record-error.js";
import {
  brokenQuotesError,
  CR,
  isBlank,
  lastBreak,
  LF,
  nextBreak,
  nextRecord,
  QUOTE,
  withFinalBreak,
} from "../../text/grammar.js";
import { drain, layoutOf, readSlice, type TextLayout } from "../../text/read-slice.js";
import type { Head } from "../../text/text-file.js";
import { checkShape, decimalCommaConverter, detectDialect, type Dialect } from "./dialect.js";
import { isBlankRecord, parseRecords, type Syntax } from "./sample.js";
import { Scanner } from "./scanner.js";

/** What spreadsheets and their users call a row of totals, in several European languages. */
const totalsLabel =
  /^(grand total|total( general| général| geral| result)?|totals|totale|totaal|sum|summe|somme|suma|soma|gesamt(ergebnis|summe)?|ergebnis)\s*:?$/i;

/** The last line that holds a value. */
function lastLine(records: Buffer, { separators }: Syntax): Buffer | undefined {
  const at = records.findLastIndex(
    (byte) => byte !== LF && byte !== CR && byte !== QUOTE && !isBlank(byte) && !separators.includes(byte),
  );
  return at < 0 ? undefined : records.subarray(lastBreak(records.subarray(0, at)) + 1, nextBreak(records, at));
}

/** Gives the label of a slice's `last` line, if that line looks like a spreadsheet's totals and ends the file. */
async function totalsIn(layout: TextLayout, syntax: Syntax, slice: Slice, last: Buffer): Promise<string | undefined> {
  const [label = "", ...others] = parseRecords(last, syntax)?.[0]?.filter((cell) => cell !== "") ?? [];
  if (!totalsLabel.test(label) || !others.some(looksNumeric)) return undefined;
  const rest = { ...slice, start: slice.end, end: layout.file.sizeBytes };
  if (rest.start === rest.end) return label;
  for await (const line of readSlice(layout, rest, (records) => lastLine(records, syntax))) if (line) return undefined;
  return label;
}

function rowParser(dialect: Dialect, keys: readonly string[]): (block: Buffer) => Row[] {
  const { syntax, names } = dialect;
  const namedCells = names.flatMap((name, cell) => (name === undefined ? [] : [cell]));
  const makeRow = rowMaker(keys);
  const convertDecimalComma = decimalCommaConverter(dialect);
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
        if (cells === undefined) throw brokenQuotesError();
        if (isBlankRecord(cells)) continue;
        const stray = cells.find((cell, index) => names[index] === undefined && cell !== "");
        checkShape(dialect, cells.length, stray);
        rows.push(makeRow((column) => convertDecimalComma(cells[namedCells[column]!]!)));
      } catch (error) {
        throw withOffset(error, starts[record]!);
      }
    }
    return rows;
  };
}

export function openCsv(head: Head): FileReader | undefined {
  const dialect = detectDialect(head);
  if (dialect === undefined) return undefined;
  const { path } = head.file;
  const { syntax, names } = dialect;
  const layout = layoutOf(head, dialect.dataStart, syntax.grammar);
  const columns = names.filter((name) => name !== undefined);
  const cellByName = new Map(names.map((name, cell) => [name, cell]));

  /** Reads a slice, and warns of a last row of totals. That is not dropped, since a row of data may have such a name. */
  async function* read<T>(
    slice: Slice,
    parse: (block: Buffer) => T,
    warn: Warn,
    progress?: Progress,
  ): AsyncGenerator<T> {
    let last: Buffer | undefined;
    function parseAndKeepLast(records: Buffer): T {
      const line = lastLine(records, syntax);
      if (line) last = Buffer.from(line);
      return parse(records);
    }
    yield* readSlice(layout, slice, parseAndKeepLast, progress);
    const label = last && (await totalsIn(layout, syntax, slice, last));
    if (!label) return;
    warn(`The last row of ${path} starts with ${quote(label)}, and was read as data. If it holds totals, delete it.`);
  }

  return {
    path,
    format: "csv",
    columns,
    rows: (slice, keys, warn) => read(slice, rowParser(dialect, keys), warn),
    async fill(slice, table, progress, warn) {
      const cells = resolveColumns(columns, table.names, path).map((name) => cellByName.get(name)!);
      const scanner = new Scanner(dialect, table, cells);
      await drain(read(slice, (records) => scanner.scan(records), warn, progress));
    },
  };
}
