// The kernel for the log loss of a linear model and its gradient, over dense and sparse features.
import type { SparseTable } from "../../io/input/records/partition.js";
import { allocateInMemory, Layout, type Allocate, type Arena } from "./arena.js";

/** Compressed sparse rows: row `r` holds the entries from `offsets[r]` up to `offsets[r + 1]`. */
export interface SparseRows extends Pick<SparseTable, "offsets" | "indices" | "values"> {
  /** One more than the greatest index. */
  readonly width: number;
}

interface LogisticInput {
  /** The dense features, a column each. */
  readonly columns: readonly ArrayLike<number>[];
  /** Subtracted from each dense column. */
  readonly centers?: ArrayLike<number>;
  /** Further features, numbered after the dense ones. */
  readonly sparse?: SparseRows;
  /** The index of each row's class. */
  readonly codes: ArrayLike<number>;
  /** @default 1 for each row */
  readonly weights?: Float64Array;
}

interface LogisticModel {
  /** Laid out [output][feature]. */
  readonly coefficients: Float64Array;
  /** One intercept for each output. A single output is the log odds of class 1; several are a softmax. @default [0] */
  readonly intercepts?: ArrayLike<number>;
}

/** Weighted sums over rows. */
export interface LogisticSums {
  loss: number;
  /** The weight of the rows whose likeliest class is their own. */
  correct: number;
  /** The loss's derivatives, laid out like the coefficients. */
  gradient: Float64Array;
  interceptGradient: Float64Array;
}

const tileRows = 8;

function copyTiles({ columns, centers, codes }: LogisticInput, tiles: Float64Array): void {
  for (let row = 0, at = 0; row < codes.length; row += tileRows) {
    const count = Math.min(tileRows, codes.length - row);
    for (let index = 0; index < columns.length; index++, at += tileRows) {
      const column = columns[index]!;
      const center = centers?.[index] ?? 0;
      for (let lane = 0; lane < count; lane++) tiles[at + lane] = column[row + lane]! - center;
    }
  }
}

/** A copy of labelled rows in WebAssembly memory, laid out for passes of the log loss and its gradient. */
export class LogisticRows {
  /** Dense and sparse features together. */
  readonly width: number;
  readonly columns: number;
  readonly tileCount: number;
  readonly layout: Layout<"tiles" | "offsets" | "indices" | "values" | "codes" | "weights">;
  private readonly rows: number;

  constructor(input: LogisticInput, allocate: Allocate = allocateInMemory) {
    const { columns, sparse, codes } = input;
    this.rows = codes.length;
    this.columns = columns.length;
    this.width = this.columns + (sparse?.width ?? 0);
    this.tileCount = Math.ceil(this.rows / tileRows);
    const padded = this.tileCount * tileRows;
    const entries = sparse?.indices.length ?? 0;
    const sizes = {
      tiles: 8 * padded * columns.length,
      offsets: sparse ? 4 * (padded + 1) : 0,
      indices: 4 * entries,
      values: 8 * entries,
      codes: 4 * padded,
      weights: 8 * padded,
    };
    this.layout = new Layout(sizes, allocate);
    const { at, region } = this.layout;
    const { arena } = region;
    copyTiles(input, arena.doubles(at.tiles, padded * columns.length));
    arena.words(at.codes, padded).set(codes);
    this.setWeights(input.weights);
    if (!sparse) return;
    const offsets = arena.words(at.offsets, padded + 1);
    offsets.fill(entries).set(sparse.offsets);
    arena.words(at.indices, entries).set(sparse.indices);
    arena.doubles(at.values, entries).set(sparse.values);
  }

  /** Replaces the weight of each row. Undefined is 1 for all. */
  setWeights(weights: Float64Array | undefined): void {
    const { layout } = this;
    const own = layout.region.arena.doubles(layout.at.weights, this.rows);
    if (weights) own.set(weights);
    else own.fill(1);
    layout.noteChange("weights");
  }
}

/** The kernel adds to pairs of lanes. */
function addLanes(sums: Float64Array, pairs: Float64Array): void {
  for (let index = 0; index < sums.length; index++) sums[index]! += pairs[2 * index]! + pairs[2 * index + 1]!;
}

interface Scratch {
  readonly arena: Arena;
  readonly at: Record<"coefficients" | "intercepts" | "scores" | "gradient" | "totals", number>;
}

/**
 * The sums for one model over batches of rows. The gradient grows in an arena's scratch space, so that a batch costs
 * nothing for the features that it lacks. No other kernel may run in that arena until `sums` has been called.
 */
export class LogisticPass {
  private readonly intercepts: ArrayLike<number>;
  private readonly coefficients: Float64Array;
  private readonly totals: Float64Array;
  private scratch: Scratch | undefined;

  constructor({ coefficients, intercepts = [0] }: LogisticModel) {
    this.coefficients = coefficients;
    this.intercepts = intercepts;
    this.totals = new Float64Array(2 + intercepts.length);
  }

  add({ layout, tileCount, columns, width }: LogisticRows): void {
    const { coefficients, totals } = this;
    const outputs = this.intercepts.length;
    if (coefficients.length !== outputs * width)
      throw new RangeError(`Expected ${outputs * width} coefficients: ${coefficients.length}.`);
    const { arena } = layout.region;
    const { at } = layout;
    const scratch = this.scratchIn(arena).at;
    arena.doubles(scratch.scores, tileRows * outputs).fill(0);
    const lanes = arena.doubles(scratch.totals, 2 * totals.length).fill(0);
    arena.kernels.logistic(
      ...[at.tiles, at.offsets, at.indices, at.values, at.codes, at.weights],
      ...[tileCount, columns, width, outputs],
      ...[scratch.coefficients, scratch.intercepts],
      ...[scratch.scores, scratch.gradient, scratch.totals],
    );
    addLanes(totals, lanes);
  }

  sums(): LogisticSums {
    const { totals, scratch } = this;
    const gradient = new Float64Array(this.coefficients.length);
    if (scratch) addLanes(gradient, this.lanesIn(scratch));
    return { loss: totals[0]!, correct: totals[1]!, gradient, interceptGradient: totals.slice(2) };
  }

  private lanesIn({ arena, at }: Scratch): Float64Array {
    return arena.doubles(at.gradient, 2 * this.coefficients.length);
  }

  /** The lanes move from arena to arena as they are, so the bits do not depend on where each batch lies. */
  private scratchIn(arena: Arena): Scratch {
    const { coefficients, intercepts, scratch: before } = this;
    if (before?.arena === arena) return before;
    const at = arena.borrow({
      coefficients: coefficients.byteLength,
      intercepts: 8 * intercepts.length,
      scores: 8 * tileRows * intercepts.length,
      gradient: 2 * coefficients.byteLength,
      totals: 2 * this.totals.byteLength,
    });
    arena.doubles(at.coefficients, coefficients.length).set(coefficients);
    arena.doubles(at.intercepts, intercepts.length).set(intercepts);
    this.scratch = { arena, at };
    if (before) this.lanesIn(this.scratch).set(this.lanesIn(before));
    return this.scratch;
  }
}
