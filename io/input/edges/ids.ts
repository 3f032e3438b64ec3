// How a text file spells the ids of vertices.
import { quote } from "../../../base/wording.js";
import { RecordError } from "../records/record-error.js";

/** A whole number that went through a column of doubles: `2.0` from pandas, `1e+05` from R, or `1.0E7` from Java. */
const asDouble = /^-?((0|[1-9]\d*)\.0+|\d(\.\d+)?e\+\d\d|\d\.\d+E\d\d?)$/;
/** A spreadsheet shows a long number by its first digits, and saves what it shows. */
const asShown = /^-?\d(\.\d+)?E\+\d\d$/;

export const lostDigitsError = (text: string, column?: string): RecordError =>
  new RecordError(
    `the id ${quote(text)} has lost digits as a floating-point number. Save ids as integers or as text.`,
    column,
  );

/** The id that a cell stands for. Any spelling that a program would not give a whole number, as `007`, is text. */
export function plainId(text: string, column?: string): string {
  if (asShown.test(text)) throw lostDigitsError(text, column);
  if (!asDouble.test(text) || !Number.isInteger(Number(text))) return text;
  if (!Number.isSafeInteger(Number(text))) throw lostDigitsError(text, column);
  return String(Number(text));
}

/** What the first ids of a file say of the others. */
export interface IdStyle {
  /** False if some ids are fractions, as versions are. `2.0` is then text like them. */
  readonly readsDoubles: boolean;
  /** Among numbers `NA` is a missing value, and among words it is Namibia. */
  readonly areNumbers: boolean;
}

export function idStyleOf(ids: readonly string[]): IdStyle {
  const isWhole = (id: string): boolean => /^(0|-?[1-9]\d*)$/.test(id) || asDouble.test(id);
  return {
    readsDoubles: !ids.some((id) => /^\d+\.\d*[1-9]\d*$/.test(id)),
    areNumbers: ids.length > 0 && ids.every(isWhole),
  };
}
