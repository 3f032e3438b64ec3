// Tells the header of an edge list, if it has one, from its titles and from its first edge.
import { quote } from "../../../base/wording.js";
import {
  firstBelowTitles,
  firstOfData,
  hasNumber,
  isAboveValues,
  linesWith,
  recordsBelow,
} from "../formats/csv/header.js";
import { parseRecords, type Sample, type SampleRecord } from "../formats/csv/sample.js";
import { foldName } from "../records/column-names.js";
import { looksNumeric } from "../records/decimal-mark.js";
import { RecordError } from "../records/record-error.js";
import type { Head } from "../text/text-file.js";
import { namesBothEnds, vertexNames } from "./names.js";

/** What a file is read for. */
export interface Purpose {
  /** The column names that the job asks for. */
  readonly wanted: readonly string[];
  /** True for a list of vertices. No option applies to that, so a line that may be a header is taken for an id. */
  readonly isVertexList?: boolean;
}

/** The start of a file: its head without comments, the first records of that, and its lines with the comments. */
export interface FileStart {
  readonly head: Head;
  readonly sample: Sample;
  readonly lines: readonly string[];
}

const idsOf = ({ cells }: SampleRecord): string[] => cells.filter((cell) => cell !== "").slice(0, 2);

/** True if an id of a record is one again in the head, other than in a repeat of the whole record. */
function recurs({ head, sample }: FileStart, record: SampleRecord): boolean {
  const ids = idsOf(record);
  for (const other of linesWith(head, sample.syntax, record, ids)) {
    if (idsOf(other).some((id) => ids.includes(id)) && other.cells.join() !== record.cells.join()) return true;
  }
  return false;
}

/** True for the names that a program gives columns by counting, as `V1,V2` or `0,1`, above ids that look otherwise. */
function isCounted({ cells }: SampleRecord, below: readonly SampleRecord[]): boolean {
  const names = cells[0] === "" ? cells.slice(1) : cells;
  const [, stem = "", start] = /^(\D*)([01])$/.exec(names[0] ?? "") ?? [];
  if (start === undefined || !names.every((name, at) => name === stem + (Number(start) + at))) return false;
  const isAlike = (id: string): boolean => id.startsWith(stem) && looksNumeric(id.slice(stem.length));
  return cells[0] === "" || ((stem !== "" || start === "0") && below.length > 0 && !below.flatMap(idsOf).some(isAlike));
}

function isHeader(start: FileStart, record: SampleRecord, { wanted, isVertexList }: Purpose): boolean {
  const { head, sample } = start;
  const { cells, line } = record;
  const isWanted = cells.some(
    (cell) => !looksNumeric(cell) && wanted.some((name) => foldName(name) === foldName(cell)),
  );
  if (isWanted || isCounted(record, recordsBelow(sample, record))) return true;
  if (namesBothEnds(cells, 1) && !(hasNumber(record) && recurs(start, record))) return true;
  if (idsOf(record).some(looksNumeric)) return false;
  if (isVertexList) {
    const hasName = cells.some((cell) => vertexNames.some((isName) => isName(cell)));
    return hasName || (cells[0] === "" && cells.length > 1) || isAboveValues(sample, record);
  }
  if (recurs(start, record)) return false;
  if (isAboveValues(sample, record) || (namesBothEnds(cells) && !hasNumber(record))) return true;
  // pandas calls a column of counts 0.
  if (cells.length < 2 || (hasNumber(record) && cells.at(-1) !== "0")) return false;
  const names = ["from", "to", "weight"].slice(0, cells.length).join();
  const remedy = `Give --header-line ${line} if it is a header, or name the columns if it is not, as with --column-names ${names}.`;
  throw new RecordError(`${quote(idsOf(record).join(" "))} may be a header or an edge. ${remedy}`).atLine(
    head.file,
    line,
  );
}

/** The names in the comment just above the first edge, where NumPy and SNAP put them. */
export function commentedNames({ lines, sample }: FileStart, first: SampleRecord): string[] | undefined {
  const comment = lines.slice(0, first.line - 1).findLast((line) => line.trim() !== "") ?? "";
  const cells = parseRecords(Buffer.from(comment.replace(/^\s*[#%]+/, "")), sample.syntax)?.[0] ?? [];
  return new Set(cells).size === sample.width && cells.length === sample.width && namesBothEnds(cells, 2)
    ? cells
    : undefined;
}

/** A title may have as many words as an edge has cells, but a header of the plainest names lies within these lines. */
const maxTitleRecords = 3;

/** The header, if there is one, and else the first edge. */
export function findStart(start: FileStart, purpose: Purpose): { header?: SampleRecord; first: SampleRecord } {
  const { head, sample, lines } = start;
  const { records, width } = sample;
  if (head.options.headerLine !== "auto") return { header: records[0], first: records[0]! };
  const first = firstOfData(sample, width);
  if (head.options.columnNames !== "" || commentedNames(start, first)) return { first };
  const plainAt = records.slice(0, maxTitleRecords + 1).findIndex(({ cells }) => namesBothEnds(cells, 1));
  const isBelowTitles = plainAt > 0 && records.slice(0, plainAt + 1).every((record) => !recurs(start, record));
  const candidate = isBelowTitles ? records[plainAt]! : firstBelowTitles(sample);
  if (records.some(({ line, cells }) => line < candidate.line && cells.every(looksNumeric))) return { first };

  const { cells } = candidate;
  const below = recordsBelow(sample, candidate);
  const isAboveTrailingDelimiter = below[0]?.cells.length === cells.length + 1 && below[0].cells.at(-1) === "";
  if (cells.length === width || isAboveTrailingDelimiter) {
    return isHeader(start, candidate, purpose) ? { header: candidate, first } : { first };
  }
  // R leaves out the cell above its row names, which it quotes like the names or counts from 1.
  const isCounting =
    !hasNumber(candidate) && below.length > 1 && below.every(({ cells }, at) => cells[0] === String(at + 1));
  const looksLikeR =
    namesBothEnds(cells) ||
    lines[candidate.line - 1]!.startsWith('"') ||
    (isCounting && cells.length > 1 && /\d$/.test(cells[0]!));
  if (cells.length === width - 1 && looksLikeR) return { header: { ...candidate, cells: ["", ...cells] }, first };
  if (namesBothEnds(cells, 1)) return { header: candidate, first };
  return first.cells.length === width && isHeader(start, first, purpose) ? { header: first, first } : { first };
}
