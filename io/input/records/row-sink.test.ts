import { expect, test } from "vitest";
import { input } from "../fixtures.js";

const holes = "a,b,label,unused\n1,2,yes,\n,NA,maybe,\n5,6,,\n7,8,no,\n";

test.each([
  [holes, 'line 3, column "a": the value is missing.'],
  ["a,b,label\n1,n/a,x\n", 'line 2, column "b": "n/a" is not a number.'],
  ["a,b,label\n1,2,NA\n", 'line 2, column "label": "NA" marks a missing value (see --missing-values).'],
])("a missing value is an error that names the way on %#", async (content, problem) => {
  const reading = (await input(content)).table(["a", "b"], ["label"]);
  await expect(reading).rejects.toThrow(`${problem} To read on past missing values, give --missing skip`);
});

test("skipped rows are counted, and leave no category behind", async () => {
  const file = await input(holes, { missing: "skip" });
  const table = await file.partitions(1)[0].table({ numbers: ["a", "b"], texts: ["label"] });
  expect(table).toEqual({
    rows: 2,
    numbers: [Float64Array.of(1, 7), Float64Array.of(2, 8)],
    texts: [{ values: ["yes", "no"], codes: Uint32Array.of(0, 1) }],
  });
  expect(file.counters).toEqual({ "input.rowsSkipped": 2 });
});

test.each([
  ["-1", -1],
  ["NaN", NaN],
])("values filled with %s are counted", async (text, fill) => {
  const file = await input(holes, { missing: `fill=${text}` });
  expect(await file.table(["a", "b"], ["label"])).toEqual([
    [1, 2, "yes"],
    [fill, fill, "maybe"],
    [5, 6, text],
    [7, 8, "no"],
  ]);
  expect(file.counters).toEqual({ "input.valuesFilled": 3 });
});

test("skipping does not excuse a bad cell", async () => {
  await expect((await input("a,b\n1,2\n,x\n", { missing: "skip" })).table(["a", "b"])).rejects.toThrow(
    '"x" is not a number',
  );
});

test("--missing-values replaces the words", async () => {
  const file = await input("a,country\n1,NA\n-,NO\n", { missing: "skip", missingValues: "-" });
  expect(await file.table(["a"], ["country"])).toEqual([[1, "NA"]]);
});
