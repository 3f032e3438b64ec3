// One batch of rows in boosting. It keeps each row's margins and the rows of each node from one superstep to the next,
// so a step need tell only what is new. All of that follows from the trees, which is what a recovery replays.
import type { BinnedRows, FitStart, LossSums, RowRange, Scales } from "../../../engine/kernels/binned-rows.js";
import { kernelWalker } from "../../../engine/kernels/forest.js";
import { forestScorer, type Tree } from "../../../engine/scoring/forest.js";
import { entriesReader, type Dataset } from "../dataset/features.js";
import type { Problem } from "../dataset/problem.js";
import type { RowNumbers } from "../dataset/sampling.js";
import { Role } from "../validation/splits.js";
import { binnedColumn, binOf, Kind, slotCount, type Bins } from "./bins.js";
import type { Request } from "./grower.js";
import { histogramsOf, mergeHistograms, type Histograms } from "./histograms.js";
import { inUnits, type Loss } from "./loss.js";
import { treesIn } from "./round-log.js";
import { earlierTrees } from "./saved-forest.js";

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
  /** In a round's first step, the loss of one training row in so many may be wanted too. */
  readonly trainingStride?: number;
  /** The round's trees so far. */
  readonly trees: readonly Tree[];
  readonly requests: readonly Request[];
}

export interface GrowPart {
  readonly histograms: Histograms;
  readonly heldOut: LossSums;
  readonly training: LossSums;
}

const addLosses = (a: LossSums, b: LossSums): LossSums => [a[0] + b[0], a[1] + b[1], a[2] + b[2]];

export const mergeGrown = (a: GrowPart, b: GrowPart): GrowPart => ({
  histograms: mergeHistograms(a.histograms, b.histograms),
  heldOut: addLosses(a.heldOut, b.heldOut),
  training: addLosses(a.training, b.training),
});

/** By node. The batches of a thread get one copy of a tree, and a node's split never changes. */
const knownDirections = new WeakMap<Tree, Uint8Array[]>();

/** For each bin of a split's column, 1 if it goes right. */
function directionsOf(tree: Tree, node: number, bins: Bins): Uint8Array {
  if (!knownDirections.has(tree)) knownDirections.set(tree, []);
  const known = knownDirections.get(tree)!;
  known[node] ??= findDirections(tree, node, bins);
  return known[node];
}

function findDirections({ column, value, levels, blankGoesRight }: Tree, node: number, bins: Bins): Uint8Array {
  const { binCount } = binnedColumn(bins, column[node]!);
  const directions = new Uint8Array(binCount);
  if (levels[node]) for (const level of levels[node]) directions[level] = 1;
  else directions.fill(1, binOf(bins, column[node]!, value[node]!));
  if (bins.kinds[column[node]!] === Kind.numericWithBlanks) directions[binCount - 1] = blankGoesRight[node]!;
  return directions;
}

/**
 * How some rows have been divided among the nodes of one tree so far. It stays in memory while the batch is on disk, and
 * so keeps one number for each split: where the rows of its right child start, by half the number of its left.
 */
interface Division {
  readonly root: RowRange;
  readonly middles: number[];
}

/** What a batch begins a fit with. */
type Start = FitStart & RowNumbers;

/** Returns a function that gives the `Start` of a batch. */
export function fitStarter(
  problem: Problem,
  loss: Loss,
): (dataset: Dataset, rows: RowNumbers & Pick<FitStart, "roles">) => Start {
  // The trees of a model that training goes on from have thresholds of their own, and need the values themselves.
  const forest = problem.earlier && { inputs: problem.inputs, base: loss.base, trees: earlierTrees(problem) };
  const outputsFor = forest && forestScorer(forest, kernelWalker(forest));

  function firstMargins(dataset: Dataset): Float64Array {
    const { rows } = dataset;
    const margins = new Float64Array(rows * loss.base.length);
    loss.base.forEach((base, output) =>
      margins.fill(inUnits(base - loss.origin, loss), output * rows, (output + 1) * rows),
    );
    if (!outputsFor) return margins;
    const entriesOf = entriesReader(dataset, problem.inputs);
    for (let row = 0; row < rows; row++) {
      for (const [output, margin] of outputsFor(entriesOf(row)).entries())
        margins[output * rows + row] = inUnits(margin - loss.origin, loss);
    }
    return margins;
  }

  return (dataset, { salt, firstRow, roles }) => {
    const weights = new Float64Array(dataset.rows);
    const targets = new Float64Array(dataset.rows);
    for (let row = 0; row < dataset.rows; row++) {
      weights[row] = dataset.weights ? loss.weightFactor * dataset.weights[row]! : 1;
      targets[row] = dataset.targets[row]! - loss.origin;
    }
    return { salt, firstRow, roles, targets, weights, margins: firstMargins(dataset) };
  };
}

/** What a batch knows of the fit that is under way. */
interface Progress extends RowNumbers {
  /** The rounds that are in the margins. */
  readonly applied: Uint8Array[];
  /** The round after those, once its derivatives have been taken: the rows that it learns from, and the others. */
  growing?: { readonly picked: Division[]; readonly others: Division[] };
}

export class TreeBatch {
  private progress!: Progress;

  constructor(
    private readonly rows: BinnedRows,
    private readonly bins: Bins,
    start: Start,
  ) {
    this.startFit(start);
  }

  /** Its next step must come with the fit's history. */
  startFit(start: Start): void {
    const { salt, firstRow } = start;
    this.rows.startFit(start);
    this.progress = { salt, firstRow, applied: [] };
  }

  /** `isLast` says that no further batch of this thread takes the step. */
  grow(step: GrowStep, isLast: boolean): GrowPart {
    const { progress, bins, rows } = this;
    this.seek(progress, step);
    const { round, scales, trees, requests } = step;
    const { salt, firstRow } = progress;
    if (!progress.growing) {
      rows.takeGradients(scales);
      const end = rows.pickRows({ firstRow, seed: salt + 2 ** 32 * round, share: step.rowSample });
      progress.growing = { picked: this.rootsOf(0, end), others: this.rootsOf(end, rows.rows) };
    }
    const { picked } = progress.growing;
    const byTree: RowRange[][] = [];
    for (const { tree } of requests) byTree[tree] ??= this.divide(trees[tree]!, picked[tree]!);
    const ranges = requests.map(({ tree, node }) => byTree[tree]![node]!);
    const histograms = histogramsOf(rows, ranges, slotCount(bins), { requests, isLast });
    const lossOf = (role: number, stride = 0): LossSums =>
      stride > 0 ? rows.sumLosses({ role, firstRow, stride }, scales) : [0, 0, 0];
    return {
      histograms,
      heldOut: lossOf(Role.heldOut, Number(step.wantsLoss)),
      training: lossOf(Role.training, step.trainingStride),
    };
  }

  private rootsOf(start: number, end: number): Division[] {
    return Array.from({ length: this.rows.outputs }, (_, output) => ({ root: { output, start, end }, middles: [] }));
  }

  /** Brings the margins to the step's round. A batch is ahead if the job has gone back to a commit. */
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
        for (const divisions of parts) this.addLeaves(tree, divisions[output]!, isAhead ? -1 : 1);
      });
      progress.growing = undefined;
    }
  }

  private allRows(): Division[] {
    const { rows } = this;
    rows.pickRows({ firstRow: 0, seed: 0, share: 1 });
    return this.rootsOf(0, rows.rows);
  }

  private addLeaves(tree: Tree, division: Division, sign: number): void {
    if (division.root.start === division.root.end) return;
    this.divide(tree, division).forEach((range, node) => {
      if (tree.left[node] === 0 && range.start < range.end) this.rows.addToMargins(range, sign * tree.value[node]!);
    });
  }

  /** Divides the rows at each split that is new to this batch, and returns the rows of each node. */
  private divide(tree: Tree, { root, middles }: Division): RowRange[] {
    const { bins, rows } = this;
    const ranges = [root];
    tree.left.forEach((left, node) => {
      if (left === 0) return;
      const range = ranges[node]!;
      const { output, start, end } = range;
      middles[left >> 1] ??=
        start === end ? end : rows.split(range, binnedColumn(bins, tree.column[node]!), directionsOf(tree, node, bins));
      const middle = middles[left >> 1]!;
      ranges[left] = { output, start, end: middle };
      ranges[left + 1] = { output, start: middle, end };
    });
    return ranges;
  }
}
