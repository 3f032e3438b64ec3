import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { input } from "../fixtures.js";

const text = '\ufeff{"x":1.5,"label":true,"tags":[1]}\r\n\r\n{"label":"né","x":"2"}\n{"X":3,"label":7}';

test.each([
  ["by its name", { "a.jsonl": text }],
  ["by its content", { "part-0": text }],
  ["under gzip", { "a.ndjson.gz": gzipSync(text) }],
  ["by --input-format", { "a.csv": text }, { format: "jsonl" }],
])("JSON Lines is read %s", async (_, files, options) => {
  const file = await input(files, options);
  expect(await file.columns()).toEqual(["x", "label", "tags"]);
  expect(await file.table(["x"], ["label"], 11)).toEqual([
    [1.5, "true"],
    [2, "né"],
    [3, "7"],
  ]);
  expect(await file.rows(11)).toEqual([
    { x: 1.5, label: true, tags: [1] },
    { label: "né", x: "2" },
    { X: 3, label: 7 },
  ]);
});

test.each([
  ['{"x":', ": this is not JSON"],
  ["[1]", ": this is not a JSON object"],
  ['{"id":"a"}', ', column "x": the value is missing'],
  ['{"x":null,"id":"a"}', ', column "x": the value is missing'],
  ['{"x":true,"id":"a"}', ', column "x": true is not a number'],
  ['{"x":[1],"id":"a"}', ', column "x": the value is a list or an object'],
  ['{"x":1,"id":12345678901234567890}', ', column "id": the number has too many digits'],
])("%s is refused with its line", async (line, problem) => {
  for (const before of [1, 5000]) {
    const file = await input({ "a.jsonl": `${'{"x":1,"id":"a"}\n'.repeat(before)}${line}\n` });
    await expect(file.table(["x"], ["id"])).rejects.toThrow(`a.jsonl line ${before + 1}${problem}`);
  }
});

test("a key that first appears far down can be named with --column-names", async () => {
  const files = { "a.jsonl": `${'{"x":1}\n'.repeat(10_000)}{"x":1,"late":2}\n` };
  await expect((await input(files)).table(["late"])).rejects.toThrow('has no column "late"');
  expect(await (await input(files, { columnNames: "x,late", missing: "skip" })).table(["late"])).toEqual([[2]]);
});
