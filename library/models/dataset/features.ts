// A partition's features: numeric columns as they are, and categorical columns and LIBSVM entries as sparse rows.
import type { RowSource } from "../../../engine/kernels/dense.js";
import type { SparseRows } from "../../../engine/kernels/logistic.js";
import { featureCount, type Inputs } from "../../../engine/scoring/inputs.js";
import type { Partition, SparseTable, TextColumn } from "../../../sdk/index.js";
import type { Columns } from "./columns.js";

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
