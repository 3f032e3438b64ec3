// A small table is gathered on the master, which then grows a whole round in each superstep. Sending histograms for every
// level would take several times as long as making them. The trees are the same, as they are at any number of partitions.
import type { SparseRows } from "../../../engine/kernels/logistic.js";
import { outputCount } from "../../../engine/scoring/model-file.js";
import type { Dataset } from "../dataset/features.js";
import type { Problem } from "../dataset/problem.js";
import { joined } from "../dataset/sampling.js";
import type { FitRows } from "../training/learner.js";

/** Some partitions' rows, in order, with their roles in one fit. */
export type GatheredRows = Dataset & Pick<FitRows, "roles">;

/** About how many values the input has, with a margin for each row and output. */
export function cellsIn({ rows, inputs, counts, target }: Problem): number {
  const sparse = inputs.sparse ? counts.reduce((sum, count) => sum + count, 0) : 0;
  return sparse + rows * (outputCount(target!.classes) + inputs.numeric.length + inputs.categorical.length);
}

function joinedSparse(a: SparseRows, b: SparseRows): SparseRows {
  const offsets = joined(
    a.offsets,
    b.offsets.subarray(1).map((offset) => a.indices.length + offset),
  );
  return { width: a.width, offsets, indices: joined(a.indices, b.indices), values: joined(a.values, b.values) };
}

export function mergeRows(a: GatheredRows, b: GatheredRows): GatheredRows {
  return {
    rows: a.rows + b.rows,
    numbers: a.numbers.map((column, at) => joined(column, b.numbers[at]!)),
    sparse: a.sparse && joinedSparse(a.sparse, b.sparse!),
    targets: joined(a.targets, b.targets),
    weights: a.weights && joined(a.weights, b.weights!),
    roles: joined(a.roles, b.roles),
  };
}
