// One table, as pyarrow and DuckDB write it in many ways. It is large enough for several batches, whose borders fall
// within pages, bitmaps and lists.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { lacksPython, python } from "../../../test/support/python.js";
import { scratch } from "../../../test/support/scratch.js";
import { inputAt } from "../fixtures.js";

const table = `
    import random
    random.seed(17)
    n = 12_001
    def column(value, type=None): return pa.array([None if random.random() < 0.1 else value(i) for i in range(n)], type)
    table = pa.table(dict(
        x=column(lambda i: i / 8), small=column(lambda i: i % 100, pa.int8()), id=pa.array(range(n)),
        flag=column(lambda i: i % 3 == 0), day=column(lambda i: i, pa.date32()),
        price=column(lambda i: Decimal(i) / 4, pa.decimal128(30, 2)),
        word=column(lambda i: f"w{i % 7}"), text=column(lambda i: f"é{i}" + "x" * (i % 2000)),
        items=column(lambda i: [None if k == 2 else k for k in range(i % 9 if i % 5000 else 9000)]),
        flags=column(lambda i: [[k == 1] * k for k in range(i % 4)]),
        point=column(lambda i: dict(a=i, b=None if i % 3 else "b", c=[1.5] * (i % 3)))))
    def arrow(table, **options):
        with pa.ipc.new_file("data", table.schema, options=pa.ipc.IpcWriteOptions(**options)) as out: out.write_table(table)
    def retyped(**types): return table.cast(pa.schema([(f.name, types.get(f.name, f.type)) for f in table.schema]))
    def parquet(**options): pq.write_table(table, "data", **options)
    small_pages = dict(data_page_size=3000, dictionary_pagesize_limit=20_000, write_batch_size=77)
    encodings = dict(x="BYTE_STREAM_SPLIT", id="DELTA_BINARY_PACKED", flag="RLE", text="DELTA_BYTE_ARRAY", word="DELTA_LENGTH_BYTE_ARRAY")`;

const writers = [
  "parquet()",
  'parquet(compression="none", **small_pages)',
  'parquet(compression="zstd", data_page_version="2.0", **small_pages)',
  'parquet(compression="gzip", row_group_size=7001)',
  'parquet(compression="lz4", data_page_version="2.0")',
  'parquet(compression="brotli", use_dictionary=False, column_encoding=encodings)',
  `duckdb.from_arrow(table).write_parquet("data")`,
  `duckdb.register("t", table).sql("copy t to 'data' (format parquet, parquet_version v2)")`,
  "arrow(table)",
  'arrow(table, compression="lz4")',
  'arrow(retyped(text=pa.large_string(), items=pa.large_list(pa.int64())), compression="zstd")',
  "arrow(retyped(text=pa.string_view(), word=pa.dictionary(pa.int8(), pa.string())))",
  `arrow(table.set_column(7, "text", pa.compute.run_end_encode(table["text"])))`,
];

describe.skipIf(lacksPython())("rows and numbers are those that were written", () => {
  test.for(writers)("by %s", async (writer) => {
    const folder = scratch();
    const expected = python(
      folder,
      `${table}
    import pyarrow.compute
    ${writer}
    print(json.dumps(table.to_pylist(), default=lambda value: float(value) if isinstance(value, Decimal) else str(value)))`,
    );
    const file = await inputAt(join(folder, "data"), { missing: "fill=-1" });
    const asJson = (row) => JSON.stringify(row, (_, value) => (typeof value === "bigint" ? Number(value) : value));
    expect((await file.rows(2)).map(asJson)).toEqual(expected.map(asJson));
    const numbers = ["x", "small", "id", "flag", "price"];
    expect(await file.table(numbers, ["text"], 1)).toEqual(
      expected.map((row) => [...numbers.map((name) => Number(row[name] ?? -1)), row.text ?? "-1"]),
    );
  });
});
