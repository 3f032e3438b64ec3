import { LockstepError } from "../../errors.js";
import type { Partition, TextColumn } from "../../index.js";
import { chooseColumns, type ColumnParams, type Columns } from "./columns.js";
import { readFeatures, type Features } from "./features.js";
import { checkClassCount } from "./labels.js";

/** What a job learns to give. */
export type Goal = "class" | "number" | "none";

/** A partition's rows, as a training job sees them. */
export interface Dataset extends Features {
  readonly columns: Columns;
  /** The label, where the goal is a class. */
  readonly labels?: TextColumn;
  /** The label, where the goal is a number. */
  readonly targets?: Float64Array;
  readonly weights?: Float64Array;
}

function asText(numbers: Float64Array): TextColumn {
  const codeOf = new Map(Array.from(new Set(numbers), (number, code) => [number, code]));
  return { values: Array.from(codeOf.keys(), String), codes: Uint32Array.from(numbers, (value) => codeOf.get(value)!) };
}

export async function readDataset(partition: Partition, params: ColumnParams, goal: Goal): Promise<Dataset> {
  const columns = chooseColumns(await partition.describe(), params, goal !== "none");
  const { label, weight, isSparse } = columns;
  const { features, numbers, texts } = await readFeatures(partition, columns, {
    numbers: [goal === "number" ? label : undefined, weight].filter((name) => name !== undefined),
    texts: goal === "class" && label !== undefined ? [label] : [],
  });
  const weights = weight === undefined ? undefined : numbers.at(-1);
  const badWeight = weights?.find((value) => !(value >= 0 && value < Infinity));
  if (badWeight !== undefined) {
    throw new LockstepError(
      "invalid",
      `Column "${weight}" holds ${badWeight}. A weight must be finite and not negative.`,
    );
  }
  const labels = goal === "class" ? (isSparse ? asText(numbers[0]!) : texts[0]) : undefined;
  checkClassCount(labels?.values.length ?? 0);
  return { ...features, columns, labels, targets: goal === "number" ? numbers[0] : undefined, weights };
}
