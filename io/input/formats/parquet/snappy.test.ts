import fc from "fast-check";
import { snappyCompress } from "hyparquet-writer/src/snappy.js";
import { expect, test } from "vitest";
import { unsnappy } from "./snappy.js";

function unpacked(bytes, sizeBytes) {
  const output = new Uint8Array(sizeBytes);
  unsnappy(bytes, output);
  return output;
}

test("literals and repeats of any length come back, and data that is cut short is refused", () => {
  const runs = fc.array(fc.tuple(fc.uint8Array({ minLength: 1, maxLength: 300, size: "max" }), fc.nat(8), fc.nat(40)), {
    minLength: 1,
  });
  const property = fc.property(runs, (parts) => {
    const original = new Uint8Array(
      Buffer.concat(
        parts.flatMap(([bytes, period, times]) => [bytes, ...Array(times).fill(bytes.subarray(0, period))]),
      ),
    );
    const packed = snappyCompress(original);
    expect(Buffer.compare(unpacked(packed, original.length), original)).toBe(0);
    expect(() => unpacked(packed.subarray(0, -1), original.length)).toThrow();
  });
  fc.assert(property, { seed: 14 });
});

test("a copy from before the start is refused", () => {
  expect(() => unpacked(Uint8Array.of(5, 0, 7, 1, 2), 5)).toThrow("damaged");
});
