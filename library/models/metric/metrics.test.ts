import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../../../engine/runtime/random.js";
import { addExactly, mergeSums, valueOf } from "./exact-sum.js";
import { areaUnder, mergeRankings, rankingOf } from "./ranking.js";

const sumOf = (terms) => {
  const sum = [];
  for (const term of terms) addExactly(sum, term);
  return sum;
};

test("an exact sum is the double nearest to the true one, however its terms are grouped", () => {
  const term = fc.tuple(fc.integer({ min: -9, max: 9 }), fc.nat(160)).map(([digits, power]) => digits * 2 ** power);
  const holds = (terms, cut) => {
    const expected = Number(terms.reduce((sum, each) => sum + BigInt(each), 0n));
    expect(valueOf(mergeSums(sumOf(terms.slice(cut)), sumOf(terms.slice(0, cut)))) + 0).toBe(expected);
  };
  fc.assert(fc.property(fc.array(term, { maxLength: 30 }), fc.nat(30), holds), { seed: 1, numRuns: 2_000 });
  expect(valueOf(sumOf([2 ** 100, 2 ** 47, 1]))).toBe(2 ** 100 + 2 ** 48);
});

test("the area under the curve counts pairs, and with few scores kept is near that and the same for any division", () => {
  const random = seededRandom(1);
  const scores = Float64Array.from({ length: 6_000 }, (_, row) =>
    row % 5 ? 1 / (1 + Math.exp(30 * (random() - 0.5))) : 0.25,
  );
  const isPositive = Array.from(scores, (score) => random() < 0.2 + score / 2);
  const [positives, negatives] = [true, false].map((side) => scores.filter((_, row) => isPositive[row] === side));
  let pairs = 0;
  for (const positive of positives) for (const negative of negatives) pairs += (1 + Math.sign(positive - negative)) / 2;
  const expected = pairs / (positives.length * negatives.length);

  function area(size, maxScores) {
    const parts = Array.from({ length: scores.length / size }, (_, part) =>
      rankingOf(
        scores.subarray(part * size, (part + 1) * size),
        (row) => isPositive[part * size + row],
        new Float64Array(size).fill(1),
        maxScores,
      ),
    );
    return areaUnder(parts.reduce((a, b) => mergeRankings(a, b, maxScores)));
  }
  expect(area(500, Infinity)).toBe(expected);
  expect(area(6_000, 1_200)).toBeCloseTo(expected, 3);
  expect([area(3_000, 1_200), area(200, 1_200)]).toEqual([area(6_000, 1_200), area(6_000, 1_200)]);
});
