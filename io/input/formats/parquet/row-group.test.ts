import { crc32 } from "node:zlib";
import fc from "fast-check";
import { parquetMetadata } from "hyparquet";
import { parquetHeader } from "hyparquet/src/column.js";
import { ByteWriter, parquetWriteBuffer } from "hyparquet-writer";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { describe, expect, test, vi } from "vitest";
import * as s3 from "../../../storage/s3-client.js";
import { input } from "../../fixtures.js";
import { measureFill, MiB } from "../fixtures.js";

vi.mock("../../../storage/s3-client.js", async (original) => ({ ...(await original()), getRange: vi.fn() }));

const write = (columnData, options) =>
  Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize: 1e9, statistics: false, ...options }));
const each = (length, valueAt) => Array.from({ length }, (_, row) => valueAt(row));
const chunksOf = (bytes) => parquetMetadata(new Uint8Array(bytes).buffer).row_groups[0].columns.map((c) => c.meta_data);

describe("one row group of 48 MB", () => {
  const rows = 500_000;
  const names = each(12, (column) => `c${column}`);
  const bytes = write(
    names.map((name, column) => ({
      name,
      type: "DOUBLE",
      encoding: "PLAIN",
      nullable: false,
      data: new Float64Array(rows).map((_, row) => row + column),
    })),
    { codec: "UNCOMPRESSED", pageSize: 100_000 },
  );
  const sums = names.map((_, column) => (rows * (rows - 1)) / 2 + column * rows);

  test("is read once, in small parts, and makes one checksummed range", async () => {
    const read = await measureFill((await input({ "a.parquet": bytes })).files[0], names);
    expect(read.sums).toEqual(sums);
    expect(read.largestBatch).toBeLessThanOrEqual(4 * MiB);
    expect(read.largestRead).toBeLessThan(MiB);
    expect(read.pooledBytes).toBeLessThan(16 * MiB);
    expect(read.bytesRead).toBeLessThan(bytes.length + MiB);
    expect(read.readings.length).toBeLessThanOrEqual(3);
    for (const reading of read.readings) expect(reading.crc32).toBe(crc32(bytes.subarray(reading.start, reading.end)));
  });

  test("comes from S3 in requests of about a megabyte", async () => {
    s3.getRange.mockImplementation(async (_object, start, end) => bytes.subarray(start, end));
    const read = await measureFill({ path: "s3://bucket/a.parquet", sizeBytes: bytes.length, version: "1" }, names);
    const sizes = s3.getRange.mock.calls.map(([, start, end]) => end - start);
    expect(read.sums).toEqual(sums);
    expect(read.pooledBytes).toBeLessThan(32 * MiB);
    expect(sizes.length).toBeLessThan(bytes.length / MiB + 10);
    expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(1.2 * bytes.length);
  });
});

test("long texts among many short ones do not make a batch large", async () => {
  const data = each(50_200, (row) => (row < 50_000 ? "a" : "b".repeat(100_000)));
  const file = await input({ "a.parquet": write([{ name: "text", type: "STRING", encoding: "PLAIN", data }]) });
  const read = await measureFill(file.files[0], [], ["text"]);
  expect(read.sums).toEqual([50_000 + 200 * 100_000]);
  expect(read.largestBatch).toBeLessThan(2 * MiB);
});

test("a column is read as a number and as text at once, across batches", async () => {
  const data = each(70_000, (row) => (row === 69_999 ? 2n ** 60n + 1n : BigInt(row % 100)));
  const file = await input({ "a.parquet": write([{ name: "id", type: "INT64", data }], { pageSize: 9999 }) });
  const table = await file.table(["id"], ["id"], 1);
  expect(table.map(String).join()).toBe(data.map((id) => `${Number(id)},${id}`).join());
});

test("a missing value in a later batch is named by its row", async () => {
  const data = each(70_000, (row) => (row === 69_000 ? null : row));
  const file = await input({ "a.parquet": write([{ name: "x", type: "DOUBLE", data }]) });
  await expect(file.table(["x"])).rejects.toThrow('a.parquet row 69001, column "x": the value is missing');
});

test("values and nulls come back from pages of any size", async () => {
  const kinds = [
    ["DOUBLE", ["PLAIN", "RLE_DICTIONARY", "BYTE_STREAM_SPLIT"], (n) => n / 3],
    ["FLOAT", ["PLAIN", "RLE_DICTIONARY"], (n) => n / 4],
    ["INT32", ["PLAIN", "RLE_DICTIONARY", "DELTA_BINARY_PACKED"], (n) => n - 9],
    ["INT64", ["PLAIN", "RLE_DICTIONARY", "DELTA_BINARY_PACKED"], (n) => BigInt(n - 9) * 2n ** 33n],
    ["BOOLEAN", ["PLAIN", "RLE"], (n) => n % 3 === 0],
    ["STRING", ["PLAIN", "RLE_DICTIONARY", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"], (n) => `é${n}`],
  ].flatMap(([type, encodings, valueOf]) =>
    encodings.map((encoding) => ({ name: type + encoding, type, encoding, valueOf })),
  );
  const numbers = kinds.filter(({ type }) => type !== "STRING").map(({ name }) => name);
  const runs = fc.array(fc.tuple(fc.option(fc.nat(40), { freq: 3 }), fc.integer({ min: 1, max: 20 })), {
    maxLength: 20,
  });
  const property = fc.asyncProperty(runs, fc.integer({ min: 9, max: 300 }), async (parts, pageSize) => {
    const seeds = [1, ...parts.flatMap(([seed, times]) => Array(times).fill(seed))];
    const columns = kinds.map(({ valueOf, ...kind }) => ({
      ...kind,
      data: seeds.map((n) => (n === null ? n : valueOf(n))),
    }));
    const file = await input({ "a.parquet": write(columns, { pageSize }) }, { missing: "fill=-1" });
    const rows = seeds.map((_, row) => Object.fromEntries(columns.map(({ name, data }) => [name, data[row]])));
    expect(await file.rows(1)).toEqual(rows);
    expect(await file.table(numbers, [], 1)).toEqual(rows.map((row) => numbers.map((name) => Number(row[name] ?? -1))));
  });
  await fc.assert(property, { seed: 17, numRuns: 15 });
});

describe("a chunk whose pages are rearranged", () => {
  const data = each(40, (row) => row % 4);
  const column = (name, encoding) => ({ name, type: "DOUBLE", nullable: false, encoding, data });
  const bytes = write([column("x", "RLE_DICTIONARY"), column("y", "PLAIN")], { codec: "UNCOMPRESSED", pageSize: 90 });

  function pagesOf(chunk) {
    const reader = { view: new DataView(new Uint8Array(bytes).buffer), offset: 0 };
    reader.offset = Number(chunk.dictionary_page_offset ?? chunk.data_page_offset);
    const pages = [];
    for (const end = reader.offset + Number(chunk.total_compressed_size); reader.offset < end;) {
      const start = reader.offset;
      const header = parquetHeader(reader);
      reader.offset += header.compressed_page_size;
      pages.push({ bytes: bytes.subarray(start, reader.offset), rows: header.data_page_header_v2?.num_values ?? 0 });
    }
    return pages;
  }
  const [[dictionary, indexed], [plain]] = chunksOf(bytes).map(pagesOf);

  /** A file whose column x has these pages. */
  function fileOf(pages, rows = pages.reduce((sum, page) => sum + page.rows, 0)) {
    const chunk = Buffer.concat(pages.map((page) => page.bytes));
    const metadata = parquetMetadata(new Uint8Array(bytes).buffer);
    metadata.row_groups[0].num_rows = BigInt(rows);
    metadata.row_groups[0].columns[0].meta_data.total_compressed_size = BigInt(chunk.length);
    const footer = new ByteWriter();
    writeMetadata(footer, metadata);
    const magic = Buffer.from("PAR1");
    return input({ "a.parquet": Buffer.concat([magic, chunk, Buffer.from(footer.getBuffer()), magic]) });
  }

  test("may return to its dictionary after a plain page", async () => {
    const file = await fileOf([dictionary, indexed, plain, indexed]);
    expect((await file.table(["x"])).flat()).toEqual(
      [indexed, plain, indexed].flatMap(({ rows }) => data.slice(0, rows)),
    );
  });

  test.for([
    ["an index lies outside its dictionary", [indexed]],
    ["it has fewer values than its row group has rows", [plain], plain.rows + 1],
    ["a page has more values than its row group has rows", [plain], plain.rows - 1],
    ["a page is cut short", [{ ...plain, bytes: plain.bytes.subarray(0, -1) }]],
  ])("is refused if %s", async ([problem, pages, rows]) => {
    await expect((await fileOf(pages, rows)).table(["x"])).rejects.toThrow(
      `"x", cannot be read as Parquet: ${problem}.`,
    );
  });
});
