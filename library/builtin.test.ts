import { expect, test } from "vitest";
import { figureTable, textTable } from "./builtin.js";

test("aligns columns, rounds fractions and disarms control characters", () => {
  expect(figureTable({ "a\x1b[2J": 1 / 3, rows: 123456789, absent: undefined, ok: true }).split("\n")).toEqual([
    "a [2J   0.333333",
    "rows   123456789",
    "ok           yes",
  ]);
});

test("says what it leaves out of a large table", () => {
  const lines = textTable(Array.from({ length: 100 }, () => new Array(12).fill(1))).split("\n");
  expect(lines).toHaveLength(41);
  expect(lines.at(-1)).toBe("(60 more rows and 3 more columns; --json prints all)");
});
