// `failures.jsonl`. Each line is a row that has failed for good, with one more column that says where and why. A map job
// that reads such a line takes that column off again, and so gets the row and the key that the first job had.
import type { Notation } from "../../io/input/records/notation.js";
import type { Row } from "../../io/input/records/partition.js";
import { decodeCopy } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { toRecordJson } from "../values/json.js";
import { isPlainObject } from "../values/plain-data.js";

export const failuresFile = "failures.jsonl";

const failureColumn = "_failure";

interface FailureNote {
  readonly file: string;
  /** In its file, from 1. A header is no row. */
  readonly row: number;
  readonly key: string;
  readonly error: string;
  /** How the row's file wrote its cells, which are kept as they were. */
  readonly notation?: Notation;
  /** The cells that JSON does not give back as they were, such as dates and bytes: an encoded value in base64. */
  readonly types?: string;
}

function survivesJson(value: unknown): boolean {
  if (Array.isArray(value) || isPlainObject(value)) return Object.values(value).every(survivesJson);
  return value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
}

export function failureLine(cells: Row, note: FailureNote): string {
  const typed = Object.entries(cells).filter(([, value]) => value !== undefined && !survivesJson(value));
  const types = typed.length > 0 ? Buffer.from(encodeValue(typed, "row")).toString("base64") : undefined;
  return `${toRecordJson({ ...cells, [failureColumn]: { ...note, types } })}\n`;
}

function noteIn(cells: Row): FailureNote | undefined {
  const note = cells[failureColumn];
  return isPlainObject(note) && typeof note.key === "string" ? (note as unknown as FailureNote) : undefined;
}

/** The key that a row had in the job in which it failed, if it comes from a `failures.jsonl`. */
export const earlierKeyOf = (cells: Row): string | undefined => noteIn(cells)?.key;

/** How a row's cells are written, if it comes from a `failures.jsonl`. */
export function earlierNotationOf(cells: Row): Notation | undefined {
  const note = noteIn(cells);
  return note && { ...note.notation };
}

/** A row without its failure. A cell that has been edited since stays as it is now. */
export function withoutFailure(cells: Row): Row {
  const note = noteIn(cells);
  if (!note) return cells;
  const typed = note.types ? (decodeCopy(Buffer.from(note.types, "base64")) as [string, unknown][]) : [];
  const unedited = typed.filter(([name, value]) => name in cells && toRecordJson(value) === toRecordJson(cells[name]));
  return Object.fromEntries([...Object.entries(cells).filter(([name]) => name !== failureColumn), ...unedited]);
}
