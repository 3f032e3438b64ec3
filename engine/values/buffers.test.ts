import fc from "fast-check";
import { expect, test } from "vitest";
import { encodedSize, joinPieces } from "./buffers.js";
import { encodeInPlace, encodeValue } from "./encode.js";

const memory = new Uint8Array(2 ** 20).map((_, at) => at % 251).buffer;

const view = fc
  .tuple(fc.constantFrom(Uint8Array, Int16Array, Float64Array), fc.nat(60_000), fc.constantFrom(0, 3, 70_001))
  .map(([type, start, length]) => new type(memory, start * type.BYTES_PER_ELEMENT, length));

test("pieces join to the bytes that encodeValue gives, however typed arrays overlap or are aligned", () => {
  fc.assert(
    fc.property(fc.array(fc.oneof(view, fc.string()), { maxLength: 6 }), (value) => {
      const [encoded, expected] = [encodeInPlace(value, "value"), encodeValue(value, "value")];
      expect(encodedSize(encoded)).toBe(expected.length);
      expect(Buffer.compare(joinPieces(encoded), expected)).toBe(0);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("a large typed array is not copied, and small ones are", () => {
  expect(encodeInPlace({ model: new Float64Array(memory) }, "value").some(({ buffer }) => buffer === memory)).toBe(
    true,
  );
  const rows = Array.from({ length: 1_000 }, (_, row) => new Uint8Array(memory, 1_000 * row, 500));
  expect(encodeInPlace(rows, "value")).toBeInstanceOf(Uint8Array);
});
