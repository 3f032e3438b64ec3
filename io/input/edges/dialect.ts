// Detects how an edge list is written. Unlike a table, it often has comments, spaces between its cells and no header.
import {
  checkHeaderLine,
  dialectBelow,
  firstBelowTitles,
  givenDelimiter,
  hasNumber,
  isAboveNumbers,
  namesIn,
  recordsBelow,
  sampleOf,
  type Dialect,
} from "../formats/csv/dialect.js";
import { takeSample, type Sample, type SampleRecord } from "../formats/csv/sample.js";
import { foldName } from "../records/column-names.js";
import { looksNumeric } from "../records/decimal.js";
import { linesAboveHeader, listOf, type CheckedOptions } from "../records/options.js";
import type { Head } from "../text/text-file.js";

export interface EdgeDialect extends Dialect {
  /** True if ids may start with `#` or `%`, as `#tag` does. A later comment then needs a space after its mark. */
  readonly hasMarkedIds: boolean;
}

const usualNames = new Set(
  "id vertex node from to source target destination src dst dest u v node1 node2 id1 id2 fromnodeid tonodeid".split(
    " ",
  ),
);

/** Empties the comment lines, which keeps the numbers of the others. The line that `--header-line` names stays. */
function withoutComments(head: Head): Head {
  let isAtTop = true;
  const lines = head.bytes
    .toString()
    .split(/\r\n?|\n/)
    .map((line, index) => {
      const comment = isAtTop ? /^\s*([#%]|$)/ : /^\s*[#%]+(\s|$)/;
      if (comment.test(line) && String(index + 1) !== head.options.headerLine) return "";
      isAtTop = false;
      return line;
    });
  return { ...head, bytes: Buffer.from(lines.join("\n")) };
}

const startsWithNumbers = ({ cells }: SampleRecord): boolean =>
  cells.length > 1 && cells.slice(0, 2).every((cell) => /^-?\d+$/.test(cell));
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

function isHeader(sample: Sample, record: SampleRecord, wanted: readonly string[]): boolean {
  const ends = record.cells.filter((cell) => cell !== "").slice(0, 2);
  if (ends.some(looksNumeric)) return false;
  if (isAboveNumbers(sample, record)) return true;
  if (hasNumber(record)) return false;
  if (record.cells.some((cell) => wanted.some((name) => foldName(name) === foldName(cell)))) return true;
  if (recordsBelow(sample, record).some(({ cells }) => ends.some((end) => cells.includes(end)))) return false;
  const isCsv = sample.width > 1 && !/\s/.test(sample.syntax.delimiter);
  return isCsv || ends.every((cell) => usualNames.has(foldName(cell).replace(/[ _]/g, "")));
}

function findHeader(sample: Sample, options: CheckedOptions, wanted: readonly string[]): SampleRecord | undefined {
  if (options.headerLine !== "auto") return sample.records[0];
  if (options.columnNames !== "") return undefined;
  const candidate = firstBelowTitles(sample);
  const isBelowData = sample.records.some((record) => record.line < candidate.line && record.cells.every(looksNumeric));
  return !isBelowData && isHeader(sample, candidate, wanted) ? candidate : undefined;
}

/** `wanted` are the column names that the job asks for. Undefined if the head is all comments and blank lines. */
export function detectEdgeDialect(wholeHead: Head, wanted: readonly string[]): EdgeDialect | undefined {
  const head = withoutComments(wholeHead);
  const { options } = head;
  const sample = edgeSample(head);
  checkHeaderLine(head, sample);
  const [first] = sample.records;
  if (first === undefined) return undefined;

  const header = findHeader(sample, options, wanted);
  const unnamed = { line: 0, lastLine: 0, cells: Array.from({ length: sample.width }, () => "") };
  const names = options.columnNames === "" ? namesIn(head, sample, header ?? unnamed) : listOf(options.columnNames);
  // Matrix Market gives the matrix's size in a line that reads like an edge.
  const hasSizeLine = wholeHead.bytes.toString("latin1", 0, 14) === "%%MatrixMarket";
  const lastLine = header?.lastLine ?? (hasSizeLine ? first.line : first.line - 1);
  const unmarked = sample.records.filter(({ line, cells }) => line > lastLine && !/^[#%]/.test(cells[0]!));
  return {
    ...dialectBelow(head, sample, lastLine, names),
    hasMarkedIds: !sample.syntax.dropsEmptyCells && sample.width > 1 && !isMostly(unmarked, startsWithNumbers),
  };
}
