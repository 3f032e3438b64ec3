import fc from "fast-check";
import { expect, test } from "vitest";
import { toJson } from "./json.js";

test("what JSON can hold is written as JSON.stringify writes it", () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "binary" }), (value) => {
      expect(toJson(value, "result")).toBe(JSON.stringify(value));
    }),
    { seed: 5, numRuns: 300 },
  );
});

test.each([
  [undefined, "null"],
  [{ a: undefined, b: [undefined] }, '{"b":[null]}'],
  [[NaN, Infinity, -Infinity, -12n], '["NaN","Infinity","-Infinity","-12"]'],
  [[Float64Array.of(0.5, NaN), BigInt64Array.of(1n), Buffer.of(7), new Int8Array()], '[[0.5,"NaN"],["1"],[7],[]]'],
  [new Map([[1n, new Set(["a"])]]), '[["1",["a"]]]'],
  [[new Date(0), new Date(NaN)], '["1970-01-01T00:00:00.000Z",null]'],
  [JSON.parse('{"__proto__":1}'), '{"__proto__":1}'],
])("other values have a JSON form (%#)", (value, json) => {
  expect(toJson(value, "result")).toBe(json);
});

test("a long typed array is written whole", () => {
  const numbers = Array.from({ length: 10_000 }, (_, index) => index);
  expect(toJson(Int32Array.from(numbers), "result")).toBe(JSON.stringify(numbers));
});

test("a shared object is repeated, until that makes the text too long", () => {
  const doubled = (times) => Array.from({ length: times }).reduce((inner) => [inner, inner], 1);
  expect(toJson(doubled(2), "result")).toBe("[[1,1],[1,1]]");
  expect(() => toJson(doubled(100), "result")).toThrow(expect.objectContaining({ code: "too-large" }));
});
