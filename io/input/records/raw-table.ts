// A table that keeps its missing values, for the built-in models, which deal with those themselves.
import type { DecimalStyle } from "./decimal-mark.js";
import type { CheckedOptions } from "./options.js";
import type { Table } from "./partition.js";
import { RecordError } from "./record-error.js";
import { stringBytes, TableBuilder, type Batching, type Cut } from "./table-builder.js";

export interface RawRequest {
  readonly numbers: readonly string[];
  readonly texts: readonly string[];
  /** Columns whose values are wanted as `rows()` gives them. */
  readonly copies?: readonly string[];
  /** With `false`, a missing value is an error. Otherwise it is NaN or the empty text, whatever `--missing` says. */
  readonly keepsMissing: boolean;
  /** With `true`, a CSV record of empty cells is a row, and so is a blank line in a file of one column. */
  readonly keepsBlankRows?: boolean;
  /** They replace the job's own. */
  readonly options?: Partial<Pick<CheckedOptions, "missingValues" | "usualDateOrder">>;
  /** A sentence to add to the error for text in one of `numbers` that cannot be read. */
  readonly remedyFor?: (column: string) => string | undefined;
}

export interface RawTable extends Table {
  readonly copies: readonly (readonly unknown[])[];
}

/** About the memory that a value takes. */
function valueBytes(value: unknown): number {
  if (typeof value === "string") return stringBytes(value);
  if (typeof value !== "object" || value === null) return 16;
  if (ArrayBuffer.isView(value)) return 64 + value.byteLength;
  const members: unknown[] = value instanceof Map ? [...value] : Object.values(value);
  return members.reduce<number>((sum, member) => sum + valueBytes(member), 64);
}

/** Its slots are the request's numbers, texts and copies. */
export class RawTableBuilder extends TableBuilder {
  private readonly firstCopy: number;
  private readonly copies: unknown[][];

  constructor(
    names: readonly string[],
    private readonly request: RawRequest,
    options: CheckedOptions,
    batching: Batching<RawTable>,
  ) {
    super(names, request.numbers.length, { ...options, missing: "error" }, batching as Batching<Table>);
    this.firstCopy = request.numbers.length + request.texts.length;
    this.copies = names.slice(this.firstCopy).map(() => []);
    this.takesNaN = request.keepsMissing;
    this.takesBlankRows = request.keepsBlankRows ?? false;
  }

  override setCell(slot: number, text: string, decimal: DecimalStyle): void {
    if (slot >= this.firstCopy) return this.setValue(slot, text);
    try {
      super.setCell(slot, text, decimal);
    } catch (error) {
      const isUnreadable = error instanceof RecordError && !this.isMissing(slot, text.trim().toLowerCase());
      const remedy = isUnreadable && this.request.remedyFor?.(this.names[slot]!);
      throw remedy ? new RecordError(`${error.message} ${remedy}`, error.column) : error;
    }
  }

  override setValue(slot: number, value: unknown, decimal?: DecimalStyle): void {
    if (slot < this.firstCopy) return super.setValue(slot, value, decimal);
    this.copies[slot - this.firstCopy]![this.rows] = value ?? null;
  }

  protected override setMissing(slot: number, word: string): void {
    if (!this.request.keepsMissing) super.setMissing(slot, word);
    else if (slot < this.numberCount) this.row[slot] = NaN;
    else this.rowTexts[slot - this.numberCount] = "";
  }

  override finish(): RawTable {
    return super.finish() as RawTable;
  }

  protected override copiedBytes(): number {
    let bytes = 0;
    for (const { [this.rows]: value } of this.copies) bytes += valueBytes(value);
    return bytes;
  }

  protected override tableOf(start: number, cut: Cut): RawTable {
    const table = super.tableOf(start, cut);
    const copies = this.copies.map((values) => values.slice(start, cut.end));
    return { ...table, texts: table.texts.slice(0, this.request.texts.length), copies };
  }

  protected override dropBefore(first: number): void {
    super.dropBefore(first);
    for (const values of this.copies) values.splice(0, first);
  }
}
