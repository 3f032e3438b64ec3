// Collects the cells that readers parse into typed columns, and deals with missing values.
import { resized } from "../../../base/resized.js";
import { quote } from "../../../base/wording.js";
import { parseNumber, type DecimalStyle } from "./decimal.js";
import { listOf, type CheckedOptions } from "./options.js";
import type { Table } from "./partition.js";
import { RecordError } from "./record-error.js";

/** An estimate of the rows is multiplied by this when room is reserved. */
const headroom = 1.03;

/**
 * Takes rows from a reader, and applies `--missing`. A reader sets every slot of a row and then ends it. Slots are the
 * numeric columns followed by the text ones.
 */
export abstract class RowSink {
  /** The numeric slots of the row being read. A reader may write finite numbers here itself. */
  readonly row: Float64Array;
  rows = 0;
  rowsSkipped = 0;
  valuesFilled = 0;
  /** The words that mean a missing value, in lower case. */
  readonly missingWords: ReadonlySet<string>;

  protected capacity = 0;
  protected readonly rowTexts: string[];
  private isRowSkipped = false;

  constructor(
    /** The column name of each slot. */
    public names: readonly string[],
    readonly numberCount: number,
    private readonly options: CheckedOptions,
  ) {
    this.row = new Float64Array(numberCount);
    this.rowTexts = names.slice(numberCount).map(() => "");
    this.missingWords = new Set(["", ...listOf(options.missingValues.toLowerCase())]);
  }

  /** Reserves room for about this many more rows, which saves growing the columns step by step. */
  reserve(moreRows: number): void {
    const estimate = this.rows + moreRows;
    if (estimate > this.capacity) this.resize(Math.ceil(estimate * headroom));
  }

  /** Gives each column room for so many rows, and sets `capacity`. */
  protected abstract resize(capacity: number): void;

  /** Stores `row` and `rowTexts`, and adds one to `rows`. */
  protected abstract keepRow(): void;

  /** Sets a slot from text. */
  setCell(slot: number, text: string, decimal: DecimalStyle): void {
    const trimmed = text.trim();
    if (this.missingWords.has(trimmed.toLowerCase())) this.setMissing(slot, trimmed);
    else if (slot < this.numberCount) this.row[slot] = parseNumber(trimmed, decimal, this.names[slot]!);
    else this.rowTexts[slot - this.numberCount] = text;
  }

  /** Sets a slot from a value of a typed format. */
  setValue(slot: number, value: unknown, decimal: DecimalStyle): void {
    if (typeof value === "string") this.setCell(slot, value, decimal);
    else if (value === null || value === undefined || Number.isNaN(value)) this.setMissing(slot, "");
    else if (slot >= this.numberCount) this.rowTexts[slot - this.numberCount] = this.textOf(slot, value);
    else if (typeof value === "bigint" || Number.isFinite(value)) this.row[slot] = Number(value);
    else throw new RecordError(`${this.textOf(slot, value)} is not a number.`, this.names[slot]);
  }

  endRow(): void {
    if (this.isRowSkipped) this.rowsSkipped++;
    else this.keepRow();
    this.isRowSkipped = false;
  }

  private textOf(slot: number, value: unknown): string {
    if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean") return String(value);
    if (value instanceof Date) return value.toISOString();
    throw new RecordError("the value is a list or an object, where a single value is needed.", this.names[slot]);
  }

  private setMissing(slot: number, word: string): void {
    const { missing } = this.options;
    if (missing === "error") {
      const meaning = slot < this.numberCount ? "is not a number" : "marks a missing value (see --missing-values)";
      const problem = word === "" ? "the value is missing" : `${quote(word)} ${meaning}`;
      const remedy = "To read on past missing values, give --missing skip or --missing fill=NUMBER.";
      throw new RecordError(`${problem}. ${remedy}`, this.names[slot]);
    }
    if (missing === "skip") {
      this.isRowSkipped = true;
      return;
    }
    const fill = missing.slice("fill=".length);
    if (slot < this.numberCount) this.row[slot] = Number(fill);
    else this.rowTexts[slot - this.numberCount] = fill;
    this.valuesFilled++;
  }
}

const firstCapacity = 64;
/** A finished column whose capacity is more than this many times its rows is copied to its exact size. */
const maxCapacityRatio = 1.1;

/** Gathers rows into columns. */
export class TableBuilder extends RowSink {
  protected override capacity = firstCapacity;
  private readonly numbers = Array.from(this.row, () => new Float64Array(firstCapacity));
  private readonly codes = this.rowTexts.map(() => new Uint32Array(firstCapacity));
  private readonly dictionaries = this.rowTexts.map(() => new Map<string, number>());

  protected keepRow(): void {
    if (this.rows === this.capacity) this.resize(Math.ceil(1.5 * this.capacity));
    const { row, rows, numbers, dictionaries } = this;
    for (let slot = 0; slot < numbers.length; slot++) numbers[slot]![rows] = row[slot]!;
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
