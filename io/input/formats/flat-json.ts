// The fast path for JSON Lines. Most lines of a table have the keys of the line before, and short plain values. For
// such a line, the call of `JSON.parse` would cost several times what reading it does.
import type { Row } from "../records/partition.js";
import { CR, LF, QUOTE } from "../text/grammar.js";

const [SPACE, COMMA, MINUS, POINT, ZERO, COLON, BACKSLASH, OPEN, CLOSE] = [
  0x20, 0x2c, 0x2d, 0x2e, 0x30, 0x3a, 0x5c, 0x7b, 0x7d,
];

/** With so many digits, a number's digits and its power of ten are both exact doubles, and so their quotient is right. */
const maxDigits = 15;
const powersOfTen = Array.from({ length: maxDigits + 1 }, (_, power) => Number(`1e${power}`));
/** Longer text is read faster by `JSON.parse`. */
const maxTextBytes = 12;

const words = [true, false, null].map((value) => ({ value, bytes: Buffer.from(String(value)) }));

function startsWith(bytes: Buffer, at: number, wanted: Buffer): boolean {
  for (let index = 0; index < wanted.length; index++) if (bytes[at + index] !== wanted[index]) return false;
  return true;
}

/** Reads lines that are like one record. It gives what `parseExactJson` would, or else nothing. */
export class FlatJsonReader {
  /** After a read that has given a row: the index of the line's break. */
  end = 0;
  private value: unknown;
  private readonly keys: string[];
  private readonly quotedKeys: Buffer[];
  private readonly blank: Row;

  constructor(like: Row) {
    this.keys = Object.keys(like);
    this.quotedKeys = this.keys.map((key) => Buffer.from(JSON.stringify(key)));
    this.blank = Object.fromEntries(this.keys.map((key) => [key, null]));
  }

  /** `text` is `bytes` as Latin-1, and they end in a line break. */
  read(bytes: Buffer, text: string, start: number): Row | undefined {
    const { keys, quotedKeys } = this;
    const row = { ...this.blank };
    let at = start;
    for (let column = 0; column < keys.length; column++) {
      if (bytes[at] !== (column === 0 ? OPEN : COMMA)) return undefined;
      at += bytes[at + 1] === SPACE ? 2 : 1;
      if (!startsWith(bytes, at, quotedKeys[column]!)) return undefined;
      at += quotedKeys[column]!.length;
      if (bytes[at] !== COLON) return undefined;
      at += bytes[at + 1] === SPACE ? 2 : 1;
      at = bytes[at] === QUOTE ? this.readText(bytes, text, at) : this.readNumber(bytes, at);
      if (at < 0) return undefined;
      row[keys[column]!] = this.value;
    }
    this.end = at + 1;
    return at > start && bytes[at] === CLOSE && (bytes[at + 1] === LF || bytes[at + 1] === CR) ? row : undefined;
  }

  /** Each of these sets `value` and returns the index after it, or else returns -1. */
  private readText(bytes: Buffer, text: string, start: number): number {
    for (let at = start + 1; at <= start + 1 + maxTextBytes; at++) {
      const byte = bytes[at]!;
      if (byte < SPACE || byte > 0x7e || byte === BACKSLASH) break;
      if (byte !== QUOTE) continue;
      this.value = text.slice(start + 1, at);
      return at + 1;
    }
    return -1;
  }

  private readNumber(bytes: Buffer, start: number): number {
    const first = bytes[start] === MINUS ? start + 1 : start;
    let digits = 0;
    let point = -1;
    let at = first;
    for (; ; at++) {
      const digit = bytes[at]! - ZERO;
      if (digit >= 0 && digit <= 9) digits = 10 * digits + digit;
      else if (bytes[at] === POINT && point < 0) point = at;
      else break;
    }
    if (at === start) return this.readWord(bytes, start);
    const wholeLength = (point < 0 ? at : point) - first;
    const scale = point < 0 ? 0 : at - point - 1;
    const isJson = (wholeLength === 1 || (wholeLength > 1 && bytes[first] !== ZERO)) && (point < 0 || scale > 0);
    // A job marks a `Decimal` by a zero at the end of its fraction.
    const mayBeDecimal = scale > 1 && bytes[at - 1] === ZERO;
    if (!isJson || mayBeDecimal || wholeLength + scale > maxDigits) return -1;
    const size = scale === 0 ? digits : digits / powersOfTen[scale]!;
    this.value = first > start ? -size : size;
    return at;
  }

  private readWord(bytes: Buffer, start: number): number {
    const word = words.find((each) => startsWith(bytes, start, each.bytes));
    this.value = word?.value;
    return word ? start + word.bytes.length : -1;
  }
}
