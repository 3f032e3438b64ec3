import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { decodeValue } from "./decode.js";
import { encodeValue } from "./encode.js";
import { maxDepth, typedArrayClasses } from "./format.js";
import { toJson } from "./json.js";

const roundTrip = (value) => decodeValue(encodeValue(value, "value"));
const hex = (value) => Buffer.from(encodeValue(value, "value")).toString("hex");
const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], 0);

describe("a round trip", () => {
  test("keeps any value, and its encoding", () => {
    const values = fc.anything({
      withBigInt: true,
      withDate: true,
      withMap: true,
      withSet: true,
      withNullPrototype: true,
      withTypedArray: true,
      withSparseArray: true,
      stringUnit: "binary",
    });
    fc.assert(
      fc.property(values, (value) => {
        expect(roundTrip(value)).toEqual(value);
        expect(hex(roundTrip(value))).toBe(hex(value));
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  test("keeps the numbers and strings that are easy to lose", () => {
    const numbers = [-0, NaN, -Infinity, 2 ** 31, 2 ** 32 - 1, 2 ** 32, 1 - 2 ** 32, 5e-324, 0n, -(2n ** 200n)];
    const strings = ["", "\ud800", "a\udc00b", "\ufeffa", "\ufffd", "€".repeat(21), "€".repeat(22), "é".repeat(1e6)];
    for (const value of [...numbers, ...strings]) expect(roundTrip(value)).toBe(value);
    expect(roundTrip(new Date(NaN)).getTime()).toBeNaN();
  });

  test("keeps key order, holes, null prototypes and a __proto__ key", () => {
    const object = roundTrip(JSON.parse('{"z":1,"__proto__":{"admin":true},"toString":2,"a":3}'));
    expect(Object.keys(object)).toEqual(["z", "__proto__", "toString", "a"]);
    expect(Object.getPrototypeOf(object)).toBe(Object.prototype);
    expect(Object.getPrototypeOf(roundTrip(Object.create(null)))).toBeNull();
    const sparse = Object.assign(new Array(4), { 1: undefined, 2: 7 });
    expect(roundTrip(sparse)).toStrictEqual(sparse);
  });

  test("keeps each kind of typed array, and a Buffer", () => {
    const { buffer } = Uint8Array.from({ length: 32 }, (_, index) => index);
    for (const type of typedArrayClasses.filter(Boolean)) {
      expect(roundTrip(new type(buffer, 8, 2))).toStrictEqual(new type(buffer, 8, 2));
    }
    expect(roundTrip(Buffer.from("ab"))).toStrictEqual(Buffer.from("ab"));
  });

  test("keeps an object that is reached twice as one object", () => {
    const parts = [{}, [], new Map(), new Set(), new Date(0), new Float32Array(2)];
    const { model, state } = roundTrip({ model: parts, state: [...parts] });
    parts.forEach((_, index) => expect(state[index]).toBe(model[index]));
  });

  test("gives views that see each other's writes as the originals do", () => {
    const shape = fc.tuple(fc.constantFrom(Uint8Array, Int16Array, Uint32Array, BigInt64Array), fc.nat(7), fc.nat(6));
    fc.assert(
      fc.property(fc.array(shape, { maxLength: 6 }), fc.boolean(), (shapes, share) => {
        const { buffer } = Uint8Array.from({ length: 128 }, (_, index) => index);
        const views = shapes.map(([type, start, length]) => new type(buffer, start * type.BYTES_PER_ELEMENT, length));
        const copies = decodeValue(encodeValue(views, "views"), { share });
        expect(hex(copies)).toBe(hex(views));
        views.forEach((view, index) => {
          for (const each of [view, copies[index]]) each.fill(view instanceof BigInt64Array ? -5n : 200 + index);
          expect(copies).toEqual(views);
        });
      }),
      { seed: 2, numRuns: 300 },
    );
  });
});

describe("the encoding", () => {
  test("is the documented one", () => {
    expect(hex({ n: 300, w: Float32Array.of(1) })).toBe("0101040107000001" + "0000803f" + "0c02026e04ac02027711");
    expect(hex([null, -1, "é", 256n, NaN])).toBe(
      "01000a05" + "01" + "0501" + "0904c3a9" + "07020100" + "06000000000000f87f",
    );
  });

  test("holds only the bytes that views cover", () => {
    const large = new Float64Array(100_000);
    expect(encodeValue([large.subarray(5, 7), large.subarray(-2)], "value").length).toBeLessThan(64);
  });

  test("owns its whole buffer", () => {
    for (const value of [1, "x".repeat(5000), new Float64Array(3), new Float64Array(5000)]) {
      const encoded = encodeValue(value, "value");
      expect([encoded.byteOffset, encoded.buffer.byteLength]).toEqual([0, encoded.length]);
      expect(decodeValue(structuredClone(encoded, { transfer: [encoded.buffer] }))).toEqual(value);
    }
  });

  test("is not disturbed by a getter that encodes", () => {
    const value = {
      before: 1,
      get inner() {
        return encodeValue("other", "value").length;
      },
    };
    expect(roundTrip(value)).toEqual({ before: 1, inner: 9 });
  });

  test("refuses a value that is too large before it copies anything", () => {
    expect(() => encodeValue(new Uint8Array(2 ** 31), "model")).toThrow(/^model .* limit of 2147483647 bytes/);
    expect(() => encodeValue({ a: new Array(2 ** 30) }, "model")).toThrow("model.a has 1073741824 items");
  });
});

describe.each([encodeValue, toJson])("what is not a value is refused with its path (%o)", (convert) => {
  class Weights extends Float64Array {}
  const loop = { next: [] };
  loop.next.push(loop);

  test.each([
    [{ layers: [0, 1, { f() {} }] }, "model.layers[2].f is a function"],
    [{ "a b": Symbol() }, 'model["a b"] is a symbol'],
    [{ a: { [Symbol("s")]: 1 } }, "model.a has the key Symbol(s)"],
    [new Map([["k", /x/]]), 'model.get("k") is an instance of RegExp'],
    [new Map([[() => 1, 1]]), "model.keys()[0] is a function"],
    [new Set([1, Promise.resolve()]), "model.values()[1] is an instance of Promise"],
    [new Weights(1), "model is an instance of Weights"],
    [new ArrayBuffer(1), "model is an instance of ArrayBuffer"],
    [new DataView(new ArrayBuffer(1)), "model is an instance of DataView"],
    [Object.create({ a: 1 }), "model is an object with its own prototype"],
    [loop, "model.next[0] refers to an object that contains it"],
  ])("case %#", (value, message) => {
    expect(() => convert(value, "model")).toThrow(
      expect.objectContaining({ code: "invalid", message: expect.stringContaining(message) }),
    );
  });

  test("nesting past the limit", () => {
    expect(convert(nested(maxDepth), "model").length).toBeGreaterThan(maxDepth);
    expect(() => convert(nested(maxDepth + 1), "model")).toThrow(
      /^model(\[0\]){12}…(\[0\]){12} is nested more than 500/,
    );
  });
});

test.each([
  [Object.assign([1], { best: 0 }), "model.best is a named property"],
  [Object.assign(new Array(100).fill(1), { "-1": 0 }), 'model["-1"] is a named property'],
  [Object.assign(new Float64Array(2), { shape: [2] }), "model.shape is a named property"],
  [Object.assign(new Float64Array(1e5), { shape: [1e5] }), "model.shape is a named property"],
  [Object.assign(Buffer.alloc(100), { [Symbol("tag")]: 1 }), 'model["Symbol(tag)"] is a named property'],
  [Object.assign(new Map(), { 0: 1 }), 'model["0"] is a named property'],
])("a named property on anything but a plain object is refused (%#)", (value, message) => {
  expect(() => encodeValue(value, "model")).toThrow(message);
});
