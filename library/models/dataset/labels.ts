// The label: whether it is a class or a quantity, and which classes there are. Its sums are exact, so that nothing here
// depends on how the input was divided.
import { quote } from "../../../base/wording.js";
import type { Label } from "../../../engine/scoring/inputs.js";
import { levelFinder } from "../../../engine/scoring/spellings.js";
import { isDecimal, numberLikeKind, numberLikeValue } from "../../../io/types/scalars.js";
import type { TextColumn } from "../../../sdk/index.js";
import { addExactly, mergeSums, valueOf, type ExactSum } from "../metric/exact-sum.js";
import { isText } from "./blanks.js";
import { firstWord, holdsNumbers } from "./column-types.js";
import { refuse } from "./columns.js";
import { ascending, levelsOf } from "./levels.js";
import { columnMoments, mergeMoments, type Key, type Moments } from "./moments.js";

export const tasks = ["classification", "regression"] as const;
export type Task = (typeof tasks)[number];

export const maxClasses = 1_000;

interface ValueCount {
  rows: number;
  readonly weight: ExactSum;
}

/** What some partitions know of the label. */
export interface LabelSurvey {
  /** Undefined once there are too many for classes. */
  readonly values: Map<Key, ValueCount> | undefined;
  /** Present if the label was read as numbers. `sum` is weighted. */
  readonly numbers?: { readonly moments: Moments; readonly sum: ExactSum };
}

function countValues(label: Float64Array | TextColumn, weights: Float64Array | undefined): LabelSurvey["values"] {
  const values = new Map<Key, ValueCount>();
  const cells = isText(label) ? label.codes : label;
  for (let row = 0; row < cells.length; row++) {
    const key = isText(label) ? label.values[cells[row]!]! : cells[row]!;
    let count = values.get(key);
    if (count === undefined) {
      if (values.size === maxClasses) return undefined;
      count = { rows: 0, weight: [] };
      values.set(key, count);
    }
    count.rows++;
    if (weights) addExactly(count.weight, weights[row]!);
  }
  if (!weights) for (const { rows, weight } of values.values()) weight.push(rows);
  return values;
}

export function surveyLabel(label: Float64Array | TextColumn, weights: Float64Array | undefined): LabelSurvey {
  const values = countValues(label, weights);
  if (isText(label)) return { values };
  const sum: ExactSum = [];
  for (let row = 0; row < label.length; row++) addExactly(sum, (weights?.[row] ?? 1) * label[row]!);
  return { values, numbers: { moments: columnMoments(label, weights), sum } };
}

export function mergeLabels(a: LabelSurvey, b: LabelSurvey): LabelSurvey {
  const values = b.values && a.values;
  for (const [key, { rows, weight }] of values ? b.values : []) {
    const own = values!.get(key);
    values!.set(key, { rows: rows + (own?.rows ?? 0), weight: mergeSums(weight, own?.weight ?? []) });
  }
  const numbers = a.numbers && {
    moments: mergeMoments(a.numbers.moments, b.numbers!.moments),
    sum: mergeSums(a.numbers.sum, b.numbers!.sum),
  };
  return { values: values && values.size <= maxClasses ? values : undefined, numbers };
}

/** Digits past 2^53 are an identifier: as numbers, two of them could become one class. */
const isNumber = (text: string): boolean => isDecimal(text.trim()) && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER;

/** `true` and `yes` are 1, and `false` and `no` 0, as one program writes what another writes as a number. */
function numberOfLabel(text: string): number | undefined {
  if (numberLikeKind(text.trim()) === "boolean") return numberLikeValue(text.trim());
  return isNumber(text) ? Number(text) + 0 : undefined;
}

/**
 * Classes are numbers if all labels are, booleans if all are, and otherwise words. So is one pair such as `Yes` and
 * `No`.
 */
function classesIn(texts: readonly string[], counts: readonly number[]): Label[] {
  if (texts.every(isNumber)) return [...new Set(texts.map(Number))].sort(ascending);
  const words = levelsOf(texts, counts);
  const truths = texts.map(numberOfLabel);
  const arePlain = words.length > 2 || words.every((word) => /^(true|false|0|1)$/i.test(word));
  const areBooleans = arePlain && truths.every((truth) => truth === 0 || truth === 1);
  return areBooleans ? [...new Set(truths.map(Boolean))].sort(ascending) : words;
}

/** Returns a function that gives the index of a label's class, and refuses a label that has none. */
export function classFinder(classes: readonly Label[]): (label: Key) => number {
  const findWord = levelFinder(classes.map(String));
  const numberOf = (label: Label): number | undefined =>
    typeof label === "string" ? numberOfLabel(label) : Number(label);
  const indexOfNumber = new Map(classes.map((each, index) => [numberOf(each), index]));
  indexOfNumber.delete(undefined);
  return (label) => {
    const word = findWord(String(label));
    const index = word >= 0 ? word : (indexOfNumber.get(numberOf(label)) ?? -1);
    return index >= 0 ? index : refuse(`The label ${quote(String(label))} is not among the model's classes.`);
  };
}

/** Each row's class. A blank gets -1. */
export function classCodes(label: Float64Array | TextColumn, classes: readonly Label[]): Float64Array {
  const find = classFinder(classes);
  if (!isText(label)) {
    const classOfNumber = new Map<number, number>();
    const codes = new Float64Array(label.length);
    for (let row = 0; row < codes.length; row++) {
      const value = label[row]!;
      const known = classOfNumber.get(value);
      codes[row] = known ?? find(value);
      if (known === undefined) classOfNumber.set(value, codes[row]!);
    }
    return codes;
  }
  const classOfCode = label.values.map((text) => (text === "" ? -1 : find(text)));
  const codes = new Float64Array(label.codes.length);
  for (let row = 0; row < codes.length; row++) codes[row] = classOfCode[label.codes[row]!]!;
  return codes;
}

/** What a model is to predict. */
export type Target =
  | { readonly classes: Label[]; /** Of each class's rows. */ readonly weights: number[] }
  | {
      readonly classes?: undefined;
      readonly mean: number;
      readonly variance: number;
      readonly range: [number, number];
    };

export interface TaskRules {
  /** What the parameters or the model to go on from say. */
  readonly task: Task | undefined;
  /** What the job can do. */
  readonly tasks: readonly Task[];
  /** Without `task`, a label of more whole numbers than this is a quantity. */
  readonly maxWholeClasses: number;
  /** Those of the model to go on from. */
  readonly classes: Label[] | undefined;
}

/** Even on request, a label with fractions is not fitted as more classes than this. */
const maxFractionalClasses = 20;

/** Why numbers that could be classes are a quantity, if they are. */
function quantityReason(classes: readonly number[], rows: number, rules: TaskRules): string | undefined {
  const { length } = classes;
  const fraction = classes.find((each) => !Number.isInteger(each));
  if (fraction !== undefined && length > (rules.task ? maxFractionalClasses : 2))
    return `has fractions, such as ${fraction}`;
  const areMany = length > rules.maxWholeClasses || (length > 5 && 2 * length > rows);
  return areMany && !rules.task ? `has ${length} different numbers in ${rows} rows` : undefined;
}

/** A few whole numbers and a word, as in 1, 2, 3 and `other`, are classes. */
function checkNoStrayWord(texts: readonly string[], counts: readonly number[]): void {
  const hasFractions = texts.some((text) => isNumber(text) && !Number.isInteger(Number(text)));
  const mayBeQuantity = hasFractions || texts.length > maxFractionalClasses;
  const word =
    mayBeQuantity && holdsNumbers(new Map(texts.map((text, at) => [text, counts[at]!]))) && firstWord(texts.toSorted());
  if (word)
    refuse(
      `The label holds many different numbers, and ${quote(word)}, which is not a number. If that marks a blank, add it to --missing-values.`,
    );
}

function classTarget(values: Map<Key, ValueCount>, found: Label[], rules: TaskRules): Target {
  const classes = rules.classes ?? found;
  if (classes.length < 2) refuse(`Every row has the label ${JSON.stringify(classes[0])}. Training needs two classes.`);
  const find = classFinder(classes);
  const sums = classes.map((): ExactSum => []);
  for (const [label, { weight }] of values) mergeSums(sums[find(label)]!, weight);
  const weights = sums.map(valueOf);
  if (!rules.classes && weights.includes(0)) {
    refuse(`Every row with the label ${JSON.stringify(classes[weights.indexOf(0)])} has weight 0. Remove those rows.`);
  }
  return { classes, weights };
}

/** `rows` and `weight` are those of the whole input. */
export function targetOf({ values, numbers }: LabelSurvey, rows: number, weight: number, rules: TaskRules): Target {
  let reason = `has over ${maxClasses} different values`;
  if (values && rules.task !== "regression") {
    const texts = Array.from(values.keys(), (key) => String(key).trim());
    const counts = Array.from(values.values(), (count) => count.rows);
    const found = numbers ? ([...values.keys()] as number[]).sort(ascending) : classesIn(texts, counts);
    const areNumbers = typeof found[0] === "number";
    if (!areNumbers) checkNoStrayWord(texts, counts);
    const why = areNumbers && !rules.classes ? quantityReason(found as number[], rows, rules) : undefined;
    if (why === undefined) return classTarget(values, found, rules);
    reason = why;
  }
  if (numbers === undefined || rules.task === "classification" || !rules.tasks.includes("regression")) {
    const remedy = "use linear-regression, or boosted-trees or neural-network with --param task=regression";
    refuse(`The label ${reason}, so it is a quantity and no class. To predict a quantity, ${remedy}.`);
  }
  const { squares, least, greatest } = numbers.moments;
  const variance = squares[0]! / weight;
  if (!Number.isFinite(variance)) refuse("The label holds a value that is too large to square.");
  return { mean: valueOf(numbers.sum) / weight, variance, range: [least[0]!, greatest[0]!] };
}
