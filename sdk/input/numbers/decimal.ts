import { quote } from "../fault.js";
import { Fault } from "../record-error.js";

export type Mark = "point" | "comma";

/** How a file writes numbers. */
export interface Decimal {
  /** The marks that a number may use. Where `1,234` or `1.234` could go either way, see `sure`. */
  readonly allowed: readonly Mark[];
  /** The mark that is decimal even before exactly three digits. */
  readonly sure: Mark | undefined;
  /** True if the user named the mark, which makes the other one a thousands separator. */
  readonly isGiven: boolean;
}

export const pointDecimal: Decimal = { allowed: ["point"], sure: "point", isGiven: false };

const marks = ["point", "comma"] as const;
const spelling = (mark: string, groups: string): RegExp =>
  new RegExp(
    `^[+-]?(?:(?:\\d+|[1-9]\\d{0,2}([${groups}])\\d{3}(?:\\1\\d{3})*)(?:${mark}\\d*)?|${mark}\\d+)(?:e[+-]?\\d+)?$`,
    "i",
  );
const spellings = {
  point: spelling("\\.", ",'\u2019 \u00a0\u202f"),
  comma: spelling(",", ".'\u2019 \u00a0\u202f"),
};

/** The value of `text` if `mark` is the decimal mark and the other groups thousands. */
function readWith(text: string, mark: Mark): number | undefined {
  const signed = text.replace(/^\u2212/, "-");
  const match = spellings[mark].exec(signed);
  if (match === null) return undefined;
  const ungrouped = match[1] === undefined ? signed : signed.replaceAll(match[1], "");
  return Number(ungrouped.replace(",", "."));
}

const marksThatRead = (text: string): Mark[] => marks.filter((mark) => readWith(text, mark) !== undefined);

export const looksNumeric = (text: string): boolean => marksThatRead(text).length > 0;

/** Settles the decimal mark from a sample of cells. `usual` stands where they do not show it. */
export function settleDecimal(given: string, cells: readonly string[], usual: Mark | undefined): Decimal {
  if (given === "point" || given === "comma") return { allowed: [given], sure: given, isGiven: true };
  // Two marks of one kind are as likely an address or a list as a number, and prove nothing.
  const telling = cells.filter((cell) => /[.,]/.test(cell) && !/([.,]).*\1/.test(cell));
  const shown = marks.filter((mark) => telling.some((cell) => marksThatRead(cell).join() === mark));
  if (shown.length === 1) return { allowed: shown, sure: shown[0], isGiven: false };
  return { allowed: marks, sure: usual, isGiven: false };
}

/** The finite number that a trimmed cell holds. */
export function parseNumber(text: string, { allowed, sure, isGiven }: Decimal, column: string): number {
  const fault = (problem: string): Fault => new Fault(`${quote(text)} ${problem}`, column);
  const point = readWith(text, "point");
  const comma = readWith(text, "comma");
  const values = { point, comma };
  const value = allowed.map((mark) => values[mark]).find((read) => read !== undefined);
  if (value === undefined) {
    if (point === undefined && comma === undefined) throw fault("is not a number.");
    const [used, other] = point === undefined ? ["comma", "point"] : ["point", "comma"];
    throw fault(`is not a number with a decimal ${other}. If the file uses a decimal ${used}, give --decimal ${used}.`);
  }
  if (!Number.isFinite(value)) throw fault("is too large for a number.");
  if (isGiven || point === undefined || comma === undefined || point === comma) return value;
  if (sure !== undefined && text.includes(sure === "point" ? "." : ",")) return values[sure]!;
  throw fault(`is ambiguous: it is ${point} with --decimal point, and ${comma} with --decimal comma.`);
}
