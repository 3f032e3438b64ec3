import fc from "fast-check";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { toRecordJson } from "../../engine/values/json.js";
import { inputTypes } from "../../io/input/data-set.js";
import { inputAt } from "../../io/input/fixtures.js";
import { Decimal, decimalValue } from "../../io/types/decimal.js";
import { scalarText } from "../../io/types/scalars.js";
import { msPerDay, Timestamp, timestampAt } from "../../io/types/timestamp.js";
import { outputOf } from "./fixtures.js";

const formats = ["jsonl", "csv", "parquet"];
const readBack = async (byPartition, format, options) =>
  (await inputAt(await outputOf(byPartition, format, options))).rows();

const awkward = [
  "",
  " a ",
  "=1+1",
  "'=1",
  "''@x",
  "-5",
  "-",
  "NA",
  "Total",
  'a"b',
  "a\r\nb",
  "\r",
  "1,5",
  "a;b",
  "\ufeff",
  "NaN",
];
const text = fc.oneof(fc.constantFrom(...awkward), fc.string({ unit: "grapheme" }), fc.string());
const nanoseconds = fc.bigInt(-(2n ** 62n), 2n ** 62n);
const scalars = [
  text,
  fc.boolean(),
  fc.double().map((value) => value + 0.5),
  fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  fc.bigInt(2n ** 63n, 2n ** 64n - 1n),
  fc.bigInt(-(10n ** 30n), 10n ** 30n).map((digits) => decimalValue(digits, 7)),
  fc.uint8Array(),
  fc.integer({ min: -700_000, max: 2_900_000 }).map((days) => new Timestamp("date", days * msPerDay)),
  nanoseconds.map((count) => timestampAt("local", count)),
  nanoseconds.map((count) => timestampAt("utc", (count / 1000n) * 1000n)),
].map((values) => fc.option(values));
const nested = scalars.flatMap((values) => [
  fc.option(fc.array(values, { maxLength: 3 })),
  fc.option(fc.record({ inner: values, list: fc.array(fc.record({ values }), { maxLength: 2 }) })),
]);
const tables = fc
  .uniqueArray(fc.tuple(text, fc.constantFrom(...scalars, ...scalars, ...nested)), {
    minLength: 1,
    maxLength: 5,
    selector: ([name]) => name,
  })
  .chain((columns) => {
    const record = fc
      .tuple(...columns.map(([, values]) => values))
      .map((values) => Object.fromEntries(columns.map(([name], at) => [name, values[at]])));
    return fc.array(fc.array(record, { maxLength: 20 }), { minLength: 1, maxLength: 3 });
  })
  .filter((partitions) => partitions.flat().length > 0);

/** A value with its type and every digit. A whole number may come back as a number or as a bigint. */
function exactly(value) {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (Number.isSafeInteger(value) || typeof value === "bigint") return BigInt(value);
  if (Array.isArray(value)) return value.map(exactly);
  const text = scalarText(value);
  if (text !== undefined) return { [value.constructor.name]: text };
  return Object.entries(value).map(([key, field]) => [key, exactly(field)]);
}

describe("random typed tables come back", () => {
  const check = (format, expected, actual = (rows) => rows) =>
    fc.assert(
      fc.asyncProperty(tables, async (partitions) => {
        expect(actual(await readBack(partitions, format))).toEqual(expected(partitions.flat()));
      }),
      { seed: 14, numRuns: 120 },
    );

  test("from Parquet with their types", () => check("parquet", exactly, exactly));

  test("from JSON Lines as the same JSON", () => check("jsonl", toRecordJson, toRecordJson));

  test("from CSV as their text", () => {
    const cellOf = (value) => {
      const json = toRecordJson(value);
      return typeof value === "number" || value instanceof Decimal
        ? String(value)
        : value === null
          ? ""
          : json[0] === '"'
            ? JSON.parse(json)
            : json;
    };
    const rowOf = (record) => Object.fromEntries(Object.entries(record).map(([key, value]) => [key, cellOf(value)]));
    return check("csv", (records) => records.map(rowOf));
  });
});

test("CSV keeps numbers as numbers, and formulas as text", async () => {
  const cells = ["-0.25", "+5", -1e-7, -Infinity, -(2n ** 60n), "@ann", "-05:00", "=1+1", "'=1", "\tx", "it's"];
  const folder = await outputOf([cells.map((cell) => ({ "=name": cell }))], "csv");
  expect(readFileSync(join(folder, "part-00000.csv"), "utf8").split("\n")).toEqual([
    ...["'=name", "-0.25", "+5", "-1e-7", "-Infinity", "-1152921504606846976"],
    ...["'@ann", "'-05:00", "'=1+1", "''=1", "'\tx", "it's", ""],
  ]);
  expect((await (await inputAt(folder)).table([], ["=name"])).flat()).toEqual(cells.map(String));
});

test("an apostrophe in anyone else's CSV stays, as it does in a file that has been edited", async () => {
  const folder = await outputOf([[{ n: 1, a: "@ann" }]], "csv");
  appendFileSync(join(folder, "part-00000.csv"), "2,bob\n");
  expect((await (await inputAt(folder)).rows())[0].a).toBe("'@ann");
});

test("records that look like a title, a header or totals are records", async () => {
  const written = [
    ["Sales", ""],
    ["k", "n"],
    ["a", "1"],
    ["b", "2"],
    ["", ""],
    ["Total", "3"],
  ].map(([k, n]) => ({ k, n }));
  expect(await readBack([written], "csv")).toEqual(written);
});

describe.each(formats)("a folder of %s", (format) => {
  const saved = { "summary.json": '{"a":"saved"}', "more/notes.csv": "a\nsaved\n" };

  test("gives only its records, and files that were added later", async () => {
    const folder = await outputOf([[], [{ a: "x" }], [{ a: "y" }]], format, { saved });
    for (const path of [folder, `${folder}/*`, `${folder}/**`]) {
      expect(await (await inputAt(path)).rows()).toEqual([{ a: "x" }, { a: "y" }]);
    }
    expect(await (await inputAt(`${folder}/summary.json`)).rows()).toEqual([{ a: "saved" }]);
    writeFileSync(join(folder, "z.csv"), "a\nz\n");
    expect(await (await inputAt(folder)).rows()).toHaveLength(3);
  });

  test("is read the same under options that are meant for other files", async () => {
    const options = { decimal: "comma", delimiter: "tab", encoding: "utf-16le", columnNames: "x,y" };
    expect(await (await inputAt(await outputOf([[{ a: "1.250" }]], format), options)).table(["a"])).toEqual([[1.25]]);
  });

  test("without records is refused", async () => {
    await expect(inputAt(await outputOf([], format, { saved }))).rejects.toThrow(
      "wrote no records, and saved more/notes.csv",
    );
  });

  test("has what is not an object in the column value", async () => {
    expect(await readBack([["a", "b"]], format)).toEqual([{ value: "a" }, { value: "b" }]);
  });

  test("has the same bytes however its records were cut into pieces", async () => {
    const written = Array.from({ length: 3000 }, (_, at) => ({ at, text: String(at).repeat(900) }));
    const listing = async (recordsPerCall) =>
      readFileSync(join(await outputOf([written], format, { recordsPerCall }), "_SUCCESS"), "utf8");
    expect(await listing(77)).toBe(await listing(Infinity));
  });
});

test("a graph job's values have the columns id and value", async () => {
  const folder = await outputOf([], "jsonl", { saved: { "part-00001.tsv": '"a\t0.5\n b\t{"c":1}\n' } });
  expect(await (await inputAt(folder)).rows()).toEqual([
    { id: '"a', value: "0.5" },
    { id: " b", value: '{"c":1}' },
  ]);
});

describe("a Parquet column", () => {
  const typesOf = async (byPartition, options) =>
    Object.fromEntries(await inputTypes(await inputAt(await outputOf(byPartition, "parquet", options))));
  const int64 = { kind: "integer", bits: 64, isSigned: true };

  test.each([
    [[null, 1], int64],
    [[1, 0.5], { kind: "float", bits: 64 }],
    [[1, new Decimal("0.12345678901234567890")], { kind: "decimal", precision: 38, scale: 20 }],
    [[-1, 2n ** 70n], { kind: "decimal", precision: 38, scale: 0 }],
    [[undefined, new Date(0)], { kind: "timestamp", unit: "ms", hasZone: true }],
    [[null, null], { kind: "string" }],
    [[[], Float32Array.of(1)], { kind: "list", item: { kind: "float", bits: 32 } }],
    [[null, new Map([["a", 1]])], { kind: "map", key: { kind: "string" }, value: int64 }],
  ])("has one type in all files (%#)", async ([first, second], type) => {
    expect((await typesOf([[{ a: first }], [{ a: second }]])).a).toEqual(type);
  });

  test("keeps the sign of each zero", async () => {
    const written = Array.from({ length: 1000 }, (_, at) => ({ a: [0, -0, 0.5][at % 3] }));
    expect(await readBack([written], "parquet")).toEqual(written);
  });

  test("of objects that are dictionaries is JSON", async () => {
    expect((await typesOf([Array.from({ length: 100 }, (_, at) => ({ a: { [`word${at}`]: 1 } }))])).a).toEqual({
      kind: "any",
    });
  });

  test("of mixed values is JSON, and loses none", async () => {
    const written = [1, "1", 2n ** 70n, { b: [true] }, {}, null].map((a) => ({ a }));
    expect(await readBack([written], "parquet")).toEqual(written);
  });

  test("has the type of the input's column, unless a value does not fit that", async () => {
    const input = await inputAt(await outputOf([[{ x: 0.5, n: 1, day: new Timestamp("date", 0) }]], "parquet"));
    expect(await typesOf([[{ x: 2, n: 1.5, day: null }]], { input })).toEqual({
      x: { kind: "float", bits: 64 },
      n: { kind: "float", bits: 64 },
      day: { kind: "date" },
    });
  });
});
