import { quote } from "../fault.js";
import { looksNumeric, settleDecimal, type Decimal } from "../numbers/decimal.js";
import { delimiters, linesAboveHeader, listOf, type CheckedOptions } from "../options.js";
import { Fault } from "../record-error.js";
import { skipLines } from "../text/grammar.js";
import type { Head } from "../text/text-file.js";
import { sampleWithBestDelimiter, takeSample, type Sample, type SampleRecord, type Syntax } from "./sample.js";

const filledCells = ({ cells }: SampleRecord): number => cells.filter((cell) => cell !== "").length;
export const hasNumber = ({ cells }: SampleRecord): boolean => cells.some(looksNumeric);

export const recordsBelow = (sample: Sample, header: SampleRecord): SampleRecord[] =>
  sample.records.filter(({ line }) => line > header.line);

/** True if some column has a word here and mostly numbers below, which is how a header shows itself. */
export function headsNumbers(sample: Sample, record: SampleRecord): boolean {
  const below = recordsBelow(sample, record);
  return record.cells.some((cell, column) => {
    if (/^(|n\/?a|#n\/a|nan|null|\?)$/i.test(cell) || looksNumeric(cell)) return false;
    const values = below.map(({ cells }) => cells[column] ?? "").filter((value) => value !== "");
    return values.length > 0 && 2 * values.filter(looksNumeric).length >= values.length;
  });
}

const isPlainlyHeader = (sample: Sample, record: SampleRecord): boolean =>
  !hasNumber(record) && headsNumbers(sample, record);

/** Above a single column, only an empty line tells a title from the header. */
function belowSingleTitle(sample: Sample): SampleRecord {
  const [first, second] = sample.records as readonly [SampleRecord, SampleRecord?];
  const isSetApart = second !== undefined && second.line > first.lastLine + 1;
  return isSetApart && !hasNumber(first) && isPlainlyHeader(sample, second) ? second : first;
}

/**
 * Passes over titles. A line of one filled cell above a wider table is one. Longer lines are taken for titles only if
 * they are narrower than the table, are not all numbers, and a line below them is plainly the header.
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
  return wide?.cells.length === width && isPlainlyHeader(sample, wide) ? wide : first;
}

/** The header of a sample that has records. One that could as well be data is refused. */
export function findHeader(path: string, sample: Sample): SampleRecord {
  const header = firstBelowTitles(sample);
  if (!hasNumber(header) || headsNumbers(sample, header)) return header;
  const sentences = [
    "the file seems to have no header, as this line reads like data.",
    `Name the columns with --column-names, or give --header-line ${header.line} if it is the header.`,
  ];
  if (sample.syntax.delimiter === "," && sample.width === 2 && header !== sample.records[0]) {
    sentences.push("If it is one column with decimal commas, give --delimiter semicolon.");
  }
  throw new Fault(sentences.join(" ")).in(`${path} line ${header.line}`);
}

/** A name for each cell. An unnamed column with values is called by its number, and one without has no name. */
export function namesIn(path: string, sample: Sample, header: SampleRecord): (string | undefined)[] {
  const below = recordsBelow(sample, header);
  const seen = new Set<string>();
  return header.cells.map((cell, column) => {
    if (cell.trim() === "" && below.every(({ cells }) => (cells[column] ?? "") === "")) return undefined;
    const name = cell.trim() || `column${column + 1}`;
    if (seen.has(name)) {
      const remedy = `Rename one, or give all the names with --header-line ${header.line} --column-names.`;
      throw new Fault(`two columns are named ${quote(name)}. ${remedy}`).in(`${path} line ${header.line}`);
    }
    seen.add(name);
    return name;
  });
}

/** All that there is to know about how one file is written. It follows from the file's head and the options alone. */
export interface Dialect {
  readonly syntax: Syntax;
  readonly decimal: Decimal;
  /** The offset of the first record after the header. */
  readonly dataStart: number;
  /** By cell. A cell without a name must be empty. */
  readonly names: readonly (string | undefined)[];
  readonly fewestCells: number;
  readonly mostCells: number;
}

/** The comment lines that open an edge list or a matrix. */
function leadingComments(head: Head): number {
  const comments = /^(?:[#%]+(?:[ \t][^\r\n]*)?(?:\r\n?|\n))*/.exec(head.bytes.toString())![0];
  return comments.split(/\r\n?|\n/).length - 1;
}

/** Undefined where the options leave it to the file. */
export function givenDelimiter({ delimiter, format }: CheckedOptions): string | undefined {
  const named = delimiter === "auto" && format === "tsv" ? "tab" : delimiter;
  return named === "auto" ? undefined : delimiters[named as keyof typeof delimiters];
}

export function sampleOf(head: Head, options: CheckedOptions, skippedLines: number): Sample {
  const delimiter = givenDelimiter(options);
  if (delimiter !== undefined) return takeSample(head.bytes, delimiter, skippedLines);
  const isTabbed = /\.tsv(\.gz)?$/i.test(head.path) || options.decimal === "comma";
  return sampleWithBestDelimiter(head.bytes, skippedLines, isTabbed ? "\t" : ",");
}

export function checkHeaderLine({ path }: Head, { headerLine }: CheckedOptions, { records }: Sample): void {
  if (headerLine === "auto" || records[0]?.line === Number(headerLine)) return;
  throw new Fault("--header-line names a line that is empty.").in(`${path} line ${headerLine}`);
}

/** Undefined for a file that holds nothing but blank records. */
export function settleDialect(head: Head, options: CheckedOptions): Dialect | undefined {
  const givenNames = listOf(options.columnNames);
  const hasHeader = options.headerLine !== "auto" || givenNames.length === 0;
  const skippedLines = hasHeader ? linesAboveHeader(options) : leadingComments(head);
  const sample = sampleOf(head, options, skippedLines);
  const [first] = sample.records;
  checkHeaderLine(head, options, sample);
  if (first === undefined) return undefined;

  const header = !hasHeader ? undefined : options.headerLine === "auto" ? findHeader(head.path, sample) : first;
  const names = header === undefined || givenNames.length > 0 ? givenNames : namesIn(head.path, sample, header);
  return dialectBelow(head, options, sample, header?.lastLine ?? skippedLines, names);
}

/** The dialect of a file whose records start below line `lastLine`. */
export function dialectBelow(
  head: Head,
  options: CheckedOptions,
  sample: Sample,
  lastLine: number,
  names: Dialect["names"],
): Dialect {
  const cells = sample.records.flatMap(({ line, cells }) => (line > lastLine ? cells.map((cell) => cell.trim()) : []));
  const usualMark = sample.syntax.delimiter === ";" ? undefined : "point";
  return {
    syntax: sample.syntax,
    decimal: settleDecimal(options.decimal, cells, usualMark),
    dataStart: head.start + skipLines(head.raw, lastLine),
    names,
    fewestCells: names.findLastIndex((name) => name !== undefined) + 1,
    mostCells: Math.max(names.length, sample.width),
  };
}

/** Refuses a record of `count` cells that does not fit. `stray` is the first value in a cell without a name. */
export function checkShape({ fewestCells, mostCells }: Dialect, count: number, stray: string | undefined): void {
  if (count < fewestCells || count > mostCells || (stray !== undefined && count > fewestCells)) {
    throw new Fault(`the row has ${count} ${count === 1 ? "cell" : "cells"}, where ${fewestCells} are expected.`);
  }
  if (stray !== undefined) throw new Fault(`${quote(stray)} is in a column that has no name in the header.`);
}

/**
 * Gives a function that respells decimal commas in cells read as text, so that `Number` reads them. Only a semicolon
 * or the user's word makes that safe: elsewhere `1,2` may well be a list.
 */
export function textRespeller({ decimal, syntax }: Dialect): (cell: string) => string {
  if (decimal.sure !== "comma" || !(decimal.isGiven || syntax.delimiter === ";")) return (cell) => cell;
  return (cell) => (/^[+-]?\d*,\d+(e[+-]?\d+)?$/i.test(cell) ? cell.replace(",", ".") : cell);
}
