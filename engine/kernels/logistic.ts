// The kernel for the log loss of a linear model and its derivatives, over dense and sparse features.
import { allocateInMemory, Layout, type Allocate, type Arena } from "./arena.js";
import type { Floats } from "./matrix.js";
import { copySparse, sparseSizes, type SparseArrays, type SparseRows } from "./sparse-rows.js";

interface LogisticInput {
  /** The dense features, a column each. */
  readonly columns: readonly Floats[];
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
  /** One intercept for each output. A single output is the log odds of class 1; several are a softmax. */
  readonly intercepts: Float64Array;
  /** One for each dense column, from which it is subtracted. */
  readonly centers: Float64Array;
  /** With `true`, the pass also sums the second derivatives. */
  readonly wantsHessian?: boolean;
}

/** Weighted sums over rows. */
export interface LogisticSums {
  loss: number;
  /** The weight of the rows whose likeliest class is their own. */
  correct: number;
  /** The loss's derivatives, laid out like the coefficients. */
  gradient: Float64Array;
  interceptGradient: Float64Array;
  /** The second derivatives, in the kernel's layout, which `hessianReader` knows. */
  hessian?: Float64Array;
}

const tileRows = 8;

/** A copy of labelled rows in WebAssembly memory, laid out for passes of the log loss and its gradient. */
export class LogisticRows {
  /** Dense and sparse features together. */
  readonly width: number;
  readonly columns: number;
  readonly tileCount: number;
  /** True if the tiles hold 32-bit floats, as all its columns did. The sums are those of doubles either way. */
  readonly areFloats: boolean;
  readonly layout: Layout<"tiles" | SparseArrays | "codes" | "weights">;
  private readonly rows: number;

  constructor(input: LogisticInput, allocate: Allocate = allocateInMemory) {
    const { columns, sparse, codes } = input;
    this.rows = codes.length;
    this.columns = columns.length;
    this.width = this.columns + (sparse?.width ?? 0);
    this.tileCount = Math.ceil(this.rows / tileRows);
    const padded = this.tileCount * tileRows;
    this.areFloats = columns.every((column) => column instanceof Float32Array);
    const valueBytes = this.areFloats ? 4 : 8;
    const sizes = {
      tiles: valueBytes * padded * columns.length,
      ...sparseSizes(sparse, padded),
      codes: 4 * padded,
      weights: 8 * padded,
    };
    this.layout = new Layout(sizes, allocate);
    const { at, region } = this.layout;
    const { arena } = region;
    const cellBytes = tileRows * valueBytes;
    // Each column passes through the room of the weights, which come last.
    const passage = this.areFloats ? arena.floats(at.weights, padded) : arena.doubles(at.weights, padded);
    columns.forEach((column, index) => {
      passage.set(column);
      const tileBytes = columns.length * cellBytes;
      arena.kernels.tileColumn(at.weights, cellBytes, at.tiles + index * cellBytes, tileBytes, this.tileCount);
    });
    arena.words(at.codes, padded).set(codes);
    this.setWeights(input.weights);
    if (sparse) copySparse(sparse, padded, this.layout);
  }

  /** Replaces the weight of each row. Undefined is 1 for all. */
  setWeights(weights: Float64Array | undefined): void {
    const { layout } = this;
    const own = layout.region.arena.doubles(layout.at.weights, this.tileCount * tileRows).fill(0, this.rows);
    if (weights) own.set(weights);
    else own.fill(1, 0, this.rows);
    layout.noteChange("weights");
  }
}

/** The kernel adds to pairs of lanes. */
function addLanes(sums: Float64Array, pairs: Float64Array): void {
  for (let index = 0; index < sums.length; index++) sums[index]! += pairs[2 * index]! + pairs[2 * index + 1]!;
}

/** The kernel's matrices have a row for each feature and one for the intercept. */
const hessianLength = (width: number, outputs: number): number => ((width + 1) ** 2 * outputs * (outputs + 1)) / 2;

/**
 * Returns a function that gives the second derivative by the coefficient of feature `i` in output `a`, and that of `j`
 * in `b`. The intercept is the feature `width`. `columns` of the features are dense.
 */
export function hessianReader(
  hessian: Float64Array,
  width: number,
  columns: number,
): (a: number, i: number, b: number, j: number) => number {
  const size = width + 1;
  const placeOf = (feature: number): number => (feature === width ? columns : feature + Number(feature >= columns));
  return (a, i, b, j) => {
    const later = Math.max(a, b);
    const start = ((later * (later + 1)) / 2 + Math.min(a, b)) * size * size;
    const own = hessian[start + placeOf(i) * size + placeOf(j)]!;
    return i === j ? own : own + hessian[start + placeOf(j) * size + placeOf(i)]!;
  };
}

interface Scratch {
  readonly arena: Arena;
  readonly at: Record<
    "centers" | "coefficients" | "intercepts" | "unpacked" | "scores" | "gradient" | "totals" | "hessian",
    number
  >;
}

/**
 * The sums for one model over batches of rows. The derivatives grow in an arena's scratch space, so that a batch costs
 * nothing for the features that it lacks. No other kernel may run in that arena until `sums` has been called.
 */
export class LogisticPass {
  private readonly totals: Float64Array;
  private readonly hessianLength: number;
  private scratch: Scratch | undefined;

  constructor(private readonly model: LogisticModel) {
    const outputs = model.intercepts.length;
    this.totals = new Float64Array(2 + outputs);
    this.hessianLength = model.wantsHessian ? hessianLength(model.coefficients.length / outputs, outputs) : 0;
  }

  add({ layout, tileCount, columns, width, areFloats }: LogisticRows): void {
    const { coefficients, intercepts, wantsHessian } = this.model;
    const outputs = intercepts.length;
    if (coefficients.length !== outputs * width)
      throw new RangeError(`Expected ${outputs * width} coefficients: ${coefficients.length}.`);
    const { arena } = layout.region;
    const { at } = layout;
    const scratch = this.scratchIn(arena).at;
    arena.doubles(scratch.scores, tileRows * outputs).fill(0);
    const lanes = arena.doubles(scratch.totals, 2 * this.totals.length).fill(0);
    arena.kernels.logistic(
      ...[at.tiles, at.offsets, at.indices, at.values, at.codes, at.weights],
      ...[Number(areFloats), tileCount, columns, width, outputs],
      ...[scratch.centers, scratch.coefficients, scratch.intercepts],
      ...[scratch.unpacked, scratch.scores, scratch.gradient, scratch.totals, wantsHessian ? scratch.hessian : 0],
    );
    addLanes(this.totals, lanes);
  }

  sums(): LogisticSums {
    const { totals, scratch, model } = this;
    const gradient = new Float64Array(model.coefficients.length);
    const hessian = model.wantsHessian ? new Float64Array(this.hessianLength) : undefined;
    if (scratch) addLanes(gradient, this.lanesIn(scratch));
    if (scratch) hessian?.set(this.hessianIn(scratch));
    return { loss: totals[0]!, correct: totals[1]!, gradient, interceptGradient: totals.slice(2), hessian };
  }

  private lanesIn({ arena, at }: Scratch): Float64Array {
    return arena.doubles(at.gradient, 2 * this.model.coefficients.length);
  }

  private hessianIn({ arena, at }: Scratch): Float64Array {
    return arena.doubles(at.hessian, this.hessianLength);
  }

  /** The sums move from arena to arena as they are, so the bits do not depend on where each batch lies. */
  private scratchIn(arena: Arena): Scratch {
    const { scratch: before } = this;
    if (before?.arena === arena) return before;
    const { centers, coefficients, intercepts } = this.model;
    const tileLength = tileRows * (centers.length + 1);
    const at = arena.borrow({
      centers: centers.byteLength,
      coefficients: coefficients.byteLength,
      intercepts: intercepts.byteLength,
      unpacked: 2 * 8 * tileLength,
      scores: tileRows * intercepts.byteLength,
      gradient: 2 * coefficients.byteLength,
      totals: 2 * this.totals.byteLength,
      hessian: 8 * this.hessianLength,
    });
    arena.doubles(at.centers, centers.length).set(centers);
    arena.doubles(at.coefficients, coefficients.length).set(coefficients);
    arena.doubles(at.intercepts, intercepts.length).set(intercepts);
    arena.doubles(at.unpacked, 2 * tileLength).fill(1);
    this.scratch = { arena, at };
    if (before) this.lanesIn(this.scratch).set(this.lanesIn(before));
    if (before) this.hessianIn(this.scratch).set(this.hessianIn(before));
    return this.scratch;
  }
}
