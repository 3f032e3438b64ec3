// A small table is gathered on the master, which then grows a whole round in each superstep. Sending histograms for
// every level would take several times as long as making them. The trees are the same, as they are at any number of
// partitions.
import { concat } from "../../../base/concat.js";
import { allocateInMemory } from "../../../engine/kernels/arena.js";
import type { SparseRows } from "../../../engine/kernels/sparse-rows.js";
import { outputCount } from "../../../engine/scoring/model-file.js";
import type { Context } from "../../../sdk/index.js";
import type { Dataset } from "../dataset/features.js";
import type { Problem } from "../dataset/problem.js";
import type { Fit, FitRows, PartitionFit } from "../training/learner.js";
import { rowBinner } from "./binning.js";
import { boost, withHistory, type Boosting, type Stop } from "./boosting.js";
import { fitStarter, TreeBatch, type GrowStep } from "./tree-batch.js";

/** Some partitions' rows, in order, with their roles in one fit. */
export type GatheredRows = Dataset & Pick<FitRows, "roles">;

/** About how many values the input has, with a margin for each row and output. */
export function cellsIn({ rows, inputs, counts, target }: Problem): number {
  const sparse = inputs.sparse ? counts.reduce((sum, count) => sum + count, 0) : 0;
  return sparse + rows * (outputCount(target!.classes) + inputs.numeric.length + inputs.categorical.length);
}

function joinedSparse(parts: readonly SparseRows[]): SparseRows {
  let entries = 0;
  const ends = parts.map(({ offsets, indices }) => {
    const before = entries;
    entries += indices.length;
    return offsets.subarray(1).map((offset) => before + offset);
  });
  return {
    width: parts[0]!.width,
    offsets: concat([Uint32Array.of(0), ...ends]),
    indices: concat(parts.map(({ indices }) => indices)),
    values: concat(parts.map(({ values }) => values)),
  };
}

/** The result shares no memory with the parts. */
export function mergeRows(parts: readonly GatheredRows[]): GatheredRows {
  const first = parts[0]!;
  return {
    rows: parts.reduce((sum, { rows }) => sum + rows, 0),
    numbers: first.numbers.map((_, at) => concat(parts.map(({ numbers }) => numbers[at]!))),
    sparse: first.sparse && joinedSparse(parts.map(({ sparse }) => sparse!)),
    targets: concat(parts.map(({ targets }) => targets)),
    weights: first.weights && concat(parts.map(({ weights }) => weights!)),
    roles: concat(parts.map(({ roles }) => roles)),
  };
}

export async function gatherRows(fit: PartitionFit): Promise<GatheredRows> {
  const copies: GatheredRows[] = [];
  await fit.each((dataset, { roles }) => void copies.push(mergeRows([{ ...dataset, roles }])));
  return copies.length === 1 ? copies[0]! : mergeRows(copies);
}

/** The table on the master, and the step that comes next. */
export interface Gathered {
  readonly rows: GatheredRows;
  step: GrowStep;
}

/** The master's own batch for a gathered table. After a recovery it is made anew, and replays the trees. */
const ownBatches = new WeakMap<GatheredRows, TreeBatch>();

function batchOf(table: GatheredRows, { bins, loss }: Boosting, fit: Fit<unknown>): TreeBatch {
  const { problem, salt } = fit;
  const start = fitStarter(problem, loss)(table, { salt, firstRow: 0, roles: table.roles });
  return new TreeBatch(rowBinner(problem.inputs, bins, loss)(table, allocateInMemory), bins, start);
}

/** Takes the steps of one round. Undefined if the fit goes on. */
export function growRound(
  boosting: Boosting,
  gathered: Gathered,
  fit: Fit<unknown>,
  ctx: Context<unknown>,
): Stop | undefined {
  const { rows } = gathered;
  const { round } = gathered.step;
  let step = ownBatches.has(rows) ? gathered.step : withHistory(gathered.step, boosting);
  const batch = ownBatches.get(rows) ?? batchOf(rows, boosting, fit);
  ownBatches.set(rows, batch);
  while (step.round === round) {
    const next = boost(boosting, step, batch.grow(step, true), ctx);
    if ("converged" in next) return next;
    step = next;
  }
  gathered.step = step;
  return undefined;
}
