// Reads one column as the key of `--partition-by`. Values that a job could take for one, such as 7, "7" and "7.0",
// become the same key, so that they meet in one partition whatever the formats of their files.
import { Decimal } from "../../types/decimal.js";
import { numberLikeValue } from "../../types/scalars.js";
import { foldName } from "./column-names.js";
import { likelyNumber, pointDecimal, type DecimalStyle } from "./decimal-mark.js";
import type { CheckedOptions } from "./options.js";
import { RowSink, type BatchColumn, type SlotPlan } from "./row-sink.js";

/** A missing value is the empty text. */
export type Key = number | string;

const maxRememberedTexts = 2 ** 16;

export interface KeyTaker {
  /** `text` is how the key was written, if it was text. */
  takeKey(key: Key, text: string | undefined): void;
  /** The keys of many rows. */
  takeNumbers(keys: Float64Array): void;
}

export class KeySink extends RowSink {
  /** The key of the row being read, unless that is the number in `row`. */
  private key: Key | undefined;
  private text: string | undefined;
  private readonly keysByText = new Map<string, Key>();

  constructor(
    column: string,
    options: CheckedOptions,
    private readonly taker: KeyTaker,
  ) {
    super([column], 1, options);
  }

  override usePlan(plan: SlotPlan): void {
    this.plan = plan;
    this.takesNumbers = [true];
    this.keysByText.clear();
  }

  override setCell(_slot: number, cell: string, decimal: DecimalStyle): void {
    const { keysByText } = this;
    this.text = cell;
    this.key = keysByText.get(cell);
    if (this.key !== undefined) return;
    const text = cell.trim();
    const folded = foldName(text);
    this.key = this.missingWords.has(folded) ? "" : (likelyNumber(text, decimal) ?? numberLikeValue(text) ?? folded);
    if (keysByText.size < maxRememberedTexts) keysByText.set(cell, this.key);
  }

  override setValue(slot: number, value: unknown, decimal = pointDecimal): void {
    if (value === null || value === undefined || Number.isNaN(value)) this.key = "";
    else if (typeof value === "number" || typeof value === "bigint" || value instanceof Decimal)
      this.key = Number(value);
    else this.setCell(slot, this.textOf(slot, value), decimal);
  }

  override addBatch(count: number, columns: readonly (BatchColumn | undefined)[]): void {
    const [keys] = columns;
    if (keys instanceof Float64Array) this.taker.takeNumbers(keys);
    else super.addBatch(count, columns);
  }

  protected keepRow(): void {
    this.taker.takeKey(this.key ?? this.row[0]!, this.text);
    this.key = undefined;
    this.text = undefined;
  }

  protected resize(): void {
    // It keeps no rows.
  }
}
