// Tells a delimited file's header from the titles above it, from its data, and from repeats of it further down.
import { quote } from "../../../../base/wording.js";
import { numberLikeKind } from "../../../types/scalars.js";
import { foldName } from "../../records/column-names.js";
import { looksNumeric } from "../../records/decimal-mark.js";
import { RecordError } from "../../records/record-error.js";
import { CR, isBlank, LF, QUOTE, splitLines } from "../../text/grammar.js";
import type { Head } from "../../text/text-file.js";
import { parseRecords, type Sample, type SampleRecord, type Syntax } from "./sample.js";

const filledCells = ({ cells }: SampleRecord): number => cells.filter((cell) => cell !== "").length;
export const hasNumber = ({ cells }: SampleRecord): boolean => cells.some(looksNumeric);

export const recordsBelow = (sample: Sample, header: SampleRecord): SampleRecord[] =>
  sample.records.filter(({ line }) => line > header.line);

const isMissing = (cell: string): boolean => /^(|n\/?a|#n\/a|nan|null|none|\\n|-?inf|[?-])$/i.test(cell);

function kindOf(cell: string): string | undefined {
  if (looksNumeric(cell)) return "number";
  // `t` and `f` are too short to prove anything.
  return cell.length > 1 ? numberLikeKind(cell) : undefined;
}

/** The kind that at least half of a column's values have, unless they are words. */
function kindBelow(below: readonly SampleRecord[], column: number): string | undefined {
  const kinds = below.flatMap(({ cells }) => (isMissing(cells[column] ?? "") ? [] : [kindOf(cells[column]!)]));
  return [...new Set(kinds)].find((kind) => kind && 2 * kinds.filter((each) => each === kind).length >= kinds.length);
}

/** True if some column has a name here and mostly numbers, dates or booleans below, as a header has. */
export function isAboveValues(sample: Sample, record: SampleRecord): boolean {
  const below = recordsBelow(sample, record);
  return record.cells.some((cell, column) => {
    if (isMissing(cell) || looksNumeric(cell)) return false;
    const kind = kindBelow(below, column);
    return kind !== undefined && kind !== kindOf(cell);
  });
}

const isClearHeader = (sample: Sample, record: SampleRecord): boolean =>
  !hasNumber(record) && isAboveValues(sample, record);

const isSetApart = (record: SampleRecord, next: SampleRecord | undefined): boolean =>
  next !== undefined && next.line > record.lastLine + 1;

const maxTitleLines = 4;

/** Above a single column, only an empty line tells a title from the header. */
function belowSingleTitle(sample: Sample): SampleRecord {
  const [first, second] = sample.records as readonly [SampleRecord, SampleRecord?];
  return isSetApart(first, second) && !hasNumber(first) && isClearHeader(sample, second!) ? second! : first;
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

/**
 * Passes over the titles of a list that has no header and `width` columns. A title starts with words, and is shown to
 * be no row by its number of cells, by standing above numbers, or by an empty line below it.
 */
export function firstOfData(sample: Sample, width: number): SampleRecord {
  const { records } = sample;
  const gaps = records.flatMap((record, at) => (isSetApart(record, records[at + 1]) ? [at] : []));
  // Empty lines all through a file set nothing apart.
  const lastOfTitle = gaps.every((at) => at < (width === 1 ? 1 : maxTitleLines)) ? (gaps[0] ?? -1) : -1;
  function isTitle(record: SampleRecord, at: number): boolean {
    const { cells } = record;
    const [text = ""] = cells;
    if (isMissing(text) || kindOf(text) !== undefined || !/\p{L}/u.test(text)) return false;
    const rows = recordsBelow(sample, record).filter((row) => row.cells.length === width);
    const comesAgain = (word: string): boolean => rows.some((row) => row.cells.includes(word));
    if (cells.slice(0, 2).some((word) => word !== "" && kindOf(word) === undefined && comesAgain(word))) return false;
    const isAlone = filledCells(record) === 1;
    if (cells.length === width && !isAlone)
      return at <= lastOfTitle && filledCells(record) < width && isAboveValues(sample, record);
    if (at <= lastOfTitle || (isAlone && cells.length < width)) return true;
    // In a single column, a code such as A17 may stand among numbers.
    return isAboveValues(sample, record) && (width > 1 || !/\d/.test(text));
  }
  return records.find((record, at) => !isTitle(record, at)) ?? records[0]!;
}

/** A cell as it is compared with the header's. A file that was appended to another may bring its byte-order mark. */
const plainName = (cell: string): string => foldName(foldName(cell).replace(/^"(.*)"$/s, "$1"));

/** The lines of the head below a record in which one of some words stands alone. Only those are parsed. */
export function* linesWith(
  head: Head,
  syntax: Syntax,
  above: SampleRecord,
  words: readonly string[],
): Generator<SampleRecord> {
  const sought = new Set(words.filter((word) => word !== ""));
  const separators = new RegExp(`[${String.fromCharCode(...syntax.separators)}"]`);
  const isQuoted = (word: string): boolean => separators.test(word);
  const quoted = [...sought].filter(isQuoted);
  for (const [at, text] of splitLines(head.bytes).entries()) {
    if (at < above.lastLine) continue;
    const hasWord =
      text.split(separators).some((part) => sought.has(part.trim())) || quoted.some((word) => text.includes(word));
    const cells = hasWord ? parseRecords(Buffer.from(text), syntax)?.[0] : undefined;
    if (cells) yield { line: at + 1, lastLine: at + 1, cells };
  }
}

/** The first value in the file's head that is also the name of its column. With `isAbove`, a whole repeat is none. */
function recurringName(
  head: Head,
  { syntax }: Sample,
  header: SampleRecord,
  isAbove: boolean,
): { name: string; line: number } | undefined {
  for (const { cells, line } of linesWith(head, syntax, header, header.cells)) {
    const name = cells.find((cell, column) => cell !== "" && !looksNumeric(cell) && cell === header.cells[column]);
    if (name !== undefined && !(isAbove && cells.join() === header.cells.join())) return { name, line };
  }
  return undefined;
}

const headerRemedy = (line: number): string =>
  `Name the columns with --column-names, or give --header-line ${line} if it is the header.`;

/** Refuses a header that differs from a line of names just above it only by a column that has no values. */
function checkNotBelowHeader({ file }: Head, sample: Sample, header: SampleRecord): void {
  const above = sample.records.find(({ lastLine }) => lastLine === header.line - 1);
  if (above?.cells.length !== header.cells.length || filledCells(above) < 2 || hasNumber(above)) return;
  const below = recordsBelow(sample, header);
  const isUsed = (column: number): boolean => below.some(({ cells }) => (cells[column] ?? "") !== "");
  if (above.cells.some((cell, column) => cell === "" && isUsed(column))) return;
  const problem = `this line may be a title or the header. Give --header-line ${above.line} or --header-line ${header.line}.`;
  throw new RecordError(problem).atLine(file, above.line);
}

/** Finds the header in a sample that has records. A line that could as well be data is refused. */
export function findHeader(head: Head, sample: Sample): SampleRecord {
  const header = firstBelowTitles(sample);
  checkNotBelowHeader(head, sample, header);
  const isAbove = isAboveValues(sample, header);
  if (isAbove && !hasNumber(header)) return header;
  const below = recordsBelow(sample, header);
  const isLikeBelow = (cell: string, column: number): boolean =>
    cell !== "" &&
    kindBelow(below, column) !== undefined &&
    (isMissing(cell) || kindOf(cell) === kindBelow(below, column));
  const readsAsData = !isAbove && (hasNumber(header) || header.cells.some(isLikeBelow));
  const recurring = readsAsData ? undefined : recurringName(head, sample, header, isAbove);
  if (!readsAsData && recurring === undefined) return header;

  const reason = recurring
    ? `${quote(recurring.name)} comes again in line ${recurring.line}`
    : "this line reads like data";
  const sentences = [`the file seems to have no header, as ${reason}.`, headerRemedy(header.line)];
  if (sample.syntax.delimiter === "," && sample.width === 2 && header !== sample.records[0]) {
    sentences.push("If it is one column with decimal commas, give --delimiter semicolon.");
  }
  throw new RecordError(sentences.join(" ")).atLine(head.file, header.line);
}

/** With this bit set, an ASCII letter is in lower case. */
const LOWER_CASE = 0x20;

/** Finds the header where it comes again, as in files that were joined end to end. */
export class HeaderRepeats {
  private readonly names: readonly string[];
  /** Holds 1 for each byte that may lie between or around names. */
  private readonly isFiller: Uint8Array;
  /** The header's other bytes. */
  private readonly signature: Uint8Array;

  /** Without `isCertain`, a repeat may as well show that the header is a row of data. */
  constructor(
    private readonly header: SampleRecord,
    { separators }: Syntax,
    private readonly isCertain: boolean,
  ) {
    this.names = header.cells.map(plainName);
    const fillers = [...separators, QUOTE, ...Buffer.from("\ufeff")];
    this.isFiller = Uint8Array.from({ length: 256 }, (_, byte) => Number(isBlank(byte) || fillers.includes(byte)));
    this.signature = Buffer.from(header.cells.join("")).filter((byte) => this.isFiller[byte] === 0);
  }

  /** A quick test of the bytes of a record, which ends in a line break. It fails for nearly all that are no header. */
  mayStartAt(bytes: Buffer, start: number): boolean {
    const { signature, isFiller } = this;
    let at = start;
    for (let next = 0; next < signature.length; next++) {
      while (isFiller[bytes[at]!] === 1) at++;
      if ((bytes[at++]! | LOWER_CASE) !== (signature[next]! | LOWER_CASE)) return false;
    }
    while (isFiller[bytes[at]!] === 1) at++;
    return bytes[at] === LF || bytes[at] === CR;
  }

  isSame(cells: readonly string[]): boolean {
    return this.names.every((name, column) => plainName(cells[column] ?? "") === name);
  }

  /** True for a record that is to be left out as a repeat. */
  matches(cells: readonly string[]): boolean {
    const { names } = this;
    if (!names.includes(plainName(cells[0] ?? ""))) return false;
    if (!this.isSame(cells)) {
      if (!this.isCertain || cells.map(plainName).sort().join() !== names.toSorted().join()) return false;
      throw new RecordError("this is the header again, with its columns in another order. Keep such files apart.");
    }
    if (this.isCertain) return true;
    const { line } = this.header;
    throw new RecordError(`this row is the same as line ${line}, which may be data as well. ${headerRemedy(line)}`);
  }
}

/**
 * `isGiven` is true if an option names the header. Undefined where a row of data may well equal it: if it is all
 * numbers, or if it is known to be the name of a single column of words.
 */
export function headerRepeats(sample: Sample, header: SampleRecord, isGiven: boolean): HeaderRepeats | undefined {
  const isAbove = isAboveValues(sample, header);
  if (header.cells.every((cell) => cell === "" || looksNumeric(cell))) return undefined;
  if (isGiven && !isAbove && filledCells(header) === 1) return undefined;
  return new HeaderRepeats(header, sample.syntax, isGiven || isAbove);
}

/**
 * For a file that `--column-names` says has no header. A row of those names is one all the same, unless it may be data.
 */
export function givenNameRepeats(
  sample: Sample,
  first: SampleRecord,
  names: readonly string[],
): HeaderRepeats | undefined {
  const header = { line: first.line - 1, lastLine: first.line - 1, cells: names };
  const repeats = headerRepeats(sample, header, true);
  return repeats?.isSame(first.cells) || isAboveValues(sample, header) ? repeats : undefined;
}
