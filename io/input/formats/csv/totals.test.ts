import fc from "fast-check";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { input } from "../../fixtures.js";

const header = "city,x,y\n";
const clean = `${header}Oslo,1,3\nBern,2,5\nRome,4,9\n`;
const xs = [1, 2, 4];

/** The column x as a table and as rows, or the error, with the file cut in two at each of its bytes. */
async function outcomes(content, options) {
  const file = await input(content, options);
  const found = new Set();
  const message = (error) => error.message.replace(file.path(), "");
  for (let cut = 0; cut <= file.files[0].sizeBytes; cut++) {
    found.add(await file.table(["x"], [], [cut]).then((rows) => rows.join(), message));
    found.add(await file.rows([cut]).then((rows) => rows.map(({ x }) => Number(x)).join(), message));
  }
  return [...found];
}

describe("a row with a label that adds up is left out, wherever the file is split", () => {
  test.each([
    ["plain", `${clean}Total,7,17\n`],
    ["quoted, with no final line ending", `${clean}"Grand Total","7","17"`],
    ["between empty rows", `${clean},,\r\n TOTAL: ,7,\r\n,,\r\n"","",""\r\n\r\n`],
    ["in German, in the second column", "id;city;x;y\n1;Oslo;1;0,5\n2;Bern;2;0,5\n3;Rome;4;0,5\n;Summe;7;1,5\n"],
    ["in French", `${clean}Total général,7,17\n`],
    ["in a column of numbers", "year,x\n2020,1\n2021,2\n2022,4\nTotal,7\n"],
    ["above an average", `${clean}Sum,7,17\nAverage,2.33,5.67\n`],
    ["below subtotals", `${header}Oslo,1,3\nBern,2,5\nNorth Total,3,8\nRome,4,9\nSouth Total,4,9\nGrand Total,7,17\n`],
    [
      "below subtotals that start with the word",
      `${header}Oslo,1,3\nBern,2,5\nTotal North,3,8\nRome,4,9\nTotal South,4,9\nTotal,7,17\n`,
    ],
    ["below a Max", "name,x\nAnna,1\nBob,2\nMax,4\nAll,7\n"],
    ["at the top", clean.replace("\n", "\nTotal,7,17\n")],
    ["in gzip", gzipSync(`${clean}Sum,7,17\n`)],
  ])("%s", async (_, content) => {
    expect(await outcomes(content)).toEqual([xs.join()]);
  });

  test("and the job is told", async () => {
    const file = await input(`${clean}Total,7,17\n`);
    await file.rows();
    expect(file.warnings).toEqual([`The row "Total,7,17" of ${file.path()} holds totals, and was left out.`]);
  });
});

describe("a row that may hold totals stops the job, until --totals settles it", () => {
  test.each([
    ["without a label", `${clean},7,17\n`, 5, [...xs, 7]],
    ["with an unknown label", `${clean}All cities,7,17\n\n,,\n`, 5, [...xs, 7]],
    ["among nothing but numbers", "x,y\n1,3\n2,5\n4,9\n7,17", 5, [...xs, 7]],
    ["with a label, and other sums", `${clean}Total,8,20\n`, 5, [...xs, 8]],
    ["at the top, without a label", clean.replace("\n", "\n,7,17\n"), 2, [7, ...xs]],
    ["without a label, above an average", `${clean},7,17\nAverage,2,5\n`, 5, [...xs, 7, 2]],
    ["without a label, beside a share", "city,x,share,y\na,1,0.5,1\nb,2,0.5,1\nc,4,0.5,1\n,7,0.5,1\n", 5, [...xs, 7]],
    ["without a label, above averages without one", `${clean},7,17\n,2,5\n`, 5, [...xs, 7, 2]],
    ["with a label in its last cell", "x,kind\n1,a\n2,b\n4,c\n7,Total\n", 5, [...xs, 7]],
    ["from ROLLUP, in any order", "r,n,x\nN,,3\nN,a,1\n,,7\nN,b,2\nS,,4\nS,a,4\n", 2, [3, 1, 7, 2, 4, 4]],
    ["with a label in its second cell", "r,n,x\nN,a,1\nN,b,2\nN,N total,3\nS,a,4\nS,S total,4\n", 4, [1, 2, 3, 4, 4]],
    ["in mid-file", `${header}Oslo,1,3\nBern,2,5\nTotal,3,8\nRome,4,9\n`, 4, [1, 2, 3, 4]],
  ])("%s", async (_, content, line, all) => {
    expect(await outcomes(content)).toEqual([
      expect.stringMatching(`^ line ${line}: .* may hold totals.*--totals skip`),
    ]);
    expect(await outcomes(content, { totals: "skip" })).toEqual([xs.join()]);
    expect(await outcomes(content, { totals: "keep" })).toEqual([all.join()]);
  });
});

describe("data is not taken for totals", () => {
  test.each([
    ["such a name before the last row", `${header}Oslo,1,3\nTotal,5,8\n\n,,\nRome,4,9\n`, [1, 5, 4]],
    ["such a name in the first row", `${header}Total,9,8\nOslo,1,3\nRome,4,9\n`, [9, 1, 4]],
    ["a name that only begins so", `${clean}Total Energies,3,8\n`, [...xs, 3]],
    ["such a word in a later cell", "x,y,kind\n1,1,part\n2,5,part\n2,7,total\n", [1, 2, 2]],
    ["a value of a category", `sex,x\n${"F,2\nTotal,3\n".repeat(6)}`, Array(6).fill([2, 3]).flat()],
    ["a Max who scored as many as the others", "name,x\nAnna,2\nBob,1\nMax,3\n", [2, 1, 3]],
    ["a blank name", "name,x\nAnna,1\nBob,2\n,3\n", [1, 2, 3]],
    ["a third row that is the sum of two", "x,y\n1,2\n2,4\n3,6\n", [1, 2, 3]],
    ["a last sign that is the sum of the others", "x\n1\n-1\n1\n1\n", [1, -1, 1, 1]],
  ])("%s", async (_, content, values) => {
    expect(await outcomes(content)).toEqual([values.join()]);
  });
});

test("the sums of any table are found, also when they are rounded, and its own last row is not", async () => {
  const settings = fc.record({
    rows: fc.constantFrom(20, 150, 30_000),
    offset: fc.constantFrom(0, -500, 1000),
    split: fc.integer({ min: 1, max: 9 }),
    salt: fc.nat(1000),
  });
  const property = fc.asyncProperty(settings, async ({ rows, offset, split, salt }) => {
    const table = Array.from({ length: rows }, (_, row) => [row, offset + 100 * Math.sin(row * row + salt)]);
    const text = `id,x\n${table.map(([id, x]) => `${id},${x.toFixed(2)}\n`).join("")}`;
    expect(await (await input(text)).table(["x"], [], split)).toHaveLength(rows);
    const sums = [0, 1].map((column) => table.reduce((sum, row) => sum + row[column], 0));
    const withSums = await input(`${text}${sums[0]},${sums[1].toFixed(2)}\n`);
    await expect(withSums.table(["x"], [], split)).rejects.toThrow(`line ${rows + 2}: the row`);
  });
  await fc.assert(property, { seed: 14, numRuns: 12 });
});

test("in a large file, a last label stops the job, and --totals skip leaves out its summary too", async () => {
  const content = `k,x\n${`${"k".repeat(100)},1\n`.repeat(50_000)}Total,50000\nAverage,1\n`;
  await expect((await input(content)).table(["x"])).rejects.toThrow("line 50002: the row");
  expect(await (await input(content, { totals: "skip" })).table(["x"])).toHaveLength(50_000);
});
