import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../../../engine/runtime/random.js";
import { rowsOfBatch, shuffleRows } from "./batches.js";

test("an epoch's batches are even, and hold each row outside the validation share once", () => {
  const holds = (rows, count, seed) => {
    const random = seededRandom(seed);
    const split = shuffleRows(
      new Uint8Array(rows).map((_, row) => (row % 4 === 0 ? 2 : 1)),
      random,
    );
    const shuffle = [random(), random()];
    const batches = Array.from({ length: count }, (_, index) => [...rowsOfBatch(split, { index, count, shuffle })]);
    expect([...batches.flat(), ...split.validation].sort((a, b) => a - b)).toEqual([...Array(rows).keys()]);
    expect(Math.abs(split.validation.length - rows / 4)).toBeLessThan(1);
    expect(batches.every(({ length }) => Math.abs(length - split.training.length / count) < 1)).toBe(true);
  };
  fc.assert(fc.property(fc.nat(100), fc.integer({ min: 1, max: 30 }), fc.nat(), holds), { seed: 1, numRuns: 300 });
});
