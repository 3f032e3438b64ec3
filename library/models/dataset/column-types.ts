// Whether a column holds quantities or names, and whether it may only name its row.
import { inputTypes } from "../../../io/input/data-set.js";
import { firstValues } from "../../../io/input/first-values.js";
import { looksNumeric } from "../../../io/input/records/decimal-mark.js";
import type { Input } from "../../../io/input/records/file-reader.js";
import { numberLikeKind } from "../../../io/types/scalars.js";

const isNumberOrDate = (text: string): boolean =>
  looksNumeric(text) || (/\d/.test(text) && numberLikeKind(text) !== undefined);

/** True for `$1,200`, `45%`, `12 EUR` and `3.5 kg`. */
function hasUnit(text: string): boolean {
  const bare = text.replace(/\s?(\p{Sc}|%)\s?|\s(\p{Lu}{3}|\p{Ll}{1,3})$/u, "");
  return bare !== text && looksNumeric(bare);
}

/** So few amounts, such as `10%` and `20%`, do no harm as levels. */
const maxAmountLevels = 10;
/** More different words than this, and than a tenth of the numbers, are no strays: the column holds codes. */
const maxStrayWords = 5;

/**
 * True if a column with these distinct values is meant to hold numbers or dates. Any words among them are then errors.
 * Booleans count as words, since `yes` and `no` may be followed by `maybe`.
 */
export function holdsNumbers(texts: readonly string[]): boolean {
  const others = texts.filter((text) => !isNumberOrDate(text));
  const amounts = others.filter(hasUnit).length;
  const words = others.length - (amounts > maxAmountLevels ? amounts : 0);
  const numbers = texts.length - words;
  return words < numbers && (words <= maxStrayWords || 10 * words < numbers);
}

/** The first of the texts that is no number, date or time. */
export const firstWord = (texts: readonly string[]): string | undefined => texts.find((text) => !isNumberOrDate(text));

export const strayWordRemedy =
  'If that marks a blank, add it to --missing-values. Otherwise name the column in the parameter "categorical" or "exclude".';

export interface ColumnType {
  readonly kind: "numbers" | "text" | "nested";
  /** True if its first values include a word, or a whole number that a double would round. */
  readonly hasWords: boolean;
}

const numberKinds: readonly string[] = ["integer", "float", "decimal", "date", "time", "timestamp"];

async function findTypes(input: Input, names: readonly string[]): Promise<Map<string, ColumnType>> {
  const stored = await inputTypes(input);
  const untyped = names.filter((name) => !numberKinds.includes(stored.get(name)?.kind ?? ""));
  const sampled = await firstValues(input, untyped);
  function typeOf(name: string): ColumnType {
    const sample = sampled.get(name);
    if (sample === undefined) return { kind: "numbers", hasWords: false };
    const texts = [...sample.texts];
    const hasWords = firstWord(texts) !== undefined || texts.some((text) => /^\d{17,}$/.test(text));
    return { kind: sample.isNested ? "nested" : holdsNumbers(texts) ? "numbers" : "text", hasWords };
  }
  return new Map(names.map((name) => [name, typeOf(name)]));
}

const typesByFiles = new WeakMap<Input["files"], Map<string, ColumnType>>();

/** Judges columns by the start of the input, once for all partitions of a thread. A job must ask for one set of names. */
export async function typesOf(input: Input, names: readonly string[]): Promise<Map<string, ColumnType>> {
  if (!typesByFiles.has(input.files)) typesByFiles.set(input.files, await findTypes(input, names));
  return typesByFiles.get(input.files)!;
}

const owners =
  "row|record|user|customer|cust|client|account|member|order|item|product|person|patient|passenger|employee";
const idNames = [
  /^(id|uuid|guid)( |$)/,
  /(^| )(id|uuid|guid|key|pk|identifier|no|nr|number)$/,
  /^(index|idx|row|rownames?|rownum|serial|#)$/,
  new RegExp(`^(${owners}|session|transaction) ?(id|no|nr|num|number|index)$`),
];

/** True for `id`, `CustomerID`, `order_no` and the like, and not for `paid` or `number_of_rooms`. */
export function isNamedLikeId(name: string): boolean {
  const words = name
    .replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}#]+/gu, " ")
    .trim();
  return idNames.some((pattern) => pattern.test(words));
}
