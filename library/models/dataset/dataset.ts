// A partition's training rows: features, labels and weights, and the classes that the labels stand for.
import { LockstepError } from "../../../base/errors.js";
import type { Label } from "../../../engine/scoring/inputs.js";
import type { Partition, TextColumn } from "../../../sdk/index.js";
import { chooseColumns, type ColumnParams, type Columns } from "./columns.js";
import { readFeatures, type Features } from "./features.js";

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
  throw new LockstepError(
    "invalid",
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
    throw new LockstepError(
      "invalid",
      `Every row has the label ${JSON.stringify(labels[0])}. Training needs two classes.`,
    );
  }
  const indices = typed.map((label) => labels.indexOf(label));
  const weights = labels.map(() => 0);
  for (const [at, index] of indices.entries()) weights[index]! += textWeights[at]!;
  if (weights.includes(0)) {
    const label = JSON.stringify(labels[weights.indexOf(0)]);
    throw new LockstepError("invalid", `Every row with the label ${label} has weight 0. Remove those rows.`);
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
    throw new LockstepError(
      "invalid",
      `Column "${weight}" holds ${badWeight}. A weight must be finite and not negative.`,
    );
  }
  const labels = labelKind === "class" ? (isSparse ? asText(numbers[0]!) : texts[0]) : undefined;
  checkClassCount(labels?.values.length ?? 0);
  return { ...features, columns, labels, targets: labelKind === "number" ? numbers[0] : undefined, weights };
}
