// The fast path for writing JSON Lines. Most records are a few numbers and short texts, for which the strings that
// `toRecordJson` makes would cost several times what writing their bytes does.
import { isPlainObject } from "./plain-data.js";

export type FlatRecord = Record<string, number | string | boolean | null>;

/** Longer text is written faster by `JSON.stringify`. */
const maxTextLength = 64;

/** A copy of a record, if `flatLines` can write it. Text with a character to escape, or beyond ASCII, is fine. */
export function flatCopyOf(record: unknown): FlatRecord | undefined {
  if (!isPlainObject(record)) return undefined;
  const copy = { ...record };
  for (const key in copy) {
    const value = copy[key];
    const isFlat =
      typeof value === "number"
        ? Math.abs(value) <= Number.MAX_SAFE_INTEGER
        : typeof value === "string"
          ? value.length <= maxTextLength
          : typeof value === "boolean" || value === null;
    if (!isFlat) return undefined;
  }
  return copy as FlatRecord;
}

const [LF, QUOTE, COMMA, ZERO, COLON, BACKSLASH, OPEN, CLOSE] = [0x0a, 0x22, 0x2c, 0x30, 0x3a, 0x5c, 0x7b, 0x7d];
/** The most that a character takes in JSON, as `\u001f` does. */
const maxCharacterBytes = 6;
const maxValueBytes = maxTextLength * maxCharacterBytes + 8;

let scratch = Buffer.allocUnsafe(0);

/** Each of these returns the index after what it has written. */
function writeText(bytes: Buffer, start: number, text: string): number {
  let at = start;
  bytes[at++] = QUOTE;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code < 0x20 || code > 0x7e || code === QUOTE || code === BACKSLASH)
      return start + bytes.write(JSON.stringify(text), start);
    bytes[at++] = code;
  }
  bytes[at] = QUOTE;
  return at + 1;
}

function writeScalar(bytes: Buffer, start: number, value: number | boolean | null): number {
  if (typeof value !== "number" || value !== (value & 0x7fffffff)) {
    const text = String(value);
    for (let index = 0; index < text.length; index++) bytes[start + index] = text.charCodeAt(index);
    return start + text.length;
  }
  let end = start + 1;
  for (let power = 10; power <= value; power *= 10) end++;
  let rest = value | 0;
  for (let at = end - 1; at >= start; at--) {
    const tens = (rest / 10) | 0;
    bytes[at] = ZERO + rest - 10 * tens;
    rest = tens;
  }
  return end;
}

function roomFor(used: number, more: number): Buffer {
  if (used + more > scratch.length) scratch = Buffer.concat([scratch.subarray(0, used)], 2 * (used + more));
  return scratch;
}

/** The same bytes as the lines of `toRecordJson`. A string among the records is such a line already. */
export function flatLines(records: readonly (FlatRecord | string)[]): Buffer {
  let at = 0;
  for (const record of records) {
    if (typeof record === "string") {
      at += roomFor(at, 3 * record.length).write(record, at);
      continue;
    }
    const start = at;
    for (const key in record) {
      const value = record[key]!;
      const bytes = roomFor(at, key.length * maxCharacterBytes + maxValueBytes);
      bytes[at] = at === start ? OPEN : COMMA;
      at = writeText(bytes, at + 1, key);
      bytes[at] = COLON;
      at = typeof value === "string" ? writeText(bytes, at + 1, value) : writeScalar(bytes, at + 1, value);
    }
    const bytes = roomFor(at, 3);
    if (at === start) bytes[at++] = OPEN;
    bytes[at++] = CLOSE;
    bytes[at++] = LF;
  }
  return Buffer.from(scratch.subarray(0, at));
}
