import fc from "fast-check";
import { expect, test } from "vitest";
import { distinctIds, findId, idCount, idText, isInteger, joinIds, oneId } from "./ids.js";

function expectSorted(given, isNumeric, compare) {
  const all = joinIds(given.map((id) => oneId(String(id))));
  const { ids, places } = distinctIds(all, isNumeric);
  const texts = Array.from({ length: idCount(ids) }, (_, index) => idText(ids, index));
  expect(texts).toEqual([...new Set(given)].sort(compare).map(String));
  expect(Array.from(places, (place) => texts[place])).toEqual(given.map(String));
  expect(given.map((_, index) => findId(ids, all, index, isNumeric))).toEqual([...places]);
}

test("integers sort by value, also where doubles cannot tell them apart", () => {
  const near = fc.constantFrom(0n, 2n ** 53n, -(2n ** 53n), 10n ** 19n, 5n - 2n ** 63n);
  const integer = fc.tuple(near, fc.bigInt(-5n, 5n)).map(([a, b]) => a + b);
  const lists = fc.array(fc.oneof(integer, fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n)), { size: "medium" });
  fc.assert(
    fc.property(lists, (ids) => expectSorted(ids, true, (a, b) => Number(a - b))),
    { seed: 1 },
  );
});

test("strings sort by code point", () => {
  const word = fc.tuple(fc.constantFrom("", "shared-", "\ufeff"), fc.string({ unit: "grapheme", maxLength: 3 }));
  const lists = fc.array(
    word.map((parts) => parts.join("")),
    { size: "medium" },
  );
  const compare = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));
  fc.assert(
    fc.property(lists, (ids) => expectSorted(ids, false, compare)),
    { seed: 1 },
  );
});

test("an integer has one spelling and fits 64 bits", () => {
  const integers = ["0", "-7", "18446744073709551615", "-9223372036854775808"];
  const others = ["", "-", "-0", "07", "-07", "+7", "7.0", "1e3", "18446744073709551616", "-9223372036854775809"];
  expect([...integers, ...others].filter((text) => isInteger(oneId(text), 0))).toEqual(integers);
});
