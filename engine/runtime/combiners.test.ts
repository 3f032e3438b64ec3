import fc from "fast-check";
import { expect, it } from "vitest";
import { max, min, sum } from "./combiners.js";
import { seededRandom } from "./random.js";

const types = [
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
];
const operations = [
  [sum, (a: number, b: number) => a + b],
  [min, Math.min],
  [max, Math.max],
] as const;
const special = [NaN, 0, -0, Infinity, -Infinity];

it.each(types)("equal a plain loop over %o, and touch nothing around a view", (type) => {
  const property = fc.property(fc.oneof(fc.nat(40), fc.nat(20_000)), fc.nat(), (length, seed) => {
    const random = seededRandom(seed);
    const draw = () => special[Math.floor(random() * 20)] ?? (random() - 0.5) * 2 ** (random() * 34);
    const filled = () => new type(length + 2).map(draw);
    for (const [combine, plain] of operations) {
      const [a, b] = [filled(), filled()];
      const expected = a.map((item, at) => (at === 0 || at > length ? item : plain(item, b[at]!)));
      const view = a.subarray(1, length + 1);
      expect(combine(view, b.subarray(1, length + 1))).toBe(view);
      expect(a.findIndex((item, at) => !Object.is(item, expected[at]))).toBe(-1);
    }
  });
  fc.assert(property, { seed: 4, numRuns: 12 });
});

it("combine bigints, and structures element by element", () => {
  const twice = Float64Array.of(1);
  const a = { n: 1n, list: [2, twice], again: twice, wide: BigUint64Array.of(2n ** 63n) };
  const b = { n: 5n, list: [1, Float64Array.of(2)], again: Float64Array.of(3), wide: BigUint64Array.of(1n) };
  expect(sum(a, b)).toEqual({
    n: 6n,
    list: [3, Float64Array.of(3)],
    again: Float64Array.of(4),
    wide: BigUint64Array.of(2n ** 63n + 1n),
  });
  expect(min(a, b)).toEqual({ n: 1n, list: [1, twice], again: twice, wide: b.wide });
  expect(max(a, b)).toEqual({ ...b, list: [2, b.list[1]], wide: a.wide });
});

it("refuse values of different shapes, and say where", () => {
  expect(() => sum({ w: [new Int8Array(2)] }, { w: [new Int8Array(3)] })).toThrow(
    "sum cannot combine Int8Array(2) with Int8Array(3) at value.w[0].",
  );
  expect(() => min<unknown>(1, 1n)).toThrow("min cannot combine a number with a bigint.");
  expect(() => max<object>({ a: 1 }, { b: 1 })).toThrow("max cannot combine { a } with { b }.");
});
