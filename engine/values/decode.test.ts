import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { decodeValue } from "./decode.js";
import { encodeValue } from "./encode.js";
import { maxDepth, Tag } from "./format.js";

const weights = Float64Array.of(1, 2, 3);
const sample = { weights, tail: weights.subarray(1), again: weights, rest: [new Map([["é", 1n]]), new Set([0.5])] };
const encoded = encodeValue(sample, "sample");
const damaged = (text = "") => expect.objectContaining({ code: "damaged", message: expect.stringContaining(text) });

function placed(offset, type = ArrayBuffer) {
  const bytes = new Uint8Array(new type(offset + encoded.length + 3), offset, encoded.length);
  bytes.set(encoded);
  return bytes;
}

describe("memory", () => {
  test.each([0, 1, 4, 8])("is not shared by default, at offset %i", (offset) => {
    const bytes = placed(offset, SharedArrayBuffer);
    const value = decodeValue(Buffer.from(bytes.buffer, offset, bytes.length));
    bytes.fill(0);
    expect(value).toEqual(sample);
    expect(value.weights.buffer).toBeInstanceOf(ArrayBuffer);
  });

  test.each([ArrayBuffer, SharedArrayBuffer])("is shared on request, where aligned (%o)", (type) => {
    for (const offset of [0, 3, 4, 8]) {
      const bytes = placed(offset, type);
      const value = decodeValue(bytes, { share: true });
      expect(value).toEqual(sample);
      expect(value.weights.buffer === bytes.buffer).toBe(offset % 8 === 0);
    }
  });
});

describe("damage", () => {
  test("is found in any truncated or lengthened encoding", () => {
    fc.assert(
      fc.property(fc.anything({ withTypedArray: true, withMap: true, maxDepth: 2, maxKeys: 3 }), (value) => {
        const bytes = encodeValue(value, "value");
        for (let end = 0; end < bytes.length; end++)
          expect(() => decodeValue(bytes.subarray(0, end))).toThrow(damaged());
        expect(() => decodeValue(Uint8Array.of(...bytes, 0))).toThrow(damaged("bytes follow its end"));
      }),
      { seed: 3, numRuns: 100 },
    );
  });

  test("to any bytes gives that error or a well-formed value", () => {
    const edit = fc.tuple(fc.nat(encoded.length - 1), fc.oneof(fc.nat(20), fc.nat(255)));
    fc.assert(
      fc.property(fc.array(edit, { minLength: 1, maxLength: 4 }), fc.boolean(), (edits, share) => {
        const bytes = encoded.slice();
        for (const [index, byte] of edits) bytes[index] = byte;
        let value;
        try {
          value = decodeValue(bytes, { share });
        } catch (error) {
          return void expect(error).toEqual(damaged());
        }
        expect(decodeValue(encodeValue(value, "value"))).toEqual(value);
      }),
      { seed: 4, numRuns: 3000 },
    );
  });

  const huge = [0xff, 0xff, 0xff, 0xff, 0x0f];
  test.each([
    ["in format 2", [2, 0, 0]],
    ["too soon for 4294967295 items", [1, 0, Tag.array, ...huge]],
    ["ends too soon", [1, 0, Tag.string, ...huge]],
    ["ends too soon", [1, 1, ...huge, 1, 1, 0, 0, 0, 0, 0, 0, 0, Tag.typedArray]],
    ["does not fit", [1, 1, 0, 1, 8, 0, 0, ...huge]],
    ["out of range", [1, 0, Tag.integer, 0xff, 0xff, 0xff, 0xff, 0x10]],
    ["no earlier object", [1, 0, Tag.array, 1, Tag.reference, 0]],
    ["not UTF-8", [1, 0, Tag.string, 2, 0xff]],
    ["key twice", [1, 0, Tag.object, 2, 0, Tag.null, 0, Tag.null]],
    ["not the tag of a value", [1, 0, Tag.hole]],
    [`more than ${maxDepth} levels`, [1, 0, ...Array(50_000).fill([Tag.array, 1]).flat(), Tag.null]],
  ])("is named: %s", (problem, bytes) => {
    expect(() => decodeValue(Uint8Array.from(bytes))).toThrow(damaged(problem));
  });

  test("includes a size that no encoding has", () => {
    expect(() => decodeValue(new Uint8Array(2 ** 31))).toThrow(damaged("larger than the limit"));
  });
});
