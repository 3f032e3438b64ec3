// A partition's side of boosting. It keeps each row's margins and the rows of each node from one superstep to the next,
// so a step need tell only what is new. All of that follows from the trees, which is what a recovery replays.
import { isDeepStrictEqual } from "node:util";
import type { BinnedRows, RowRange, Scales } from "../../../engine/kernels/binned-rows.js";
import { kernelWalker } from "../../../engine/kernels/forest.js";
import { forestScorer, type Tree } from "../../../engine/scoring/forest.js";
import { entriesReader, type Dataset } from "../dataset/features.js";
import type { Problem } from "../dataset/problem.js";
import type { FitRows } from "../training/learner.js";
import { Role } from "../validation/splits.js";
import { binRows } from "./binning.js";
import {
  binnedColumn,
  binOf,
  Kind,
  sampleShares,
  sampleValues,
  slotCount,
  type Bins,
  type ValueSample,
} from "./bins.js";
import { earlierTrees } from "./saved-forest.js";
import type { Request } from "./grower.js";
import { histogramsOf, mergeHistograms, type Histograms } from "./histograms.js";
import { inUnits, lossOf, type Loss } from "./loss.js";
import { treesIn } from "./round-log.js";

/** What the master sends while it grows the trees of a round. */
export interface GrowStep {
  /** They come in a fit's first step, and in each new epoch. */
  readonly bins?: Bins;
  /** How many rounds are finished, and the encodings of the last of them that a partition may lack. */
  readonly round: number;
  readonly finished: readonly Uint8Array[];
  readonly scales: Scales;
  readonly rowSample: number;
  /** True in a round's first step, if held-out rows decide when to stop. */
  readonly wantsLoss: boolean;
  /** The round's trees so far. */
  readonly trees: readonly Tree[];
  readonly requests: readonly Request[];
}

export interface GrowPart {
  readonly histograms: Histograms;
  /** Of the held-out rows, on the two scales of the loss, and on that of the curvature. */
  readonly loss: [coarse: number, fine: number];
  readonly weight: number;
}

export const mergeGrown = (a: GrowPart, b: GrowPart): GrowPart => ({
  histograms: mergeHistograms(a.histograms, b.histograms),
  loss: [a.loss[0] + b.loss[0], a.loss[1] + b.loss[1]],
  weight: a.weight + b.weight,
});

/** For each bin of a split's column, 1 if it goes right. */
function directionsOf({ column, value, levels, blankGoesRight }: Tree, node: number, bins: Bins): Uint8Array {
  const { binCount } = binnedColumn(bins, column[node]!);
  const directions = new Uint8Array(binCount);
  if (levels[node]) for (const level of levels[node]) directions[level] = 1;
  else directions.fill(1, binOf(bins, column[node]!, value[node]!));
  if (bins.kinds[column[node]!] === Kind.numericWithBlanks) directions[binCount - 1] = blankGoesRight[node]!;
  return directions;
}

/** For each of a round's trees, by node, the rows that have been sent there so far. */
type Ranges = RowRange[][];

/** What a partition knows of the fit that is under way. */
interface Progress {
  readonly fit: FitRows;
  /** The rounds that are in the margins. */
  readonly applied: Uint8Array[];
  /** The round after those, once its derivatives have been taken: the rows that it learns from, and the others. */
  growing?: { readonly picked: Ranges; readonly others: Ranges };
}

export class TreePartition {
  private readonly loss: Loss;
  private readonly weights: Float64Array;
  private binned: { readonly bins: Bins; readonly rows: BinnedRows } | undefined;
  private progress: Progress | undefined;

  constructor(
    readonly dataset: Dataset,
    private readonly problem: Problem,
  ) {
    this.loss = lossOf(problem);
    const { weightFactor } = this.loss;
    this.weights = dataset.weights?.map((weight) => weightFactor * weight) ?? new Float64Array(dataset.rows).fill(1);
  }

  sample(fit: FitRows): ValueSample {
    return sampleValues(this.dataset, sampleShares(this.problem), fit);
  }

  /** False if its next step must come with the fit's history. */
  isIn(fit: FitRows): boolean {
    return this.progress?.fit === fit;
  }

  /** `isLast` says that no further partition of this thread takes the step. */
  grow(step: GrowStep, fit: FitRows, isLast: boolean): GrowPart {
    const progress = this.isIn(fit) ? this.progress! : this.startFit(step.bins!, fit);
    const { bins, rows } = this.binned!;
    this.seek(progress, step);
    const { round, scales, trees, requests } = step;
    if (!progress.growing) {
      rows.takeGradients(scales);
      const end = rows.pickRows({ firstRow: fit.firstRow, seed: fit.salt + 2 ** 32 * round, share: step.rowSample });
      progress.growing = { picked: this.rootsOf(0, end), others: this.rootsOf(end, rows.rows) };
    }
    const { picked } = progress.growing;
    for (const tree of new Set(requests.map((request) => request.tree))) this.divide(trees[tree]!, picked[tree]!);
    const ranges = requests.map(({ tree, node }) => picked[tree]![node]!);
    const histograms = histogramsOf(rows, ranges, slotCount(bins), { requests, isLast });
    if (!step.wantsLoss) return { histograms, loss: [0, 0], weight: 0 };
    return { histograms, loss: rows.heldOutLoss(scales), weight: this.heldOutWeight(fit, scales) };
  }

  private heldOutWeight({ roles, cache }: FitRows, { curvature }: Scales): number {
    const add = (sum: number, weight: number, row: number): number =>
      sum + (roles[row] === Role.heldOut ? Math.ceil(weight * curvature) : 0);
    if (!cache.has("weight")) cache.set("weight", this.weights.reduce(add, 0));
    return cache.get("weight") as number;
  }

  private startFit(bins: Bins, fit: FitRows): Progress {
    const { dataset, problem, loss, weights } = this;
    if (!this.binned || !isDeepStrictEqual(this.binned.bins.rules, bins.rules)) {
      this.binned = { bins, rows: binRows(dataset, problem.inputs, bins, loss.objective, loss.base.length) };
    }
    const targets = dataset.targets.map((target) => target - loss.origin);
    this.binned.rows.startFit({ targets, weights, roles: fit.roles, margins: this.firstMargins() });
    this.progress = { fit, applied: [] };
    return this.progress;
  }

  /** The trees of a model that training goes on from have thresholds of their own, and need the values themselves. */
  private firstMargins(): Float64Array {
    const { dataset, problem, loss } = this;
    const { rows } = dataset;
    const margins = new Float64Array(rows * loss.base.length);
    loss.base.forEach((base, output) =>
      margins.fill(inUnits(base - loss.origin, loss), output * rows, (output + 1) * rows),
    );
    if (!problem.earlier) return margins;
    const forest = { inputs: problem.inputs, base: loss.base, trees: earlierTrees(problem) };
    const outputsFor = forestScorer(forest, kernelWalker(forest));
    const entriesOf = entriesReader(dataset, problem.inputs);
    for (let row = 0; row < rows; row++) {
      for (const [output, margin] of outputsFor(entriesOf(row)).entries())
        margins[output * rows + row] = inUnits(margin - loss.origin, loss);
    }
    return margins;
  }

  private rootsOf(start: number, end: number): Ranges {
    return this.loss.base.map((_, output) => [{ output, start, end }]);
  }

  /** Brings the margins to the step's round. A partition is ahead if the job has gone back to a commit. */
  private seek(progress: Progress, { round, finished }: GrowStep): void {
    const { applied } = progress;
    while (applied.length !== round) {
      const isAhead = applied.length > round;
      const encoded = isAhead ? applied.pop()! : finished.at(applied.length - round)!;
      if (!isAhead) applied.push(encoded);
      // The rows are mostly divided already for the round that has just been grown.
      const { growing } = progress;
      const parts = growing && !isAhead ? [growing.picked, growing.others] : [this.allRows()];
      treesIn(encoded).forEach((tree, output) => {
        for (const ranges of parts) this.addLeaves(tree, ranges[output]!, isAhead ? -1 : 1);
      });
      progress.growing = undefined;
    }
  }

  private allRows(): Ranges {
    const { rows } = this.binned!;
    rows.pickRows({ firstRow: 0, seed: 0, share: 1 });
    return this.rootsOf(0, rows.rows);
  }

  private addLeaves(tree: Tree, ranges: RowRange[], sign: number): void {
    if (ranges[0]!.start === ranges[0]!.end) return;
    this.divide(tree, ranges);
    ranges.forEach((range, node) => {
      if (tree.left[node] === 0 && range.start < range.end)
        this.binned!.rows.addToMargins(range, sign * tree.value[node]!);
    });
  }

  /** Divides the rows at each split that is new to this partition. */
  private divide(tree: Tree, ranges: RowRange[]): void {
    const { bins, rows } = this.binned!;
    tree.left.forEach((left, node) => {
      if (left === 0 || ranges[left]) return;
      const range = ranges[node]!;
      const { output, start, end } = range;
      const middle =
        start === end ? end : rows.split(range, binnedColumn(bins, tree.column[node]!), directionsOf(tree, node, bins));
      ranges[left] = { output, start, end: middle };
      ranges[left + 1] = { output, start: middle, end };
    });
  }
}
