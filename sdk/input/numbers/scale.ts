/** The powers of ten that a double holds exactly. */
export const exactPowers = Float64Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));

/** Within this, no step below overflows or loses bits to underflow. */
const widestExponent = 200;
const splitter = 2 ** 27 + 1;
/** Far above the relative error of the two-double arithmetic, which is a small multiple of 2^-106. */
const errorBound = 2 ** -96;

/** 10^exponent as the sum of two doubles, at `2 * (exponent + widestExponent)`. Filled on first use. */
const powers = new Float64Array(2 * (2 * widestExponent + 1));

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
export function scale(high: number, low: number, lowDigits: number, exponent: number): number {
  if (exponent < -widestExponent || exponent > widestExponent) return NaN;
  const index = 2 * (exponent + widestExponent);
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
