import { resized } from "../../input/resized.js";
import { pick } from "../arrays.js";

/** Values by index, in the form in which they travel. */
export type Cells = Float64Array | unknown[];

/** A growing list of values, which is a typed array for as long as all are numbers. */
export class Column {
  length: number;
  private numbers: Float64Array;
  private others: unknown[] | undefined;

  constructor(cells: Cells = new Float64Array(0)) {
    this.length = cells.length;
    this.numbers = Array.isArray(cells) ? new Float64Array(0) : cells;
    this.others = Array.isArray(cells) ? cells : undefined;
  }

  /** An empty column that holds this many numbers before it has to grow. */
  static withRoom(count: number): Column {
    const column = new Column(new Float64Array(count));
    column.clear();
    return column;
  }

  get(index: number): unknown {
    return this.others === undefined ? this.numbers[index] : this.others[index];
  }

  set(index: number, value: unknown): void {
    if (this.others === undefined && typeof value === "number") this.numbers[index] = value;
    else (this.others ??= Array.from(this.numbers.subarray(0, this.length)))[index] = value;
  }

  /** The values themselves, if all are numbers. It lasts until the column grows or gets anything else. */
  asNumbers(): Float64Array | undefined {
    return this.others === undefined ? this.numbers : undefined;
  }

  push(value: unknown): void {
    const { length } = this;
    if (this.others === undefined && length === this.numbers.length) {
      this.numbers = resized(this.numbers, length, Math.ceil(1.5 * length) + 64);
    }
    this.set(this.length++, value);
  }

  clear(): void {
    this.length = 0;
    this.others = undefined;
  }

  cells(): Cells {
    return this.others ?? this.numbers.subarray(0, this.length);
  }

  pick(indices: Uint32Array): Cells {
    const { others } = this;
    return others === undefined ? pick(this.numbers, indices) : Array.from(indices, (index) => others[index]);
  }
}
