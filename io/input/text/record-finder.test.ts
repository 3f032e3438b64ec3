import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { collect, input } from "../fixtures.js";
import { csvGrammar } from "./grammar.js";
import { RecordFinder } from "./record-finder.js";

const endings = ["\n", "\r\n", "\r"];
const cutsOf = (text, places) => places.map((place) => place % (Buffer.byteLength(text) + 1)).sort((a, b) => a - b);
const anyPlaces = fc.array(fc.noBias(fc.nat()), { minLength: 1, maxLength: 6 });

const inner = fc.string({ unit: fc.constantFrom(...endings, ",", '""', "é", "😀", "a", " "), maxLength: 6 });
const cell = fc.oneof(
  inner.map((text) => `"${text}"`),
  fc.constantFrom("", "1", "日本", '5"', 'a""b', ' "\n" '),
);
const record = fc.tuple(cell, cell, fc.constantFrom(...endings, "\n\n")).map(([a, b, end]) => `${a},${b}${end}`);

test("any split of a random CSV gives the records of one sequential read", async () => {
  // Repeats carry the file past the finder's first look, and the small limit past its second.
  const body = fc.array(fc.tuple(record, fc.constantFrom(1, 1, 2, 400)), { maxLength: 8 });
  const property = fc.asyncProperty(body, anyPlaces, fc.constantFrom("100", "4Mi"), async (runs, places, limit) => {
    const text = `a,b\n${runs.map(([line, times]) => line.repeat(times)).join("")}`;
    const options = { record_delimiter: ["\r\n", "\n", "\r"], trim: true, relax_quotes: true, skip_empty_lines: true };
    const expected = parse(text, { ...options, columns: true }).filter(({ a, b }) => a !== "" || b !== "");
    const file = await input(text, { delimiter: ",", headerLine: "1", maxRecordSize: limit });
    // Last to first, so that no partition profits from what an earlier one has settled.
    const parts = [];
    for (const partition of file.partitions(cutsOf(text, places)).reverse())
      parts.unshift(await collect(partition.rows()));
    expect(JSON.stringify(parts.flat())).toBe(JSON.stringify(expected));
  });
  await fc.assert(property, { seed: 6, numRuns: 150 });
});

test("any split of random text gives its lines", async () => {
  const texts = fc.string({ unit: fc.constantFrom(...endings, "a", "é", "😀", '"'), minLength: 1, maxLength: 30 });
  const property = fc.asyncProperty(texts, fc.constantFrom("", "\ufeff"), anyPlaces, async (text, mark, places) => {
    const expected = text.replace(/(\r\n|\n|\r)$/, "").split(/\r\n|\n|\r/);
    expect(await (await input(mark + text)).lines(cutsOf(mark + text, places))).toEqual(expected);
  });
  await fc.assert(property, { seed: 7, numRuns: 150 });
});

test("a cut at every byte loses and repeats nothing", async () => {
  const text = '\ufeffid,note\r\n1,"a\r\n2,""b""\r\n"\r\n3,é😀\r\n4,","';
  const expected = [
    [1, 'a\r\n2,"b"\r\n'],
    [3, "é😀"],
    [4, ","],
  ];
  expect(await (await input(text)).table(["id"], ["note"], Buffer.byteLength(text) + 5)).toEqual(expected);
});

test("a long quoted cell that looks like rows stays one cell", async () => {
  const note = "7,rows\n".repeat(90_000);
  const file = await input(`id,note\n1,a\n2,"${note}"\n3,b\n`);
  expect(await file.table(["id"], [], 9)).toEqual([[1], [2], [3]]);
});

test("a CRLF across two blocks is one line ending", async () => {
  const first = "x".repeat(256 * 1024 - 1);
  expect((await (await input(`${first}\r\ny\r\n`)).lines(1)).map((line) => line.length)).toEqual([first.length, 1]);
});

function countingText(bytes, maxRecordBytes) {
  const text = {
    longestRecordBytes: maxRecordBytes + 2,
    bytesRead: 0,
    cursor: () => ({
      async read(target, offset) {
        const count = bytes.copy(target, 0, Math.min(offset, bytes.length));
        text.bytesRead += count;
        return count;
      },
      close: async () => undefined,
    }),
  };
  return text;
}

test.each([
  ["no quotes", "1,2\n"],
  ["quoted words", '"a",2\n'],
  ["only empty quoted cells", '"",2\n'],
])("with %s, finding a record reads a bounded amount however deep it lies", async (_, line) => {
  const text = countingText(Buffer.from(line.repeat(1_000_000)), 10_000);
  const start = 900_000 * line.length;
  expect(await new RecordFinder(csvGrammar([0x2c]), 0).firstIn(text, start - 1, Infinity)).toBe(start);
  expect(text.bytesRead).toBeLessThan(30_000);
});

test("a file that reads both inside and outside quotes is not followed from the top for each partition", async () => {
  const bytes = Buffer.from('"\n"\n'.repeat(250_000));
  const text = countingText(bytes, 1000);
  const finder = new RecordFinder(csvGrammar([0x2c]), 0);
  for (let start = 20_000; start < bytes.length; start += 20_000) {
    expect(await finder.firstIn(text, start - 2, Infinity)).toBe(start);
  }
  expect(text.bytesRead).toBeLessThan(3 * bytes.length);
});
