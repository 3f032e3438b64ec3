import { Fault, quote } from "../fault.js";
import { looksNumeric } from "../numbers/decimal.js";
import type { Sample, SampleRecord } from "./sample.js";

const filledCells = ({ cells }: SampleRecord): number => cells.filter((cell) => cell !== "").length;
const hasNumber = ({ cells }: SampleRecord): boolean => cells.some(looksNumeric);

export const recordsBelow = (sample: Sample, header: SampleRecord): SampleRecord[] =>
  sample.records.filter(({ line }) => line > header.line);

/** True if some column has a word here and mostly numbers below, which is how a header shows itself. */
function headsNumbers(sample: Sample, record: SampleRecord): boolean {
  const below = recordsBelow(sample, record);
  return record.cells.some((cell, column) => {
    if (/^(|n\/?a|#n\/a|nan|null|\?)$/i.test(cell) || looksNumeric(cell)) return false;
    const values = below.map(({ cells }) => cells[column] ?? "").filter((value) => value !== "");
    return values.length > 0 && 2 * values.filter(looksNumeric).length >= values.length;
  });
}

/**
 * Passes over titles. A line of one filled cell above a wider table is one; a longer line is taken for one only if
 * it does not fit the table, and a line below it is plainly the header.
 */
function firstBelowTitles(sample: Sample): SampleRecord {
  const { records, width } = sample;
  const usedColumns = Array.from({ length: width }, (_, column) =>
    records.some(({ cells }) => cells.length === width && cells[column] !== ""),
  ).filter(Boolean).length;
  const isTitle = (record: SampleRecord): boolean =>
    filledCells(record) === 1 && usedColumns > 1 && (usedColumns > 2 || record.cells[0] !== "");
  const first = records.find((record) => !isTitle(record)) ?? records[0]!;
  const fitting = records.find(
    (record) =>
      record.cells.length === width &&
      filledCells(record) >= usedColumns - (record.cells[0] === "" ? 1 : 0) &&
      record.line >= first.line,
  );
  return fitting !== undefined && !hasNumber(fitting) && headsNumbers(sample, fitting) ? fitting : first;
}

/** The header of a sample that has records. One that could as well be data is refused. */
export function findHeader(path: string, sample: Sample): SampleRecord {
  const header = firstBelowTitles(sample);
  if (!hasNumber(header) || headsNumbers(sample, header)) return header;
  const remedy = `Name the columns with --column-names, or give --header-line ${header.line} if it is the header.`;
  throw new Fault(`the file seems to have no header, as this line reads like data. ${remedy}`).in(
    `${path} line ${header.line}`,
  );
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
