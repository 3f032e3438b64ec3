// Parses the records of a delimited file into cells, and finds the delimiter that fits its first ones best.
import { parse } from "csv-parse/sync";
import { looksNumeric } from "../../records/decimal-mark.js";
import {
  afterBreak,
  brokenQuotesError,
  countBreaks,
  csvGrammar,
  nextBreak,
  nextRecord,
  QUOTE,
  skipLines,
  withFinalBreak,
  type Grammar,
} from "../../text/grammar.js";

/** How a record divides into cells. */
export interface Syntax {
  readonly delimiter: string;
  readonly separators: readonly number[];
  /** With spaces, any run of spaces and tabs is one delimiter, so there are no empty cells. */
  readonly dropsEmptyCells: boolean;
  readonly grammar: Grammar;
}

export function syntaxOf(delimiter: string): Syntax {
  const dropsEmptyCells = delimiter === " ";
  const separators = [...Buffer.from(dropsEmptyCells ? " \t" : delimiter)];
  return { delimiter, separators, dropsEmptyCells, grammar: csvGrammar(separators) };
}

/** The cells of each record, blank ones included, or undefined where the library cannot read them. */
export function parseRecords(bytes: Buffer, { separators, dropsEmptyCells }: Syntax): string[][] | undefined {
  let records: string[][];
  try {
    records = parse(bytes, {
      delimiter: separators.map((separator) => String.fromCharCode(separator)),
      record_delimiter: ["\r\n", "\n", "\r"],
      relax_column_count: true,
      relax_quotes: true,
      skip_empty_lines: false,
      trim: true,
    });
  } catch {
    return undefined;
  }
  return dropsEmptyCells ? records.map((cells) => cells.filter((cell) => cell !== "")) : records;
}

/** A record of a block, which lies from `start` up to `end`. */
export interface ParsedRecord {
  readonly cells: readonly string[];
  readonly start: number;
  readonly end: number;
}

/** The library is called for this many records at a time, so that a reader that stops early pays for little more. */
const recordsPerCall = 256;

/** The records of a block whose quotes are known to be sound, blank ones included. */
export function* recordsIn(block: Buffer, syntax: Syntax): Generator<ParsedRecord> {
  const bytes = withFinalBreak(block);
  for (let first = 0; first < bytes.length;) {
    const bounds = [first];
    while (bounds.at(-1)! < bytes.length && bounds.length <= recordsPerCall) {
      bounds.push(nextRecord(syntax.grammar, bytes, bounds.at(-1)!));
    }
    const all = parseRecords(bytes.subarray(first, bounds.at(-1)), syntax);
    // Where the library and the grammar disagree about records, going one at a time finds the line.
    const agreed = all?.length === bounds.length - 1 ? all : undefined;
    for (let record = 0; record < bounds.length - 1; record++) {
      const start = bounds[record]!;
      const end = bounds[record + 1]!;
      const cells = agreed?.[record] ?? parseRecords(bytes.subarray(start, end), syntax)?.[0];
      if (cells === undefined) throw brokenQuotesError().atOffset(start);
      yield { cells, start, end };
    }
    first = bounds.at(-1)!;
  }
}

export const isBlankRecord = (cells: readonly string[]): boolean => cells.every((cell) => cell === "");

export interface SampleRecord {
  /** The first and last of its lines, counted from 1. */
  readonly line: number;
  readonly lastLine: number;
  readonly cells: readonly string[];
}

/** The first records of a file that are not blank, as one syntax reads them. */
export interface Sample {
  readonly syntax: Syntax;
  readonly records: readonly SampleRecord[];
  /** The commonest number of cells, leaving out records of one unless there are no others. */
  readonly width: number;
}

const sampleRecords = 100;

function commonestWidth(records: readonly SampleRecord[]): number {
  const counts = new Map<number, number>();
  for (const { cells } of records) if (cells.length > 1) counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1])[0]?.[0] ?? 1;
}

/** A line that the syntax cannot read counts as one cell: it may be a title, or belong to another syntax. */
export function takeSample(head: Buffer, delimiter: string, skippedLines: number): Sample {
  const syntax = syntaxOf(delimiter);
  const records: SampleRecord[] = [];
  let line = skippedLines + 1;
  for (let start = skipLines(head, skippedLines); start < head.length && records.length < sampleRecords;) {
    const next = nextRecord(syntax.grammar, head, start);
    const bytes = head.subarray(start, next < 0 ? afterBreak(head, nextBreak(head, start)) : next);
    const text = bytes.toString().trim();
    const cells = (next < 0 || text === "" ? undefined : parseRecords(bytes, syntax)?.[0]) ?? [text];
    const lastLine = line + countBreaks(bytes.subarray(0, bytes.lastIndexOf(QUOTE) + 1));
    if (!isBlankRecord(cells)) records.push({ line, lastLine, cells });
    line = lastLine + 1;
    start += bytes.length;
  }
  return { syntax, records, width: commonestWidth(records) };
}

/** Scores a delimiter by the number of records that fit a table of several columns under it. */
function score({ records, width }: Sample): number {
  const first = records.findIndex(({ cells }) => cells.length > 1);
  if (first < 0) return 0;
  const fitting = records.filter(({ cells }) => cells.length === width).length;
  return first === 0 || (fitting > 1 && 2 * fitting > records.length - first) ? fitting : 0;
}

/** Spaces also occur within the cells of a single column, so they delimit only numbers. */
function isSpacedNumbers(sample: Sample): boolean {
  const isNumber = (cell: string): boolean => looksNumeric(cell) && !cell.endsWith(",");
  const numeric = sample.records.filter(({ cells }) => cells.length === sample.width && cells.every(isNumber));
  return sample.width > 1 && 2 * numeric.length >= score(sample) && numeric.length > 0;
}

/** The sample under the delimiter that explains the most records. On a tie, the one that is rarer in text wins. */
export function sampleWithBestDelimiter(head: Buffer, skippedLines: number, fallback: string): Sample {
  const [best] = ["\t", ";", ",", "|"]
    .filter((delimiter) => head.includes(delimiter))
    .map((delimiter) => takeSample(head, delimiter, skippedLines))
    .filter((sample) => score(sample) > 0)
    .sort((a, b) => score(b) - score(a));
  const explained = best === undefined ? 0 : score(best);
  if (head.includes(" ") && (best === undefined || explained < best.records.length)) {
    const spaced = takeSample(head, " ", skippedLines);
    if (isSpacedNumbers(spaced) && score(spaced) > explained && best?.syntax.delimiter !== "\t") return spaced;
  }
  return best ?? takeSample(head, fallback, skippedLines);
}
