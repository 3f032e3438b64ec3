// A partition's rows as a model sees them: which columns are read, the features that those become, and the labels and
// weights. Numeric columns stay as they are, and categorical columns and LIBSVM entries become sparse rows.
import * as z from "zod";
import { LockstepError } from "../../../base/errors.js";
import type { RowSource } from "../../../engine/kernels/dense.js";
import type { SparseRows } from "../../../engine/kernels/logistic.js";
import { featureCount, type Inputs, type Label } from "../../../engine/scoring/inputs.js";
import { namedColumns } from "../../../io/input/data-set.js";
import { resolveColumns } from "../../../io/input/records/column-names.js";
import type { InputDescription, Partition, SparseTable, TextColumn } from "../../../sdk/index.js";

// A client may give a name such as 2024 as a number.
export const columnName = z.preprocess((name) => (typeof name === "number" ? String(name) : name), z.string());

const columnList = z.preprocess(
  (names) => (typeof names === "string" || typeof names === "number" ? String(names).split(",") : names),
  z.array(columnName),
);

export const featureParams = {
  columns: columnList.optional(),
  exclude: columnList.optional(),
  categorical: columnList.optional(),
};

export const labelledParams = { label: columnName.optional(), ...featureParams, weight: columnName.optional() };

export type ColumnParams = z.infer<z.ZodObject<typeof labelledParams>>;

/** The input's own names for the columns that a job reads. LIBSVM has none. */
export interface Columns {
  readonly isSparse: boolean;
  readonly numeric: readonly string[];
  readonly categorical: readonly string[];
  readonly label?: string;
  readonly weight?: string;
}

function refuse(message: string): never {
  throw new LockstepError("invalid", message);
}

export function chooseColumns(input: InputDescription, params: ColumnParams, needsLabel: boolean): Columns {
  if (input.format === "libsvm") {
    const given = Object.keys(labelledParams).find((key) => params[key as keyof ColumnParams] !== undefined);
    if (given)
      refuse(`LIBSVM input has no column names, and its label comes first. Leave out the parameter "${given}".`);
    return { isSparse: true, numeric: [], categorical: [] };
  }
  if (needsLabel && params.label === undefined) refuse('Parameter "label" is missing. Pass --param label=COLUMN.');

  const find = (key: keyof ColumnParams): string[] =>
    resolveColumns(namedColumns(input), [params[key] ?? []].flat(), `Parameter "${key}": the input`);
  const [label] = find("label");
  const [weight] = find("weight");
  const excluded = find("exclude");
  const categorical = find("categorical");
  const candidates = params.columns
    ? find("columns")
    : input.columns.filter((name) => name !== label && name !== weight);
  const features = candidates.filter((name) => !excluded.includes(name));

  const seen = new Set<string>();
  for (const name of [label, weight, ...features].filter((used) => used !== undefined)) {
    if (seen.has(name)) refuse(`The column "${name}" comes twice among the label, the weight and the features.`);
    seen.add(name);
  }
  const nonFeature = categorical.find((name) => !features.includes(name));
  if (nonFeature !== undefined)
    refuse(`Parameter "categorical" names "${nonFeature}", which is not among the features.`);
  if (features.length === 0) refuse("No column is left to learn from. Check the input's header and the parameters.");
  const isCategorical = (name: string): boolean =>
    categorical.includes(name) || input.categorical?.includes(name) === true;
  return {
    isSparse: false,
    numeric: features.filter((name) => !isCategorical(name)),
    categorical: features.filter(isCategorical),
    label,
    weight,
  };
}

export type Key = string | number;

/** A partition's features. Levels and LIBSVM features are numbered by what this partition holds. */
export interface Features {
  readonly rows: number;
  readonly numbers: readonly Float64Array[];
  readonly sparse?: SparseRows;
  /** What the sparse indices stand for, in order: an ascending list for each categorical column, or one for LIBSVM. */
  readonly keys: readonly (readonly Key[])[];
}

function oneHot(rows: number, texts: readonly TextColumn[]): Pick<Features, "sparse" | "keys"> {
  if (texts.length === 0) return { keys: [] };
  const indices = new Uint32Array(rows * texts.length);
  let width = 0;
  const keys = texts.map(({ values, codes }, column) => {
    const levels = values.toSorted();
    const indexOfLevel = new Map(levels.map((level, rank) => [level, width + rank]));
    const indexOfCode = values.map((level) => indexOfLevel.get(level)!);
    for (let row = 0; row < rows; row++) indices[row * texts.length + column] = indexOfCode[codes[row]!]!;
    width += levels.length;
    return levels;
  });
  const offsets = new Uint32Array(rows + 1).map((_, row) => row * texts.length);
  return { keys, sparse: { width, offsets, indices, values: new Float64Array(indices.length).fill(1) } };
}

function renumber({ rows, offsets, indices, values }: SparseTable): Features {
  const present = Uint32Array.from(new Set(indices)).sort();
  const ranks = new Map(Array.from(present, (number, rank) => [number, rank]));
  const sparse = { width: present.length, offsets, indices: indices.map((number) => ranks.get(number)!), values };
  return { rows, numbers: [], sparse, keys: [Array.from(present)] };
}

/** Reads the features and the `other` columns in one pass. LIBSVM gives its labels as the only other column. */
export async function readFeatures(
  partition: Partition,
  { isSparse, numeric, categorical }: Columns,
  other: { numbers: readonly string[]; texts: readonly string[] },
): Promise<{ features: Features; numbers: readonly Float64Array[]; texts: readonly TextColumn[] }> {
  if (isSparse) {
    const table = await partition.sparse();
    return { features: renumber(table), numbers: [table.labels], texts: [] };
  }
  const { rows, numbers, texts } = await partition.table({
    numbers: [...numeric, ...other.numbers],
    texts: [...categorical, ...other.texts],
  });
  return {
    features: { rows, numbers: numbers.slice(0, numeric.length), ...oneHot(rows, texts.slice(0, categorical.length)) },
    numbers: numbers.slice(numeric.length),
    texts: texts.slice(categorical.length),
  };
}

/** For each of a partition's sparse indices, that feature's index in the model, or -1 if the model lacks it. */
export function featureIndicesOf(keys: Features["keys"], inputs: Inputs): Int32Array {
  const groups: ArrayLike<Key>[] = inputs.sparse ? [inputs.sparse] : inputs.categorical.map(({ levels }) => levels);
  const places = new Int32Array(keys.reduce((count, group) => count + group.length, 0));
  let index = 0;
  let first = inputs.numeric.length;
  groups.forEach((known, group) => {
    let rank = 0;
    for (const key of keys[group]!) {
      while (rank < known.length && known[rank]! < key) rank++;
      places[index++] = known[rank] === key ? first + rank : -1;
    }
    first += known.length;
  });
  return places;
}

/** Expands a partition's rows to all of a model's features as they are read. The model must know every key. */
export class DenseRows implements RowSource {
  readonly rows: number;
  readonly width: number;
  private readonly places: Int32Array;

  constructor(
    private readonly features: Features,
    inputs: Inputs,
  ) {
    this.rows = features.rows;
    this.width = featureCount(inputs);
    this.places = featureIndicesOf(features.keys, inputs);
  }

  fill(block: Float64Array, stride: number, first: number, count: number): void {
    const { numbers, sparse } = this.features;
    numbers.forEach((column, index) => block.set(column.subarray(first, first + count), index * stride));
    if (sparse) for (let row = 0; row < count; row++) this.scatter(first + row, block, row, stride);
  }

  /** Writes one row into `to` from `at` on, where it must be zero. */
  copyRow(row: number, to: Float64Array, at: number): void {
    const { numbers, sparse } = this.features;
    for (let index = 0; index < numbers.length; index++) to[at + index] = numbers[index]![row]!;
    if (sparse) this.scatter(row, to, at, 1);
  }

  private scatter(row: number, to: Float64Array, at: number, step: number): void {
    const { offsets, indices, values } = this.features.sparse!;
    for (let entry = offsets[row]!; entry < offsets[row + 1]!; entry++) {
      to[at + step * this.places[indices[entry]!]!] = values[entry]!;
    }
  }
}

export interface Classes {
  /** The classes, ascending. */
  readonly labels: Label[];
  /** The total weight of each one's rows. */
  readonly weights: number[];
  /** Each spelling in the input, and the index of its class. */
  readonly indexOfText: ReadonlyMap<string, number>;
}

const maxClasses = 1_000;

function checkClassCount(count: number): void {
  if (count <= maxClasses) return;
  refuse(
    `The label has over ${maxClasses} different values, too many for classes. To predict a quantity, use ` +
      "linear-regression, or neural-network with --param task=regression.",
  );
}

/** Digits past 2^53 are an identifier: as numbers, two of them could become one class. */
const isNumber = (text: string): boolean =>
  /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER;

/** Labels are numbers if all of them are, booleans if all are, and otherwise words. */
function typeLabels(texts: readonly string[]): readonly Label[] {
  if (texts.every(isNumber)) return texts.map(Number);
  if (texts.every((text) => /^(true|false)$/i.test(text))) return texts.map((text) => text.toLowerCase() === "true");
  return texts;
}

/** `texts` are the distinct labels of the whole input, and `textWeights` the weight of each one's rows. */
export function findClasses(texts: readonly string[], textWeights: ArrayLike<number>): Classes {
  checkClassCount(texts.length);
  const typed = typeLabels(texts);
  const labels = [...new Set(typed)].sort((a, b) => (a < b ? -1 : 1));
  if (labels.length < 2) {
    refuse(`Every row has the label ${JSON.stringify(labels[0])}. Training needs two classes.`);
  }
  const indices = typed.map((label) => labels.indexOf(label));
  const weights = labels.map(() => 0);
  for (const [at, index] of indices.entries()) weights[index]! += textWeights[at]!;
  if (weights.includes(0)) {
    const label = JSON.stringify(labels[weights.indexOf(0)]);
    refuse(`Every row with the label ${label} has weight 0. Remove those rows.`);
  }
  return { labels, weights, indexOfText: new Map(texts.map((text, at) => [text, indices[at]!])) };
}

/** What a job predicts: a class, a number, or nothing that a label gives. */
export type LabelKind = "class" | "number" | "none";

/** A partition's rows, as a training job sees them. */
export interface Dataset extends Features {
  readonly columns: Columns;
  /** The label, if it is a class. */
  readonly labels?: TextColumn;
  /** The label, if it is a number. */
  readonly targets?: Float64Array;
  readonly weights?: Float64Array;
}

function asText(numbers: Float64Array): TextColumn {
  const codeOf = new Map(Array.from(new Set(numbers), (number, code) => [number, code]));
  return { values: Array.from(codeOf.keys(), String), codes: Uint32Array.from(numbers, (value) => codeOf.get(value)!) };
}

export async function readDataset(partition: Partition, params: ColumnParams, labelKind: LabelKind): Promise<Dataset> {
  const columns = chooseColumns(await partition.describe(), params, labelKind !== "none");
  const { label, weight, isSparse } = columns;
  const { features, numbers, texts } = await readFeatures(partition, columns, {
    numbers: [labelKind === "number" ? label : undefined, weight].filter((name) => name !== undefined),
    texts: labelKind === "class" && label !== undefined ? [label] : [],
  });
  const weights = weight === undefined ? undefined : numbers.at(-1);
  const badWeight = weights?.find((value) => !(value >= 0 && value < Infinity));
  if (badWeight !== undefined) {
    refuse(`Column "${weight}" holds ${badWeight}. A weight must be finite and not negative.`);
  }
  const labels = labelKind === "class" ? (isSparse ? asText(numbers[0]!) : texts[0]) : undefined;
  checkClassCount(labels?.values.length ?? 0);
  return { ...features, columns, labels, targets: labelKind === "number" ? numbers[0] : undefined, weights };
}
