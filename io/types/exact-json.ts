// Parses JSON as data tools write it: whole numbers past 2^53 become bigints, and Python's NaN and Infinity are
// numbers.
import { randomUUID } from "node:crypto";
import { Decimal, wholeValue } from "./decimal.js";

/** Matches each string, so that what lies inside it is passed over, and each number. An open string ends it. */
const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"?|NaN|-?Infinity|-?\d[\d.eE+-]*/g;
const longWhole = /^-?[1-9]\d{15,}$/;
const markedDecimal = /\.\d+0(?=[,\]}]|$)/;

/** Starts the strings that stand in for numbers while `JSON.parse` runs. No text in a file starts with it. */
const standIn = randomUUID();

/** A `Decimal` as a JSON number. It ends in a zero, which no double is printed with, so that it is quick to find. */
export const decimalJson = (value: Decimal): string => `${value.toString()}0`;

function hasUnsafeInteger(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object" || value === null) return false;
  for (const key in value) if (hasUnsafeInteger((value as Record<string, unknown>)[key])) return true;
  return false;
}

function numberOf(token: string): unknown {
  if (longWhole.test(token)) return wholeValue(token);
  return markedDecimal.test(token) ? new Decimal(token.slice(0, -1)) : Number(token);
}

/**
 * With `keepsDecimals`, what `decimalJson` wrote becomes a `Decimal` again. Other writers' fractions are doubles, which
 * they may pad with digits that mean nothing.
 */
export function parseExactJson(text: string, keepsDecimals = false): unknown {
  if (!/NaN|Infinity/.test(text) && !(keepsDecimals && markedDecimal.test(text))) {
    const value: unknown = JSON.parse(text);
    if (!hasUnsafeInteger(value)) return value;
  }
  const isSpecial = (token: string): boolean =>
    /^-?[NI]/.test(token) || longWhole.test(token) || (keepsDecimals && markedDecimal.test(token));
  const marked = text.replace(tokens, (token) => (isSpecial(token) ? `"${standIn}${token}"` : token));
  if (marked.length === text.length) return JSON.parse(text);
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(standIn) ? numberOf(value.slice(standIn.length)) : value,
  );
}
