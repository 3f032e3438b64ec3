import fc from "fast-check";
import { expect, test } from "vitest";
import { place } from "./placement.js";

fc.configureGlobal({ seed: 1 });

const placed = (count, held, options?) =>
  Object.fromEntries(
    place(count, new Map(Object.entries(held)), options).map(({ containerId, partitions }) => [
      containerId,
      partitions,
    ]),
  );

test("deals neighbours out evenly", () => {
  expect(placed(8, { a: [], b: [], c: [] })).toEqual({ a: [0, 1, 2], b: [3, 4, 5], c: [6, 7] });
});

test("gives a replacement exactly what was lost", () => {
  expect(placed(6, { a: [0, 1], c: [4, 5], d: [] })).toEqual({ a: [0, 1], c: [4, 5], d: [2, 3] });
});

test("shares a lost container's partitions among the survivors, and takes those back first", () => {
  const shrunk = placed(9, { a: [0, 1, 2], b: [3, 4, 5] });
  expect(shrunk).toEqual({ a: [0, 1, 2, 6, 7], b: [3, 4, 5, 8] });
  expect(placed(9, { ...shrunk, d: [] })).toEqual({ a: [0, 1, 2], b: [3, 4, 5], d: [6, 7, 8] });
});

test("moves nothing with keepAll, however uneven that is", () => {
  expect(placed(5, { a: [0, 1, 2, 3], b: [] }, { keepAll: true })).toEqual({ a: [0, 1, 2, 3], b: [4] });
});

test("deals out no more than there is when keepAll meets claims that cannot all hold", () => {
  expect(placed(3, { a: [0, 1], b: [0, 1], c: [2] }, { keepAll: true })).toEqual({ a: [0, 1], b: [2], c: [] });
});

test("gives each partition one holder, whatever the holders claim", () => {
  const claims = fc.array(fc.uniqueArray(fc.nat(24), { maxLength: 20 }), { minLength: 1, maxLength: 6 });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 20 }), claims, fc.boolean(), (count, held, keepAll) => {
      const shares = Object.values(placed(count, { ...held }, { keepAll }));
      expect(shares.flat().sort((a, b) => a - b)).toEqual([...Array(count).keys()]);
      const sizes = shares.map(({ length }) => length);
      if (!keepAll) expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
    }),
  );
});

test("takes nothing from a survivor unless the job grows", () => {
  const fates = fc.array(fc.constantFrom("survives", "replaced", "lost"), { maxLength: 7 });
  fc.assert(
    fc.property(fc.integer({ min: 8, max: 40 }), fates, (count, others) => {
      const all = ["survives", ...others];
      const before = placed(count, { ...all.map(() => []) });
      const held = all.flatMap((fate, index) =>
        fate === "lost" ? [] : [[index, fate === "survives" ? before[index] : []]],
      );
      const after = placed(count, Object.fromEntries(held));
      for (const [holder, partitions] of held) expect(after[holder]).toEqual(expect.arrayContaining(partitions));
    }),
  );
});
