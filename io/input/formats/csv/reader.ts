// Reads CSV and other delimited text. Rows go through `csv-parse`, and typed columns through the faster `Scanner`.
import { quote } from "../../../../base/wording.js";
import type { PinnedFile } from "../../files/pinned-file.js";
import type { Slice } from "../../files/split.js";
import { resolveColumns } from "../../records/column-names.js";
import { looksNumeric } from "../../records/decimal.js";
import { rowMaker, type FileReader, type Warn } from "../../records/file-reader.js";
import type { CheckedOptions } from "../../records/options.js";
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
import { readSlice, scanSlice, type TextLayout } from "../../text/read-slice.js";
import { RecordFinder } from "../../text/record-finder.js";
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

/** Notices a file that ends in a spreadsheet's row of totals. One is made for each reading of a slice. */
class TotalsRowDetector {
  private last: Buffer | undefined;

  constructor(
    private readonly layout: TextLayout,
    private readonly syntax: Syntax,
    private readonly slice: Slice,
  ) {}

  /** Takes each of the slice's blocks in turn. */
  observe(records: Buffer): void {
    const line = lastLine(records, this.syntax);
    if (line) this.last = Buffer.from(line);
  }

  /** Warns if the last row looks like totals. It is not dropped, since a row of data may have such a name. */
  async finish(warn: Warn): Promise<void> {
    const cells = (this.last && parseRecords(this.last, this.syntax)?.[0]) ?? [];
    const [label = "", ...others] = cells.filter((cell) => cell !== "");
    if (!totalsLabel.test(label) || !others.some(looksNumeric) || (await this.hasRowsAfter())) return;
    const { path } = this.layout.file;
    warn(`The last row of ${path} starts with ${quote(label)}, and was read as data. If it holds totals, delete it.`);
  }

  private async hasRowsAfter(): Promise<boolean> {
    const { layout, syntax, slice } = this;
    const rest = { ...slice, start: slice.end, end: layout.file.sizeBytes };
    if (rest.start === rest.end) return false;
    for await (const line of readSlice(layout, rest, (records) => lastLine(records, syntax))) if (line) return true;
    return false;
  }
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

export function openCsv(file: PinnedFile, options: CheckedOptions, head: Head): FileReader | undefined {
  const dialect = detectDialect(head, options);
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
      const totals = new TotalsRowDetector(layout, dialect.syntax, slice);
      yield* readSlice(layout, slice, (records) => {
        totals.observe(records);
        return parse(records);
      });
      await totals.finish(warn);
    },
    async fill(slice, table, progress, warn) {
      const cells = resolveColumns(columns, table.names, file.path).map((name) => cellByName.get(name)!);
      const scanner = new Scanner(dialect, table, cells);
      const totals = new TotalsRowDetector(layout, dialect.syntax, slice);
      await scanSlice(layout, slice, (records, bytesDone) => {
        totals.observe(records);
        scanner.scan(records);
        progress(bytesDone);
      });
      await totals.finish(warn);
    },
  };
}
