// A small table is gathered on the master, which then grows a whole round in each superstep. Sending histograms for
// every level would take several times as long as making them. The trees are the same, as they are at any number of
// partitions.
import type { SparseRows } from "../../../engine/kernels/logistic.js";
import { outputCount } from "../../../engine/scoring/model-file.js";
import type { Context } from "../../../sdk/index.js";
import type { Dataset } from "../dataset/features.js";
import type { Problem } from "../dataset/problem.js";
import { joined } from "../dataset/sampling.js";
import type { Fit, FitRows } from "../training/learner.js";
import { boost, withHistory, type Boosting, type Stop } from "./boosting.js";
import { TreePartition, type GrowStep } from "./tree-partition.js";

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

/** The table on the master, and the step that comes next. */
export interface Gathered {
  readonly rows: GatheredRows;
  step: GrowStep;
}

interface OwnPartition {
  readonly partition: TreePartition;
  readonly rows: FitRows;
}

const ownPartitions = new WeakMap<GatheredRows, OwnPartition>();

/** The master's own partition for a gathered table. After a recovery it is made anew, and replays the trees. */
export function ownPartition(table: GatheredRows, fit: Fit<unknown>): OwnPartition {
  if (!ownPartitions.has(table)) {
    const rows = { salt: fit.salt, firstRow: 0, roles: table.roles, weights: undefined, cache: new Map() };
    ownPartitions.set(table, { partition: new TreePartition(table, fit.problem), rows });
  }
  return ownPartitions.get(table)!;
}

/** Takes the steps of one round. Undefined if the fit goes on. */
export function growRound(
  boosting: Boosting,
  gathered: Gathered,
  fit: Fit<unknown>,
  ctx: Context<unknown>,
): Stop | undefined {
  const { partition, rows } = ownPartition(gathered.rows, fit);
  const { round } = gathered.step;
  let step = partition.isIn(rows) ? gathered.step : withHistory(gathered.step, boosting);
  while (step.round === round) {
    const next = boost(boosting, step, partition.grow(step, rows, true), ctx);
    if ("converged" in next) return next;
    step = next;
  }
  gathered.step = step;
  return undefined;
}
