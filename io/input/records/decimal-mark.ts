// Numbers as people write them: with a decimal point or a decimal comma, and with separators between thousands.
import { quote } from "../../../base/wording.js";
import { RecordError } from "./record-error.js";

type Mark = "point" | "comma";

/** How a file writes numbers. */
export interface DecimalStyle {
  /** The marks that a number may use. Where `1,234` or `1.234` could go either way, see `preferred`. */
  readonly allowed: readonly Mark[];
  /** The mark that is taken as decimal even before exactly three digits. Without one, such a number is refused. */
  readonly preferred: Mark | undefined;
  /** True if the user named the mark, which makes the other one a thousands separator. */
  readonly isGiven: boolean;
}

export const pointDecimal: DecimalStyle = { allowed: ["point"], preferred: "point", isGiven: false };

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

/** Detects the decimal mark from a sample of cells. `usual` is preferred if they do not show which it is. */
export function detectDecimal(given: string, cells: readonly string[], usual: Mark | undefined): DecimalStyle {
  if (given === "point" || given === "comma") return { allowed: [given], preferred: given, isGiven: true };
  // Two marks of one kind are as likely an address or a list as a number, and prove nothing.
  const evidence = cells.filter((cell) => /[.,]/.test(cell) && !/([.,]).*\1/.test(cell));
  const shown = marks.filter((mark) => evidence.some((cell) => marksThatRead(cell).join() === mark));
  if (shown.length === 1) return { allowed: shown, preferred: shown[0], isGiven: false };
  return { allowed: marks, preferred: usual, isGiven: false };
}

/** The number that a cell is most likely to be, if it is one. */
export const likelyNumber = (text: string, { allowed, preferred }: DecimalStyle): number | undefined =>
  readWith(text, preferred ?? allowed[0]!) ?? readWith(text, allowed.at(-1)!);

/** Parses a trimmed cell as a finite number, and refuses one that could be read in two ways. */
export function parseNumber(text: string, { allowed, preferred, isGiven }: DecimalStyle, column: string): number {
  const invalid = (problem: string): RecordError => new RecordError(`${quote(text)} ${problem}`, column);
  const point = readWith(text, "point");
  const comma = readWith(text, "comma");
  const values = { point, comma };
  const value = allowed.map((mark) => values[mark]).find((read) => read !== undefined);
  if (value === undefined) {
    if (point === undefined && comma === undefined) throw invalid("is not a number.");
    const [used, other] = point === undefined ? ["comma", "point"] : ["point", "comma"];
    throw invalid(
      `is not a number with a decimal ${other}. If the file uses a decimal ${used}, give --decimal ${used}.`,
    );
  }
  if (!Number.isFinite(value)) throw invalid("is too large for a number.");
  if (isGiven || point === undefined || comma === undefined || point === comma) return value;
  if (preferred !== undefined && text.includes(preferred === "point" ? "." : ",")) return values[preferred]!;
  throw invalid(`is ambiguous: it is ${point} with --decimal point, and ${comma} with --decimal comma.`);
}
