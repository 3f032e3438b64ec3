// Parses decimal numbers straight from bytes, without making strings. Long numbers are scaled in double-double
// arithmetic, so that the result has the same bits as `Number` gives.

/** The powers of ten that a double holds exactly. */
const exactPowers = Float64Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));

/** With exponents up to this, no step below overflows or loses bits to underflow. */
const maxExponent = 200;
const splitter = 2 ** 27 + 1;
/** This bound is far above the relative error of the two-double arithmetic, which is a small multiple of 2^-106. */
const errorBound = 2 ** -96;

/** 10^exponent as the sum of two doubles, at `2 * (exponent + maxExponent)`. Filled on first use. */
const powers = new Float64Array(2 * (2 * maxExponent + 1));

function fillPower(exponent: number, index: number): void {
  const shift = exponent < 0 ? 900 : 0;
  const power = 10n ** BigInt(Math.abs(exponent));
  const scaled = exponent < 0 ? (1n << BigInt(shift)) / power : power;
  const head = Number(scaled);
  const unit = Number(1n << BigInt(shift));
  powers[index] = head / unit;
  powers[index + 1] = Number(scaled - BigInt(head)) / unit;
}

/** Exactly `a * b - product`, where `product` is their rounded product (Dekker). */
function productError(a: number, b: number, product: number): number {
  const aHigh = splitter * a - (splitter * a - a);
  const bHigh = splitter * b - (splitter * b - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow;
}

/**
 * The double nearest to `(high * 10^lowDigits + low) * 10^exponent`, for integers `high` and `low` below 2^53. It is
 * NaN where 106 bits cannot tell which that is.
 */
function scale(high: number, low: number, lowDigits: number, exponent: number): number {
  if (exponent < -maxExponent || exponent > maxExponent) return NaN;
  const index = 2 * (exponent + maxExponent);
  if (powers[index] === 0) fillPower(exponent, index);
  const power = powers[index]!;

  const shifted = high * exactPowers[lowDigits]!;
  const digits = shifted + low;
  const digitsTail = productError(high, exactPowers[lowDigits]!, shifted) + (low - (digits - shifted));
  const product = digits * power;
  const tail = productError(digits, power, product) + (digits * powers[index + 1]! + digitsTail * power);
  const margin = product * errorBound;
  const above = product + (tail + margin);
  return above === product + (tail - margin) ? above : NaN;
}

export const POINT = 0x2e;
export const COMMA = 0x2c;
/** With this as the decimal mark, only whole numbers are read. */
export const NO_MARK = -1;

const ZERO = 0x30;
const PLUS = 0x2b;
const MINUS = 0x2d;
const LOWER_E = 0x65;
/** Below this, one more digit still gives an exact integer. */
const roomForDigit = 9e14;
const maxLowDigits = 15;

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
  // The sign is read without a branch, which would be mispredicted on data of mixed signs.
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
  if (at - first === (markAt < 0 ? 0 : 1) || lowDigits > maxLowDigits) return -1;
  let exponent = markAt < 0 ? 0 : markAt + 1 - at;

  if ((byte | 0x20) === LOWER_E) {
    at++;
    const sign = bytes[at]!;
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
