// Dates and times as people and their programs write them.
import { daysOf } from "./timestamp.js";

export type DateOrder = "day-first" | "month-first" | "year-first";

/** What a date's text can mean, in days since 1970. A reading that gives no real date is undefined. */
export interface DateReadings extends Readonly<Record<DateOrder, number | undefined>> {
  /** The order that the spelling itself implies: dots go with the day first, and a named month leaves no doubt. */
  readonly implied: DateOrder | undefined;
  /** True for a year of two digits that spreadsheets and C's library put in different centuries. */
  readonly lacksCentury: boolean;
}

const clock = String.raw`(\d{1,2}):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?\s?(?:([ap])\.?m\.?)?`;
const zone = String.raw`(?:z|utc|gmt|(?:utc|gmt)?([+-])(\d\d)(?::?(\d\d))?)`;
const timeOnly = new RegExp(`^${clock}$`, "i");
const timeAtEnd = new RegExp(`(?:t|,?\\s+)${clock}\\s?${zone}?$`, "i");

/** The time that a match of `clock` gives, as milliseconds and the nanoseconds past them. */
function timeIn(match: RegExpExecArray): { ms: number; nanoseconds: number } | undefined {
  const [, hours, minutes, seconds = 0, fraction = "", half, sign, zoneHours = 0, zoneMinutes = 0] = match;
  if (Number(hours) > (half ? 12 : 24)) return undefined;
  const hour = half ? (Number(hours) % 12) + (half.toLowerCase() === "p" ? 12 : 0) : Number(hours);
  const offsetMinutes = (sign === "-" ? -1 : 1) * (60 * Number(zoneHours) + Number(zoneMinutes));
  const digits = fraction.padEnd(9, "0");
  const wholeSeconds = 60 * (60 * hour + Number(minutes) - offsetMinutes) + Number(seconds);
  return { ms: 1000 * wholeSeconds + Number(digits.slice(0, 3)), nanoseconds: Number(digits.slice(3)) };
}

/** The nanoseconds since midnight of a time such as `09:30:00`. Without seconds it could be a duration or a score. */
export function readTime(text: string): number | undefined {
  const match = timeOnly.exec(text);
  const time = match?.[3] === undefined ? undefined : timeIn(match);
  return time && time.ms * 1e6 + time.nanoseconds;
}

/** The starts of each month's names in English, German, French, Spanish, Italian, Portuguese and Dutch. */
const monthNames = [
  "january januar jänner janvier enero gennaio janeiro januari",
  "february februar février febrero febbraio fevereiro februari",
  "march märz mrz mars marzo março maart mrt",
  "april avril abril aprile",
  "may mai mayo maggio maio mei",
  "june juni juin junio giugno junho",
  "july juli juillet julio luglio julho",
  "august août agosto augustus",
  "september septembre septiembre settembre setembro",
  "october oktober octobre octubre ottobre outubro",
  "november novembre noviembre novembro",
  "december dezember décembre diciembre dicembre dezembro",
].map((names) => names.split(" "));

/** The month, from 1, that a name or its first letters stand for. It is 0 unless exactly one fits. */
function monthOf(word: string): number {
  const start = word.toLowerCase().normalize("NFC");
  const fits = (names: string[]): boolean => names.some((name) => name.startsWith(start));
  const month = monthNames.findIndex(fits);
  return month === monthNames.findLastIndex(fits) ? month + 1 : 0;
}

interface DateFields {
  readonly year: string;
  /** The day and the month, or without `implied` two numbers that may be either. */
  readonly first: number;
  readonly second: number;
  readonly implied?: DateOrder;
  readonly isFixed?: true;
}

const isoLike = /^(\d{4})([-/.])(\d{1,2})\2(\d{1,2})$/;
// `24-01-02` may start with its year, and `1.2.10` is as likely a version.
const yearLast = /^(\d{1,2})([-/.])(\d{1,2})\2(\d{4})$|^(\d{1,2})(\/)(\d{1,2})\/(\d\d)$|^(\d\d)(\.)(\d\d)\.(\d\d)$/;
const dayThenName = /^(?:\p{L}+\.?,\s)?(\d{1,2})\.?[-/\s]?(\p{L}{3,})\.?[-/\s]?(\d{4}|\d\d)$/u;
const nameThenDay = /^(?:\p{L}+\.?,\s)?(\p{L}{3,})\.?\s(\d{1,2})(?:st|nd|rd|th)?,?\s(\d{4})$/u;

function fieldsIn(text: string): DateFields | undefined {
  const fixed = (year: string, month: number, day: string): DateFields | undefined =>
    month === 0 ? undefined : { year, first: Number(day), second: month, implied: "day-first", isFixed: true };
  const iso = isoLike.exec(text);
  if (iso) return fixed(iso[1]!, Number(iso[3]), iso[4]!);
  const numeric = yearLast.exec(text)?.filter((group) => group !== undefined);
  if (numeric) {
    const [, first, mark, second, year] = numeric;
    return {
      year: year!,
      first: Number(first),
      second: Number(second),
      implied: mark === "." ? "day-first" : undefined,
    };
  }
  const european = dayThenName.exec(text);
  if (european) return fixed(european[3]!, monthOf(european[2]!), european[1]!);
  const american = nameThenDay.exec(text);
  return american ? fixed(american[3]!, monthOf(american[1]!), american[2]!) : undefined;
}

function midnightMs(year: number, month: number, day: number): number | undefined {
  const date = new Date(0);
  const ms = date.setUTCFullYear(year, month - 1, day);
  return date.getUTCMonth() === month - 1 && date.getUTCDate() === day ? ms : undefined;
}

const withCentury = (year: number): number => year + (year < 30 ? 2000 : 1900);

/** No date is spelled at greater length, and longer text is not searched. */
const maxDateLength = 80;

/** Reads trimmed text as a date, which may have a time and a zone. Undefined if it is none. */
export function readDate(text: string): DateReadings | undefined {
  if (text.length > maxDateLength) return undefined;
  const suffix = text.includes(":") ? timeAtEnd.exec(text) : null;
  const time = suffix ? timeIn(suffix) : { ms: 0, nanoseconds: 0 };
  const fields = fieldsIn(text.slice(0, suffix?.index));
  if (time === undefined || fields === undefined) return undefined;

  const { first, second, implied, isFixed } = fields;
  const written = Number(fields.year);
  const isShort = fields.year.length === 2;
  const year = isShort ? withCentury(written) : written;
  function days(month: number, day: number, inYear = year): number | undefined {
    const ms = midnightMs(inYear, month, day);
    return ms === undefined ? undefined : daysOf(ms + time!.ms, time!.nanoseconds);
  }
  const dayFirst = days(second, first);
  const monthFirst = isFixed ? dayFirst : days(first, second);
  const yearFirst = isShort && !isFixed && first < 30 ? days(second, written, withCentury(first)) : undefined;
  if ((dayFirst ?? monthFirst ?? yearFirst) === undefined) return undefined;
  const lacksCentury = isShort && written >= 30 && written < 69;
  return {
    "day-first": dayFirst,
    "month-first": monthFirst,
    "year-first": isFixed ? dayFirst : yearFirst,
    implied,
    lacksCentury,
  };
}
