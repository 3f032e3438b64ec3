import { Fault, quote } from "../fault.js";
import { looksNumeric } from "../numbers/decimal.js";
import type { Sample, SampleRecord } from "./sample.js";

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
