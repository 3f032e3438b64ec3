import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { loadBuiltin } from "../../../../library/registry.js";
import { runLocal } from "../../../../sdk/run-local.js";
import { input } from "../../fixtures.js";

const clean = "city,x,y\nOslo,1,3\nBern,2,5\n";
const warningOf = (file, label) =>
  `The last row of ${file.path()} starts with "${label}", and was read as data. If it holds totals, delete it.`;

/** The warnings of a table and of rows, with the file cut in two at each of its bytes. */
async function warningsAtEveryCut(file) {
  const found = [];
  for (let cut = 0; cut <= file.files[0].sizeBytes; cut++) {
    await file.table(["x"], [], [cut]);
    found.push(file.warnings.splice(0));
    await file.rows([cut]);
    found.push(file.warnings.splice(0));
  }
  return found;
}

describe("a row of totals is warned of once, wherever the file is split", () => {
  test.each([
    ["plain", `${clean}Total,3,8\n`, "Total"],
    ["quoted, with no final line ending", `${clean}"Grand Total","3","8"`, "Grand Total"],
    ["between empty rows", `${clean},,\r\n TOTAL: ,3,\r\n,,\r\n"","",""\r\n\r\n`, "TOTAL:"],
    ["in German, in the second column", "id;city;x\n1;Oslo;1,5\n;Summe;1,5\n", "Summe"],
    ["in gzip", gzipSync(`${clean}Sum,3,8\n`), "Sum"],
  ])("%s", async (_, content, label) => {
    const file = await input(content);
    for (const warnings of await warningsAtEveryCut(file)) expect(warnings).toEqual([warningOf(file, label)]);
  });
});

describe("data is not taken for totals", () => {
  test.each([
    ["such a name before the last row", `${clean}Total,3,8\n\n,,\nRome,4,9\n`],
    ["a name that only begins so", `${clean}Total Energies,3,8\n`],
    ["such a word in a later cell", "x,kind\n1,part\n2,total\n"],
  ])("%s", async (_, content) => {
    expect((await warningsAtEveryCut(await input(content))).flat()).toEqual([]);
  });
});

test("the warning reaches the job's status", async () => {
  const file = await input(`${clean}Total,3,8\n`);
  const { job } = await loadBuiltin("linear-regression");
  const { warnings } = await runLocal(job, { inputs: [file.path()], params: { label: "y", columns: ["x"] } });
  expect(warnings).toEqual([warningOf(file, "Total")]);
});
