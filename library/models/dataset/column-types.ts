// Whether a column holds quantities or names, and whether it may only name its row.
import { inputTypes } from "../../../io/input/data-set.js";
import { firstValues } from "../../../io/input/first-values.js";
import { orderShownBy } from "../../../io/input/records/column-kinds.js";
import { looksNumeric } from "../../../io/input/records/decimal-mark.js";
import type { Input } from "../../../io/input/records/file-reader.js";
import type { DateOrder } from "../../../io/types/dates.js";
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
/** More different words than this, in more than `maxStrayShare` of the rows, are no strays: the column holds codes. */
const maxStrayWords = 5;
const maxStrayShare = 0.1;

/**
 * True if a column with these counts of its values is meant to hold numbers or dates. Any words among them are then
 * errors. Booleans count as words, since `yes` and `no` may be followed by `maybe`.
 */
export function holdsNumbers(counts: ReadonlyMap<string, number>): boolean {
  const others = [...counts.keys()].filter((text) => !isNumberOrDate(text));
  const words = others.filter(hasUnit).length > maxAmountLevels ? others.filter((text) => !hasUnit(text)) : others;
  const rowsOf = (texts: readonly string[]): number => texts.reduce((sum, text) => sum + counts.get(text)!, 0);
  const areStrays = words.length <= maxStrayWords || rowsOf(words) <= maxStrayShare * rowsOf([...counts.keys()]);
  return 2 * words.length < counts.size && areStrays;
}

/** Among this many values, a few that repeat are mistakes or namesakes. */
const minValuesForRepeats = 50;
const maxRepeatedShare = 0.05;

/**
 * True if values that are `present` in so many of the `rows` only tell those apart. A few remarks in a column of blanks
 * all differ too, and whether there is one may matter.
 */
export function areIds({ distinct, present, rows }: Record<"distinct" | "present" | "rows", number>): boolean {
  const allowed = present >= minValuesForRepeats ? maxRepeatedShare * present : 0;
  return 2 * present > rows && present - distinct <= allowed;
}

/** The first of the texts that is no number, date or time. */
export const firstWord = (texts: readonly string[]): string | undefined => texts.find((text) => !isNumberOrDate(text));

export const strayWordRemedy =
  'If that marks a blank, add it to --missing-values. Otherwise name the column in the parameter "categorical" or "exclude".';

export interface ColumnType {
  readonly kind: "numbers" | "text" | "nested";
  /** True if its first values include a word, or a whole number that a double would round. */
  readonly hasWords: boolean;
  /** True if its first values are all blank, or are text that names the row. */
  readonly seemsUnused: boolean;
  /** The order that its first dates prove, if they do. */
  readonly dateOrder?: DateOrder;
}

const numberKinds: readonly string[] = ["integer", "float", "decimal", "date", "time", "timestamp"];

async function findTypes(input: Input, names: readonly string[]): Promise<Map<string, ColumnType>> {
  const stored = await inputTypes(input);
  const untyped = names.filter((name) => !numberKinds.includes(stored.get(name)?.kind ?? ""));
  const sampled = await firstValues(input, untyped);
  function typeOf(name: string): ColumnType {
    const sample = sampled.get(name);
    if (sample === undefined) return { kind: "numbers", hasWords: false, seemsUnused: false };
    const { counts, rows, isNested } = sample;
    const texts = [...counts.keys()];
    const present = [...counts.values()].reduce((sum, count) => sum + count, 0);
    const kind = isNested ? "nested" : holdsNumbers(counts) ? "numbers" : "text";
    return {
      kind,
      hasWords: firstWord(texts) !== undefined || texts.some((text) => /^\d{17,}$/.test(text)),
      seemsUnused: present === 0 || (kind === "text" && areIds({ distinct: counts.size, present, rows })),
      dateOrder: kind === "numbers" ? texts.map(orderShownBy).find(Boolean) : undefined,
    };
  }
  return new Map(names.map((name) => [name, typeOf(name)]));
}

const typesByFiles = new WeakMap<Input["files"], Map<string, ColumnType>>();

/**
 * Judges columns by the start of the input, once for all partitions of a thread. A job must ask for one set of names.
 */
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
