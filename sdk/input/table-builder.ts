import type { CheckedOptions } from "./options.js";
import type { Table } from "./partition.js";
import { resized } from "./resized.js";
import { RowSink } from "./row-sink.js";

const firstCapacity = 64;
/** Room beyond an estimate of the rows. */
const headroom = 1.03;
/** A column with more spare room than this is copied to its size. */
const mostWaste = 1.1;

/** Gathers rows into columns. */
export class TableBuilder extends RowSink {
  private capacity = firstCapacity;
  private readonly numbers: Float64Array[];
  private readonly codes: Uint32Array[];
  private readonly dictionaries: Map<string, number>[];

  constructor(names: readonly string[], numberCount: number, options: CheckedOptions) {
    super(names, numberCount, options);
    this.numbers = Array.from(this.row, () => new Float64Array(firstCapacity));
    this.codes = this.rowTexts.map(() => new Uint32Array(firstCapacity));
    this.dictionaries = this.rowTexts.map(() => new Map<string, number>());
  }

  protected keepRow(): void {
    if (this.rows === this.capacity) this.resize(Math.ceil(1.5 * this.capacity));
    const { row, rows, numbers, dictionaries } = this;
    for (let slot = 0; slot < numbers.length; slot++) numbers[slot]![rows] = row[slot]!;
    for (let text = 0; text < dictionaries.length; text++) {
      const dictionary = dictionaries[text]!;
      let code = dictionary.get(this.rowTexts[text]!);
      if (code === undefined) dictionary.set(this.rowTexts[text]!, (code = dictionary.size));
      this.codes[text]![rows] = code;
    }
    this.rows++;
  }

  expect(moreRows: number): void {
    const estimate = this.rows + moreRows;
    if (estimate > this.capacity) this.resize(Math.ceil(estimate * headroom));
  }

  finish(): Table {
    const { rows } = this;
    if (this.capacity > rows * mostWaste) this.resize(rows);
    return {
      rows,
      numbers: this.numbers.map((column) => column.subarray(0, rows)),
      texts: this.codes.map((codes, text) => ({
        values: [...this.dictionaries[text]!.keys()],
        codes: codes.subarray(0, rows),
      })),
    };
  }

  private resize(capacity: number): void {
    this.capacity = capacity;
    // One at a time, so that each old column can be collected while the next is copied.
    for (const [slot, column] of this.numbers.entries()) this.numbers[slot] = resized(column, this.rows, capacity);
    for (const [text, codes] of this.codes.entries()) this.codes[text] = resized(codes, this.rows, capacity);
  }
}
