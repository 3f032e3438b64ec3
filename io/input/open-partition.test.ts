import { expect, test } from "vitest";
import { collect, input } from "./fixtures.js";
import { openPartition } from "./open-partition.js";
import { checkInputOptions } from "./records/options.js";

test("records are counted only once a read has reached the end", async () => {
  const [partition] = (await input("a\n1\n2\n")).partitions(1);
  for await (const row of partition.rows()) if (row.a === "1") break;
  expect(partition.recordsRead).toBeUndefined();
  expect(await partition.columns(["A"])).toEqual({ A: Float64Array.of(1, 2) });
  expect(partition.recordsRead).toBe(2);
  await collect(partition.lines());
  expect(partition.recordsRead).toBe(3);
});

test("an empty partition knows the columns, and refuses an unknown one with the known ones", async () => {
  const file = await input("a,b\n1,2\n");
  const partition = file.partitions(20).at(-1);
  expect(await partition.describe()).toEqual({ format: "csv", columns: ["a", "b"] });
  expect(await partition.columns(["b"])).toEqual({ b: new Float64Array() });
  expect(partition.recordsRead).toBe(0);
  await expect(partition.columns(["c"])).rejects.toThrow(
    `${file.path()} has no column "c". Its columns are: "a", "b".`,
  );
});

test("a later file that lacks a column is named", async () => {
  const file = await input({ "1.csv": "a,b\n1,2\n", "2.csv": "a,c\n3,4\n" });
  expect(await file.table(["a"])).toEqual([[1], [3]]);
  await expect(file.table(["b"])).rejects.toThrow('2.csv has no column "b"');
  await expect(file.rows()).rejects.toThrow('2.csv has no column "b"');
});

test.each(["", "\n \r\n", "\ufeff", ",,\n"])("an input of %j says that it has no rows", async (content) => {
  await expect((await input(content)).table(["a"])).rejects.toThrow("The input has no rows");
});

test("a job without input is told to give some", async () => {
  const partition = openPartition({ index: 0, count: 8, files: [], slices: [], options: checkInputOptions({}) });
  await expect(collect(partition.lines())).rejects.toThrow("Give --input");
  await expect(partition.describe()).rejects.toThrow("Give --input");
});

test("files of different formats make one table", async () => {
  const file = await input({ "1.csv": "a,b\n1,x\n", "2.jsonl": '{"B":"y","A":2}\n' });
  expect(await file.table(["a"], ["b"])).toEqual([
    [1, "x"],
    [2, "y"],
  ]);
  expect(await file.rows()).toEqual([
    { a: "1", b: "x" },
    { a: 2, b: "y" },
  ]);
});

test("a workbook is told from text", async () => {
  await expect((await input(Buffer.from("PK\x03\x04\xff", "latin1"))).columns()).rejects.toThrow("save it as CSV");
});
