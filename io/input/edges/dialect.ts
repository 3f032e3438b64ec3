// Detects how an edge list is written. Unlike a table, it often has comments, spaces between its cells and no header.
import { quote } from "../../../base/wording.js";
import {
  checkHeaderLine,
  dialectBelow,
  givenDelimiter,
  indexColumns,
  namesIn,
  sampleOf,
  type Dialect,
} from "../formats/csv/dialect.js";
import { givenNameRepeats, headerRepeats } from "../formats/csv/header.js";
import { takeSample, type Sample, type SampleRecord } from "../formats/csv/sample.js";
import { looksNumeric } from "../records/decimal-mark.js";
import { linesAboveHeader, listOf } from "../records/options.js";
import { RecordError } from "../records/record-error.js";
import type { Head } from "../text/text-file.js";
import { commentedNames, findStart, type Purpose } from "./header.js";
import { namesBothEnds, vertexNames } from "./names.js";

/**
 * What a line is that starts with `#` or `%`. Under the last three it is a comment if a space follows the mark, or if
 * it has another number of cells than an edge. "among-numbers" is unsure only of a word before a number, as in `#tag
 * 7`.
 */
export type MarkedLines = "comment" | "edge" | "edge-if-fitting" | "unsure" | "among-numbers";

export interface EdgeDialect extends Dialect {
  readonly markedLines: MarkedLines;
  /** False if the columns are called by their positions. */
  readonly hasNames: boolean;
  /**
   * True if the first edge starts with quotes that it does not need. R quotes all text, and not the `NA` of a missing
   * value.
   */
  readonly quotesText: boolean;
}

const marked = /^\s*[#%]/;
const plainComment = /^\s*[#%]+(\s|$)/;

export const markedLineError = (line: string): RecordError =>
  new RecordError(
    `${quote(line.trim())} may be a comment, or have an id that starts with that mark. Give --comments all or --comments none.`,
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

/** A line of a list of vertices is one id, with its spaces and commas, unless the file is plainly a table. */
function vertexSample(head: Head): Sample {
  const table = edgeSample(head);
  const { records, syntax, width } = table;
  const hasHeader = records[0]?.cells.some((cell) => vertexNames.some((isName) => isName(cell))) === true;
  const isCsv = /\.csv(\.\w+)?$/i.test(head.file.path) && !syntax.dropsEmptyCells;
  const isTable = hasHeader || isCsv || isMostly(records, ({ cells }) => looksNumeric(cells[0]!));
  return width > 1 && isTable ? table : takeSample(head.bytes, "\t", 0);
}

const sampleFor = (head: Head, { isVertexList }: Purpose): Sample =>
  isVertexList ? vertexSample(head) : edgeSample(head);

/** The head without its comments. Where ids are words, a line that starts with a mark may be an edge, as `#tag` is. */
function separateComments(
  whole: Head,
  lines: readonly string[],
  purpose: Purpose,
): { head: Head; markedLines: MarkedLines } {
  const { isVertexList } = purpose;
  const { comments, headerLine } = whole.options;
  if (comments === "none") return { head: without(whole, lines, () => false), markedLines: "edge" };
  const unmarked = without(whole, lines, (line) => marked.test(line));
  const plain = sampleFor(unmarked, purpose).records;
  const hasNumericIds = isVertexList
    ? isMostly(plain, ({ cells }) => looksNumeric(cells[0]!))
    : plain.some(startsWithNumbers) && isMostly(plain.slice(plain.findIndex(startsWithNumbers)), startsWithNumbers);
  const hasMarkedTarget = ({ cells }: SampleRecord): boolean => /^[#%]\S/.test(cells[1] ?? "");
  if (comments === "all") return { head: unmarked, markedLines: "comment" };
  if (hasNumericIds && !plain.some(hasMarkedTarget)) return { head: unmarked, markedLines: "among-numbers" };

  const { records, width, syntax } = sampleFor(
    without(whole, lines, (line) => plainComment.test(line)),
    purpose,
  );
  const isMarked = ({ line }: SampleRecord): boolean => marked.test(lines[line - 1]!);
  const isMarkedHeader = (record: SampleRecord): boolean =>
    namesBothEnds(
      record.cells.map((cell) => cell.replace(marked, "")),
      2,
    );
  const edges = records.filter(
    (record) => isMarked(record) && record.cells.length === width && !isMarkedHeader(record),
  );
  const hasHeader = headerLine !== "auto" || (plain[0] !== undefined && namesBothEnds(plain[0].cells, 1));
  const hasMarkedIds =
    (isVertexList === true && (edges.length !== 1 || edges[0] !== records[0])) ||
    records.some((record) => record.cells.length === width && hasMarkedTarget(record)) ||
    (edges.length > 1 && 2 * edges.length > records.length) ||
    (hasHeader && !syntax.dropsEmptyCells);
  if (!hasMarkedIds && edges[0]) throw markedLineError(lines[edges[0].line - 1]!).atLine(whole.file, edges[0].line);
  // No edge comes before a header.
  const edgeLines = new Set(edges.map(({ line }) => line).filter((line) => !hasHeader || line > (plain[0]?.line ?? 0)));
  const head = without(whole, lines, (line, number) => marked.test(line) && !edgeLines.has(number));
  return { head, markedLines: hasMarkedIds ? "edge-if-fitting" : "unsure" };
}

/** `lines` are those of the head. Undefined if they are all comments and blank lines. */
export function detectEdgeDialect(whole: Head, lines: readonly string[], purpose: Purpose): EdgeDialect | undefined {
  const { head, markedLines } = separateComments(whole, lines, purpose);
  const sample = sampleFor(head, purpose);
  checkHeaderLine(head, sample);
  if (sample.records.length === 0) return undefined;

  const start = { head, sample, lines };
  const { header, first } = findStart(start, purpose);
  const given = head.options.columnNames === "" ? undefined : listOf(head.options.columnNames);
  const stated = given ?? (header ? undefined : commentedNames(start, first));
  const lastLine = header?.lastLine ?? first.line - 1;
  const unnamed = { line: lastLine, lastLine, cells: Array.from({ length: sample.width }, () => "") };
  const names = stated ?? namesIn(head, sample, header ?? unnamed);
  const repeats = header ? headerRepeats(sample, header, true) : given && givenNameRepeats(sample, first, given);
  const firstEdge = sample.records.find(({ line }) => line > lastLine);
  return {
    ...dialectBelow(head, sample, lastLine, names),
    repeats,
    index: header && !given ? indexColumns(header, names) : [],
    markedLines,
    hasNames: header !== undefined || stated !== undefined,
    quotesText: firstEdge !== undefined && /^"[^",;\t |]*"/.test(lines[firstEdge.line - 1]!),
  };
}
