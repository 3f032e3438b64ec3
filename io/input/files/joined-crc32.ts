// The CRC-32 of two runs of bytes end to end, from that of each. It is zlib's `crc32_combine`, which Node does not expose.
// A CRC is a polynomial over the bits, with the coefficient of x^0 in its highest bit.

const crcPolynomial = 0xedb88320;
const xToThe8 = 0x00800000;

/** The product of two polynomials, modulo the CRC's own. */
function multiply(first: number, second: number): number {
  let product = 0;
  let shifted = second;
  for (let rest = first; rest !== 0; rest <<= 1) {
    if (rest >>> 31 === 1) product ^= shifted;
    shifted = (shifted >>> 1) ^ (shifted & 1 ? crcPolynomial : 0);
  }
  return product;
}

/** Each byte of the second run multiplies the first run's CRC by x^8. */
export function joinedCrc32(first: number, second: number, secondBytes: number): number {
  let moved = first;
  let power = xToThe8;
  for (let rest = secondBytes; rest > 0; rest = Math.floor(rest / 2)) {
    if (rest % 2 === 1) moved = multiply(moved, power);
    power = multiply(power, power);
  }
  return (moved ^ second) >>> 0;
}
