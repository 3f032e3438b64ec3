// Gathers rows into the columns of a `Table`: all of them into one, or else a batch at a time.
import { resized } from "../../../base/resized.js";
import { batchRows, noBatchLimits, type BatchLimits } from "./batch-limits.js";
import type { CheckedOptions } from "./options.js";
import type { Table } from "./partition.js";
import { RowSink, type BatchColumn } from "./row-sink.js";

const firstCapacity = 64;
/** A finished column whose capacity is more than this many times its rows is copied to its exact size. */
const maxCapacityRatio = 1.1;

/** `take` gets each batch as it is full. Its columns are overwritten once that has returned. */
export interface Batching<Batch> {
  readonly limits: BatchLimits;
  readonly take: (batch: Batch) => void;
}

/** The end of a batch that has not been taken yet, and the distinct values of each of its text columns. */
export interface Cut {
  readonly end: number;
  readonly values: readonly string[][];
}

/** Its `rows` are those that it holds, which leaves out the batches that have been taken. */
export class TableBuilder extends RowSink {
  protected override capacity = firstCapacity;
  private readonly numbers = Array.from(this.row, () => new Float64Array(firstCapacity));
  private readonly codes = this.rowTexts.map(() => new Uint32Array(firstCapacity));
  private readonly dictionaries = this.rowTexts.map(() => new Map<string, number>());
  /** While a batch is added: the numeric slots that `keepRow` stores, since the others already lie in their columns. */
  private storedSlots: readonly number[] | undefined;
  private readonly limits: BatchLimits;
  private readonly batchRows: number;
  private readonly cuts: Cut[] = [];
  /** Where the batch that is being filled starts, and about how much memory its distinct texts take. */
  private batchStart = 0;
  private textBytes = 0;
  /** The rows of the batches that have been taken. */
  takenRows = 0;
  /** How many of the next rows it has already, since a reader has started again. */
  private repeatedRows = 0;

  constructor(
    names: readonly string[],
    numberCount: number,
    options: CheckedOptions,
    private readonly batching?: Batching<Table>,
  ) {
    super(names, numberCount, options);
    this.keepsAllNumbers = !batching && numberCount === names.length;
    this.limits = batching?.limits ?? noBatchLimits;
    this.batchRows = batchRows(this.limits, names.length);
  }

  override reserve(moreRows: number): void {
    super.reserve(Math.min(moreRows, this.batchRows - this.rows));
  }

  override ensureRoom(moreRows: number): void {
    super.ensureRoom(Math.min(moreRows, this.batchRows - this.rows));
  }

  /** Batches cannot be taken back, so it keeps its rows, and passes over them when they come again. */
  override savepoint(): () => void {
    const { rowsSkipped, valuesFilled } = this;
    const before = this.takenRows + this.rows;
    return () => {
      this.repeatedRows = this.takenRows + this.rows - before;
      Object.assign(this, { rowsSkipped, valuesFilled, isRowSkipped: false });
    };
  }

  /** The slot's own column, so that most numbers are written once. */
  override room(slot: number, count: number): Float64Array {
    // Fewer rows than a batch has are left over each time, so one step gives room for good.
    const isFull = this.rows + count > this.capacity;
    if (isFull && this.batching && this.rows > 0) this.resize(this.batchRows + count);
    else super.ensureRoom(count);
    return this.numbers[slot]!.subarray(this.rows, this.rows + count);
  }

  /** A column of numbers stays where it lies, unless a row may be left out and later ones must move up. */
  override addBatch(count: number, columns: readonly (BatchColumn | undefined)[]): void {
    const isDone = columns.map((column) => column instanceof Float64Array);
    if (this.repeatedRows === 0 && isDone.every(Boolean)) {
      this.rows += count;
      while (this.rows - this.batchStart >= this.batchRows) this.cut(this.batchStart + this.batchRows);
      return this.handOn();
    }
    const mayLeaveOut = this.options.missing === "skip" || this.repeatedRows > 0;
    const isInPlace = isDone.map((done) => done && !mayLeaveOut);
    const others = columns.map((column, slot) => (isInPlace[slot] ? undefined : column));
    this.storedSlots = [...this.numbers.keys()].filter((slot) => !isInPlace[slot]);
    try {
      super.addBatch(count, others);
    } finally {
      this.storedSlots = undefined;
    }
    this.handOn();
  }

  protected keepRow(): void {
    if (this.repeatedRows > 0) {
      this.repeatedRows--;
      return;
    }
    if (this.rows === this.capacity) this.resize(Math.ceil(1.5 * this.capacity));
    const { row, rows, numbers, dictionaries, storedSlots } = this;
    if (storedSlots) for (const slot of storedSlots) numbers[slot]![rows] = row[slot]!;
    else for (let slot = 0; slot < numbers.length; slot++) numbers[slot]![rows] = row[slot]!;
    for (let text = 0; text < dictionaries.length; text++) {
      const dictionary = dictionaries[text]!;
      const value = this.rowTexts[text]!;
      let code = dictionary.get(value);
      if (code === undefined) {
        code = dictionary.size;
        dictionary.set(value, code);
        this.textBytes += stringBytes(value);
      }
      this.codes[text]![rows] = code;
    }
    this.textBytes += this.copiedBytes();
    this.rows++;
    if (this.rows - this.batchStart < this.batchRows && this.textBytes < this.limits.maxBytes) return;
    this.cut(this.rows);
    // In `addBatch`, later rows lie in the columns already.
    if (!storedSlots) this.handOn();
  }

  /** The rows that no batch has taken. */
  finish(): Table {
    const { rows } = this;
    if (!this.batching && this.capacity > rows * maxCapacityRatio) this.resize(rows);
    this.cut(rows);
    return this.tableOf(0, this.cuts.pop()!);
  }

  /** The memory that a subclass keeps for the row that is ending. */
  protected copiedBytes(): number {
    return 0;
  }

  protected tableOf(start: number, { end, values }: Cut): Table {
    return {
      rows: end - start,
      numbers: this.numbers.map((column) => column.subarray(start, end)),
      texts: this.codes.map((codes, text) => ({ values: values[text]!, codes: codes.subarray(start, end) })),
    };
  }

  /** Moves the rows from `first` on to the start. */
  protected dropBefore(first: number): void {
    for (const column of [...this.numbers, ...this.codes]) column.copyWithin(0, first, this.rows);
  }

  protected resize(capacity: number): void {
    this.capacity = capacity;
    // The columns are resized one at a time, so that each old column can be collected while the next is copied.
    for (const [slot, column] of this.numbers.entries()) this.numbers[slot] = resized(column, this.rows, capacity);
    for (const [text, codes] of this.codes.entries()) this.codes[text] = resized(codes, this.rows, capacity);
  }

  private cut(end: number): void {
    this.cuts.push({ end, values: this.dictionaries.map((dictionary) => [...dictionary.keys()]) });
    for (const dictionary of this.dictionaries) dictionary.clear();
    this.batchStart = end;
    this.textBytes = 0;
  }

  private handOn(): void {
    let start = 0;
    for (const cut of this.cuts.splice(0)) {
      this.batching!.take(this.tableOf(start, cut));
      start = cut.end;
    }
    if (start === 0) return;
    this.dropBefore(start);
    this.takenRows += start;
    this.rows -= start;
    this.batchStart -= start;
  }
}

/** About the memory that a string takes, with its entry in a list. */
export const stringBytes = (text: string): number => 32 + text.length;
