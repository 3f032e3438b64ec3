import fc from "fast-check";
import { expect, test } from "vitest";
import { POINT, scanNumber } from "./scan-number.js";

function scan(text) {
  const target = new Float64Array(1);
  return scanNumber(Buffer.from(`${text}\n`), 0, POINT, target, 0) === text.length ? target[0] : undefined;
}

const sameOrLeft = (text) => scan(text) === undefined || Object.is(scan(text), Number(text));

test.each(["0", "-0", "+7", ".5", "5.", "-0.0e5", "1E3", "0.30000000000000004", "1.234567890123456789e-05", "000.1"])(
  "%s is read without help",
  (text) => expect(scan(text)).toBe(Number(text)),
);

test.each(["", "-", ".", "e5", "1e", "1e+", "1.2.3", "0x10", "--1", "Infinity", "1e999"])("%j is not read", (text) =>
  expect(scan(text)).toBeUndefined(),
);

test("any digits give the bits that Number gives", () => {
  const digits = fc.string({ unit: fc.constantFrom(..."00123456789"), maxLength: 22, size: "max" });
  const exponent = fc.oneof(
    fc.constant(""),
    fc.integer({ min: -330, max: 330 }).map((power) => `e${power}`),
  );
  const text = fc.tuple(fc.constantFrom("", "-", "+"), digits, fc.constantFrom(".", ""), digits, exponent);
  fc.assert(
    fc.property(text, (parts) => sameOrLeft(parts.join(""))),
    { seed: 2, numRuns: 30_000 },
  );
});

test("so do numbers at and beside the midpoint of two doubles", () => {
  const significand = fc.bigInt({ min: 2n ** 52n, max: 2n ** 53n - 1n });
  const property = fc.property(significand, fc.integer({ min: -18, max: 40 }), fc.bigInt(-1n, 1n), (m, power, off) => {
    const midpoint = (2n * m + 1n) * (power < 0 ? 5n ** BigInt(-power) : 2n ** BigInt(power));
    return sameOrLeft(`${midpoint + off}e${Math.min(power, 0)}`);
  });
  fc.assert(property, { seed: 3, numRuns: 30_000 });
});

test("doubles written in full come back, and hardly ever need Number", () => {
  const fractions = fc.sample(fc.noBias(fc.integer({ min: 1, max: 2 ** 31 - 1 })), { seed: 4, numRuns: 20_000 });
  const values = fractions.map((fraction, at) => Math.sqrt(fraction) * 10 ** ((at % 300) - 150));
  const read = values.flatMap((value) => [String(value), value.toExponential(18)].map((text) => [scan(text), value]));
  expect(read.filter(([got, value]) => got !== undefined && got !== value)).toEqual([]);
  expect(read.filter(([got]) => got === undefined).length).toBeLessThan(read.length / 100);
});
