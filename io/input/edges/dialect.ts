// Detects how an edge list is written. Unlike a table, it often has comments, spaces between its cells and no header.
import { quote } from "../../../base/wording.js";
import {
  checkHeaderLine,
  dialectBelow,
  givenDelimiter,
  namesIn,
  sampleOf,
  type Dialect,
} from "../formats/csv/dialect.js";
import { firstBelowTitles, firstOfData, hasNumber, HeaderRepeats, isAboveValues } from "../formats/csv/header.js";
import { parseRecords, takeSample, type Sample, type SampleRecord } from "../formats/csv/sample.js";
import { foldName } from "../records/column-names.js";
import { looksNumeric } from "../records/decimal-mark.js";
import { linesAboveHeader, listOf } from "../records/options.js";
import { RecordError } from "../records/record-error.js";
import type { Head } from "../text/text-file.js";
import { isFirstName, isSecondName, isSourceName, isTargetName, isVertexName } from "./columns.js";

/**
 * What a line is that starts with `#` or `%`. With "edge-if-fitting" and "unsure" it is a comment if a space follows the
 * mark, or if it has another number of cells than an edge.
 */
export type MarkedLines = "comment" | "edge" | "edge-if-fitting" | "unsure";

export interface EdgeDialect extends Dialect {
  readonly markedLines: MarkedLines;
  /** False if the columns are called by their positions. */
  readonly hasNames: boolean;
  /** True if the first edge starts with a quote. R quotes all text, and not the `NA` of a missing value. */
  readonly quotesText: boolean;
}

/** What a file is read for. */
export interface Purpose {
  /** The column names that the job asks for. */
  readonly wanted: readonly string[];
  /** True for a list of vertices. No option applies to that, so what is in doubt there is taken for an id. */
  readonly isVertexList?: boolean;
}

const marked = /^\s*[#%]/;
const plainComment = /^\s*[#%]+(\s|$)/;

export const markedLineError = (line: string): RecordError =>
  new RecordError(
    `${quote(line.trim())} may be a comment, or an edge whose id starts with that mark. Give --comments all or --comments none.`,
  );

/** Empties some lines, which keeps the numbers of the others. The line that `--header-line` names stays. */
function without(head: Head, lines: readonly string[], isComment: (line: string, number: number) => boolean): Head {
  const kept = lines.map((line, at) =>
    isComment(line, at + 1) && String(at + 1) !== head.options.headerLine ? "" : line,
  );
  return { ...head, bytes: Buffer.from(kept.join("\n")) };
}

const startsWithNumbers = ({ cells }: SampleRecord): boolean =>
  cells.length > 1 && cells.slice(0, 2).every((cell) => /^-?\d+(\.\d+)?(e\+\d+)?$/.test(cell));
const isMostly = <T>(items: readonly T[], test: (item: T) => boolean): boolean =>
  2 * items.filter(test).length > items.length;

/** Unlike a table, an edge list may have spaces between words, and may mix tabs and spaces. */
function edgeSample(head: Head): Sample {
  const skippedLines = linesAboveHeader(head.options);
  const delimited = sampleOf(head, skippedLines);
  if (givenDelimiter(head.options) !== undefined) return delimited;
  const spaced = takeSample(head.bytes, " ", skippedLines);
  if (delimited.width === 1) return isMostly(spaced.records, ({ cells }) => cells.length > 1) ? spaced : delimited;
  if (!isMostly(spaced.records, startsWithNumbers)) return delimited;
  // Tabs alone delimit where cells hold spaces or are empty.
  const needsTabs = ({ cells }: SampleRecord): boolean =>
    cells.length === delimited.width && cells.some((cell) => /^$|[^\d.eE+ -].* |\s.*[^\d.eE+ -]/.test(cell));
  return delimited.syntax.delimiter === "\t" && delimited.records.some(needsTabs) ? delimited : spaced;
}

const namesBothEnds = (cells: readonly string[]): boolean => cells.some(isSourceName) && cells.some(isTargetName);

/** The head without its comments. Where ids are words, a line that starts with a mark may be an edge, as `#tag` is. */
function separateComments(
  whole: Head,
  lines: readonly string[],
  { isVertexList }: Purpose,
): { head: Head; markedLines: MarkedLines } {
  const { comments, headerLine } = whole.options;
  if (comments === "none") return { head: without(whole, lines, () => false), markedLines: "edge" };
  const unmarked = without(whole, lines, (line) => marked.test(line));
  const plain = edgeSample(unmarked).records;
  const hasNumericIds = isVertexList
    ? isMostly(plain, ({ cells }) => looksNumeric(cells[0]!))
    : plain.some(startsWithNumbers) && isMostly(plain.slice(plain.findIndex(startsWithNumbers)), startsWithNumbers);
  if (comments === "all" || hasNumericIds) return { head: unmarked, markedLines: "comment" };

  const { records, width, syntax } = edgeSample(without(whole, lines, (line) => plainComment.test(line)));
  const isMarked = ({ line }: SampleRecord): boolean => marked.test(lines[line - 1]!);
  const isMarkedHeader = (record: SampleRecord): boolean =>
    namesBothEnds(record.cells.map((cell) => cell.replace(marked, "")));
  const edges = records.filter(
    (record) => isMarked(record) && record.cells.length === width && !isMarkedHeader(record),
  );
  const hasHeader = headerLine !== "auto" || (plain[0] !== undefined && namesBothEnds(plain[0].cells));
  const hasMarkedIds =
    isVertexList === true ||
    records.some(({ cells }) => cells.length === width && cells.slice(1).some((cell) => /^[#%]\S/.test(cell))) ||
    (edges.length > 1 && 2 * edges.length > records.length) ||
    (hasHeader && !syntax.dropsEmptyCells);
  if (!hasMarkedIds && edges[0]) throw markedLineError(lines[edges[0].line - 1]!).atLine(whole.file, edges[0].line);
  // No edge comes before a header.
  const edgeLines = new Set(edges.map(({ line }) => line).filter((line) => !hasHeader || line > (plain[0]?.line ?? 0)));
  const head = without(whole, lines, (line, number) => marked.test(line) && !edgeLines.has(number));
  return { head, markedLines: hasMarkedIds ? "edge-if-fitting" : "unsure" };
}

/** True if an id of a record comes again in the head, other than in a repeat of the whole record. */
function recurs(head: Head, { syntax }: Sample, record: SampleRecord, ids: readonly string[]): boolean {
  const { records } = takeSample(head.bytes, syntax.delimiter, record.lastLine, Infinity);
  return records.some(({ cells }) => ids.some((id) => cells.includes(id)) && cells.join() !== record.cells.join());
}

function isHeader(head: Head, sample: Sample, record: SampleRecord, { wanted, isVertexList }: Purpose): boolean {
  const { cells } = record;
  // pandas numbers the columns that have no names, after the empty cell above its index.
  const isNumbered = cells.length > 2 && cells.every((cell, at) => cell === (at === 0 ? "" : String(at - 1)));
  if (isNumbered || namesBothEnds(cells)) return true;
  const ids = cells.filter((cell) => cell !== "").slice(0, 2);
  if (ids.some(looksNumeric)) return false;
  if (isAboveValues(sample, record)) return true;
  if (hasNumber(record)) return false;
  if (cells.some((cell) => wanted.some((name) => foldName(name) === foldName(cell)))) return true;
  if (isVertexList) return cells.some(isVertexName);
  if (recurs(head, sample, record, ids)) return false;
  if (cells.some(isFirstName) && cells.some(isSecondName)) return true;
  if (cells.length < 2) return false;
  const names = ["from", "to", "weight"].slice(0, cells.length).join();
  const remedy = `Give --header-line ${record.line} if it is a header, or name the columns if it is not, as with --column-names ${names}.`;
  throw new RecordError(`${quote(ids.join(" "))} may be a header or an edge. ${remedy}`).atLine(head.file, record.line);
}

/** The header, or else the first edge. */
function findStart(
  head: Head,
  sample: Sample,
  lines: readonly string[],
  purpose: Purpose,
): { header?: SampleRecord; first: SampleRecord } {
  const { options } = head;
  const { records, width } = sample;
  if (options.headerLine !== "auto") return { header: records[0], first: records[0]! };
  const first = firstOfData(sample, width);
  if (options.columnNames !== "" || commentedNames(lines, sample, first)) return { first };
  const candidate = firstBelowTitles(sample);
  if (records.some(({ line, cells }) => line < candidate.line && cells.every(looksNumeric))) return { first };
  const { cells } = candidate;
  const next = records.find(({ line }) => line > candidate.line);
  const isAboveTrailingDelimiter = next?.cells.length === cells.length + 1 && next.cells.at(-1) === "";
  if (cells.length === width || isAboveTrailingDelimiter) {
    return isHeader(head, sample, candidate, purpose) ? { header: candidate, first } : { first };
  }
  // R leaves out the cell above its row names.
  const isAboveRowNames =
    cells.length === width - 1 && (namesBothEnds(cells) || lines[candidate.line - 1]!.startsWith('"'));
  if (isAboveRowNames) return { header: { ...candidate, cells: ["", ...cells] }, first };
  if (namesBothEnds(cells)) return { header: candidate, first };
  return first.cells.length === width && isHeader(head, sample, first, purpose) ? { header: first, first } : { first };
}

/** The names in the comment just above the first edge, where NumPy and SNAP put them. */
function commentedNames(
  lines: readonly string[],
  { syntax, width }: Sample,
  first: SampleRecord,
): string[] | undefined {
  const comment = lines.slice(0, first.line - 1).findLast((line) => line.trim() !== "") ?? "";
  const cells = parseRecords(Buffer.from(comment.replace(/^\s*[#%]+/, "")), syntax)?.[0];
  return cells?.length === width && namesBothEnds(cells) && new Set(cells).size === width ? cells : undefined;
}

/** `lines` are those of the head. Undefined if they are all comments and blank lines. */
export function detectEdgeDialect(whole: Head, lines: readonly string[], purpose: Purpose): EdgeDialect | undefined {
  const { head, markedLines } = separateComments(whole, lines, purpose);
  const sample = edgeSample(head);
  checkHeaderLine(head, sample);
  if (sample.records.length === 0) return undefined;

  const { header, first } = findStart(head, sample, lines, purpose);
  const given = head.options.columnNames === "" ? undefined : listOf(head.options.columnNames);
  const stated = given ?? (header ? undefined : commentedNames(lines, sample, first));
  const lastLine = header?.lastLine ?? first.line - 1;
  const unnamed = { line: lastLine, lastLine, cells: Array.from({ length: sample.width }, () => "") };
  const names = stated ?? namesIn(head, sample, header ?? unnamed);
  const repeated = header ?? (given && { ...unnamed, cells: given });
  const isTelling = repeated?.cells.some((cell) => cell !== "" && !looksNumeric(cell)) && sample.width > 1;
  const firstEdge = sample.records.find(({ line }) => line > lastLine);
  return {
    ...dialectBelow(head, sample, lastLine, names),
    repeats: isTelling ? new HeaderRepeats(repeated!, sample.syntax, true) : undefined,
    markedLines,
    hasNames: header !== undefined || stated !== undefined,
    quotesText: firstEdge !== undefined && lines[firstEdge.line - 1]!.startsWith('"'),
  };
}
