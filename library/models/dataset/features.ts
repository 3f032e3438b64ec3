// A batch of rows as a model's features. Numeric columns stay as they are, and categorical columns and LIBSVM
// entries become sparse rows.
import { lowerBound } from "../../../base/lower-bound.js";
import type { RowSource } from "../../../engine/kernels/qr.js";
import type { SparseRows } from "../../../engine/kernels/sparse-rows.js";
import { emptyEntries, featureCount, firstLevels, type Entries, type Inputs } from "../../../engine/scoring/inputs.js";
import { levelFinder } from "../../../engine/scoring/spellings.js";
import type { SparseTable, TextColumn } from "../../../sdk/index.js";
import { filledNumbers, type Numbers } from "./blanks.js";
import { classCodes } from "./labels.js";
import type { Problem } from "./problem.js";
import type { RawRows } from "./raw-rows.js";

export interface Features {
  readonly rows: number;
  readonly numbers: readonly Numbers[];
  /** Its indices count from the first feature after the numeric ones. */
  readonly sparse?: SparseRows;
}

/** A model's columns as they were read, or the rows of LIBSVM. */
export interface RawColumns {
  readonly rows: number;
  readonly numbers: readonly Numbers[];
  readonly texts: readonly TextColumn[];
  readonly sparse?: SparseTable;
}

/** Called for each value of a level or a LIBSVM feature that the model lacks. */
export type OnUnseen = (row: number, level?: { readonly column: string; readonly text: string }) => void;

const noLevel = -1;
const unseenLevel = -2;

/** Every batch needs one for each column, and the levels may be many. */
const levelFinders = new WeakMap<readonly string[], (text: string) => number>();

function oneHot({ rows, texts }: RawColumns, inputs: Inputs, onUnseen: OnUnseen): SparseRows {
  const numericCount = inputs.numeric.length;
  const firsts = firstLevels(inputs);
  const indexOfCode = inputs.categorical.map(({ levels, fill }, column) => {
    if (!levelFinders.has(levels)) levelFinders.set(levels, levelFinder(levels));
    const find = levelFinders.get(levels)!;
    return Int32Array.from(texts[column]!.values, (value) => {
      const text = value === "" ? fill : value;
      if (text === undefined) return noLevel;
      const level = find(text);
      return level < 0 ? unseenLevel : firsts[column]! - numericCount + level;
    });
  });
  const offsets = new Uint32Array(rows + 1);
  const indices = new Uint32Array(rows * texts.length);
  let count = 0;
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < texts.length; column++) {
      const code = texts[column]!.codes[row]!;
      const index = indexOfCode[column]![code]!;
      if (index >= 0) indices[count++] = index;
      else if (index === unseenLevel) {
        const { name, fill } = inputs.categorical[column]!;
        onUnseen(row, { column: name, text: texts[column]!.values[code] || fill! });
      }
    }
    offsets[row + 1] = count;
  }
  const width = featureCount(inputs) - numericCount;
  return { width, offsets, indices: indices.subarray(0, count), values: new Float64Array(count).fill(1) };
}

function renumbered(table: SparseTable, known: readonly number[], onUnseen: OnUnseen): SparseRows {
  const offsets = new Uint32Array(table.rows + 1);
  const indices = new Uint32Array(table.indices.length);
  const values = new Float64Array(indices.length);
  let count = 0;
  for (let row = 0; row < table.rows; row++) {
    for (let entry = table.offsets[row]!; entry < table.offsets[row + 1]!; entry++) {
      const index = lowerBound(known, table.indices[entry]!);
      if (known[index] !== table.indices[entry]) onUnseen(row);
      else {
        indices[count] = index;
        values[count++] = table.values[entry]!;
      }
    }
    offsets[row + 1] = count;
  }
  return { width: known.length, offsets, indices: indices.subarray(0, count), values: values.subarray(0, count) };
}

/** Applies a model's preparation. A numeric column without an entry in `fills` stays as it is. */
export function featuresOf(
  raw: RawColumns,
  inputs: Inputs,
  fills: Problem["fills"],
  onUnseen: OnUnseen = () => undefined,
): Features {
  const { rows, texts, sparse } = raw;
  if (sparse) return { rows, numbers: [], sparse: renumbered(sparse, inputs.sparse!, onUnseen) };
  const numbers = raw.numbers.map((column, at) =>
    fills[at] === undefined ? column : filledNumbers(column, fills[at]),
  );
  return { rows, numbers, sparse: texts.length > 0 ? oneHot(raw, inputs, onUnseen) : undefined };
}

/** A batch of rows, ready for training. */
export interface Dataset extends Features {
  /** Each row's quantity, or the index of its class. It is empty for a job without a label. */
  readonly targets: Float64Array;
  readonly weights?: Float64Array;
}

export function datasetOf(raw: RawRows, { inputs, sources, fills, target }: Problem): Dataset {
  const { rows, sparse, label, weights } = raw;
  const numbers = sources.numeric.map((source) => raw.features[source]!.numbers!);
  const texts = sources.categorical.map((source) => raw.features[source]!.text!);
  const quantities = target ? (label as Float64Array) : new Float64Array(0);
  const targets = target?.classes ? classCodes(label!, target.classes) : quantities;
  return { ...featuresOf({ rows, numbers, texts, sparse }, inputs, fills), targets, weights };
}

/** Views of the rows from `first` up to `end`. */
export function sliceOf({ numbers, sparse, targets, weights }: Dataset, first: number, end: number): Dataset {
  const [firstEntry = 0, endEntry] = [sparse?.offsets[first], sparse?.offsets[end]];
  return {
    rows: end - first,
    numbers: numbers.map((column) => column.subarray(first, end)),
    sparse: sparse && {
      width: sparse.width,
      offsets: sparse.offsets.subarray(first, end + 1).map((offset) => offset - firstEntry),
      indices: sparse.indices.subarray(firstEntry, endEntry),
      values: sparse.values.subarray(firstEntry, endEntry),
    },
    targets: targets.subarray(first, end),
    weights: weights?.subarray(first, end),
  };
}

const sharedEntries = new WeakMap<Inputs, Entries>();

/** Returns a function that gives one row to a scorer. Its result is valid until the next call of any such function. */
export function entriesReader({ numbers, sparse }: Features, inputs: Inputs): (row: number) => Entries {
  if (!sharedEntries.has(inputs)) sharedEntries.set(inputs, emptyEntries(inputs));
  const entries = sharedEntries.get(inputs)!;
  const { indices, values } = entries;
  return (row) => {
    let count = 0;
    for (; count < numbers.length; count++) values[count] = numbers[count]![row]!;
    for (let entry = sparse?.offsets[row] ?? 0; sparse && entry < sparse.offsets[row + 1]!; entry++) {
      indices[count] = numbers.length + sparse.indices[entry]!;
      values[count++] = sparse.values[entry]!;
    }
    entries.count = count;
    return entries;
  };
}

/** Expands a batch's rows to all of a model's features as they are read. */
export class DenseRows implements RowSource {
  readonly rows: number;
  readonly width: number;

  constructor(private readonly features: Features) {
    this.rows = features.rows;
    this.width = features.numbers.length + (features.sparse?.width ?? 0);
  }

  fill(block: Float64Array, stride: number, first: number, count: number): void {
    const { numbers, sparse } = this.features;
    numbers.forEach((column, index) => block.set(column.subarray(first, first + count), index * stride));
    block.fill(0, numbers.length * stride, this.width * stride);
    for (let row = 0; sparse && row < count; row++) {
      for (let entry = sparse.offsets[first + row]!; entry < sparse.offsets[first + row + 1]!; entry++) {
        block[row + stride * (numbers.length + sparse.indices[entry]!)] = sparse.values[entry]!;
      }
    }
  }
}
