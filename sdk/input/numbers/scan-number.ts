import { exactPowers, scale } from "./scale.js";

export const POINT = 0x2e;
export const COMMA = 0x2c;
/** As a decimal mark: only whole numbers are read. */
export const NO_MARK = -1;

const ZERO = 0x30;
const PLUS = 0x2b;
const MINUS = 0x2d;
const LOWER_E = 0x65;
/** Below this, one more digit still gives an exact integer. */
const roomForDigit = 9e14;
const mostLowDigits = 15;

/**
 * Reads the decimal number at `start` into `target[index]`, with exactly the bits that `Number` gives, and returns
 * where it ends. It returns -1 if there is none, and for the rare number that it leaves to `Number`. The bytes must
 * end with a line break.
 */
export function scanNumber(
  bytes: Uint8Array,
  start: number,
  mark: number,
  target: Float64Array,
  index: number,
): number {
  let at = start;
  let byte = bytes[at]!;
  // Without branches, because signs in data are as good as random.
  const negative = +(byte === MINUS);
  at += negative | +(byte === PLUS);

  const first = at;
  let markAt = -1;
  let high = 0;
  let low = 0;
  let lowDigits = 0;
  for (; ; at++) {
    byte = bytes[at]!;
    const digit = byte - ZERO;
    if (digit >>> 0 <= 9) {
      if (high < roomForDigit) high = high * 10 + digit;
      else {
        low = low * 10 + digit;
        lowDigits++;
      }
    } else if (byte === mark && markAt < 0) markAt = at;
    else break;
  }
  if (at - first === (markAt < 0 ? 0 : 1) || lowDigits > mostLowDigits) return -1;
  let exponent = markAt < 0 ? 0 : markAt + 1 - at;

  if ((byte | 0x20) === LOWER_E) {
    const sign = bytes[++at]!;
    if (sign === MINUS || sign === PLUS) at++;
    const exponentStart = at;
    let written = 0;
    for (; (bytes[at]! - ZERO) >>> 0 <= 9; at++) written = (written * 10 + bytes[at]! - ZERO) | 0;
    if (at === exponentStart || at - exponentStart > 4) return -1;
    exponent += sign === MINUS ? 0 - written : written;
  }

  let value: number;
  if (lowDigits === 0 && exponent >= -22 && exponent <= 22) {
    value = exponent < 0 ? high / exactPowers[-exponent]! : high * exactPowers[exponent]!;
  } else {
    value = scale(high, low, lowDigits, exponent);
    if (Number.isNaN(value)) return -1;
  }
  target[index] = value * (1 - 2 * negative);
  return at;
}
