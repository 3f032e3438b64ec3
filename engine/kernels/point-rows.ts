// A batch of points in WebAssembly memory, laid out for the search for their nearest centers.
import { allocateInMemory, Layout, type Allocate } from "./arena.js";
import type { Floats } from "./matrix.js";
import { copySparse, sparseSizes, type SparseArrays, type SparseRows } from "./sparse-rows.js";

interface PointsInput {
  readonly rows: number;
  /** The dense features, a column each. */
  readonly numbers: readonly Floats[];
  /** Further features, numbered after the dense ones. */
  readonly sparse?: SparseRows;
}

/** The points by rows, and what each remembers of its last search. */
export class PointRows {
  readonly rows: number;
  /** Dense and sparse features together. */
  readonly width: number;
  /** `choices` has each point's nearest center, and `bounds` a distance that no other center is nearer than. */
  readonly layout: Layout<"dense" | SparseArrays | "choices" | "bounds">;
  /** The centers that those hold for. Undefined before the first search. */
  centers: Float64Array | undefined;
  private readonly columns: number;
  /** True if the dense features are stored as 32-bit floats, as all their columns were. */
  private readonly areFloats: boolean;

  constructor({ rows, numbers, sparse }: PointsInput, allocate: Allocate = allocateInMemory) {
    const columns = numbers.length;
    this.rows = rows;
    this.columns = columns;
    this.width = columns + (sparse?.width ?? 0);
    this.areFloats = numbers.every((column) => column instanceof Float32Array);
    const sizes = {
      dense: (this.areFloats ? 4 : 8) * rows * columns,
      ...sparseSizes(sparse, rows),
      choices: 4 * rows,
      bounds: 8 * rows,
    };
    this.layout = new Layout(sizes, allocate);
    const { at, region } = this.layout;
    const { arena } = region;
    const dense = this.areFloats ? arena.floats(at.dense, rows * columns) : arena.doubles(at.dense, rows * columns);
    for (let row = 0, next = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++) dense[next++] = numbers[column]![row]!;
    }
    if (sparse) copySparse(sparse, rows, this.layout);
  }

  /** Each point's nearest center in the last search; the first, in a tie. It is a view of the layout. */
  get choices(): Uint32Array {
    return this.layout.region.arena.words(this.layout.at.choices, this.rows);
  }

  /** Writes `count` points as doubles to an address in their arena, `rowBytes` apart. */
  unpack(first: number, count: number, address: number, rowBytes: number): void {
    const { columns, areFloats } = this;
    const { at, region } = this.layout;
    const dense = at.dense + (areFloats ? 4 : 8) * first * columns;
    const offsets = this.width > columns ? at.offsets + 4 * first : 0;
    const { unpackPoints } = region.arena.kernels;
    unpackPoints(dense, Number(areFloats), columns, offsets, at.indices, at.values, count, address, rowBytes);
  }

  pointAt(row: number): Float64Array {
    const { arena } = this.layout.region;
    const { point } = arena.borrow({ point: 8 * this.width });
    this.unpack(row, 1, point, 8 * this.width);
    return arena.doubles(point, this.width).slice();
  }
}
