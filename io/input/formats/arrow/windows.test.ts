import { crc32 } from "node:zlib";
import { float64, tableFromArrays, tableToIPC, utf8 } from "@uwdata/flechette";
import { describe, expect, test } from "vitest";
import { input } from "../../fixtures.js";
import { measureFill, MiB } from "../fixtures.js";

const write = (columns, types) => Buffer.from(tableToIPC(tableFromArrays(columns, { types }), { format: "file" }));

describe("one record batch of 48 MB", () => {
  const rows = 500_001;
  const names = Array.from({ length: 12 }, (_, column) => `c${column}`);
  const bytes = write(
    Object.fromEntries(names.map((name, at) => [name, new Float64Array(rows).map((_, row) => row + at)])),
  );

  test("is read once, in small parts", async () => {
    const read = await measureFill((await input({ a: bytes })).files[0], names);
    expect(read.sums).toEqual(names.map((_, column) => (rows * (rows - 1)) / 2 + column * rows));
    expect(read.largestBatch).toBeLessThanOrEqual(4 * MiB);
    expect(read.largestRead).toBeLessThan(MiB);
    expect(read.pooledBytes).toBeLessThan(20 * MiB);
    expect(read.bytesRead).toBeLessThan(bytes.length + MiB);
  });

  test("is read only where the wanted columns lie", async () => {
    const read = await measureFill((await input({ a: bytes })).files[0], ["c3"]);
    expect(read.sums).toEqual([(rows * (rows - 1)) / 2 + 3 * rows]);
    expect(read.bytesRead).toBeLessThan(8 * rows + MiB);
  });
});

test("long texts among many short ones do not make a window large", async () => {
  const text = Array.from({ length: 20_400 }, (_, row) => (row < 20_000 ? "a" : "b".repeat(100_000)));
  const x = text.map((_, row) => (row % 3 === 0 ? null : 1));
  const bytes = write({ x, text }, { x: float64(), text: utf8() });
  const read = await measureFill((await input({ a: bytes })).files[0], ["x"], ["text"]);
  expect(read.sums).toEqual([13_600, 20_000 + 400 * 100_000]);
  expect(read.largestRead).toBeLessThanOrEqual(16 * MiB);
  expect(read.readings.length).toBeLessThan(10);
  for (const reading of read.readings) expect(reading.crc32).toBe(crc32(bytes.subarray(reading.start, reading.end)));
});

test("a buffer that lies outside its record batch is refused", async () => {
  const bytes = write({ x: new Float64Array(777) });
  const int64s = (...values) => Buffer.from(BigInt64Array.from(values, BigInt).buffer);
  const region = bytes.indexOf(int64s(0, 0, 0, 777 * 8));
  int64s(0, 0, 64, 777 * 8).copy(bytes, region);
  await expect((await input({ a: bytes })).rows()).rejects.toThrow(
    "in rows 1 to 777, cannot be read as Arrow: a record batch is damaged.",
  );
});

test("a list whose offset is damaged is refused", async () => {
  const bytes = write({ items: [[1.5], [2.5, 3.5], [4.5, 5.5, 6.5]] });
  const offsets = bytes.indexOf(Buffer.from(Int32Array.of(0, 1, 3, 6).buffer));
  bytes.writeInt32LE(2 ** 30, offsets + 8);
  await expect((await input({ a: bytes })).rows()).rejects.toThrow("a record batch is damaged");
});
