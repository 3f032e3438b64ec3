// How a text file spells the ids of vertices.
import { quote } from "../../../base/wording.js";
import { foldName } from "../records/column-names.js";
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

/** The digits of a whole number that is written as a double, if it is one and has kept them all. */
export const wholeId = (text: string): string | undefined =>
  asDouble.test(text) && Number.isSafeInteger(Number(text)) ? String(Number(text)) : undefined;

/** The id that a cell stands for. Any spelling that a program would not give a whole number, as `007`, is text. */
export function plainId(text: string, column?: string): string {
  const isRounded = asShown.test(text) || (asDouble.test(text) && Math.abs(Number(text)) > Number.MAX_SAFE_INTEGER);
  if (isRounded) throw lostDigitsError(text, column);
  return wholeId(text) ?? text;
}

/** What the first ids of a file say of the others. */
export interface IdStyle {
  /** False if some ids are fractions, as versions are. `2.0` is then text like them. */
  readonly readsDoubles: boolean;
  /** Among numbers `NA` is a missing value, and among words it is Namibia. */
  readonly areNumbers: boolean;
  /** Among numbers, the words that are surely no ids, in lower case. */
  readonly strayWords: ReadonlySet<string>;
}

/** What databases and Python write for a null, and what starts a row of totals. */
const usualStrays = ["\\n", "none", "nil", "<na>", "-", "total", "sum"];

/** `columns` are the names of those that the ids are from. A header in another order may come again among them. */
export function idStyleOf(
  ids: readonly string[],
  missingWords: ReadonlySet<string>,
  columns: readonly string[],
): IdStyle {
  const strays = [...usualStrays, ...columns.map(foldName)];
  const present = ids.filter((id) => !missingWords.has(id.toLowerCase()) && !strays.includes(id.toLowerCase()));
  const areNumbers = present.length > 0 && present.every((id) => /^(0|-?[1-9]\d*)$/.test(id) || asDouble.test(id));
  const readsDoubles = !ids.some((id) => /^\d+\.\d*[1-9]\d*$/.test(id));
  return { readsDoubles, areNumbers, strayWords: new Set(areNumbers ? strays : []) };
}
