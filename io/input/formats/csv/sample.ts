// Parses the first records of a delimited file, and finds the delimiter that fits them best.
import { parse } from "csv-parse/sync";
import { looksNumeric } from "../../records/decimal.js";
import {
  afterBreak,
  countBreaks,
  csvGrammar,
  nextBreak,
  nextRecord,
  QUOTE,
  skipLines,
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

function syntaxOf(delimiter: string): Syntax {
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
