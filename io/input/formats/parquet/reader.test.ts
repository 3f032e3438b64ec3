import { parquetMetadata } from "hyparquet";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { input } from "../../fixtures.js";

const ids = Array.from({ length: 100 }, (_, id) => id);

const parquet = () =>
  Buffer.from(
    parquetWriteBuffer({
      rowGroupSize: 25,
      columnData: [
        { name: "id", type: "INT64", data: ids.map(BigInt) },
        { name: "X", type: "DOUBLE", data: ids.map((id) => id / 3) },
        { name: "even", type: "BOOLEAN", data: ids.map((id) => id % 2 === 0) },
        { name: "word", type: "STRING", data: ids.map((id) => `w${id % 3}`) },
        { name: "holes", type: "DOUBLE", data: ids.map((id) => (id === 60 ? null : 1)) },
      ],
    }),
  );

test.each([1, 3, 16])("%i partitions give every row once", async (count) => {
  const file = await input({ "part-0": parquet() });
  expect(await file.table(["id", "x"], ["even", "word"], count)).toEqual(
    ids.map((id) => [id, id / 3, String(id % 2 === 0), `w${id % 3}`]),
  );
  expect((await file.rows(count))[60]).toEqual({ id: 60n, X: 20, even: true, word: "w0", holes: null });
});

test("row groups are shared out whole", async () => {
  const partitions = (await input({ "a.parquet": parquet() })).partitions(4);
  const tables = await Promise.all(partitions.map((partition) => partition.table({})));
  expect(tables.map(({ rows }) => rows)).toEqual([25, 25, 25, 25]);
});

test("only the columns asked for are decoded", async () => {
  const bytes = parquet();
  const { meta_data } = parquetMetadata(new Uint8Array(bytes).buffer).row_groups[1].columns[1];
  const start = Number(meta_data.dictionary_page_offset ?? meta_data.data_page_offset);
  bytes.fill(0xff, start, start + Number(meta_data.total_compressed_size));
  const file = await input({ "a.parquet": bytes });
  expect(await file.table(["id"])).toHaveLength(100);
  await expect(file.table(["x"])).rejects.toThrow('a.parquet, in rows 26 to 50 of column "X", cannot be read');
});

test("a null is a missing value, named by its row", async () => {
  const files = { "a.parquet": parquet() };
  await expect((await input(files)).table(["holes"])).rejects.toThrow(
    'a.parquet row 61, column "holes": the value is missing',
  );
  expect(await (await input(files, { missing: "skip" })).table(["holes"])).toHaveLength(99);
});

test("a cut-off file and a request for lines are refused", async () => {
  await expect((await input({ a: parquet().subarray(0, 500) })).rows()).rejects.toThrow("cannot be read as Parquet");
  await expect((await input({ a: parquet() })).lines()).rejects.toThrow("is Parquet, which has no lines");
});

test("a CSV whose first name is Parquet's magic is still CSV", async () => {
  expect(await (await input({ a: "PAR1,PAR2\n1,2\n" })).columns()).toEqual(["PAR1", "PAR2"]);
});
