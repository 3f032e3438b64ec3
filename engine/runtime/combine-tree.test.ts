import fc from "fast-check";
import { expect, test } from "vitest";
import { combineAll, CombineTree } from "./combine-tree.js";

const pair = (a, b) => `(${a} ${b})`;
const leaf = (first) => ({ first, count: 1, value: String(first) });

/** The tree from the top: the left child is the largest power of two that leaves something for the right. */
function expected(first, count, isPresent) {
  if (count === 1) return isPresent(first) ? String(first) : undefined;
  const left = 2 ** Math.ceil(Math.log2(count) - 1);
  const [a, b] = [expected(first, left, isPresent), expected(first + left, count - left, isPresent)];
  return a && b ? pair(a, b) : (a ?? b);
}

test("five partitions combine in this order", async () => {
  expect(await combineAll([0, 1, 2, 3, 4].map(leaf), pair)).toBe("(((0 1) (2 3)) 4)");
});

test("any placement gives the one tree, also where a producer has not arrived", async () => {
  const placements = fc.array(fc.nat(4), { minLength: 1, maxLength: 70, size: "max" });
  const property = fc.asyncProperty(placements, fc.nat(9), async (holderOf, absent) => {
    fc.pre(holderOf.some((producer) => producer !== absent));
    const trees = Array.from({ length: 5 }, () => new CombineTree(holderOf.length, pair));
    for (const [partition, producer] of holderOf.entries()) await trees[producer].add(leaf(partition));
    const arrived = trees.flatMap(({ subtrees }, producer) => (producer === absent ? [] : subtrees));
    arrived.sort((a, b) => a.first - b.first);
    const isPresent = (partition) => holderOf[partition] !== absent;
    expect(await combineAll(arrived, pair)).toBe(expected(0, holderOf.length, isPresent));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
