// Files that pandas, pyarrow and DuckDB write, read by Lockstep, and Lockstep's output, read by them.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inputAt } from "../../io/input/fixtures.js";
import { Decimal } from "../../io/types/decimal.js";
import { Timestamp } from "../../io/types/timestamp.js";
import { lacksPython, python } from "../../test/support/python.js";
import { scratch } from "../../test/support/scratch.js";
import { outputOf } from "./fixtures.js";

/** Shows a value's class and all its digits, which `toEqual` would not compare. */
function shown(value) {
  if (value instanceof Timestamp || value instanceof Decimal) return `${value.constructor.name} ${value}`;
  if (Array.isArray(value)) return value.map(shown);
  return value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).map(([key, field]) => [key, shown(field)]))
    : value;
}

/** By column: its type and two values in pyarrow, and those values in a job. Each column starts with a null. */
const typed = {
  flag: ["pa.bool_()", "True, False", true, false],
  i8: ["pa.int8()", "-128, 127", -128, 127],
  u32: ["pa.uint32()", "0, 2**32 - 1", 0, 2 ** 32 - 1],
  i64: ["pa.int64()", "-2**63, 2**53 + 1", -(2n ** 63n), 2n ** 53n + 1n],
  u64: ["pa.uint64()", "1, 2**64 - 1", 1n, 2n ** 64n - 1n],
  f32: ["pa.float32()", "0.1, 2", Math.fround(0.1), 2],
  f64: ["pa.float64()", "1, 2", 1, 2],
  cents: ["pa.decimal128(9, 2)", "Decimal('0.30'), Decimal('-1234567.89')", 0.3, -1234567.89],
  wide: [
    "pa.decimal128(38, 18)",
    "Decimal('100005'), Decimal('-0.123456789012345678')",
    100005,
    "Decimal -0.123456789012345678",
  ],
  whole: ["pa.decimal128(30, 0)", "Decimal(7), Decimal(10**29 + 1)", 7, 10n ** 29n + 1n],
  text: ["pa.string()", "'', 'né ✓'", "", "né ✓"],
  blob: ["pa.binary()", "b'', b'\\xff\\x00'", Uint8Array.of(), Uint8Array.of(255, 0)],
  id: [
    "pa.uuid()",
    "bytes(16), bytes(range(16))",
    "00000000-0000-0000-0000-000000000000",
    "00010203-0405-0607-0809-0a0b0c0d0e0f",
  ],
  day: ["pa.date32()", "dt.date(1, 1, 1), dt.date(2024, 2, 29)", "Timestamp 0001-01-01", "Timestamp 2024-02-29"],
  timeMs: ["pa.time32('ms')", "0, 86399999", "00:00:00", "23:59:59.999"],
  timeUs: ["pa.time64('us')", "1, 3600 * 10**6", "00:00:00.000001", "01:00:00"],
  timeNs: ["pa.time64('ns')", "1, 10**9", "00:00:00.000000001", "00:00:01"],
  localMs: ["pa.timestamp('ms')", "-1, 0", "Timestamp 1969-12-31T23:59:59.999", "Timestamp 1970-01-01T00:00:00.000"],
  utcUs: [
    "pa.timestamp('us', 'UTC')",
    "-1, 1700000000123456",
    "Timestamp 1969-12-31T23:59:59.999999Z",
    "Timestamp 2023-11-14T22:13:20.123456Z",
  ],
  localNs: [
    "pa.timestamp('ns')",
    "-1, 2**62",
    "Timestamp 1969-12-31T23:59:59.999999999",
    "Timestamp 2116-02-20T23:53:38.427387904",
  ],
  list: ["pa.list_(pa.date32())", "[], [None, dt.date(2024, 1, 1)]", [], [null, "Timestamp 2024-01-01"]],
  struct: [
    "pa.struct([('d', pa.decimal128(5, 1)), ('t', pa.timestamp('us'))])",
    "{'d': None, 't': None}, {'d': Decimal('0.3'), 't': 1}",
    { d: null, t: null },
    { d: 0.3, t: "Timestamp 1970-01-01T00:00:00.000001" },
  ],
  map: ["pa.map_(pa.int32(), pa.date32())", "[], [(7, dt.date(2024, 1, 1))]", {}, { 7: "Timestamp 2024-01-01" }],
};
const typedTable = `table = pa.table({${Object.entries(typed)
  .map(([name, [type, values]]) => `"${name}": pa.array([None, ${values}], ${type})`)
  .join()}})`;
const typedRows = [() => null, (column) => column[2], (column) => column[3]].map((valueOf) =>
  Object.fromEntries(Object.entries(typed).map(([name, column]) => [name, valueOf(column)])),
);

const eachFile = async (folder, check, options) => {
  for (const name of readdirSync(folder)) await check(await inputAt(join(folder, name), options), name);
};

describe.skipIf(lacksPython())("other tools", () => {
  test("every type comes through Parquet and Arrow exactly, and goes back as it came", async () => {
    const folder = scratch();
    python(
      folder,
      `
      ${typedTable}
      pq.write_table(table, "default")
      pq.write_table(table, "second-version", data_page_version="2.0", compression="zstd", use_dictionary=False, store_decimal_as_integer=True, row_group_size=1)
      for name, compression in [("plain", None), ("lz4", "lz4"), ("zstd", "zstd")]:
          with pa.ipc.new_file(name + ".feather", table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
              writer.write_table(table, max_chunksize=2)
      with pa.ipc.new_stream("stream", table.schema) as writer: writer.write_table(table)`,
    );
    const outputs = [];
    await eachFile(folder, async (input, name) => {
      const rows = await input.rows(5);
      expect(shown(rows), name).toEqual(typedRows);
      outputs.push(await outputOf([rows.slice(0, 1), [], rows.slice(1)], "parquet", { input }));
    });
    expect(outputs).toHaveLength(6);
    python(
      folder,
      `
      theirs = duckdb.sql("from read_parquet('default')")
      for output in ${JSON.stringify(outputs)}:
          assert pq.read_table(output).equals(pq.read_table("default")), pq.read_table(output).schema
          ours = duckdb.sql(f"from '{output}/*.parquet'")
          assert ours.types == theirs.types, (ours.types, theirs.types)
          assert ours.select("columns(*)::varchar").fetchall() == theirs.select("columns(*)::varchar").fetchall()`,
    );
  });

  test("rarer ways to store them are read too", async () => {
    const folder = scratch();
    python(
      folder,
      `
      pq.write_table(pa.table({"a": pa.array([-1], pa.timestamp("ns"))}), "int96", use_deprecated_int96_timestamps=True)
      duckdb.sql("""copy (select 1.5::decimal(4, 1) a, 'b'::enum('b') b, timestamptz '2024-01-01 01:00:00+01' c,
          '{"n": 9007199254740993}'::json d) to 'duckdb' (format parquet)""")
      table = pa.table({"a": pa.array([1], pa.timestamp("s", "Asia/Tokyo")), "b": pa.array([86400000], pa.date64()),
          "c": pa.array([61], pa.time32("s")), "d": pa.array(["x"]).dictionary_encode(), "e": pa.array(["y" * 20], pa.string_view()),
          "f": pa.array([Decimal("-1.5")], pa.decimal256(50, 1)), "g": pa.array([1.5], pa.float16())})
      with pa.ipc.new_file("arrow", table.schema) as writer: writer.write_table(table)`,
    );
    const rowOf = async (name) => shown(Object.values((await (await inputAt(join(folder, name))).rows())[0]));
    expect(await rowOf("int96")).toEqual(["Timestamp 1969-12-31T23:59:59.999999999"]);
    expect(await rowOf("duckdb")).toEqual([1.5, "b", "Timestamp 2024-01-01T00:00:00.000Z", { n: 2n ** 53n + 1n }]);
    expect(await rowOf("arrow")).toEqual([
      "Timestamp 1970-01-01T00:00:01.000Z",
      "Timestamp 1970-01-02",
      "00:01:01",
      "x",
      "y".repeat(20),
      -1.5,
      1.5,
    ]);
  });

  test("DuckDB's infinite dates, its end of a day and the keys of its maps survive", async () => {
    const folder = scratch();
    const select = "select 'infinity'::date a, '-infinity'::timestamp b, time '24:00:00' c";
    python(folder, `duckdb.sql("copy (${select}, map {date '2024-01-01': 1} d) to 'in' (format parquet)")`);
    const input = await inputAt(folder);
    const [{ d, ...row }] = await input.rows();
    expect([row, d]).toEqual([{ a: Infinity, b: -Infinity, c: "24:00:00" }, { "2024-01-01": 1 }]);
    expect(await input.table(["c"])).toEqual([[1]]);
    await expect(input.table(["a"])).rejects.toThrow('row 1, column "a": Infinity is not a number');
    const output = await outputOf([[row]], "parquet", { input });
    expect(python(folder, `print(len(duckdb.sql("from '${output}/*.parquet' intersect ${select}")))`)).toBe(1);
  });

  test("Arrow that is cut off or joined end to end is refused", async () => {
    const folder = scratch();
    python(
      folder,
      `
      table = pa.table({"a": range(100)})
      for name, new in [("file", pa.ipc.new_file), ("stream", pa.ipc.new_stream)]:
          with new(name, table.schema) as writer: writer.write_table(table)
          whole = open(name, "rb").read(); open(name, "wb").write(whole[:-300])
      open("joined", "wb").write(2 * whole)`,
    );
    await eachFile(folder, (input) =>
      expect(input.rows()).rejects.toThrow(/cannot be read as Arrow: (it is cut off|more follows)/),
    );
  });

  test("columns of numbers are the same under every encoding, with and without nulls", async () => {
    const folder = scratch();
    const columns = python(
      folder,
      `
      random = np.random.default_rng(14); n = 40_000
      values = {"f32": random.standard_normal(n, np.float32), "f64": random.standard_normal(n), "few": random.integers(-3, 3, n, np.int8),
          "i64": random.integers(-2**63, 2**63 - 1, n), "u32": random.integers(0, 2**32, n, np.uint32), "same": np.full(n, 7), "runs": np.arange(n) // 999}
      holes = {name + "?": pa.array(each, mask=(random.random(n) < 0.3) | (np.arange(n) // 5000 == 2)) for name, each in values.items()}
      table = pa.table({**values, **holes})
      for version in ["1.0", "2.0"]:
          for codec in ["none", "snappy", "zstd"]:
              pq.write_table(table, version + codec, data_page_version=version, compression=codec, data_page_size=4096, dictionary_pagesize_limit=50_000, row_group_size=15_000)
      pq.write_table(table.cast(pa.schema([field.with_nullable("?" in field.name) for field in table.schema])), "required", use_dictionary=False, compression="gzip")
      pq.write_table(table, "split", use_dictionary=False, column_encoding={"f32": "BYTE_STREAM_SPLIT", "i64?": "DELTA_BINARY_PACKED"})
      duckdb.sql("copy (from \\"table\\") to 'duckdb' (format parquet)")
      with pa.ipc.new_file("arrow", table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer: writer.write_table(table, max_chunksize=15_000)
      print(json.dumps(table.to_pydict()))`,
    );
    const names = Object.keys(columns);
    const rows = columns.f32.map((_, row) => names.map((name) => columns[name][row]));
    const filled = JSON.stringify(rows.map((row) => row.map((value) => value ?? -1)));
    await eachFile(
      folder,
      async (input, name) => expect(JSON.stringify(await input.table(names)) === filled, name).toBe(true),
      { missing: "fill=-1" },
    );
    const whole = JSON.stringify(rows.filter((row) => !row.includes(null)));
    await eachFile(
      folder,
      async (input, name) => expect(JSON.stringify(await input.table(names)) === whole, name).toBe(true),
      { missing: "skip" },
    );
  });

  test("one data frame is the same table however pandas or DuckDB saves it", async () => {
    const folder = scratch();
    const expected = python(
      folder,
      `
      random = np.random.default_rng(14); n = 5000
      frame = pd.DataFrame({"x": random.standard_normal(n).round(6), "flag": random.random(n) < 0.5, "id": 2**62 + np.arange(n),
          "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) * 21600, "s"),
          "region": random.choice(["São Paulo", "a/b=c%", None], n)}).sample(frac=1, random_state=1)
      frame.loc[frame.x > 1, "x"] = np.nan
      frame.to_csv("index.csv"); frame.to_csv("gzip.tsv.gz", sep="\\t")
      frame.to_csv("german.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", index=False)
      frame.to_csv("american.csv", date_format="%m/%d/%Y %I:%M %p"); frame.to_csv("british.csv", date_format="%d/%m/%Y %H:%M")
      frame.to_json("array.json", orient="records", date_format="iso"); frame.to_json("lines.jsonl", orient="records", lines=True, date_format="iso")
      open("python.jsonl", "w").writelines(json.dumps(row, default=str) + "\\n" for row in frame.to_dict("records"))
      frame.to_parquet("index.parquet"); frame.rename_axis("row").to_parquet("named-index.parquet"); frame.to_feather("index.feather")
      frame.to_parquet("hive", partition_cols=["region"])
      with pa.CompressedOutputStream("pyarrow.csv.zst", "zstd") as out: out.write(open("index.csv", "rb").read())
      for name, options in [("duckdb.csv.zst", ""), ("duckdb.json", "(array)"), ("duckdb-csv", "(format csv, partition_by (region))"), ("duckdb-hive", "(format parquet, partition_by (region))")]:
          duckdb.sql(f"copy frame to '{name}' {options}")
      frame = frame.sort_values("id").fillna({"x": -9, "region": "-9"})
      print(json.dumps([[row.x, int(row.flag), row.when.timestamp() / 86400, str(row.id), row.region] for row in frame.itertuples()]))`,
    );
    expect(readdirSync(folder)).toHaveLength(17);
    async function check(input, name) {
      expect((await input.columns()).toSorted(), name).toEqual(["flag", "id", "region", "when", "x"]);
      const table = await input.table(["x", "flag", "when"], ["id", "region"]);
      expect(
        table.sort((a, b) => (a[3] < b[3] ? -1 : 1)),
        name,
      ).toEqual(expected);
    }
    await eachFile(folder, check, { missing: "fill=-9" });
  });

  test("an index that pandas keeps as a range is a column if it has a name", async () => {
    const folder = scratch();
    python(
      folder,
      `pd.DataFrame({"x": [5, 6, 7]}, pd.RangeIndex(10, 16, 2, name="id")).to_parquet("a", row_group_size=2)`,
    );
    const input = await inputAt(folder);
    expect(await input.partitions(1)[0].describe()).toEqual({ format: "parquet", columns: ["x"], index: ["id"] });
    expect(await input.table(["x", "id"])).toEqual([
      [5, 10],
      [6, 12],
      [7, 14],
    ]);
  });

  test("zstd is read across blocks and frames, and refused where it is cut off", async () => {
    const folder = scratch();
    python(
      folder,
      `
      lines = [f"{at},{at * at % 1000003}\\n".encode() for at in range(200_000)]
      frames = [pa.compress(part, "zstd", asbytes=True) for part in [b"a,b\\n", b"".join(lines[:150_000]), b"", b"".join(lines[150_000:])]]
      open("whole", "wb").write(b"".join(frames)); open("cut", "wb").write(b"".join(frames)[:-5000])`,
    );
    const table = await (await inputAt(join(folder, "whole"))).table(["a", "b"]);
    expect(table.filter(([a, b], at) => a === at && b === (at * at) % 1000003)).toHaveLength(200_000);
    await expect((await inputAt(join(folder, "cut"))).table(["a"])).rejects.toThrow(
      /line \d{6}: the zstd stream is cut off/,
    );
  });

  test("a job's own values have the types that their readers expect, in every format", async () => {
    const first = { n: null, x: 1, big: 2n ** 53n + 1n, text: null, mixed: 1 };
    const second = {
      n: -2,
      x: -0.25,
      big: 5n,
      text: "a,\n",
      mixed: "a",
      at: new Date(1),
      vector: Float32Array.of(0.5),
    };
    const [parquet, jsonl, csv] = await Promise.all(
      ["parquet", "jsonl", "csv"].map((format) => outputOf([[first], [], [second]], format)),
    );
    python(
      scratch(),
      `
      table = pq.read_table("${parquet}")
      assert table.schema.types == [pa.int64(), pa.float64(), pa.int64(), pa.string(), pa.json_(), pa.timestamp("ms", "UTC"), pa.list_(pa.float32())], table.schema
      assert table.to_pydict() == {"n": [None, -2], "x": [1, -0.25], "big": [2**53 + 1, 5], "text": [None, "a,\\n"], "mixed": ["1", '"a"'],
          "at": [None, dt.datetime.fromtimestamp(0.001, dt.UTC)], "vector": [None, [0.5]]}
      types = list(map(str, duckdb.sql("from '${parquet}/*.parquet'").types))
      assert types == ["BIGINT", "DOUBLE", "BIGINT", "VARCHAR", "JSON", "TIMESTAMP WITH TIME ZONE", "FLOAT[]"], types
      for source in ["'${parquet}/*.parquet'", "'${jsonl}/*.jsonl'", "read_csv('${csv}/*.csv', union_by_name = true)"]:
          assert duckdb.sql(f"select x, big, text from {source}").fetchall() == [(1, 2**53 + 1, None), (-0.25, 5, "a,\\n")], source
      assert duckdb.sql("select count(*) from '${parquet}/*.parquet' where n < 0 and big = 5").fetchall() == [(1,)]`,
    );
  });
});
