// Takes the cells that readers parse, turns them into numbers and text, and deals with missing values.
import type { ColumnBlock } from "../files/split.js";
import { quote } from "../../../base/wording.js";
import { Decimal } from "../../types/decimal.js";
import { numberLikeValue, scalarText } from "../../types/scalars.js";
import type { ColumnKinds } from "./column-kinds.js";
import { looksNumeric, parseNumber, pointDecimal, type DecimalStyle } from "./decimal-mark.js";
import { failsOnMissing, fillOf, missingWordsOf, type CheckedOptions } from "./options.js";
import { RecordError, withOffset } from "./record-error.js";

/** An estimate of the rows is multiplied by this when room is reserved. */
const headroom = 1.03;

/** How one file fills a sink's slots. */
export interface SlotPlan {
  /** The file's own column for each slot, where it has one. */
  readonly sources: readonly (string | undefined)[];
  /** The value of each other slot, which is the same in every row. */
  readonly constants: readonly (readonly [slot: number, value: unknown])[];
  readonly kinds: ColumnKinds;
  /** If it is present, a reader whose records have their own columns calls it with those of each. */
  readonly checkColumns?: (columns: readonly string[]) => void;
}

/**
 * The values of one slot in a batch of rows: finite numbers that lie in its `room`, or else a function that gives each.
 */
export type BatchColumn = Float64Array | ((row: number) => unknown);

/** Takes the records behind a sink's rows as the file has them, each after its row has ended. */
export interface RecordCopier {
  /** A record of text, with its line break. */
  bytes(block: Buffer, start: number, end: number): void;
  /** The records behind all rows since the last block. */
  columns(block: ColumnBlock): Promise<void>;
  /** Is called between two blocks of text, and may hold the reading up. */
  drain(): Promise<void>;
}

/**
 * Takes rows from a reader, and applies `--missing`. A reader sets every slot of a row that has a source, and then ends
 * the row. Slots are the numeric columns followed by the text ones.
 */
export abstract class RowSink {
  /** The numeric slots of the row being read. A reader may write finite numbers here itself, if `takesNumbers`. */
  readonly row: Float64Array;
  rows = 0;
  rowsSkipped = 0;
  valuesFilled = 0;
  plan!: SlotPlan;
  /** By slot, true if it is numeric and its column is not known to hold booleans, dates or times. */
  takesNumbers: readonly boolean[] = [];
  /** True if a reader may leave NaN for a missing number, and need not report it. */
  takesNaN = false;
  /** True if a CSV record of empty cells is a row. */
  takesBlankRows = false;
  /** True if its slots are all numeric and it keeps every row, so that a batch of any size costs no more memory. */
  keepsAllNumbers = false;

  copier: RecordCopier | undefined;
  protected capacity = 0;
  protected readonly rowTexts: string[];
  protected isRowSkipped = false;
  /** The words that mean a missing value, in lower case. */
  protected readonly missingWords: ReadonlySet<string>;
  private readonly fill: string | undefined;

  constructor(
    /** The column name of each slot. */
    readonly names: readonly string[],
    readonly numberCount: number,
    protected readonly options: CheckedOptions,
  ) {
    this.row = new Float64Array(numberCount);
    this.rowTexts = names.slice(numberCount).map(() => "");
    this.missingWords = missingWordsOf(options);
    this.fill = fillOf(options);
  }

  /** Reserves room for about this many more rows, which saves growing the columns step by step. */
  reserve(moreRows: number): void {
    const estimate = this.rows + moreRows;
    if (estimate > this.capacity) this.resize(Math.ceil(estimate * headroom));
  }

  /** Makes sure of room for this many more rows. Many small calls cost no more than a large one. */
  ensureRoom(moreRows: number): void {
    if (this.rows + moreRows > this.capacity) this.resize(Math.max(this.rows + moreRows, Math.ceil(1.5 * this.rows)));
  }

  /** Returns a function that takes back all rows that are added from now on. */
  savepoint(): () => void {
    const { rows, rowsSkipped, valuesFilled } = this;
    return () => void Object.assign(this, { rows, rowsSkipped, valuesFilled, isRowSkipped: false });
  }

  /** Gives each column room for so many rows, and sets `capacity`. */
  protected abstract resize(capacity: number): void;

  /** Stores `row` and `rowTexts`, and adds one to `rows`. */
  protected abstract keepRow(): void;

  /** Call it before each file is read. */
  usePlan(plan: SlotPlan): void {
    this.plan = plan;
    this.takesNumbers = plan.sources.map(
      (source, slot) => slot < this.numberCount && (source === undefined || plan.kinds.kindOf(source) === undefined),
    );
  }

  /** Sets a slot from text. */
  setCell(slot: number, text: string, decimal: DecimalStyle): void {
    const trimmed = text.trim();
    if (this.isMissing(slot, trimmed.toLowerCase())) this.setMissing(slot, trimmed);
    else if (slot >= this.numberCount) this.rowTexts[slot - this.numberCount] = text;
    else {
      const number = this.takesNumbers[slot] && looksNumeric(trimmed) ? undefined : this.numberLike(slot, trimmed);
      this.row[slot] = number ?? parseNumber(trimmed, decimal, this.nameOf(slot));
    }
  }

  /** Sets a slot from a value of a typed format. */
  setValue(slot: number, value: unknown, decimal = pointDecimal): void {
    if (typeof value === "string") this.setCell(slot, value, decimal);
    else if (value === null || value === undefined || Number.isNaN(value)) this.setMissing(slot, "");
    else if (slot >= this.numberCount) this.rowTexts[slot - this.numberCount] = this.textOf(slot, value);
    else {
      const isNumber = Number.isFinite(value) || typeof value === "bigint" || value instanceof Decimal;
      const number = isNumber && this.takesNumbers[slot] ? Number(value) : this.numberLike(slot, value);
      if (number === undefined)
        throw new RecordError(`${this.textOf(slot, value)} is not a number.`, this.nameOf(slot));
      this.row[slot] = number;
    }
  }

  /** Adds a row of a reader that has its values by column. */
  addRow(valueOf: (source: string) => unknown, decimal?: DecimalStyle): void {
    const { sources } = this.plan;
    for (let slot = 0; slot < sources.length; slot++) {
      const source = sources[slot];
      if (source !== undefined) this.setValue(slot, valueOf(source), decimal);
    }
    this.endRow();
  }

  endRow(): void {
    const { constants } = this.plan;
    for (let at = 0; at < constants.length; at++) this.setValue(constants[at]![0], constants[at]![1]);
    if (this.isRowSkipped) this.rowsSkipped++;
    else this.keepRow();
    this.isRowSkipped = false;
  }

  /** Where a reader of whole columns may put the numbers of a slot for the next `count` rows. */
  room(_slot: number, count: number): Float64Array {
    return new Float64Array(count);
  }

  /** Adds rows from a reader of whole columns. The offset of an error is its row in the batch. */
  addBatch(count: number, columns: readonly (BatchColumn | undefined)[]): void {
    const slots = columns.flatMap((column, slot) => (column === undefined ? [] : [slot]));
    let row = 0;
    try {
      for (; row < count; row++) {
        for (const slot of slots) {
          const column = columns[slot]!;
          if (typeof column === "function") this.setValue(slot, column(row));
          else this.row[slot] = column[row]!;
        }
        this.endRow();
      }
    } catch (error) {
      throw withOffset(error, row);
    }
  }

  protected nameOf(slot: number): string {
    return this.plan.sources[slot] ?? this.names[slot]!;
  }

  protected isMissing(_slot: number, lowerCase: string): boolean {
    return this.missingWords.has(lowerCase);
  }

  protected textOf(slot: number, value: unknown): string {
    const text = scalarText(value);
    if (text !== undefined) return text;
    throw new RecordError("the value is a list or an object, where a single value is needed.", this.nameOf(slot));
  }

  protected setMissing(slot: number, word: string): void {
    if (failsOnMissing(this.options)) {
      const meaning = slot < this.numberCount ? "is not a number" : "marks a missing value (see --missing-values)";
      const problem = word === "" ? "the value is missing" : `${quote(word)} ${meaning}`;
      const remedy = "To read on past missing values, give --missing skip or --missing fill=NUMBER.";
      throw new RecordError(`${problem}. ${remedy}`, this.nameOf(slot));
    }
    const { fill } = this;
    if (fill === undefined) {
      this.isRowSkipped = true;
      return;
    }
    if (slot < this.numberCount) this.row[slot] = Number(fill);
    else this.rowTexts[slot - this.numberCount] = fill;
    this.valuesFilled++;
  }

  private numberLike(slot: number, value: unknown): number | undefined {
    const source = this.plan.sources[slot];
    return source === undefined ? numberLikeValue(value) : this.plan.kinds.numberOf(source, value);
  }
}
