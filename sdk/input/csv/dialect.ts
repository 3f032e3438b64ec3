import { Fault, quote } from "../fault.js";
import { settleDecimal, type Decimal } from "../numbers/decimal.js";
import { delimiters, linesAboveHeader, listOf, type CheckedOptions } from "../options.js";
import type { Head } from "../text/head.js";
import { skipLines } from "../text/line-breaks.js";
import type { Syntax } from "./cells.js";
import { findHeader, namesIn } from "./header.js";
import { sampleWithBestDelimiter, takeSample, type Sample } from "./sample.js";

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
