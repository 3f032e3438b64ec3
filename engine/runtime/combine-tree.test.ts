import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { combineAll, Reduction } from "./combine-tree.js";

const pair = (a, b) => `(${a} ${b})`;
const leaf = (first) => ({ first, count: 1, value: String(first) });
const encodedLeaf = (first) => ({ ...leaf(first), value: encodeValue(String(first), "part") });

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
    const trees = Array.from({ length: 5 }, () => new Reduction(undefined, holderOf.length, pair, 0));
    for (const [partition, producer] of holderOf.entries()) await trees[producer].add(encodedLeaf(partition));
    const arrived = trees.flatMap((tree, producer) => (producer === absent ? [] : tree.takeSubtrees()));
    arrived.sort((a, b) => a.first - b.first);
    const isPresent = (partition) => holderOf[partition] !== absent;
    expect(decodeValue(await trees[0].total(arrived))).toBe(expected(0, holderOf.length, isPresent));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
