// Puts a batch of rows into their bins.
import type { Allocate } from "../../../engine/kernels/arena.js";
import { BinnedRows } from "../../../engine/kernels/binned-rows.js";
import { columnsOfFeatures, firstLevels, type Inputs } from "../../../engine/scoring/inputs.js";
import type { Features } from "../dataset/features.js";
import { binnedColumn, binOf, edgesOf, type Bins } from "./bins.js";
import type { Loss } from "./loss.js";

/** The edges by which a bin's own number falls into it. */
const wholeNumbers = Float32Array.from({ length: 255 }, (_, edge) => edge + 1);

export function rowBinner(
  inputs: Inputs,
  bins: Bins,
  { objective, base }: Loss,
): (features: Features, allocate: Allocate) => BinnedRows {
  const { dense, slotStarts, impliedBins } = bins;
  const numericCount = inputs.numeric.length;
  const columnOfFeature = columnsOfFeatures(inputs);
  const firsts = firstLevels(inputs);
  const denseColumns = [...dense.keys()].filter((column) => dense[column]! >= 0);
  const wideNumbers = [...inputs.numeric.keys()].filter((column) => dense[column]! < 0);
  const lastBin = (column: number): number => slotStarts[column + 1]! - slotStarts[column]! - 1;

  return ({ rows, numbers, sparse }, allocate) => {
    const scattered = denseColumns.map((column) =>
      column < numericCount ? undefined : new Uint8Array(rows).fill(impliedBins[column]!),
    );
    const offsets = new Uint32Array(rows + 1);
    const slots = new Uint32Array(rows * wideNumbers.length + (sparse?.indices.length ?? 0));
    let count = 0;
    function store(row: number, column: number, bin: number): void {
      if (dense[column]! >= 0) scattered[dense[column]!]![row] = bin;
      else if (bin !== impliedBins[column]) slots[count++] = slotStarts[column]! + bin;
    }
    for (let row = 0; row < rows; row++) {
      for (const column of wideNumbers) {
        const value = numbers[column]![row]!;
        store(row, column, Number.isNaN(value) ? lastBin(column) : binOf(bins, column, value));
      }
      // The entries are those of the categorical columns, or of LIBSVM.
      for (let entry = sparse?.offsets[row] ?? 0; sparse && entry < sparse.offsets[row + 1]!; entry++) {
        const feature = numericCount + sparse.indices[entry]!;
        const column = columnOfFeature[feature]!;
        const bin = inputs.sparse
          ? binOf(bins, column, sparse.values[entry]!)
          : feature - firsts[column - numericCount]!;
        store(row, column, bin);
      }
      offsets[row + 1] = count;
    }

    const listed = denseColumns.length < dense.length ? { offsets, slots: slots.subarray(0, count) } : undefined;
    const columns = denseColumns.map((column) => binnedColumn(bins, column));
    const binned = new BinnedRows(rows, columns, listed, objective, base.length, allocate);
    denseColumns.forEach((column, at) => {
      if (scattered[at]) binned.setColumn(at, scattered[at], wholeNumbers, 0);
      else binned.setColumn(at, numbers[column]!, edgesOf(bins, column), lastBin(column));
    });
    return binned;
  };
}
