// Single values as numbers and as text. Training and scoring both go through here, and so agree on every spelling.
import { readDate, readTime } from "./dates.js";
import { Decimal } from "./decimal.js";
import { daysOf, nanosecondsOf } from "./timestamp.js";

/** As programs write them, and spreadsheets in European languages. PostgreSQL and R write `t` and `f`. */
const booleanWords = [
  "false f no falsch nein faux non falso onwaar fałsz falskt falsk usann epätosi nepravda hamis ложь",
  "true t yes wahr ja vrai oui verdadero vero verdadeiro waar prawda sant sand sann tosi pravda igaz истина",
];
const booleans = new Map(booleanWords.flatMap((words, value) => words.split(" ").map((word) => [word, value])));

/** What is not written as a number, and yet is read as one. */
export type NumberLike = "boolean" | "date" | "time";

export function numberLikeKind(value: unknown): NumberLike | undefined {
  if (typeof value === "boolean") return "boolean";
  if (value instanceof Date) return "date";
  if (typeof value !== "string") return undefined;
  if (booleans.has(value.toLowerCase())) return "boolean";
  if (readDate(value) !== undefined) return "date";
  return readTime(value) === undefined ? undefined : "time";
}

/**
 * A boolean as 0 or 1, a date as its days since 1970, and a time as its share of a day. Undefined for anything else,
 * and for a date that can be read in two ways, or is none in the order that its spelling implies.
 */
export function numberLikeValue(value: unknown): number | undefined {
  if (typeof value === "boolean") return Number(value);
  if (value instanceof Date) return daysOf(value.getTime(), nanosecondsOf(value));
  if (typeof value !== "string") return undefined;
  const date = readDate(value);
  if (date === undefined) {
    const time = readTime(value);
    return time === undefined ? booleans.get(value.toLowerCase()) : daysOf(0, time);
  }
  if (date.lacksCentury) return undefined;
  if (date.implied !== undefined) return date[date.implied];
  const { "day-first": dayFirst, "month-first": monthFirst } = date;
  return dayFirst === undefined || monthFirst === undefined || dayFirst === monthFirst
    ? (dayFirst ?? monthFirst)
    : undefined;
}

/** Printable ASCII stays, and any other byte becomes `\xAB`, as in DuckDB. No two values get the same text. */
function bytesText(bytes: Uint8Array): string {
  const escape = (character: string): string =>
    `\\x${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
  return Array.from(bytes, (byte) => String.fromCharCode(byte))
    .join("")
    .replace(/[^ -~]|[\\'"]/g, escape);
}

/** The exact text of a single value, as an id or a level. Undefined for a list, an object or a null. */
export function scalarText(value: unknown): string | undefined {
  if (["string", "number", "bigint", "boolean"].includes(typeof value)) return String(value);
  if (value instanceof Date || value instanceof Decimal) return value.toJSON();
  return value instanceof Uint8Array ? bytesText(value) : undefined;
}

/** Only one part of the pattern can match each digit. Otherwise a long run of them would take quadratic time. */
export const isDecimal = (text: string): boolean => /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text);
