import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../../../engine/runtime/random.js";
import { PartitionPages } from "../../../engine/spill/page-list.js";
import { smallPaging } from "../../../test/support/paging.js";
import { eachMiniBatchPart, exampleHead, ShuffledRows } from "./mini-batches.js";

/** Each row's target and only number is its own number, and a row has that many entries, up to two. */
function pagesOf(paging, sizes, isSparse, random) {
  const pages = new PartitionPages(paging).newList();
  let first = 0;
  for (const rows of sizes) {
    const targets = Float64Array.from({ length: rows }, (_, row) => first + row);
    const values = Float64Array.from([...targets].flatMap((row) => Array(row % 3).fill(row)));
    let entries = 0;
    const offsets = Uint32Array.of(0, ...targets.map((row) => (entries += row % 3)));
    const sparse = isSparse ? { offsets, indices: Uint32Array.from(values), values } : undefined;
    const roles = Uint8Array.from(targets, (row) => (row % 4 === 0 ? 2 : 1));
    pages.add((allocate) => new ShuffledRows({ rows, numbers: [targets], targets, sparse }, roles, random, allocate));
    first += rows;
  }
  return pages;
}

function rowsIn({ values }, isSparse) {
  const rows = [];
  for (let at = 0; at < values.length;) {
    const row = values[at];
    const entries = isSparse ? row % 3 : 0;
    const end = at + exampleHead + 1 + 2 * entries;
    expect([...values.subarray(at, end)]).toEqual([row, 1, entries, ...Array(1 + 2 * entries).fill(row)]);
    rows.push(row);
    at = end;
  }
  return rows;
}

async function epochOf(pages, count, isSparse, random) {
  const shuffle = [random(), random()];
  const batches = Array.from({ length: count }, () => []);
  for (const [index, batch] of batches.entries()) {
    await eachMiniBatchPart(pages, { index, count, shuffle }, (examples) => batch.push(...rowsIn(examples, isSparse)));
  }
  return batches;
}

test("an epoch's mini-batches are even, and hold each row outside the validation share once", async () => {
  const paging = smallPaging(4_096, 1);
  const holds = async (sizes, count, isSparse, seed) => {
    const random = seededRandom(seed);
    const pages = pagesOf(paging, sizes, isSparse, random);
    const batches = await epochOf(pages, count, isSparse, random);
    const heldOut = [];
    await pages.each((page) => void heldOut.push(...rowsIn(page.byRole().validation, isSparse)));
    pages.free();
    const all = [...Array(sizes.reduce((sum, rows) => sum + rows)).keys()];
    const training = all.filter((row) => row % 4 > 0);
    expect(heldOut).toEqual(all.filter((row) => row % 4 === 0));
    expect(batches.flat().sort((a, b) => a - b)).toEqual(training);
    expect(batches.every(({ length }) => Math.abs(length - training.length / count) < sizes.length)).toBe(true);
  };
  const sizes = fc.array(fc.nat(60), { minLength: 1, maxLength: 5 });
  const property = fc.asyncProperty(sizes, fc.integer({ min: 1, max: 30 }), fc.boolean(), fc.nat(), holds);
  await fc.assert(property, { seed: 1, numRuns: 100 });
  expect(paging.pool.spilledBytes).toBeGreaterThan(0);
});

test("each mini-batch draws on every page, and no two epochs have the same ones", async () => {
  const random = seededRandom(1);
  const pages = pagesOf(smallPaging(8_192, 1), Array(40).fill(32), false, random);
  const [first, second] = [await epochOf(pages, 8, false, random), await epochOf(pages, 8, false, random)];
  for (const batch of first) expect(new Set(batch.map((row) => Math.floor(row / 32))).size).toBe(40);
  expect(new Set([...first, ...second].map((batch) => batch.toSorted().join())).size).toBe(16);
});
