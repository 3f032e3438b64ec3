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

/** `bytes`, or a copy with a line break added, so that a scanner need not check for their end. */
export const withFinalBreak = (bytes: Buffer): Buffer =>
  bytes.at(-1) === LF || bytes.at(-1) === CR ? bytes : Buffer.concat([bytes, Buffer.of(LF)]);
