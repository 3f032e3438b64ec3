import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { lacksSharedData, sharedData } from "../../../test/support/availability.js";
import { input } from "../fixtures.js";

const text = "# three rows\n0\n+1 1:0.5 4000000000:-2e3 \r\n\n-1\t0:1e-320  2:3 # note";

test.each([
  ["plain", { train: text }],
  ["gzip", { "train.svm.gz": gzipSync(text) }],
])("%s LIBSVM stays sparse", async (_, files) => {
  const [partition] = (await input(files)).partitions(1);
  expect(await partition.describe()).toEqual({ format: "libsvm", columns: [] });
  expect(await partition.sparse()).toEqual({
    rows: 3,
    labels: Float64Array.of(0, 1, -1),
    offsets: Uint32Array.of(0, 0, 2, 4),
    indices: Uint32Array.of(1, 4e9, 0, 2),
    values: Float64Array.of(0.5, -2000, 1e-320, 3),
  });
});

test("columns are the label and the feature numbers, with zero where a row has none", async () => {
  const file = await input({ train: text });
  expect(await file.table(["1", "2"], ["label"], 9)).toEqual([
    [0, 0, "0"],
    [0.5, 0, "1"],
    [0, 3, "-1"],
  ]);
  await expect(file.table(["x"])).rejects.toThrow('has no column "x"');
});

test.each([
  ["cat 1:2", ', column "label": "cat" is not a number'],
  ["1 7:x", ', column "7": "x" is not a number'],
  ["1 7:", ', column "7": "" is not a number'],
  ["1 7", ': "7" is not a feature number and a value'],
  ["1 qid:x 1:2", `: "qid:x" is not a query's number`],
  ["1 4294967296:1", ': "4294967296:1" is not a feature number'],
  ["1 3:1 3:2", ": feature 3 follows 3"],
])("%s is refused with its line", async (line, problem) => {
  const [partition] = (await input({ train: `1 1:1\n\n${line}\n` })).partitions(1);
  await expect(partition.sparse()).rejects.toThrow(`train line 3${problem}`);
});

test("a qid is a column, and no feature", async () => {
  const file = await input({ train: "1 qid:7 2:0.5\n0 qid:8\n" });
  expect(await file.rows()).toEqual([
    { label: 1, qid: 7, 2: 0.5 },
    { label: 0, qid: 8 },
  ]);
  expect(await file.table(["qid", "2"])).toEqual([
    [7, 0.5],
    [8, 0],
  ]);
  expect((await file.partitions(1)[0].sparse()).indices).toEqual(Uint32Array.of(2));
});

test("a table is not sparse", async () => {
  await expect((await input("a\n1\n")).partitions(1)[0].sparse()).rejects.toThrow("--input-format libsvm");
});

describe.skipIf(lacksSharedData())("heart_scale", () => {
  test("gives what splitting its text gives", async () => {
    const content = readFileSync(sharedData("libsvm/heart_scale"), "utf8");
    const expected = content
      .trim()
      .split("\n")
      .map((line) => {
        const pairs = `label:${line}`
          .trim()
          .split(" ")
          .map((pair) => pair.split(":"));
        return Object.fromEntries(pairs.map(([key, value]) => [key, Number(value)]));
      });
    for (const count of [1, 13]) expect(await (await input({ heart_scale: content })).rows(count)).toEqual(expected);
  });
});
