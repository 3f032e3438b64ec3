// Numbers that a double cannot hold. Each is kept as the plainest value that is exact: a number, a bigint or a Decimal.

/** A fraction of more digits than a `number` holds. Arithmetic sees the nearest number, and its text is exact. */
export class Decimal extends Number {
  readonly #text: string;

  /** `text` is digits with a point, and may have a minus sign. */
  constructor(text: string) {
    super(text);
    this.#text = text;
  }

  override toString(): string {
    return this.#text;
  }

  toJSON(): string {
    return this.#text;
  }
}

/** A double tells apart all decimals whose digits make a number below this. */
const exactDigitsLimit = 10n ** 15n;

/** The value of `digits` divided by 10 to the power of `scale`. */
export function decimalValue(digits: bigint, scale: number): number | bigint | Decimal {
  if (scale < 0) return decimalValue(digits * 10n ** BigInt(-scale), 0);
  const magnitude = digits < 0n ? -digits : digits;
  if (magnitude < exactDigitsLimit) return Number(`${digits}e-${scale}`);
  const padded = String(magnitude).padStart(scale + 1, "0");
  const whole = (digits < 0n ? "-" : "") + padded.slice(0, padded.length - scale);
  const fraction = padded.slice(padded.length - scale).replace(/0+$/, "");
  if (fraction === "") return wholeValue(whole);
  const text = `${whole}.${fraction}`;
  const nearest = Number(text);
  return digitsAt(nearest, scale) === digits ? nearest : new Decimal(text);
}

/** The value of a whole number's text. */
export const wholeValue = (text: string): number | bigint =>
  Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);

/** The digits of a finite number as it prints, and how many of them follow the point. */
export function digitsOf(value: number | bigint | Decimal): { digits: bigint; scale: number } {
  const [mantissa, exponent = 0] = String(value).split("e");
  const [whole, fraction = ""] = mantissa!.split(".");
  const scale = fraction.length - Number(exponent);
  const digits = BigInt(whole + fraction);
  return scale < 0 ? { digits: digits * 10n ** BigInt(-scale), scale: 0 } : { digits, scale };
}

/** The reverse of `decimalValue`. Undefined if the value has more decimals than `scale`. */
export function digitsAt(value: number | bigint | Decimal, scale: number): bigint | undefined {
  const own = digitsOf(value);
  return own.scale > scale ? undefined : own.digits * 10n ** BigInt(scale - own.scale);
}
