// The fast path from the bytes of an edge list to arrays of edges. Its loops run once for each byte of the input.
import { resized } from "../../../base/resized.js";
import { quote } from "../../../base/wording.js";
import { Scanner } from "../formats/csv/scanner.js";
import type { CheckedOptions } from "../records/options.js";
import type { EdgeTable } from "../records/partition.js";
import { RecordError, withOffset } from "../records/record-error.js";
import { RowSink } from "../records/row-sink.js";
import { brokenQuotesError, CR, isBlank, LF, nextBreak, nextRecord, QUOTE, withFinalBreak } from "../text/grammar.js";
import { NO_MARK, POINT, scanNumber } from "../text/scan-number.js";
import type { EdgeDialect } from "./dialect.js";
import { IdDictionary } from "./id-dictionary.js";

/** Gathers edges. Its slots are the weight, if there is one, then the source and the target. */
export class EdgeBuilder extends RowSink {
  readonly ids = new IdDictionary();
  private from = new Uint32Array(0);
  private to = new Uint32Array(0);
  private weights: Float64Array | undefined;

  constructor(
    names: readonly string[],
    private readonly allowNegative: boolean,
    options: CheckedOptions,
  ) {
    super(names, names.length - 2, options);
    if (this.numberCount > 0) this.weights = new Float64Array(0);
  }

  /** Adds an edge between two numbers from `ids`. Its weight is in `row`. */
  addEdge(from: number, to: number): void {
    const { rows } = this;
    if (rows === this.from.length) this.resize(Math.ceil(1.5 * rows) + 64);
    if (this.weights !== undefined) {
      const weight = this.row[0]!;
      if (!this.allowNegative && !(weight >= 0)) {
        throw new RecordError(`the weight is ${weight}, and this job needs weights of 0 or more.`, this.names[0]);
      }
      this.weights[rows] = weight;
    }
    this.from[rows] = from;
    this.to[rows] = to;
    this.rows++;
  }

  finish(): Omit<EdgeTable, "warnings"> {
    const { from, to, weights, rows } = this;
    return {
      ids: this.ids.list(),
      from: from.subarray(0, rows),
      to: to.subarray(0, rows),
      weights: weights?.subarray(0, rows),
    };
  }

  protected keepRow(): void {
    this.addEdge(this.idIn(0), this.idIn(1));
  }

  private idIn(end: number): number {
    const text = this.rowTexts[end]!;
    if (!/[\t\r\n]/.test(text)) return this.ids.add(Buffer.from(text), 0, Buffer.byteLength(text));
    throw new RecordError(
      `${quote(text)} has a tab or a line break, which an id may not.`,
      this.names[this.numberCount + end],
    );
  }

  protected resize(capacity: number): void {
    this.capacity = capacity;
    this.from = resized(this.from, this.rows, capacity);
    this.to = resized(this.to, this.rows, capacity);
    this.weights &&= resized(this.weights, this.rows, capacity);
  }
}

/** Kinds of byte. The first two continue a cell. */
const PLAIN = 0;
/** Allowed inside a cell. At either end it may be padding. */
const INNER = 1;
const SEPARATOR = 2;
const BREAK = 3;
const SPECIAL = 4;

const isCommentMark = (byte: number): boolean => byte === 0x23 || byte === 0x25;

/** Where the next line starts if the one at `start` is a comment, or else -1. */
function afterComment(bytes: Buffer, start: number, hasMarkedIds: boolean): number {
  let at = start;
  while (isBlank(bytes[at]!)) at++;
  if (!isCommentMark(bytes[at]!)) return -1;
  while (isCommentMark(bytes[at]!)) at++;
  return hasMarkedIds && bytes[at]! > 0x20 ? -1 : nextBreak(bytes, at) + 1;
}

/** Reads plain lines straight from their bytes, and leaves every other line to the CSV scanner. */
export class EdgeScanner {
  private readonly kinds: Uint8Array;
  /** Holds 1 for each byte with which a word for a missing value can start. */
  private readonly startsMissing = new Uint8Array(256);
  private readonly longestMissing: number;
  private readonly starts: Int32Array;
  private readonly ends: Int32Array;
  private readonly mark: number;
  private readonly csvScanner: Scanner;

  /** `cells` gives the cell for each of the builder's slots. */
  constructor(
    private readonly dialect: EdgeDialect,
    private readonly builder: EdgeBuilder,
    private readonly cells: readonly number[],
  ) {
    this.kinds = Uint8Array.from({ length: 256 }, (_, byte) => {
      if (byte === LF || byte === CR) return BREAK;
      if (dialect.syntax.separators.includes(byte)) return SEPARATOR;
      // A comma may be a decimal one, which the CSV scanner converts.
      if (byte === QUOTE || byte === 0x2c || byte < 0x20) return SPECIAL;
      return byte === 0x20 || byte > 0x7f ? INNER : PLAIN;
    });
    const words = [...builder.missingWords].filter((word) => word !== "");
    for (const word of words)
      for (const spelling of [word, word.toUpperCase()]) this.startsMissing[Buffer.from(spelling)[0]!] = 1;
    this.longestMissing = Math.max(0, ...words.map((word) => Buffer.byteLength(word)));
    const isAllNamed = dialect.names.every((name) => name !== undefined);
    this.starts = new Int32Array(isAllNamed ? dialect.names.length : 0);
    this.ends = new Int32Array(this.starts.length);
    this.mark = dialect.decimal.preferred === "point" ? POINT : NO_MARK;
    this.csvScanner = new Scanner(dialect, builder, cells);
  }

  scan(records: Buffer): void {
    const bytes = withFinalBreak(records);
    let start = 0;
    try {
      while (start < bytes.length) {
        let next = this.kinds[bytes[start]!] === BREAK ? start + 1 : this.plainLine(bytes, start);
        if (next < 0) next = afterComment(bytes, start, this.dialect.hasMarkedIds);
        start = next < 0 ? this.otherRecord(bytes, start) : next;
      }
    } catch (error) {
      throw withOffset(error, start);
    }
  }

  /** Returns the index after the line's first line-break byte, or -1 without having added anything. */
  private plainLine(bytes: Buffer, start: number): number {
    const { kinds, starts, ends, builder, cells } = this;
    const { dropsEmptyCells } = this.dialect.syntax;
    let at = start;
    if (dropsEmptyCells) while (kinds[bytes[at]!] === SEPARATOR) at++;
    if (starts.length === 0 || isCommentMark(bytes[at]!)) return -1;
    for (let cell = 0; cell < starts.length; cell++) {
      if (cell > 0 && kinds[bytes[at++]!] !== SEPARATOR) return -1;
      if (dropsEmptyCells) while (kinds[bytes[at]!] === SEPARATOR) at++;
      starts[cell] = at;
      while (kinds[bytes[at]!]! <= INNER) at++;
      ends[cell] = at;
      if (at === starts[cell]) return -1;
    }
    if (dropsEmptyCells) while (kinds[bytes[at]!] === SEPARATOR) at++;
    const from = cells[builder.numberCount]!;
    const to = cells[builder.numberCount + 1]!;
    if (kinds[bytes[at]!] !== BREAK || !this.isPlainId(bytes, from) || !this.isPlainId(bytes, to)) return -1;
    if (builder.numberCount > 0 && scanNumber(bytes, starts[cells[0]!]!, this.mark, builder.row, 0) !== ends[cells[0]!])
      return -1;
    const { ids } = builder;
    builder.addEdge(ids.add(bytes, starts[from]!, ends[from]!), ids.add(bytes, starts[to]!, ends[to]!));
    return at + 1;
  }

  private isPlainId(bytes: Buffer, cell: number): boolean {
    const start = this.starts[cell]!;
    const end = this.ends[cell]!;
    if (this.kinds[bytes[start]!] !== PLAIN || this.kinds[bytes[end - 1]!] !== PLAIN) return false;
    return this.startsMissing[bytes[start]!] === 0 || end - start > this.longestMissing;
  }

  private otherRecord(bytes: Buffer, start: number): number {
    const { grammar, dropsEmptyCells } = this.dialect.syntax;
    const end = nextRecord(grammar, dropsEmptyCells ? bytes.subarray(0, nextBreak(bytes, start) + 1) : bytes, start);
    if (end < 0) throw brokenQuotesError();
    this.csvScanner.scan(bytes.subarray(start, end));
    return end;
  }
}
