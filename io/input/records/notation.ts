// How a file writes numbers, dates and missing values, as plain words. A row that leaves its file takes this along, so
// that `2.000` or `01/02/2024` means in its new place what it meant in the old one, or stays ambiguous.
import { ColumnKinds, type DateEvidence } from "./column-kinds.js";
import type { DecimalStyle } from "./decimal-mark.js";
import { checkInputOptions, inputOptionRules, type CheckedOptions } from "./options.js";

/** A mark or an order is what an option gave. With "likely" before it, it is what the file's cells showed. */
export interface Notation {
  /** Such as "comma", "likely point" or "unknown". Absent for a typed file, whose text has decimal points. */
  readonly decimal?: string;
  /** Such as "day-first" or "likely month-first". Absent if it is unknown or does not matter. */
  readonly dateOrder?: string;
  /** The columns whose dates may start with a year of two digits. */
  readonly yearsMayLead?: readonly string[];
  /** Absent if they are the default ones. */
  readonly missingValues?: string;
}

/** All that the conversion of a cell depends on. */
export interface CellRules {
  readonly decimal: DecimalStyle | undefined;
  readonly kinds: ColumnKinds;
  readonly options: CheckedOptions;
}

const usualMissingValues = inputOptionRules.missingValues.fallback;

const wordFor = (value: string | undefined, isGiven: boolean): string | undefined =>
  value === undefined || isGiven ? value : `likely ${value}`;

export function notationOf({ decimal, options }: CellRules, { shownOrder, yearsMayLead }: DateEvidence): Notation {
  return {
    decimal: decimal && (wordFor(decimal.preferred, decimal.isGiven) ?? "unknown"),
    dateOrder: options.dateOrder === "auto" ? wordFor(shownOrder, false) : options.dateOrder,
    yearsMayLead: yearsMayLead.length > 0 ? yearsMayLead : undefined,
    missingValues: options.missingValues === usualMissingValues ? undefined : options.missingValues,
  };
}

function decimalNamed(word: string): DecimalStyle {
  const preferred = (["point", "comma"] as const).find((mark) => word === mark || word === `likely ${mark}`);
  const isGiven = word === preferred;
  return { allowed: isGiven ? [preferred] : ["point", "comma"], preferred, isGiven };
}

/** The rules for a row with this notation. The options that the reading job was given come first. */
export function rulesOf(notation: Notation, given: CheckedOptions): CellRules {
  const orderNamed = (prefix: string): DateEvidence["shownOrder"] =>
    (["day-first", "month-first", "year-first"] as const).find((order) => notation.dateOrder === prefix + order);
  const options = checkInputOptions({
    dateOrder: given.dateOrder === "auto" ? orderNamed("") : given.dateOrder,
    missingValues: given.missingValues === usualMissingValues ? notation.missingValues : given.missingValues,
  });
  const decimal = given.decimal === "auto" ? notation.decimal : given.decimal;
  const yearsMayLead = Array.isArray(notation.yearsMayLead) ? (notation.yearsMayLead as string[]) : [];
  return {
    decimal: decimal === undefined ? undefined : decimalNamed(decimal),
    kinds: ColumnKinds.ofEvidence({ shownOrder: orderNamed("likely "), yearsMayLead }, options),
    options,
  };
}
