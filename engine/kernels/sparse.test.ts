import fc from "fast-check";
import { expect, test } from "vitest";
import { advanceRanks, emptyRanking, peakSpan, planGroups, scatterAdd, sumGroups } from "./sparse.js";

const values = Float64Array.from({ length: 97 }, (_, at) => at * at - 50);
const indicesOf = (length) => Uint32Array.from({ length }, (_, at) => (at * at + 3 * at) % values.length);

test("sumGroups equals a plain loop, wherever blocks end", () => {
  const run = fc.oneof(
    fc.tuple(fc.integer({ min: 1, max: 5 }), fc.nat(3000)),
    fc.tuple(fc.constantFrom(8191, 8192, 20_001), fc.nat(2)),
  );
  const property = fc.property(
    fc.array(run, { maxLength: 5 }),
    fc.constantFrom(Uint16Array, Uint32Array),
    (runs, Indices) => {
      const sizes = Uint32Array.from(runs.flatMap(([size, count]) => Array(count).fill(size)));
      const indices = new Indices(indicesOf(sizes.reduce((a, b) => a + b, 0)));
      const used = indicesOf(values.length).reverse();
      let end = 0;
      const expected = Array.from(sizes, (size) =>
        indices.subarray(end, (end += size)).reduce((sum, index) => sum + values[used[index]], 0),
      );
      expect(sumGroups({ ...planGroups(sizes), used, indices }, values).join()).toBe(expected.join());
    },
  );
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test("scatterAdd equals a plain loop, bit for bit", () => {
  const property = fc.property(fc.array(fc.constantFrom(0, 1, 50, 8192, 20_001), { maxLength: 4 }), (lengths) => {
    const indices = lengths.map(indicesOf);
    const amounts = lengths.map((length, part) => Float64Array.from({ length }, (_, at) => 1 / (1 + at + part)));
    const expected = new Float64Array(values.length);
    indices.forEach((own, part) => own.forEach((index, at) => (expected[index] += amounts[part][at])));
    expect(scatterAdd(indices, amounts, values.length)).toEqual(expected);
  });
  fc.assert(property, { seed: 2, numRuns: 30 });
});

test.for([0, 1, 32, 33, 4096, 9001])("advanceRanks equals a plain loop on %i vertices, bit for bit", (count) => {
  const column = (value) => Float64Array.from({ length: count }, (_, vertex) => value(vertex));
  const [before, received] = [column((at) => 1 / (at + 1)), column((at) => Math.sin(at) ** 2)];
  const degrees = column((at) => (at * at) % 7);
  const offsets = new Uint32Array(count + 1);
  degrees.forEach((degree, at) => (offsets[at + 1] = offsets[at] + degree));
  const next = { ...emptyRanking(count), ranks: received.slice() };

  advanceRanks(before, next, offsets, 0.01, 0.85);

  const ranks = received.map((amount) => 0.01 + 0.85 * amount);
  expect(next).toEqual({
    ranks,
    shares: ranks.map((rank, at) => rank / degrees[at]),
    peaks: next.peaks.map((_, span) => Math.max(...ranks.subarray(span * peakSpan, (span + 1) * peakSpan))),
    change: ranks.reduce((sum, rank, at) => sum + Math.abs(rank - before[at]), 0),
    dangling: ranks.reduce((sum, rank, at) => sum + (degrees[at] === 0 ? rank : 0), 0),
  });
});
