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
])("%s is refused with its line", async (line, problem) => {
  for (const before of [1, 5000]) {
    const file = await input({ "a.jsonl": `${'{"x":1,"id":"a"}\n'.repeat(before)}${line}\n` });
    await expect(file.table(["x"], ["id"])).rejects.toThrow(`a.jsonl line ${before + 1}${problem}`);
  }
});

test("a key that first appears far down is a column", async () => {
  const file = await input({ "a.jsonl": `${'{"x":1}\n'.repeat(100_000)}{"x":1,"late":2}\n` }, { missing: "skip" });
  expect(await file.columns()).toEqual(["x", "late"]);
  expect(await file.table(["late"])).toEqual([[2]]);
});

test("a key beyond the search for columns stops a job that was told the columns", async () => {
  const files = { "a.jsonl": `${`{"x":1,"pad":"${"p".repeat(2 ** 20)}"}\n`.repeat(34)}{"x":1,"late":2}\n` };
  const last = async (options) => (await input(files, options)).partitions([34 * 2 ** 20]).at(-1);
  const partition = await last();
  expect((await partition.columns(["x"])).x).toHaveLength(1);
  await partition.describe();
  await expect(partition.columns(["x"])).rejects.toThrow(/has a column "late".*--column-names/);
  const named = await last({ columnNames: "x,late" });
  await named.describe();
  expect((await named.columns(["late"])).late).toEqual(Float64Array.of(2));
});

test("large whole numbers and Python's NaN keep their values, and text that looks like them stays text", async () => {
  const line =
    '{"a":[-9007199254740993,9007199254740991,1e+20],"b":NaN,"c":-Infinity,"d":"NaN \\" 12345678901234567890"}';
  const file = await input({ "a.jsonl": line });
  expect(await file.rows()).toEqual([
    { a: [-9007199254740993n, 9007199254740991, 1e20], b: NaN, c: -Infinity, d: 'NaN " 12345678901234567890' },
  ]);
  await expect(file.table(["b"])).rejects.toThrow("the value is missing");
});

const records = Array.from({ length: 3000 }, (_, at) => ({
  at,
  text: `], {"\\${"é".repeat(at % 50)}`,
  list: [{ at }],
}));

test.each([
  ["on one line", { "a.json": JSON.stringify(records) }, { maxRecordSize: "1Ki" }],
  ["indented, without an extension", { a: `\ufeff\r\n${JSON.stringify(records, null, 2)}\r\n` }],
  ["under gzip", { "a.json.gz": gzipSync(JSON.stringify(records)) }],
  ["in UTF-16", { "a.json": Buffer.from(`\ufeff${JSON.stringify(records)}`, "utf16le") }, { encoding: "utf-16le" }],
])("an array of records is read %s", async (_, files, options) => {
  expect(await (await input(files, options)).rows()).toEqual(records);
});

test.each([
  ['[{"x":1},\n\n{"x":"a"}]', 'a.json record 2, column "x": "a" is not a number'],
  ['[{"x":1},[2]]', "a.json record 2: this is not a JSON object"],
  ['[{"x":1},{"x":2}', "a.json record 2: the JSON array is not closed"],
  ['[{"x":1}]\n[{"x":2}]', "more follows the end of the JSON array"],
  ["[]", "The input has no rows"],
])("the array %j is refused", async (content, problem) => {
  await expect((await input({ "a.json": content })).table(["x"])).rejects.toThrow(problem);
});
