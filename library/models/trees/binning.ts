// Puts a partition's rows into their bins.
import { BinnedRows, type Objective, type SparseSlots } from "../../../engine/kernels/binned-rows.js";
import { columnsOfFeatures, firstLevels, type Inputs } from "../../../engine/scoring/inputs.js";
import type { Features } from "../dataset/features.js";
import { binnedColumn, binOf, edgesOf, type Bins } from "./bins.js";

/** Calls `visit` for each stored value of the categorical columns or of LIBSVM, by rows, and in a row by column. */
function entryBinner(
  { numbers, sparse }: Features,
  inputs: Inputs,
  bins: Bins,
): (row: number, visit: (column: number, bin: number) => void) => void {
  const columnOfFeature = columnsOfFeatures(inputs);
  const firsts = firstLevels(inputs);
  return (row, visit) => {
    for (let entry = sparse?.offsets[row] ?? 0; sparse && entry < sparse.offsets[row + 1]!; entry++) {
      const feature = numbers.length + sparse.indices[entry]!;
      const column = columnOfFeature[feature]!;
      visit(
        column,
        inputs.sparse ? binOf(bins, column, sparse.values[entry]!) : feature - firsts[column - numbers.length]!,
      );
    }
  };
}

/** The edges by which a bin's own number falls into it. */
const wholeNumbers = Float32Array.from({ length: 255 }, (_, edge) => edge + 1);

export function binRows(
  features: Features,
  inputs: Inputs,
  bins: Bins,
  objective: Objective,
  outputs: number,
): BinnedRows {
  const { rows, numbers } = features;
  const { dense, slotStarts, impliedBins } = bins;
  const denseColumns = [...dense.keys()].filter((column) => dense[column]! >= 0);
  const wideNumbers = [...numbers.keys()].filter((column) => dense[column]! < 0);
  const lastBin = (column: number): number => slotStarts[column + 1]! - slotStarts[column]! - 1;

  const scattered = denseColumns.map((column) =>
    column < numbers.length ? undefined : new Uint8Array(rows).fill(impliedBins[column]!),
  );
  const offsets = new Uint32Array(rows + 1);
  const slots = new Uint32Array(rows * wideNumbers.length + (features.sparse?.indices.length ?? 0));
  const binEntries = entryBinner(features, inputs, bins);
  let count = 0;
  let row = 0;
  function store(column: number, bin: number): void {
    if (dense[column]! >= 0) scattered[dense[column]!]![row] = bin;
    else if (bin !== impliedBins[column]) slots[count++] = slotStarts[column]! + bin;
  }
  for (; row < rows; row++) {
    for (const column of wideNumbers) {
      const value = numbers[column]![row]!;
      store(column, Number.isNaN(value) ? lastBin(column) : binOf(bins, column, value));
    }
    binEntries(row, store);
    offsets[row + 1] = count;
  }

  const sparse: SparseSlots | undefined =
    denseColumns.length < dense.length ? { offsets, slots: slots.subarray(0, count) } : undefined;
  const binned = new BinnedRows(
    rows,
    denseColumns.map((column) => binnedColumn(bins, column)),
    sparse,
    objective,
    outputs,
  );
  denseColumns.forEach((column, at) => {
    if (scattered[at]) binned.setColumn(at, scattered[at], wholeNumbers, 0);
    else binned.setColumn(at, numbers[column]!, edgesOf(bins, column), lastBin(column));
  });
  return binned;
}
