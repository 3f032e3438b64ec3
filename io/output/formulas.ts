// Keeps a spreadsheet from running text in a CSV file as a formula, in a way that can be undone.
import { isDecimal } from "../types/scalars.js";

/** What starts a formula, also in full width, after any apostrophes that the text has of its own. */
const formulaStart = /^'*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]/;

const isNumber = (text: string): boolean => isDecimal(text) || /^[+-]Infinity$/i.test(text);

/** Puts an apostrophe before text that a spreadsheet would run. A number with a sign stays a number. */
export const escapeFormula = (text: string): string => (formulaStart.test(text) && !isNumber(text) ? `'${text}` : text);

export const unescapeFormula = (cell: string): string =>
  cell.startsWith("'") && formulaStart.test(cell) ? cell.slice(1) : cell;
