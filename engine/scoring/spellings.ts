// When two spellings are one value. Training, the `predict` job and `loadModel` all go through here, and so agree.
import { LockstepError } from "../../base/errors.js";
import { quote } from "../../base/wording.js";
import { readDate, type DateOrder } from "../../io/types/dates.js";
import { isDecimal, numberLikeKind, numberLikeValue } from "../../io/types/scalars.js";

/** A date whose own spelling implies an order keeps that, unless its year comes first. */
function dateIn(text: string, order: DateOrder): number | undefined {
  const date = readDate(text);
  const isOpen = order === "year-first" || (date?.implied === undefined && date?.lacksCentury === false);
  return isOpen ? date?.[order] : undefined;
}

/**
 * The number that trimmed text spells: in decimal, or as a boolean, a date or a time. `order` settles a date such as
 * 01/02/2024.
 */
export function numberIn(text: string, order?: DateOrder): number | undefined {
  const number = isDecimal(text) ? Number(text) : ((order && dateIn(text, order)) ?? numberLikeValue(text));
  return Number.isFinite(number) ? number : undefined;
}

/** A double tells apart all decimals of this many digits. */
const exactDigits = 15;

/** The plainest spelling of a number. Undefined for other text, and for a code with leading zeros, such as `007`. */
export function plainNumber(text: string): string | undefined {
  const number = Number(text);
  if (!isDecimal(text) || !Number.isFinite(number) || /^[+-]?0\d/.test(text)) return undefined;
  const digits = text.replace(/e.*|\D/gi, "").replace(/^0+/, "");
  if (!/[1-9]/.test(digits.slice(exactDigits))) return String(number);
  // Digits past those of a double are an identifier, or else a 32-bit float, as Parquet stores 0.1.
  if (Math.fround(number) !== number || Number.isInteger(number)) return text.replace(/^\+|\.0*$/g, "");
  const shorter = [6, 7, 8, 9].map((precision) => Number(number.toPrecision(precision)));
  return String(shorter.find((candidate) => Math.fround(candidate) === number));
}

/** Equal for all spellings of a value: in any letter case, padding or Unicode form, and of any number or date. */
export function levelKey(text: string): string {
  const plain = text.normalize("NFKC").trim().replace(/\s+/g, " ");
  const number = plainNumber(plain);
  if (number !== undefined) return number;
  const days = /\d/.test(plain) && numberLikeKind(plain) === "date" ? numberLikeValue(plain) : undefined;
  // No other key has a capital letter. Going through capitals makes "ß" and "SS" alike.
  return days === undefined ? plain.toUpperCase().toLowerCase() : `DAY ${days}`;
}

/**
 * Returns a function that gives the index of a text among `levels`, or -1. An exact match goes first, since a model of
 * format 1 may have a level for each of several spellings.
 */
export function levelFinder(levels: readonly string[]): (text: string) => number {
  const exact = new Map(levels.map((level, index) => [level, index]));
  let byKey: Map<string, number> | undefined;
  return (text) => {
    const index = exact.get(text);
    if (index !== undefined) return index;
    byKey ??= new Map(levels.map((level, at) => [levelKey(level), at]));
    return byKey.get(levelKey(text)) ?? -1;
  };
}

export const unseenLevelRules = ["error", "ignore"] as const;

/** What to do with a level that training never met: refuse the row, or score it without that column. */
export type UnseenLevels = (typeof unseenLevelRules)[number];

/** Trees have a way for rows without a value at each split, so for them a new level needs no decision. */
export const defaultUnseenLevels = (kind: string): UnseenLevels => (kind === "boosted-trees" ? "ignore" : "error");

export function unseenLevelError(column: string, level: string): LockstepError {
  const problem = `Column ${quote(column)} holds ${quote(level)}, which the model did not meet in training.`;
  return new LockstepError("invalid", `${problem} To score such rows without that column, set unseenLevels=ignore.`);
}
