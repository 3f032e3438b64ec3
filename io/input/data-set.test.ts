import { describe, expect, test } from "vitest";
import { scratch } from "../../test/support/scratch.js";
import { Timestamp } from "../types/timestamp.js";
import { pinInputs } from "./files/pin.js";
import { input } from "./fixtures.js";

const described = (file) => file.partitions(1)[0].describe();

describe("the columns are those of all files", () => {
  const files = { "1.csv": "y,a\n1,2\n", "2.csv": "A,b,y\n3,4,5\n" };

  test("and a file that lacks one is named", async () => {
    const file = await input(files);
    expect(await file.columns()).toEqual(["y", "a", "b"]);
    await expect(file.table(["b"])).rejects.toThrow(/1\.csv has no column "b".*--missing/);
  });

  test("which --missing makes up for", async () => {
    expect(await (await input(files, { missing: "fill=0" })).table(["a", "b"])).toEqual([
      [2, 0],
      [3, 4],
    ]);
    expect(await (await input(files, { missing: "skip" })).table(["a"], ["b"])).toEqual([[3, "4"]]);
  });

  test("and one beyond the search stops a job that was told the columns", async () => {
    const many = Array.from({ length: 300 }, (_, at) => [`${1000 + at}.csv`, at === 150 ? "a,b\n1,2\n" : "a\n1\n"]);
    const [partition] = (await input(Object.fromEntries(many))).partitions(1);
    expect((await partition.columns(["a"])).a).toHaveLength(300);
    expect((await partition.describe()).columns).toEqual(["a"]);
    await expect(partition.columns(["a"])).rejects.toThrow(/1150\.csv has a column "b".*first --input/);
  });
});

test.each([
  [",x\n7,1\n", ["column1"]],
  ['"","x"\n"7",1\n', ["column1"]],
  [",Unnamed: 0,x\n7,8,1\n", ["column1", "Unnamed: 0"]],
  ["__index_level_0__,x\n7,1\n", ["__index_level_0__"]],
])("the index of %j is no column, and can be asked for", async (content, index) => {
  const file = await input(content);
  expect(await described(file)).toEqual({ format: "csv", columns: ["x"], index });
  expect(await file.table([index[0]])).toEqual([[7]]);
});

describe("Hive folders", () => {
  const paths = [
    "city=S%C3%A3o%20Paulo%2F1/n=5/day=2024-01-02/zip=007",
    "city=__HIVE_DEFAULT_PARTITION__/n=NULL/day=2024-01-03/zip=100",
  ];
  const under = (name, content) => Object.fromEntries(paths.map((path) => [`${path}/${name}`, content]));

  test("give columns of text beside CSV", async () => {
    const file = await input(under("a.csv", "x\n1\n"), { missing: "fill=0" });
    expect(await described(file)).toEqual({
      format: "csv",
      columns: ["x", "city", "n", "day", "zip"],
      categorical: ["city", "zip"],
    });
    expect((await file.rows())[0]).toEqual({ x: "1", city: "São Paulo/1", n: "5", day: "2024-01-02", zip: "007" });
    expect(await file.table(["x", "n", "day"], ["city"])).toEqual([
      [1, 5, 19724, "São Paulo/1"],
      [1, 0, 19725, "0"],
    ]);
  });

  test("give typed columns beside other formats", async () => {
    expect(await (await input(under("a.jsonl", '{"x":1}'))).rows()).toStrictEqual([
      { x: 1, city: "São Paulo/1", n: 5, day: new Timestamp("date", Date.UTC(2024, 0, 2)), zip: "007" },
      { x: 1, city: null, n: null, day: new Timestamp("date", Date.UTC(2024, 0, 3)), zip: "100" },
    ]);
  });

  test("give way to a file's own column", async () => {
    expect(await (await input({ "n=5/a.csv": "N\n6\n" })).rows()).toEqual([{ N: "6" }]);
  });

  test("count below an input, and above it only where they tell inputs apart", async () => {
    const root = scratch({ "run=1/r=a/p.csv": "x\n1\n", "run=1/r=b/p.csv": "x\n2\n" });
    const foldersOf = async (...inputs) =>
      (await pinInputs(inputs.map((path) => `${root}/${path}`))).map(({ folders }) => folders);
    for (const inputs of [["run=1"], ["run=1/"], ["run=1/r=*/*.csv"], ["run=1/r=a", "run=1/r=b/p.csv"]]) {
      expect(await foldersOf(...inputs)).toEqual([["r=a"], ["r=b"]]);
    }
    expect(await foldersOf("run=1/r=a")).toEqual([undefined]);
  });
});
