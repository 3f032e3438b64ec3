// The fast path from the bytes of an edge list to arrays of edges. Its loops run once for each byte of the input.
import { parseRecords } from "../formats/csv/sample.js";
import { Scanner } from "../formats/csv/scanner.js";
import { missingWordsOf, type CheckedOptions } from "../records/options.js";
import { withOffset } from "../records/record-error.js";
import { brokenQuotesError, CR, isBlank, LF, nextBreak, nextRecord, QUOTE, withFinalBreak } from "../text/grammar.js";
import { NO_MARK, POINT, scanNumber } from "../text/scan-number.js";
import { saysUndirected, type EdgeBuilder, type End } from "./builder.js";
import { markedLineError, type EdgeDialect } from "./dialect.js";

/** Kinds of byte. The first three continue a cell. */
const PLAIN = 0;
/** Allowed inside a cell. At either end it may be padding. */
const INNER = 1;
/** A point or a plus sign, which may show that an id is a whole number written as a double. */
const DOUBLE_MARK = 2;
const SEPARATOR = 4;
const BREAK = 5;
const SPECIAL = 6;

const isCommentMark = (byte: number): boolean => byte === 0x23 || byte === 0x25;
const scratch = new Float64Array(1);

/** Reads plain lines straight from their bytes, and leaves every other line to the CSV scanner. */
export class EdgeScanner {
  private readonly kinds: Uint8Array;
  /** Holds 1 for each byte with which a word for a missing value can start. */
  private readonly startsMissing = new Uint8Array(256);
  private readonly longestMissing: number;
  /** The cell for each of the builder's slots, or -1. */
  private readonly cells: readonly number[];
  private readonly starts: Int32Array;
  private readonly ends: Int32Array;
  /** By cell, the kinds of its bytes joined by `|`. */
  private readonly kindsSeen: Uint8Array;
  private readonly mark: number;
  private readonly csvScanner: Scanner;

  constructor(
    private readonly dialect: EdgeDialect,
    private readonly builder: EdgeBuilder,
    options: CheckedOptions,
  ) {
    this.kinds = Uint8Array.from({ length: 256 }, (_, byte) => {
      if (byte === LF || byte === CR) return BREAK;
      if (dialect.syntax.separators.includes(byte)) return SEPARATOR;
      // A comma may be a decimal one, which the CSV scanner converts.
      if (byte === QUOTE || byte === 0x2c || byte < 0x20) return SPECIAL;
      if (byte === POINT || byte === 0x2b) return DOUBLE_MARK;
      return byte === 0x20 || byte > 0x7f ? INNER : PLAIN;
    });
    const words = [...missingWordsOf(options)].filter((word) => word !== "");
    for (const word of words)
      for (const spelling of [word, word.toUpperCase()]) this.startsMissing[Buffer.from(spelling)[0]!] = 1;
    this.longestMissing = Math.max(0, ...words.map((word) => Buffer.byteLength(word)));
    const { sources, constants } = builder.plan;
    this.cells = sources.map((source) => (source === undefined ? -1 : dialect.names.indexOf(source)));
    const hasPlainLines = constants.length === 0 && dialect.names.every((name) => name !== undefined);
    this.starts = new Int32Array(hasPlainLines ? dialect.names.length : 0);
    this.ends = new Int32Array(this.starts.length);
    this.kindsSeen = new Uint8Array(this.starts.length);
    this.mark = dialect.decimal.preferred === "point" ? POINT : NO_MARK;
    this.csvScanner = new Scanner(dialect, builder);
  }

  scan(records: Buffer): void {
    const bytes = withFinalBreak(records);
    const { repeats } = this.dialect;
    let start = 0;
    try {
      while (start < bytes.length) {
        let next = start + 1;
        if (this.kinds[bytes[start]!] !== BREAK)
          next = repeats?.mayStartAt(bytes, start) ? -1 : this.plainLine(bytes, start);
        if (next < 0) next = this.afterComment(bytes, start);
        start = next < 0 ? this.otherRecord(bytes, start) : next;
      }
    } catch (error) {
      throw withOffset(error, start);
    }
  }

  /** Returns the index after the line's first line-break byte, or -1 without having added anything. */
  private plainLine(bytes: Buffer, start: number): number {
    const { kinds, starts, ends, kindsSeen, builder, cells } = this;
    const { dropsEmptyCells } = this.dialect.syntax;
    let at = start;
    if (dropsEmptyCells) while (kinds[bytes[at]!] === SEPARATOR) at++;
    if (starts.length === 0 || isCommentMark(bytes[at]!) || kinds[bytes[at]!] === INNER) return -1;
    for (let cell = 0; cell < starts.length; cell++) {
      if (cell > 0 && kinds[bytes[at++]!] !== SEPARATOR) return -1;
      if (dropsEmptyCells) while (kinds[bytes[at]!] === SEPARATOR) at++;
      starts[cell] = at;
      let seen = PLAIN;
      for (let kind = kinds[bytes[at]!]!; kind < SEPARATOR; kind = kinds[bytes[++at]!]!) seen |= kind;
      ends[cell] = at;
      kindsSeen[cell] = seen;
      if (at === starts[cell]) return -1;
    }
    if (dropsEmptyCells) while (kinds[bytes[at]!] === SEPARATOR) at++;
    const from = cells[builder.numberCount]!;
    const to = cells[builder.numberCount + 1]!;
    const type = cells[builder.numberCount + 2]!;
    if (kinds[bytes[at]!] !== BREAK || !this.isPlainId(bytes, from) || !this.isPlainId(bytes, to)) return -1;
    if (builder.numberCount > 0 && scanNumber(bytes, starts[cells[0]!]!, this.mark, builder.row, 0) !== ends[cells[0]!])
      return -1;
    const isUndirected = type >= 0 && saysUndirected(bytes.toString("latin1", starts[type], ends[type]).trim());
    builder.addEdge(this.idIn(0, bytes, from), this.idIn(1, bytes, to), isUndirected);
    return at + 1;
  }

  private isPlainId(bytes: Buffer, cell: number): boolean {
    const start = this.starts[cell]!;
    const end = this.ends[cell]!;
    if (this.kinds[bytes[start]!] === INNER || this.kinds[bytes[end - 1]!] === INNER) return false;
    return this.startsMissing[bytes[start]!] === 0 || end - start > this.longestMissing;
  }

  private idIn(end: End, bytes: Buffer, cell: number): number {
    const start = this.starts[cell]!;
    const stop = this.ends[cell]!;
    const mayBeDouble =
      (this.kindsSeen[cell]! & DOUBLE_MARK) !== 0 && scanNumber(bytes, start, POINT, scratch, 0) === stop;
    return mayBeDouble
      ? this.builder.idOfText(end, bytes.toString("latin1", start, stop))
      : this.builder.idOfBytes(end, bytes, start, stop);
  }

  /** Where the next line starts if the one at `start` is a comment, or else -1. */
  private afterComment(bytes: Buffer, start: number): number {
    const { markedLines, syntax, minCells, maxCells } = this.dialect;
    let at = start;
    while (isBlank(bytes[at]!)) at++;
    if (markedLines === "edge" || !isCommentMark(bytes[at]!)) return -1;
    while (isCommentMark(bytes[at]!)) at++;
    const end = nextBreak(bytes, at);
    if (markedLines === "comment" || bytes[at]! <= 0x20) return end + 1;
    const cells = parseRecords(bytes.subarray(start, end), syntax)?.[0] ?? [];
    if (cells.length < minCells || cells.length > maxCells) return end + 1;
    if (markedLines === "among-numbers" && !/^[#%]\p{L}\S* \d+$/u.test(cells.slice(0, 2).join(" "))) return end + 1;
    if (markedLines !== "edge-if-fitting") throw markedLineError(bytes.toString("utf8", start, end));
    return -1;
  }

  private otherRecord(bytes: Buffer, start: number): number {
    const { syntax, quotesText } = this.dialect;
    const within = syntax.dropsEmptyCells ? bytes.subarray(0, nextBreak(bytes, start) + 1) : bytes;
    const end = nextRecord(syntax.grammar, within, start);
    if (end < 0) throw brokenQuotesError();
    const record = bytes.subarray(start, end);
    this.builder.isNaBare = quotesText && record.includes("NA") && !record.includes('"NA"');
    this.csvScanner.scan(record);
    return end;
  }
}
