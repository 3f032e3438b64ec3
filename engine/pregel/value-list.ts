import { resized } from "../../base/resized.js";
import { pick } from "../graph/arrays.js";

/** A list of values in the form in which it is sent and stored. */
export type PackedValues = Float64Array | unknown[];

/** A growing list of values, which is a typed array for as long as all are numbers. */
export class ValueList {
  length: number;
  private numbers: Float64Array;
  private others: unknown[] | undefined;

  constructor(packed: PackedValues = new Float64Array(0)) {
    this.length = packed.length;
    this.numbers = Array.isArray(packed) ? new Float64Array(0) : packed;
    this.others = Array.isArray(packed) ? packed : undefined;
  }

  get(index: number): unknown {
    return this.others === undefined ? this.numbers[index] : this.others[index];
  }

  set(index: number, value: unknown): void {
    if (this.others === undefined && typeof value === "number") this.numbers[index] = value;
    else {
      this.others ??= Array.from(this.numbers.subarray(0, this.length));
      this.others[index] = value;
    }
  }

  /** The backing array, if all values are numbers. It is valid until the list grows or gets anything but a number. */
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

  packed(): PackedValues {
    return this.others ?? this.numbers.subarray(0, this.length);
  }

  pick(indices: Uint32Array): PackedValues {
    const { others } = this;
    return others === undefined ? pick(this.numbers, indices) : Array.from(indices, (index) => others[index]);
  }
}
