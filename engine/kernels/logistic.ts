// The kernel for the log loss of a linear model and its gradient, over dense and sparse features.
import type { SparseTable } from "../../io/input/records/partition.js";
import { Arena } from "./arena.js";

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

interface Block {
  readonly arena: Arena;
  readonly tileCount: number;
  readonly at: Record<"tiles" | "offsets" | "indices" | "values" | "codes" | "weights", number>;
}

const tileRows = 8;
const defaultBlockBytes = 32 * 2 ** 20;

/** The row after the last of the block that starts at `first`. It depends on the data alone, so sums do too. */
function blockEnd({ columns, codes, sparse }: LogisticInput, first: number, blockBytes: number): number {
  const bytesBefore = (row: number): number => row * (8 * columns.length + 16) + 12 * (sparse?.offsets[row] ?? 0);
  let end = first;
  do end = Math.min(end + tileRows, codes.length);
  while (end < codes.length && bytesBefore(end) - bytesBefore(first) < blockBytes);
  return end;
}

function copyTiles({ columns, centers }: LogisticInput, first: number, end: number, tiles: Float64Array): void {
  for (let row = first, at = 0; row < end; row += tileRows) {
    const count = Math.min(tileRows, end - row);
    for (let index = 0; index < columns.length; index++, at += tileRows) {
      const column = columns[index]!;
      const center = centers?.[index] ?? 0;
      for (let lane = 0; lane < count; lane++) tiles[at + lane] = column[row + lane]! - center;
    }
  }
}

function storeBlock(input: LogisticInput, first: number, end: number): Block {
  const { columns, sparse } = input;
  const tileCount = Math.ceil((end - first) / tileRows);
  const padded = tileCount * tileRows;
  const [firstEntry, endEntry] = sparse ? [sparse.offsets[first]!, sparse.offsets[end]!] : [0, 0];
  const entries = endEntry - firstEntry;
  const sizes = {
    tiles: 8 * padded * columns.length,
    offsets: sparse ? 4 * (padded + 1) : 0,
    indices: 4 * entries,
    values: 8 * entries,
    codes: 4 * padded,
    weights: 8 * padded,
  };
  const arena = Arena.withCapacity(Object.values(sizes).reduce((sum, size) => sum + size));
  const at = arena.keep(sizes);
  copyTiles(input, first, end, arena.doubles(at.tiles, padded * columns.length));
  const codes = arena.words(at.codes, padded);
  const weights = arena.doubles(at.weights, padded);
  for (let row = first; row < end; row++) {
    codes[row - first] = input.codes[row]!;
    weights[row - first] = input.weights?.[row] ?? 1;
  }
  if (sparse) {
    const offsets = arena.words(at.offsets, padded + 1).fill(entries);
    for (let row = first; row < end; row++) offsets[row - first] = sparse.offsets[row]! - firstEntry;
    arena.words(at.indices, entries).set(sparse.indices.subarray(firstEntry, endEntry));
    arena.doubles(at.values, entries).set(sparse.values.subarray(firstEntry, endEntry));
  }
  return { arena, tileCount, at };
}

function addLanes(sums: Float64Array, pairs: Float64Array): void {
  for (let index = 0; index < sums.length; index++) sums[index]! += pairs[2 * index]! + pairs[2 * index + 1]!;
}

/** A copy of labelled rows in WebAssembly memory, laid out for passes of the log loss and its gradient. */
export class LogisticRows {
  /** Dense and sparse features together. */
  readonly width: number;
  private readonly columns: number;
  private readonly blocks: Block[] = [];

  constructor(input: LogisticInput, blockBytes = defaultBlockBytes) {
    this.columns = input.columns.length;
    this.width = this.columns + (input.sparse?.width ?? 0);
    for (let first = 0, end: number; first < input.codes.length; first = end) {
      end = blockEnd(input, first, blockBytes);
      this.blocks.push(storeBlock(input, first, end));
    }
  }

  /** Replaces the weight of each row. */
  setWeights(weights: Float64Array): void {
    let first = 0;
    for (const { arena, tileCount, at } of this.blocks) {
      const count = tileCount * tileRows;
      arena.doubles(at.weights, count).set(weights.subarray(first, first + count));
      first += count;
    }
  }

  evaluate({ coefficients, intercepts = [0] }: LogisticModel): LogisticSums {
    const outputs = intercepts.length;
    const size = outputs * this.width;
    if (coefficients.length !== size) throw new RangeError(`Expected ${size} coefficients: ${coefficients.length}.`);
    const gradient = new Float64Array(size);
    const totals = new Float64Array(2 + outputs);
    for (const { arena, tileCount, at } of this.blocks) {
      const scratch = arena.borrow({
        coefficients: 8 * size,
        intercepts: 8 * outputs,
        scores: 8 * tileRows * outputs,
        gradient: 16 * size,
        totals: 16 * totals.length,
      });
      arena.doubles(scratch.coefficients, size).set(coefficients);
      arena.doubles(scratch.intercepts, outputs).set(intercepts);
      arena.kernels.logistic(
        ...[at.tiles, at.offsets, at.indices, at.values, at.codes, at.weights],
        ...[tileCount, this.columns, this.width, outputs],
        ...[scratch.coefficients, scratch.intercepts],
        ...[scratch.scores, scratch.gradient, scratch.totals],
      );
      addLanes(gradient, arena.doubles(scratch.gradient, 2 * size));
      addLanes(totals, arena.doubles(scratch.totals, 2 * totals.length));
    }
    return { loss: totals[0]!, correct: totals[1]!, gradient, interceptGradient: totals.slice(2) };
  }
}
