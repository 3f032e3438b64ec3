// Reading a partition in batches.
import fc from "fast-check";
import { expect, test } from "vitest";
import { parquetWriteBuffer } from "hyparquet-writer";
import { input } from "../fixtures.ts";
import { batchRows, defaultBatchLimits } from "./batch-limits.ts";

const rowsOf = ({ rows, numbers, texts }) =>
  Array.from({ length: rows }, (_, row) => [
    ...numbers.map((column) => column[row]),
    ...texts.map(({ values, codes }) => values[codes[row]]),
  ]);

async function batchesOf(content, names, limits, options) {
  const read = await input(content, options);
  const batches = [];
  const take = (table) => batches.push({ rows: rowsOf(table), values: table.texts.map(({ values }) => values) });
  const count = await read.partitions(1)[0].eachTable(names, { limits: { maxBytes: Infinity, ...limits }, take });
  expect(count).toBe(batches.flatMap(({ rows }) => rows).length);
  return { batches, counters: read.counters };
}

test("batches end at the same rows in CSV and in Parquet of any row groups, and each has its own texts", async () => {
  const holds = async (count, maxRows, rowGroupSize, hasTexts, missing) => {
    const rows = [...Array(count).keys()];
    const columns = {
      x: rows.map((row) => row / 2),
      y: rows.map((row) => (missing === "skip" && row % 7 === 3 ? null : -1 - row)),
      name: rows.map((row) => `n${(row * row) % 5}`),
    };
    const types = { x: "DOUBLE", y: "DOUBLE", name: "STRING" };
    const columnData = Object.entries(columns).map(([name, data]) => ({ name, data, type: types[name] }));
    const parquet = { "data.parquet": new Uint8Array(parquetWriteBuffer({ columnData, rowGroupSize })) };
    const csv = ["x,y,name", ...rows.map((row) => Object.values(columns).map((column) => column[row]))].join("\n");
    const names = { numbers: ["x", "y"], texts: hasTexts ? ["name"] : [] };
    const expected = await (await input(csv, { missing })).table(names.numbers, names.texts, 1);

    const { batches } = await batchesOf(csv, names, { maxRows }, { missing });
    expect(batches.flatMap((batch) => batch.rows)).toEqual(expected);
    expect(batches.slice(0, -1).map((batch) => batch.rows.length)).toEqual(Array(batches.length - 1).fill(maxRows));
    for (const batch of hasTexts ? batches : [])
      expect(batch.values).toEqual([[...new Set(batch.rows.map((row) => row[2]))]]);
    expect((await batchesOf(parquet, names, { maxRows }, { missing })).batches).toEqual(batches);
  };
  const size = fc.integer({ min: 1, max: 60 });
  const property = fc.asyncProperty(size, size, size, fc.boolean(), fc.constantFrom("error", "skip"), holds);
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("long texts end a batch early, and a repeated one counts once", async () => {
  const sizesOf = async (textOf) => {
    const csv = ["text", ...Array.from({ length: 30 }, (_, row) => textOf(row).padEnd(968, "x"))].join("\n");
    const { batches } = await batchesOf(csv, { texts: ["text"] }, { maxRows: 20, maxBytes: 8_000 });
    return batches.map(({ rows }) => rows.length);
  };
  expect(await sizesOf((row) => `t${row}`)).toEqual([8, 8, 8, 6]);
  expect(await sizesOf(() => "t")).toEqual([20, 10]);
});

test("a reader that starts again to settle the order of dates gives and counts no row twice", async () => {
  const days = [...Array(2_000).fill("01/01/2024"), "", "02/03/2024", "31/01/2024"];
  const csv = ["row,day", ...days.map((day, row) => `${row},${row === 5 ? "" : day}`)].join("\n");
  const { batches, counters } = await batchesOf(csv, { numbers: ["row", "day"] }, { maxRows: 64 }, { missing: "skip" });
  const rows = batches.flatMap((batch) => batch.rows);
  expect(rows.map(([row]) => row)).toEqual([...days.keys()].filter((row) => row !== 5 && row !== 2_000));
  expect(rows.at(-2)[1] - rows[0][1]).toBe(61);
  expect(counters).toEqual({ "input.rowsSkipped": 2 });
});

test("LIBSVM is cut by its rows and by its entries", async () => {
  const lines = ["1 1:1", "2", "3 1:1 2:2 3:3 4:4", "4 5:5", "5", "6", "7 9:9"];
  const [partition] = (await input({ "data.svm": lines.join("\n") })).partitions(1);
  const batches = [];
  const take = ({ labels, offsets, values }) => batches.push([labels, offsets, values].map((array) => array.join()));
  expect(await partition.eachSparse({ limits: { maxRows: 3, maxBytes: 12 }, take })).toBe(7);
  expect(batches).toEqual([
    ["1", "0,1", "1"],
    ["2,3", "0,0,4", "1,2,3,4"],
    ["4", "0,1", "5"],
    ["5,6,7", "0,0,0,1", "9"],
  ]);
});

test("the usual batch is about 4 MiB, but neither very long nor very short", () => {
  expect([1, 29, 2_000, 100_000].map((columns) => batchRows(defaultBatchLimits, columns))).toEqual([
    65_536, 18_072, 512, 256,
  ]);
});
