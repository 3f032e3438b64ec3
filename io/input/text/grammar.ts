// Where lines and records end in a run of bytes. Records are found by a state machine, because a quoted CSV cell may
// hold line breaks.
import { RecordError, withOffset } from "../records/record-error.js";

export const LF = 0x0a;
export const CR = 0x0d;

export const lastBreak = (bytes: Buffer): number => {
  const lineFeed = bytes.lastIndexOf(LF);
  return lineFeed + 1 + bytes.subarray(lineFeed + 1).lastIndexOf(CR);
};

/** The index of the first CR or LF from `from` on, or the length if there is none. */
export function nextBreak(bytes: Uint8Array, from: number): number {
  let at = from;
  while (at < bytes.length && bytes[at] !== LF && bytes[at] !== CR) at++;
  return at;
}

/** Where the next line starts, given the index of a CR or LF. */
export const afterBreak = (bytes: Uint8Array, at: number): number =>
  at + 1 < bytes.length && bytes[at] === CR && bytes[at + 1] === LF ? at + 2 : Math.min(at + 1, bytes.length);

/** Counts LF, CRLF and a lone CR as one each. `previous` is the byte before these. */
export function countBreaks(bytes: Uint8Array, previous = 0): number {
  let count = 0;
  for (let at = 0, before = previous; at < bytes.length; at++) {
    const byte = bytes[at]!;
    if (byte === CR || (byte === LF && before !== CR)) count++;
    before = byte;
  }
  return count;
}

/** Where the line after the first `count` starts. */
export function skipLines(bytes: Uint8Array, count: number): number {
  let at = 0;
  for (let line = 0; line < count && at < bytes.length; line++) at = afterBreak(bytes, nextBreak(bytes, at));
  return at;
}

export function splitLines(bytes: Buffer): string[] {
  const lines = bytes.toString().split(bytes.includes(CR) ? /\r\n?|\n/ : "\n");
  if (lines.at(-1) === "") lines.pop();
  return lines;
}

/** Calls `visit` with each line, and gives an error that it throws the offset of that line. */
export function forEachLine(bytes: Buffer, visit: (line: string) => void): void {
  splitLines(bytes).forEach((line, index) => {
    try {
      visit(line);
    } catch (error) {
      throw withOffset(error, skipLines(bytes, index));
    }
  });
}

/** `bytes`, or a copy with a line break added, so that a scanner need not check for their end. */
export const withFinalBreak = (bytes: Buffer): Buffer =>
  bytes.at(-1) === LF || bytes.at(-1) === CR ? bytes : Buffer.concat([bytes, Buffer.of(LF)]);

export const QUOTE = 0x22;

/** The states of the machine between two bytes. */
export const State = {
  cellStart: 0,
  plain: 1,
  quoted: 2,
  /** After a quote inside quotes: it is either doubled or the closing one. */
  quote: 3,
  /** In the padding after a closing quote. */
  closed: 4,
  /** Just after a CR or LF that ends a record. It goes on as `cellStart` does. */
  ended: 5,
  broken: 6,
} as const;

/** A transition table: `next[state * 256 + byte]` is the state after that byte. */
export interface Grammar {
  readonly next: Uint8Array;
  readonly hasQuotes: boolean;
}

export const isBlank = (byte: number): boolean => byte === 0x20 || byte === 0x09 || byte === 0x0b || byte === 0x0c;

function tabulate(step: (state: number, byte: number) => number): Uint8Array {
  return Uint8Array.from({ length: (State.broken + 1) * 256 }, (_, index) => step(index >> 8, index & 255));
}

export const lineGrammar: Grammar = {
  next: tabulate((_, byte) => (byte === LF || byte === CR ? State.ended : State.plain)),
  hasQuotes: false,
};

/** RFC 4180, plus padding around quoted cells. A quote that does not start its cell is an ordinary character. */
export function csvGrammar(separators: readonly number[]): Grammar {
  const next = tabulate((state, byte) => {
    if (state === State.broken) return state;
    if (state === State.quoted) return byte === QUOTE ? State.quote : state;
    if (byte === LF || byte === CR) return State.ended;
    if (separators.includes(byte)) return State.cellStart;
    if (state === State.plain) return state;
    if (state === State.quote && byte === QUOTE) return State.quoted;
    if (state === State.quote || state === State.closed) return isBlank(byte) ? State.closed : State.broken;
    if (byte === QUOTE) return State.quoted;
    return isBlank(byte) ? State.cellStart : State.plain;
  });
  return { next, hasQuotes: true };
}

interface Walk {
  readonly state: number;
  /** The index of the last CR or LF that ended a record, or -1. */
  readonly lastEnd: number;
}

/** Runs the machine over `bytes` from a state to their end, or to the first record end at index `stopAt` or later. */
export function walk({ next, hasQuotes }: Grammar, from: number, bytes: Buffer, stopAt = bytes.length): Walk {
  let state = from;
  let lastEnd = -1;
  let at = 0;
  if (!hasQuotes || !bytes.includes(QUOTE)) {
    if (state === State.quoted) return { state, lastEnd };
    if (state !== State.quote && state !== State.closed) at = Math.max(0, lastBreak(bytes.subarray(0, stopAt)));
  }
  for (; at < bytes.length; at++) {
    state = next[(state << 8) | bytes[at]!]!;
    if (state < State.ended) continue;
    if (state === State.broken) break;
    lastEnd = at;
    if (at >= stopAt) break;
  }
  return { state, lastEnd };
}

/** Where the record after the one at `start` begins, or -1 if its quotes are broken or never closed. */
export function nextRecord({ next }: Grammar, bytes: Buffer, start: number): number {
  let state: number = State.cellStart;
  for (let at = start; at < bytes.length && state !== State.broken; at++) {
    state = next[(state << 8) | bytes[at]!]!;
    if (state === State.ended) return afterBreak(bytes, at);
  }
  return state === State.broken || state === State.quoted ? -1 : bytes.length;
}

export const brokenQuotesError = (): RecordError =>
  new RecordError(
    'a quoted cell is not closed, or has text after its closing quote. Inside quotes, write a quote as "".',
  );
