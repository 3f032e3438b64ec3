// Gathers rows into the columns of a `Table`.
import { resized } from "../../../base/resized.js";
import type { Table } from "./partition.js";
import { RowSink, type BatchColumn } from "./row-sink.js";

const firstCapacity = 64;
/** A finished column whose capacity is more than this many times its rows is copied to its exact size. */
const maxCapacityRatio = 1.1;

export class TableBuilder extends RowSink {
  protected override capacity = firstCapacity;
  private readonly numbers = Array.from(this.row, () => new Float64Array(firstCapacity));
  private readonly codes = this.rowTexts.map(() => new Uint32Array(firstCapacity));
  private readonly dictionaries = this.rowTexts.map(() => new Map<string, number>());
  /** While a batch is added: the numeric slots that `keepRow` stores, since the others already lie in their columns. */
  private storedSlots: readonly number[] | undefined;

  /** The slot's own column, so that most numbers are written once. */
  override room(slot: number, count: number): Float64Array {
    this.ensureRoom(count);
    return this.numbers[slot]!.subarray(this.rows, this.rows + count);
  }

  /** A column of numbers stays where it lies, unless a row may be skipped and later ones must move up. */
  override addBatch(count: number, columns: readonly (BatchColumn | undefined)[]): void {
    const isDone = columns.map((column) => column instanceof Float64Array);
    if (isDone.every(Boolean)) {
      this.rows += count;
      return;
    }
    if (this.options.missing === "skip") return super.addBatch(count, columns);
    const others = columns.map((column, slot) => (isDone[slot] ? undefined : column));
    this.storedSlots = [...this.numbers.keys()].filter((slot) => !isDone[slot]);
    try {
      super.addBatch(count, others);
    } finally {
      this.storedSlots = undefined;
    }
  }

  protected keepRow(): void {
    if (this.rows === this.capacity) this.resize(Math.ceil(1.5 * this.capacity));
    const { row, rows, numbers, dictionaries, storedSlots } = this;
    if (storedSlots) for (const slot of storedSlots) numbers[slot]![rows] = row[slot]!;
    else for (let slot = 0; slot < numbers.length; slot++) numbers[slot]![rows] = row[slot]!;
    for (let text = 0; text < dictionaries.length; text++) {
      const dictionary = dictionaries[text]!;
      let code = dictionary.get(this.rowTexts[text]!);
      if (code === undefined) {
        code = dictionary.size;
        dictionary.set(this.rowTexts[text]!, code);
      }
      this.codes[text]![rows] = code;
    }
    this.rows++;
  }

  finish(): Table {
    const { rows } = this;
    if (this.capacity > rows * maxCapacityRatio) this.resize(rows);
    return {
      rows,
      numbers: this.numbers.map((column) => column.subarray(0, rows)),
      texts: this.codes.map((codes, text) => ({
        values: [...this.dictionaries[text]!.keys()],
        codes: codes.subarray(0, rows),
      })),
    };
  }

  protected resize(capacity: number): void {
    this.capacity = capacity;
    // The columns are resized one at a time, so that each old column can be collected while the next is copied.
    for (const [slot, column] of this.numbers.entries()) this.numbers[slot] = resized(column, this.rows, capacity);
    for (const [text, codes] of this.codes.entries()) this.codes[text] = resized(codes, this.rows, capacity);
  }
}
