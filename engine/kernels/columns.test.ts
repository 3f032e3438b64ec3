import fc from "fast-check";
import { expect, test } from "vitest";
import { narrowed, summarizeColumn } from "./columns.js";

test("a summary leaves out the blanks, and equals a plain loop", () => {
  const cell = fc.tuple(fc.oneof(fc.integer({ min: -99, max: 99 }), fc.constant(NaN)), fc.nat(3));
  const agrees = (cells, isWeighted) => {
    const all = [[7, 1], ...cells].map(([value, weight]) => [value, isWeighted ? weight : 1]);
    const present = all.filter(([value]) => !Number.isNaN(value));
    const total = (term) => present.reduce((sum, [value, weight]) => sum + weight * term(value), 0);
    const mean = total((value) => value) / total(() => 1);
    const values = present.map(([value]) => value);
    const [column, weights] = [0, 1].map((at) => Float64Array.from(all, (pair) => pair[at]));
    expect(summarizeColumn(column, isWeighted ? weights : undefined)).toEqual({
      count: present.length,
      least: Math.min(...values),
      greatest: Math.max(...values),
      weight: total(() => 1),
      mean: expect.closeTo(mean, 10),
      squares: expect.closeTo(
        total((value) => (value - mean) ** 2),
        7,
      ),
    });
  };
  fc.assert(fc.property(fc.array(cell), fc.boolean(), agrees), { seed: 1, numRuns: 200 });
});

test("a constant column has no spread, however large it is", () => {
  expect(summarizeColumn(new Float64Array(9).fill(1e12 + 0.1))).toMatchObject({ mean: 1e12 + 0.1, squares: 0 });
});

test.each([0.1, 2 ** 24 + 1, 1e39, 1e-46])("a column with %d stays of doubles, unless it may be rounded", (value) => {
  const column = () => Float64Array.of(1, NaN, -0.5, 2, value);
  expect(narrowed(column(), false)).toEqual(column());
  expect(narrowed(column(), true)).toEqual(new Float32Array(column()));
  expect(narrowed(column().subarray(1, 4), false)).toEqual(Float32Array.of(NaN, -0.5, 2));
});
