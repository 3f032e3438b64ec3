// Detects how a delimited file is written: its delimiter, where its data starts, the column names and the decimal mark.
// Where a file could be read in two ways, the error names the option that decides.
import { counted, quote } from "../../../../base/wording.js";
import { unescapeFormula } from "../../../output/formulas.js";
import { detectDecimal, pointDecimal, type DecimalStyle } from "../../records/decimal-mark.js";
import { delimiters, linesAboveHeader, listOf, type CheckedOptions } from "../../records/options.js";
import { RecordError } from "../../records/record-error.js";
import { CR, LF, nextRecord, QUOTE, skipLines } from "../../text/grammar.js";
import type { Head } from "../../text/text-file.js";
import {
  findHeader,
  firstOfData,
  givenNameRepeats,
  headerRepeats,
  recordsBelow,
  type HeaderRepeats,
} from "./header.js";
import {
  recordsIn,
  sampleWithBestDelimiter,
  syntaxOf,
  takeSample,
  type Sample,
  type SampleRecord,
  type Syntax,
} from "./sample.js";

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
  /** The first records of data. */
  readonly sample: readonly (readonly string[])[];
  /** The columns of a row index. */
  readonly index?: readonly string[];
  /** It is absent where no record can be told for a repeat of the header. */
  readonly repeats?: HeaderRepeats;
  /** True for a file that Lockstep wrote, in which a row of empty cells is a record and formulas are escaped. */
  readonly isOutput?: true;
}

/** The columns whose cells in the header are empty, before the first that is not. pandas and R write a row index so. */
export function indexColumns(header: SampleRecord, names: Dialect["names"]): string[] {
  const firstNamed = header.cells.findIndex((cell) => cell.trim() !== "");
  return names.slice(0, Math.max(0, firstNamed)).filter((name) => name !== undefined);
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
  const isTabbed = /\.tsv(\.(gz|zstd?))?$/i.test(file.path) || options.decimal === "comma";
  return sampleWithBestDelimiter(bytes, skippedLines, isTabbed ? "\t" : ",");
}

export function checkHeaderLine({ file, options: { headerLine } }: Head, { records }: Sample): void {
  if (headerLine === "auto" || records[0]?.line === Number(headerLine)) return;
  throw new RecordError("--header-line names a line that is empty.").atLine(file, Number(headerLine));
}

/** The dialect of `--output-format csv`. Nothing is detected, since its records may look like titles or totals. */
function outputDialect(head: Head): Dialect {
  const syntax = syntaxOf(",");
  const [header] = recordsIn(head.bytes.subarray(0, nextRecord(syntax.grammar, head.bytes, 0)), syntax);
  const { columnNames } = head.options;
  const names = columnNames === "" ? header!.cells.map(unescapeFormula) : listOf(columnNames);
  const cellCounts = { minCells: names.length, maxCells: names.length };
  const dataStart = head.start + header!.end;
  return { syntax, decimal: pointDecimal, dataStart, names, ...cellCounts, sample: [], isOutput: true };
}

/** Returns undefined for a file that holds nothing but blank records. */
export function detectDialect(head: Head): Dialect | undefined {
  if (head.file.isOutput) return outputDialect(head);
  const { options } = head;
  const givenNames = listOf(options.columnNames);
  const hasHeader = options.headerLine !== "auto" || givenNames.length === 0;
  const sample = sampleOf(head, hasHeader ? linesAboveHeader(options) : leadingComments(head));
  const [first] = sample.records;
  checkHeaderLine(head, sample);
  if (first === undefined) return undefined;
  if (!hasHeader) {
    const start = firstOfData(sample, givenNames.length);
    return {
      ...dialectBelow(head, sample, start.line - 1, givenNames),
      repeats: givenNameRepeats(sample, start, givenNames),
    };
  }

  const header = options.headerLine === "auto" ? findHeader(head, sample) : first;
  const names = givenNames.length > 0 ? givenNames : namesIn(head, sample, header);
  const repeats = headerRepeats(sample, header, options.headerLine !== "auto");
  return {
    ...dialectBelow(head, sample, header.lastLine, names),
    repeats,
    index: givenNames.length > 0 ? [] : indexColumns(header, names),
  };
}

/** The dialect of a file whose records start below line `lastLine`. */
export function dialectBelow(head: Head, sample: Sample, lastLine: number, names: Dialect["names"]): Dialect {
  const records = sample.records.flatMap(({ line, cells }) => (line > lastLine ? [cells] : []));
  const cells = records.flat().map((cell) => cell.trim());
  const usualMark = sample.syntax.delimiter === ";" ? undefined : "point";
  return {
    syntax: sample.syntax,
    decimal: detectDecimal(head.options.decimal, cells, usualMark),
    dataStart: head.start + skipLines(head.raw, lastLine),
    names,
    minCells: names.findLastIndex((name) => name !== undefined) + 1,
    maxCells: Math.max(names.length, sample.width),
    sample: records,
  };
}

/**
 * True if the record at `start` is a row even if all its cells are empty. pandas quotes a null that is alone in its
 * row.
 */
export const isRowIfBlank = ({ isOutput, names }: Dialect, bytes: Buffer, start: number): boolean =>
  isOutput ? bytes[start] !== LF && bytes[start] !== CR : names.length === 1 && bytes[start] === QUOTE;

/** Refuses a record of `count` cells that does not fit. `stray` is the first value in a cell without a name. */
export function checkShape({ minCells, maxCells }: Dialect, count: number, stray: string | undefined): void {
  if (count < minCells || count > maxCells || (stray !== undefined && count > minCells)) {
    throw new RecordError(`the row has ${counted(count, "cell")}, where ${minCells} are expected.`);
  }
  if (stray !== undefined) throw new RecordError(`${quote(stray)} is in a column that has no name in the header.`);
}

/**
 * Returns the function from a cell to its text. It turns decimal commas into points, so that `Number` reads them. That
 * is safe only with semicolons as the delimiter or with `--decimal comma`: elsewhere `1,2` may well be a list.
 */
export function cellConverter({ decimal, syntax, isOutput }: Dialect): (cell: string) => string {
  if (isOutput) return unescapeFormula;
  if (decimal.preferred !== "comma" || !(decimal.isGiven || syntax.delimiter === ";")) return (cell) => cell;
  return (cell) => (/^[+-]?\d*,\d+(e[+-]?\d+)?$/i.test(cell) ? cell.replace(",", ".") : cell);
}
