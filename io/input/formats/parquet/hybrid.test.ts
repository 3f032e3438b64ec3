import fc from "fast-check";
import { expect, test } from "vitest";
import { HybridDecoder } from "./hybrid.js";

/** A run that repeats the first value three times, and then a packed run of all the values. */
function encode(values, bits) {
  const bytesOf = (number, length) => Array.from({ length }, (_, at) => Number((number >> BigInt(8 * at)) & 255n));
  const packed = values.reduceRight((sum, value) => (sum << BigInt(bits)) | BigInt(value), 0n);
  const repeated = bytesOf(BigInt(values[0]), Math.ceil(bits / 8));
  const header = 2 * Math.ceil(values.length / 8) + 1;
  return Uint8Array.of(6, ...repeated, header, ...bytesOf(packed, Math.ceil((values.length * bits) / 8)));
}

test("values of any width come back in steps of any size, and bytes that are cut short are refused", () => {
  const words = fc.uint32Array({ minLength: 1, maxLength: 60, size: "max" });
  const property = fc.property(
    fc.integer({ min: 1, max: 32 }),
    words,
    fc.integer({ min: 1, max: 30 }),
    (bits, given, step) => {
      const values = Array.from(given, (word) => word % 2 ** bits);
      const expected = [values[0], values[0], values[0], ...values];
      const bytes = encode(values, bits);
      const decoder = new HybridDecoder(bytes, bits);
      const decoded = new Uint32Array(expected.length);
      for (let at = 0; at < decoded.length; at += step) decoder.read(decoded.subarray(at, at + step));
      expect([...decoded]).toEqual(expected);
      expect(() => new HybridDecoder(bytes.subarray(0, -1), bits).read(decoded)).toThrow("cut short");
    },
  );
  fc.assert(property, { seed: 17, numRuns: 300 });
});
