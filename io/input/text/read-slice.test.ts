import { appendFileSync, truncateSync, writeFileSync } from "node:fs";
import { constants, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { collect, input } from "../fixtures.js";

const good = (rows) => "1,2\n".repeat(rows);

describe("a fault names its file and line", () => {
  test.each([
    ["a bad cell", "3,abc", 'column "b": "abc" is not a number.'],
    ["hexadecimal", "3,0x10", 'column "b": "0x10" is not a number.'],
    ["a number with a unit", "3,12kg", 'column "b": "12kg" is not a number.'],
    ["an overflow", "3,1e999", 'column "b": "1e999" is too large for a number.'],
  ])("%s far down, after a title, blank lines and a quoted line break", async (_, row, problem) => {
    const file = await input(`Title\r\na,b\r\n\r\n"1\n",2\n${good(100_000)}${row}\n${good(10)}`);
    await expect(file.table(["a", "b"])).rejects.toMatchObject({
      code: "invalid",
      message: `${file.path()} line 100006, ${problem}`,
    });
  });

  test.each([
    ["a short row", "3", "the row has 1 cell, where 2 are expected"],
    ["a long row", "3,4,5", "the row has 3 cells, where 2 are expected"],
    ["a long row that ends empty", "3,4,", "the row has 3 cells, where 2 are expected"],
    ["text after a closing quote", '3,"4"x', "a quoted cell is not closed"],
    ["a quote never closed", '3,"4', "a quoted cell is not closed"],
    ["bytes that are not UTF-8", "3,\xfc", "this is not utf-8 text. Name the file's encoding with --encoding"],
  ])("%s, whichever columns are read", async (_, row, problem) => {
    const file = await input(Buffer.from(`a,b\n${good(20_000)}${row}\n${good(10)}`, "latin1"));
    await expect(file.table(["a"])).rejects.toThrow(`data.csv line 20002: ${problem}`);
    await expect(file.rows()).rejects.toThrow(`data.csv line 20002: ${problem}`);
  });

  test.each([
    ["a,b,c\n1,2\n3,4\n", "line 2: the row has 2 cells, where 3"],
    ["a,b\n1,2,3\n4,5,6\n", "line 2: the row has 3 cells, where 2"],
    ["a,b,c\n1,2,3\nx,y\n4,5\n6,7\n", "line 3: the row has 2 cells, where 3"],
    ["a,b\n1,2\nx,y,z\n4,5,6\n7,8,9\n", "line 3: the row has 3 cells, where 2"],
    ["a,b\nx,y,z\np,q,r\n", "line 2: the row has 3 cells, where 2"],
    [`a,,b\n${"1,,2\n".repeat(200)}1,x,2\n`, 'line 202: "x" is in a column that has no name'],
  ])("rows that do not fit the header %#", async (content, message) => {
    await expect((await input(content)).rows()).rejects.toThrow(message);
  });

  test("a partition that lies after broken quotes reports them, and not its own confusion", async () => {
    const file = await input(`a,b\n1,2\n3,"4\n${'"5",6\n'.repeat(100)}`);
    await expect(file.partitions(2)[1].columns(["a"])).rejects.toThrow("line 3: a quoted cell is not closed");
  });

  test("UTF-16 without --encoding", async () => {
    for (const mark of ["\ufeff", ""]) {
      const file = await input(Buffer.from(`${mark}a,b\n1,2\n`, "utf16le"));
      await expect(file.rows()).rejects.toThrow(/line 1: .*--encoding/);
    }
  });

  test("bytes that are not valid in a named encoding", async () => {
    const file = await input(Buffer.from(`a,b\n${good(20_000)}\ud800,3\n`, "utf16le"), { encoding: "utf-16le" });
    await expect(file.table(["a"])).rejects.toThrow("line 20002: this is not utf-16le text");
  });

  test("a cut-off gzip stream", async () => {
    const file = await input(gzipSync(`a,b\n${good(100_000)}3,`, { finishFlush: constants.Z_SYNC_FLUSH }));
    await expect(file.table(["a"])).rejects.toThrow("data.csv line 100002: the gzip stream is cut off or damaged");
  });

  test("a gzip stream with a wrong checksum", async () => {
    const bytes = gzipSync(`a,b\n${good(10)}`);
    bytes[bytes.length - 6] ^= 1;
    await expect((await input(bytes)).lines()).rejects.toThrow("the gzip stream is cut off or damaged");
  });

  test("a bad cell inside gzip", async () => {
    const file = await input(gzipSync(`a,b\n${good(100_000)}x,2\n`));
    await expect(file.table(["a"])).rejects.toThrow('line 100002, column "a": "x" is not a number');
  });
});

describe("the record size limit", () => {
  test("stops an unclosed quote, at the line that opened it", async () => {
    const file = await input(`a,b\n1,2\n3,"4\n${good(1_200_000)}`);
    await expect(file.table(["a"])).rejects.toThrow(/line 3: .*4194304 bytes.*quote.*--max-record-size/);
  });

  test("is the same wherever the file is split", async () => {
    const options = { maxRecordSize: "20" };
    const fits = await input(`a\r\n${"x".repeat(20)}\r\nb\r\n`, options);
    const tooLong = await input(`a\r\n${"x".repeat(21)}\r\nb\r\n`, options);
    for (const count of [1, 2, 5, 30]) {
      expect(await fits.lines(count)).toHaveLength(3);
      await expect(tooLong.lines(count)).rejects.toThrow("line 2: the record is longer than 20 bytes");
    }
  });

  test("holds for a file with no line break at all", async () => {
    const file = await input("x".repeat(100_000), { maxRecordSize: "1Ki" });
    await expect(file.columns()).rejects.toThrow(/line 1: .*--max-record-size/);
  });
});

describe("a file that changes is never read as if it had not", () => {
  test("before the read", async () => {
    const file = await input(`a,b\n${good(5)}`);
    await file.columns();
    appendFileSync(file.path(), "3,4\n");
    await expect(file.table(["a"])).rejects.toThrow(`${file.path()} has changed`);
  });

  test.each([
    ["rewritten at the same size", (path) => writeFileSync(path, "3,4\n".repeat(200_000))],
    ["rewritten with bad bytes", (path) => writeFileSync(path, Buffer.alloc(800_000, "\xff\n", "latin1"))],
    ["cut short", (path) => truncateSync(path, 10)],
  ])("%s during the read", async (_, change) => {
    const file = await input(good(200_000));
    const lines = file.partitions(1)[0].lines();
    await lines.next();
    // File times move in ticks of some milliseconds.
    await new Promise((resolve) => setTimeout(resolve, 20));
    change(file.path());
    await expect(collect(lines)).rejects.toThrow(`${file.path()} has changed`);
  });
});
