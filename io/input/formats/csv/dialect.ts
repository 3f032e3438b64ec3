// Detects how a delimited file is written: its delimiter, any titles above the header, the column names and the decimal
// mark. Where a file could be read in two ways, the error names the option that decides.
import { counted, quote } from "../../../../base/wording.js";
import { detectDecimal, looksNumeric, type DecimalStyle } from "../../records/decimal.js";
import { delimiters, linesAboveHeader, listOf, type CheckedOptions } from "../../records/options.js";
import { RecordError } from "../../records/record-error.js";
import { skipLines } from "../../text/grammar.js";
import type { Head } from "../../text/text-file.js";
import { sampleWithBestDelimiter, takeSample, type Sample, type SampleRecord, type Syntax } from "./sample.js";

const filledCells = ({ cells }: SampleRecord): number => cells.filter((cell) => cell !== "").length;
export const hasNumber = ({ cells }: SampleRecord): boolean => cells.some(looksNumeric);

export const recordsBelow = (sample: Sample, header: SampleRecord): SampleRecord[] =>
  sample.records.filter(({ line }) => line > header.line);

/** True if some column has a word here and mostly numbers below, as a header has. */
export function isAboveNumbers(sample: Sample, record: SampleRecord): boolean {
  const below = recordsBelow(sample, record);
  return record.cells.some((cell, column) => {
    if (/^(|n\/?a|#n\/a|nan|null|\?)$/i.test(cell) || looksNumeric(cell)) return false;
    const values = below.map(({ cells }) => cells[column] ?? "").filter((value) => value !== "");
    return values.length > 0 && 2 * values.filter(looksNumeric).length >= values.length;
  });
}

const isClearHeader = (sample: Sample, record: SampleRecord): boolean =>
  !hasNumber(record) && isAboveNumbers(sample, record);

/** Above a single column, only an empty line tells a title from the header. */
function belowSingleTitle(sample: Sample): SampleRecord {
  const [first, second] = sample.records as readonly [SampleRecord, SampleRecord?];
  const isSetApart = second !== undefined && second.line > first.lastLine + 1;
  return isSetApart && !hasNumber(first) && isClearHeader(sample, second) ? second : first;
}

/**
 * Passes over titles. A line of one filled cell above a wider table is one. Longer lines are taken for titles only if
 * they are narrower than the table, are not all numbers, and a line below them is clearly the header.
 */
export function firstBelowTitles(sample: Sample): SampleRecord {
  const { records, width } = sample;
  if (width === 1) return belowSingleTitle(sample);
  const usedColumns = Array.from({ length: width }, (_, column) =>
    records.some(({ cells }) => cells.length === width && cells[column] !== ""),
  ).filter(Boolean).length;
  // A header leaves its first cell empty above a row index.
  const spansTable = (record: SampleRecord): boolean =>
    filledCells(record) >= usedColumns - (record.cells[0] === "" ? 1 : 0);
  const isNumbers = ({ cells }: SampleRecord): boolean => cells.every((cell) => cell === "" || looksNumeric(cell));
  const first = records.find((record) => filledCells(record) > 1 || spansTable(record)) ?? records[0]!;
  const wide = records.find((record) => spansTable(record) || (filledCells(record) > 1 && isNumbers(record)));
  return wide?.cells.length === width && isClearHeader(sample, wide) ? wide : first;
}

/** Finds the header in a sample that has records. A line that could as well be data is refused. */
function findHeader({ file }: Head, sample: Sample): SampleRecord {
  const header = firstBelowTitles(sample);
  if (!hasNumber(header) || isAboveNumbers(sample, header)) return header;
  const sentences = [
    "the file seems to have no header, as this line reads like data.",
    `Name the columns with --column-names, or give --header-line ${header.line} if it is the header.`,
  ];
  if (sample.syntax.delimiter === "," && sample.width === 2 && header !== sample.records[0]) {
    sentences.push("If it is one column with decimal commas, give --delimiter semicolon.");
  }
  throw new RecordError(sentences.join(" ")).atLine(file, header.line);
}

/** A name for each cell. An unnamed column with values is called by its number, and one without has no name. */
export function namesIn({ file }: Head, sample: Sample, header: SampleRecord): (string | undefined)[] {
  const below = recordsBelow(sample, header);
  const seen = new Set<string>();
  return header.cells.map((cell, column) => {
    if (cell.trim() === "" && below.every(({ cells }) => (cells[column] ?? "") === "")) return undefined;
    const name = cell.trim() || `column${column + 1}`;
    if (seen.has(name)) {
      const remedy = `Rename one, or give all the names with --header-line ${header.line} --column-names.`;
      throw new RecordError(`two columns are named ${quote(name)}. ${remedy}`).atLine(file, header.line);
    }
    seen.add(name);
    return name;
  });
}

/** How one file is written. It follows from the file's head and the options alone. */
export interface Dialect {
  readonly syntax: Syntax;
  readonly decimal: DecimalStyle;
  /** The offset of the first record after the header. */
  readonly dataStart: number;
  /** The column name of each cell. A cell without a name must be empty. */
  readonly names: readonly (string | undefined)[];
  readonly minCells: number;
  readonly maxCells: number;
}

/** Counts the comment lines at the top of an edge list or a matrix. */
function leadingComments(head: Head): number {
  const comments = /^(?:[#%]+(?:[ \t][^\r\n]*)?(?:\r\n?|\n))*/.exec(head.bytes.toString())![0];
  return comments.split(/\r\n?|\n/).length - 1;
}

/** Returns the delimiter that the options name, or undefined if it is to be detected. */
export function givenDelimiter({ delimiter, format }: CheckedOptions): string | undefined {
  const named = delimiter === "auto" && format === "tsv" ? "tab" : delimiter;
  return named === "auto" ? undefined : delimiters[named as keyof typeof delimiters];
}

export function sampleOf({ file, options, bytes }: Head, skippedLines: number): Sample {
  const delimiter = givenDelimiter(options);
  if (delimiter !== undefined) return takeSample(bytes, delimiter, skippedLines);
  const isTabbed = /\.tsv(\.gz)?$/i.test(file.path) || options.decimal === "comma";
  return sampleWithBestDelimiter(bytes, skippedLines, isTabbed ? "\t" : ",");
}

export function checkHeaderLine({ file, options: { headerLine } }: Head, { records }: Sample): void {
  if (headerLine === "auto" || records[0]?.line === Number(headerLine)) return;
  throw new RecordError("--header-line names a line that is empty.").atLine(file, Number(headerLine));
}

/** Returns undefined for a file that holds nothing but blank records. */
export function detectDialect(head: Head): Dialect | undefined {
  const { options } = head;
  const givenNames = listOf(options.columnNames);
  const hasHeader = options.headerLine !== "auto" || givenNames.length === 0;
  const skippedLines = hasHeader ? linesAboveHeader(options) : leadingComments(head);
  const sample = sampleOf(head, skippedLines);
  const [first] = sample.records;
  checkHeaderLine(head, sample);
  if (first === undefined) return undefined;

  let header = hasHeader ? first : undefined;
  if (hasHeader && options.headerLine === "auto") header = findHeader(head, sample);
  const names = header === undefined || givenNames.length > 0 ? givenNames : namesIn(head, sample, header);
  return dialectBelow(head, sample, header?.lastLine ?? skippedLines, names);
}

/** The dialect of a file whose records start below line `lastLine`. */
export function dialectBelow(head: Head, sample: Sample, lastLine: number, names: Dialect["names"]): Dialect {
  const cells = sample.records.flatMap(({ line, cells }) => (line > lastLine ? cells.map((cell) => cell.trim()) : []));
  const usualMark = sample.syntax.delimiter === ";" ? undefined : "point";
  return {
    syntax: sample.syntax,
    decimal: detectDecimal(head.options.decimal, cells, usualMark),
    dataStart: head.start + skipLines(head.raw, lastLine),
    names,
    minCells: names.findLastIndex((name) => name !== undefined) + 1,
    maxCells: Math.max(names.length, sample.width),
  };
}

/** Refuses a record of `count` cells that does not fit. `stray` is the first value in a cell without a name. */
export function checkShape({ minCells, maxCells }: Dialect, count: number, stray: string | undefined): void {
  if (count < minCells || count > maxCells || (stray !== undefined && count > minCells)) {
    throw new RecordError(`the row has ${counted(count, "cell")}, where ${minCells} are expected.`);
  }
  if (stray !== undefined) throw new RecordError(`${quote(stray)} is in a column that has no name in the header.`);
}

/**
 * Returns a function that turns decimal commas into points in cells read as text, so that `Number` reads them. That is
 * safe only with semicolons as the delimiter or with `--decimal comma`: elsewhere `1,2` may well be a list.
 */
export function decimalCommaConverter({ decimal, syntax }: Dialect): (cell: string) => string {
  if (decimal.preferred !== "comma" || !(decimal.isGiven || syntax.delimiter === ";")) return (cell) => cell;
  return (cell) => (/^[+-]?\d*,\d+(e[+-]?\d+)?$/i.test(cell) ? cell.replace(",", ".") : cell);
}
