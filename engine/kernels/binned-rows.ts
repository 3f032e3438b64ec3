// A batch of rows in WebAssembly memory, with each value replaced by the number of its bin, and the kernels that
// grow trees on them.
//
// A histogram has a slot for each bin of each column. A dense column has up to 256 bins, and is stored as bytes twice:
// by rows for histograms, which read all columns of some rows, and by columns for splits, which read one. The other
// columns are stored as each row's list of slots, which leaves out the column's implied bin.
import { Layout, type Allocate, type Arena } from "./arena.js";
import { combineElements } from "./elementwise.js";

/** Slot 0 has the total of all rows. */
export const reservedSlots = 1;

export const maxDenseBins = 256;

export interface BinnedColumn {
  readonly firstSlot: number;
  readonly binCount: number;
  /** Its place among the dense columns, or -1. */
  readonly dense: number;
  readonly impliedBin: number;
}

/** Row `r` has the ascending slots from `offsets[r]` up to `offsets[r + 1]`. */
export interface SparseSlots {
  readonly offsets: Uint32Array;
  readonly slots: Uint32Array;
}

export const objectives = ["squared error", "log odds", "softmax"] as const;
export type Objective = (typeof objectives)[number];

/** What multiplies a row's first derivative, its second, and its loss, before each is rounded to a whole number. */
export interface Scales {
  readonly slope: number;
  readonly curvature: number;
  readonly loss: number;
  /** The same for what rounding takes from the loss. */
  readonly fineLoss: number;
}

/** Some rows' loss on its two scales, and their weight on the scale of the curvature. */
export type LossSums = readonly [coarse: number, fine: number, weight: number];

/** What each row begins a fit with. `margins` is laid out [output][row]. */
export interface FitStart {
  readonly targets: Float64Array;
  readonly weights: Float64Array;
  readonly roles: Uint8Array;
  readonly margins: Float64Array;
}

/** The rows of a node: a range of one output's ordered rows. */
export interface RowRange {
  readonly output: number;
  readonly start: number;
  readonly end: number;
}

/** Rows go into a histogram in blocks of this many, whose bins and derivatives stay in the second-level cache. */
const blockRows = 4_096;
/** The kernels copy a row's bins 32 at a time, and so read past its end. */
const overrunBytes = 32;

/** A slot is the sums of the first and of the second derivative. */
const slotBytes = 16;

/** The room that each arena keeps for histograms. */
const rooms = new WeakMap<Arena, { readonly address: number; readonly slots: number }>();

/**
 * Histograms end to end, to which several batches add. They lie in the batches' own arenas, so only the latest of
 * a thread is valid.
 */
export class HistogramSums {
  private readonly arenas = new Set<Arena>();

  constructor(readonly slots: number) {}

  addressIn(arena: Arena): number {
    if ((rooms.get(arena)?.slots ?? -1) < this.slots) {
      rooms.set(arena, { address: arena.keep({ room: 2 * slotBytes * this.slots }).room, slots: 2 * this.slots });
    }
    if (!this.arenas.has(arena)) this.viewIn(arena).fill(0);
    this.arenas.add(arena);
    return rooms.get(arena)!.address;
  }

  /** A copy of the sums. Something must have been added. */
  total(): Float64Array {
    const [first, ...others] = Array.from(this.arenas, (arena) => this.viewIn(arena));
    const total = first!.slice();
    for (const other of others) combineElements("sum", total, other);
    return total;
  }

  private viewIn(arena: Arena): Float64Array {
    return arena.doubles(rooms.get(arena)!.address, 2 * this.slots);
  }
}

/** What a fit changes comes last, and each level of a tree changes only the very last. */
type ArrayName =
  | "table"
  | "edges"
  | "denseSlots"
  | "rowBins"
  | "columnBins"
  | "offsets"
  | "slots"
  | "targets"
  | "weights"
  | "roles"
  | "margins"
  | "gradients"
  | "order";

export class BinnedRows {
  private readonly layout: Layout<ArrayName>;
  private readonly isSparse: boolean;
  private readonly denseCount: number;
  private readonly rowBytes: number;
  /** The kernels take two rows at a time. */
  private readonly evenRows: number;
  private readonly objective: number;

  constructor(
    readonly rows: number,
    dense: readonly BinnedColumn[],
    sparse: SparseSlots | undefined,
    objective: Objective,
    readonly outputs: number,
    allocate: Allocate,
  ) {
    this.isSparse = sparse !== undefined;
    // A row of up to 64 bins lies within one cache line.
    this.rowBytes =
      dense.length <= 64 ? 2 ** Math.ceil(Math.log2(Math.max(4, dense.length))) : 32 * Math.ceil(dense.length / 32);
    this.denseCount = dense.length;
    this.evenRows = rows + (rows % 2);
    this.objective = objectives.indexOf(objective);
    const sizes = {
      table: 24,
      edges: 4 * maxDenseBins,
      denseSlots: 8 * this.rowBytes,
      rowBins: rows * this.rowBytes + overrunBytes,
      columnBins: rows * dense.length,
      offsets: sparse?.offsets.byteLength ?? 0,
      slots: (sparse?.slots.byteLength ?? 0) + 4,
      targets: 8 * this.evenRows,
      weights: 8 * this.evenRows,
      roles: this.evenRows,
      margins: 8 * this.evenRows * outputs,
      gradients: 8 * this.evenRows * outputs,
      order: 4 * this.evenRows * outputs,
    };
    this.layout = new Layout(sizes, allocate);
    const { arena, at } = this;
    arena.words(at.denseSlots, 2 * dense.length).set(dense.flatMap(({ firstSlot, binCount }) => [firstSlot, binCount]));
    if (sparse) {
      arena.words(at.offsets, rows + 1).set(sparse.offsets);
      arena.words(at.slots, sparse.slots.length).set(sparse.slots);
    }
  }

  /**
   * Fills a dense column. A value's bin is the number of `edges` that it reaches, and that of NaN is `blankBin`. It
   * borrows no scratch space, since `values` may be a view of this arena, which would end if that grew.
   */
  setColumn(dense: number, values: ArrayLike<number>, edges: ArrayLike<number>, blankBin: number): void {
    const { arena, at, rows } = this;
    arena.floats(at.gradients, rows).set(values);
    arena.floats(at.edges, maxDenseBins).fill(Infinity).set(edges);
    arena.kernels.binColumn(
      at.gradients,
      rows,
      at.edges,
      blankBin,
      at.columnBins + dense * rows,
      at.rowBins + dense,
      this.rowBytes,
    );
  }

  startFit(start: FitStart): void {
    const { arena, at, rows } = this;
    arena.doubles(at.targets, rows).set(start.targets);
    arena.doubles(at.weights, rows).set(start.weights);
    arena.bytes(at.roles, rows).set(start.roles);
    for (const name of ["targets", "weights", "roles", "margins"] as const) this.layout.noteChange(name);
    for (let output = 0; output < this.outputs; output++) {
      arena
        .doubles(this.rowsOf(at.margins, output, 8), rows)
        .set(start.margins.subarray(output * rows, (output + 1) * rows));
    }
  }

  addToMargins(range: RowRange, value: number): void {
    const margins = this.rowsOf(this.at.margins, range.output, 8);
    this.arena.kernels.addToMargins(this.firstOf(range), range.end - range.start, margins, value);
    this.layout.noteChange("margins");
  }

  /** Sums over the rows that have a role, or over a sample of one in `stride`. */
  sumLosses(
    sample: { role: number; firstRow: number; stride: number },
    { loss, fineLoss, curvature }: Scales,
  ): LossSums {
    const { arena, at } = this;
    const { sums } = arena.borrow({ sums: 24 }, false);
    arena.kernels.sumLosses(
      this.objective,
      this.evenRows,
      this.outputs,
      at.margins,
      at.targets,
      at.weights,
      at.roles,
      sample.role,
      sample.firstRow,
      sample.stride,
      sums,
      loss,
      fineLoss,
      curvature,
    );
    const [coarse, fine, weight] = arena.doubles(sums, 3);
    return [coarse!, fine!, weight!];
  }

  /** Takes the derivatives at the margins. */
  takeGradients({ slope, curvature }: Scales): void {
    const { arena, at, outputs } = this;
    arena.kernels.takeGradients(
      this.objective,
      this.evenRows,
      outputs,
      at.margins,
      at.targets,
      at.weights,
      at.gradients,
      slope,
      curvature,
    );
    this.layout.noteChange("gradients");
  }

  /**
   * Starts each output's order of rows anew, with a share of the training rows first. It returns how many those are.
   */
  pickRows(sample: { firstRow: number; seed: number; share: number }): number {
    const { arena, at, rows } = this;
    const count = arena.kernels.pickRows(at.roles, rows, sample.firstRow, sample.seed, sample.share, at.order);
    for (let output = 1; output < this.outputs; output++) {
      arena.words(this.rowsOf(at.order, output, 4), rows).set(arena.words(at.order, rows));
    }
    this.layout.noteChange("order");
    return count;
  }

  /**
   * Divides a node's rows between its children, and returns where those of the right one start. `directions` has 1 for
   * each of the column's bins that goes right.
   */
  split(range: RowRange, { firstSlot, binCount, dense, impliedBin }: BinnedColumn, directions: Uint8Array): number {
    const { arena, at, rows } = this;
    const count = range.end - range.start;
    const first = this.firstOf(range);
    const scratch = arena.borrow(
      { directions: binCount + 2, column: dense < 0 ? rows : 0, rows: 4 * count + 4 },
      false,
    );
    const bytes = arena.bytes(scratch.directions, binCount + 2);
    bytes.set(directions);
    if (dense < 0) {
      arena.kernels.directSparse(
        this.table(),
        first,
        count,
        firstSlot,
        binCount,
        impliedBin,
        scratch.directions,
        scratch.column,
      );
      bytes.set([0, 1]);
    }
    const column = dense < 0 ? scratch.column : at.columnBins + dense * rows;
    this.layout.noteChange("order");
    return range.start + arena.kernels.splitRows(first, count, column, scratch.directions, scratch.rows);
  }

  /** How many additions a histogram of some rows takes. */
  entriesIn(range: RowRange): number {
    const count = range.end - range.start;
    const entries = count * (1 + this.denseCount);
    if (!this.isSparse) return entries;
    const offsets = this.arena.words(this.at.offsets, this.rows + 1);
    return this.arena
      .words(this.firstOf(range), count)
      .reduce((sum, row) => sum + offsets[row + 1]! - offsets[row]!, entries);
  }

  /** Adds the rows of each range to its own histogram among `sums`. */
  addTo(sums: HistogramSums, ranges: readonly RowRange[]): void {
    const { arena, at } = this;
    const first = sums.addressIn(arena);
    const table = this.table();
    const scratch = arena.borrow({ bins: 32 * blockRows, pairs: 16 * blockRows }, false);
    ranges.forEach((range, index) => {
      const gradients = this.rowsOf(at.gradients, range.output, 8);
      const histogram = first + (index * slotBytes * sums.slots) / ranges.length;
      for (let start = range.start; start < range.end; start += blockRows) {
        const count = Math.min(blockRows, range.end - start);
        arena.kernels.addToHistogram(
          table,
          this.firstOf({ ...range, start }),
          count,
          gradients,
          histogram,
          scratch.bins,
          scratch.pairs,
        );
      }
    });
  }

  /** What `addTo` would add, as three words for each of `count` additions: its slot, and two 32-bit floats. */
  entries(ranges: readonly RowRange[], slots: number, count: number): Uint32Array {
    const { arena, at } = this;
    const { list } = arena.borrow({ list: 12 * count }, false);
    const table = this.table();
    let next = list;
    ranges.forEach((range, index) => {
      const gradients = this.rowsOf(at.gradients, range.output, 8);
      next +=
        12 *
        arena.kernels.listEntries(table, this.firstOf(range), range.end - range.start, gradients, index * slots, next);
    });
    return arena.words(list, 3 * count).slice();
  }

  private get arena(): Arena {
    return this.layout.region.arena;
  }

  private get at(): Record<ArrayName, number> {
    return this.layout.at;
  }

  /** The address of the words that tell the kernels where the rows lie now. */
  private table(): number {
    const { arena, at } = this;
    const offsets = this.isSparse ? at.offsets : 0;
    arena.words(at.table, 6).set([at.rowBins, this.denseCount, at.denseSlots, offsets, at.slots, this.rowBytes]);
    return at.table;
  }

  private rowsOf(address: number, output: number, bytesPerRow: number): number {
    return address + bytesPerRow * output * this.evenRows;
  }

  private firstOf({ output, start }: RowRange): number {
    return this.rowsOf(this.at.order, output, 4) + 4 * start;
  }
}
