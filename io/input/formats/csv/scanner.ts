// The fast path from CSV bytes to typed columns. Its loops run once for each byte of the input.
import { withOffset } from "../../records/record-error.js";
import type { RowSink } from "../../records/row-sink.js";
import { CR, isBlank, LF, nextRecord, QUOTE, withFinalBreak } from "../../text/grammar.js";
import { lookaheadBytes } from "../../text/read-slice.js";
import { COMMA, NO_MARK, POINT, scanNumber } from "../../text/scan-number.js";
import { checkShape, cellConverter, isRowIfBlank, type Dialect } from "./dialect.js";
import { parseRecords } from "./sample.js";

/** Kinds of byte. The last two end a cell. */
const OTHER = 0;
const PADDING = 1;
const SEPARATOR = 2;
const BREAK = 3;

/** A cell's plan is the slot of a numeric column that is read straight from the bytes, or else one of these. */
const UNUSED = -1;
const AS_TEXT = -2;
const UNNAMED = -3;

/** Reads records whose quotes are known to be sound into a table, and makes no string of a plain number. */
export class Scanner {
  private readonly kinds: Uint8Array;
  private readonly plans: Int32Array;
  private readonly slotsByCell: number[][];
  private readonly bareMark: number;
  private readonly quotedMark: number;
  private readonly convertCell: (cell: string) => string;
  /** The cells of the current record that are kept as text until the record is known to have the right shape. */
  private readonly pendingCells: number[] = [];
  private readonly pendingTexts: string[] = [];
  /** In a file of one column, a blank line that starts before this index of the block is a row. */
  private blankRowsEnd = 0;

  constructor(
    private readonly dialect: Dialect,
    private readonly table: RowSink,
  ) {
    const { syntax, decimal, names } = dialect;
    this.kinds = Uint8Array.from({ length: 256 }, (_, byte) => {
      if (byte === LF || byte === CR) return BREAK;
      if (syntax.separators.includes(byte)) return SEPARATOR;
      return isBlank(byte) ? PADDING : OTHER;
    });
    this.slotsByCell = names.map(() => []);
    const cellByName = new Map(names.map((name, cell) => [name, cell]));
    table.plan.sources.forEach((source, slot) => {
      if (source !== undefined) this.slotsByCell[cellByName.get(source)!]!.push(slot);
    });
    this.plans = Int32Array.from(this.slotsByCell, (slots, cell) => {
      if (slots.length === 0) return names[cell] === undefined ? UNNAMED : UNUSED;
      return slots.length === 1 && table.takesNumbers[slots[0]!] ? slots[0]! : AS_TEXT;
    });
    this.quotedMark = decimal.preferred === undefined ? NO_MARK : { point: POINT, comma: COMMA }[decimal.preferred];
    this.bareMark = syntax.separators.includes(this.quotedMark) ? NO_MARK : this.quotedMark;
    this.convertCell = cellConverter(dialect);
  }

  /** `following` is what comes after the records in their file. It matters only to a table that takes blank rows. */
  scan(records: Buffer, following: Buffer = Buffer.alloc(0)): void {
    const bytes = withFinalBreak(records);
    const hasOneColumn = this.dialect.names.length === 1;
    this.blankRowsEnd = this.table.takesBlankRows && hasOneColumn ? this.startOfBlankTail(records, following) : 0;
    let start = 0;
    try {
      while (start < bytes.length) {
        const endsLastLine = bytes[start] === LF && bytes[start - 1] === CR;
        if (this.kinds[bytes[start]!] === BREAK && (endsLastLine || start >= this.blankRowsEnd)) start++;
        else start = this.afterRepeatedHeader(bytes, start) ?? this.record(bytes, start);
      }
    } catch (error) {
      throw withOffset(error, start);
    }
  }

  /** Where the blank lines at the end of the file start, which editors leave and are no rows. */
  private startOfBlankTail(records: Buffer, following: Buffer): number {
    const isText = (byte: number): boolean => this.kinds[byte] === OTHER;
    if (following.some(isText)) return Infinity;
    // Every block sees this far ahead, so the answer does not depend on where blocks end.
    return Math.max(records.findLastIndex(isText), records.length + following.length - lookaheadBytes + 1);
  }

  private afterRepeatedHeader(bytes: Buffer, start: number): number | undefined {
    const { repeats, syntax } = this.dialect;
    if (!repeats?.mayStartAt(bytes, start)) return undefined;
    const end = nextRecord(syntax.grammar, bytes, start);
    return repeats.matches(parseRecords(bytes.subarray(start, end), syntax)?.[0] ?? []) ? end : undefined;
  }

  /** Reads one record, and returns the index after its first line-break byte. */
  private record(bytes: Buffer, start: number): number {
    const { kinds, plans, bareMark } = this;
    const { row } = this.table;
    const { dropsEmptyCells } = this.dialect.syntax;
    let hasValue = start < this.blankRowsEnd || isRowIfBlank(this.dialect, bytes, start);
    let cell = 0;
    let at = start;
    for (; ; at++) {
      const plan = cell < plans.length ? plans[cell]! : UNNAMED;
      let end = plan >= 0 ? scanNumber(bytes, at, bareMark, row, plan) : -1;
      if (end < 0 || kinds[bytes[end]!]! < SEPARATOR) end = plan >= 0 ? this.wrappedNumber(bytes, at, plan) : -1;
      if (end >= 0) {
        hasValue = true;
        cell++;
      } else {
        end = this.cellEnd(bytes, at);
        if (plan === UNUSED && hasValue && !dropsEmptyCells) cell++;
        else {
          const text = this.cellText(bytes, at, end);
          hasValue ||= text !== "";
          if (text !== "" || !dropsEmptyCells) this.addPending(cell++, text);
        }
      }
      at = end;
      if (kinds[bytes[at]!] === BREAK) break;
    }
    if (hasValue || (this.table.takesBlankRows && cell > 1 && cell >= this.dialect.minCells)) {
      this.endRecord(cell);
      this.table.copier?.bytes(bytes, start, at + 1);
    }
    if (this.pendingCells.length > 0) {
      this.pendingCells.length = 0;
      this.pendingTexts.length = 0;
    }
    return at + 1;
  }

  /** Reads a number with padding or quotes around it, and returns where its cell ends, or -1. */
  private wrappedNumber(bytes: Buffer, start: number, slot: number): number {
    const first = this.skipPadding(bytes, start);
    const isQuoted = bytes[first] === QUOTE;
    const mark = isQuoted ? this.quotedMark : this.bareMark;
    const after = scanNumber(bytes, isQuoted ? first + 1 : first, mark, this.table.row, slot);
    if (after < 0 || (isQuoted && bytes[after] !== QUOTE)) return -1;
    const end = this.skipPadding(bytes, isQuoted ? after + 1 : after);
    return this.kinds[bytes[end]!]! >= SEPARATOR ? end : -1;
  }

  private skipPadding(bytes: Buffer, start: number): number {
    let at = start;
    while (this.kinds[bytes[at]!] === PADDING) at++;
    return at;
  }

  private cellEnd(bytes: Buffer, start: number): number {
    const { kinds } = this;
    let at = this.skipPadding(bytes, start);
    // A doubled quote closes one run and opens the next.
    while (bytes[at] === QUOTE) {
      for (at++; at < bytes.length && bytes[at] !== QUOTE;) at++;
      at++;
    }
    while (kinds[bytes[at]!]! < SEPARATOR) at++;
    return at;
  }

  private cellText(bytes: Buffer, start: number, end: number): string {
    const first = this.skipPadding(bytes, start);
    if (first === end) return "";
    const text = bytes.toString("utf8", first, end).trim();
    return bytes[first] === QUOTE ? text.slice(1, -1).replaceAll('""', '"') : text;
  }

  private addPending(cell: number, text: string): void {
    this.pendingCells.push(cell);
    this.pendingTexts.push(text);
  }

  private endRecord(count: number): void {
    const { dialect, table, pendingCells, pendingTexts } = this;
    let stray: string | undefined;
    for (let index = 0; index < pendingCells.length; index++) {
      if (dialect.names[pendingCells[index]!] === undefined && pendingTexts[index] !== "")
        stray ??= pendingTexts[index];
    }
    checkShape(dialect, count, stray);
    for (let index = 0; index < pendingCells.length; index++) {
      const text = pendingTexts[index]!;
      for (const slot of this.slotsByCell[pendingCells[index]!] ?? []) {
        table.setCell(slot, slot < table.numberCount ? text : this.convertCell(text), dialect.decimal);
      }
    }
    table.endRow();
  }
}
