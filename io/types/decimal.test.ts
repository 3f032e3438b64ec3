import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeValue } from "../../engine/values/decode.js";
import { encodeValue } from "../../engine/values/encode.js";
import { toJson } from "../../engine/values/json.js";
import { Decimal, decimalValue, digitsAt } from "./decimal.js";

test("any decimal keeps its digits, also through a checkpoint, and is nearest to its double", () => {
  const property = fc.property(fc.bigInt(-(10n ** 38n), 10n ** 38n), fc.nat(37), fc.nat(38), (long, cut, scale) => {
    const digits = long / 10n ** BigInt(cut);
    const value = decodeValue(encodeValue(decimalValue(digits, scale), "value"));
    expect(digitsAt(value, scale)).toBe(digits);
    expect(Number(value)).toBe(Number(`${digits}e-${scale}`));
  });
  fc.assert(property, { seed: 14, numRuns: 1000 });
});

test("a Decimal adds up as a number, and is text in a result", () => {
  const value = decimalValue(-1_500_000_000_000_000_001n, 18);
  expect([value instanceof Decimal, value + 1, value.toFixed(1)]).toEqual([true, -0.5, "-1.5"]);
  expect(toJson([value], "result")).toBe('["-1.500000000000000001"]');
});
