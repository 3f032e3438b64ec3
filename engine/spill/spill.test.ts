import { readdirSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { smallPaging } from "../../test/support/paging.js";
import { memoryFor, pageBudget } from "./budget.js";
import { FreeList } from "./free-list.js";
import { PartitionPages } from "./page-list.js";

const pageBytes = 1024;

function addPage(list, fill, sizeBytes = pageBytes) {
  list.add((allocate) => {
    const region = allocate(sizeBytes);
    const bytes = () => region.arena.bytes(region.address, sizeBytes);
    expect(bytes().every((byte) => byte === 0)).toBe(true);
    bytes().fill(fill);
    return { region, bytes };
  });
}

function listOf(paging, count, heat) {
  const list = new PartitionPages(paging).newList(heat);
  for (let fill = 0; fill < count; fill++) addPage(list, fill);
  return list;
}

/** A pool of so many pages, and a log of what its file is asked. */
function watchedPaging(pages) {
  const log = [];
  const noting =
    (describe, call) =>
    (...given) => {
      log.push(describe(...given));
      return call(...given);
    };
  const paging = smallPaging(pages * pageBytes, 1, 1, (file) => ({
    close: noting(() => "close", file.close),
    write: noting(({ length }) => `write ${length}`, file.write),
    read: noting(() => "read", file.read),
  }));
  return { paging, log };
}

test("a free list never gives a byte twice, and joins what it gets back", () => {
  const holds = (steps) => {
    const list = new FreeList(10, 110);
    const taken = [];
    for (const [size, pick, step] of steps) {
      const start = list.take(size, step);
      if (start !== undefined) {
        expect(start >= 10 && start + size <= 110 && start % step === 0).toBe(true);
        expect(taken.filter(([other, length]) => other < start + size && start < other + length)).toEqual([]);
        taken.push([start, size]);
      }
      if (pick < taken.length) list.give(...taken.splice(pick, 1)[0]);
    }
    for (const range of taken) list.give(...range);
    expect(list.take(100)).toBe(10);
  };
  const steps = fc.array(fc.tuple(fc.integer({ min: 1, max: 20 }), fc.nat(12), fc.constantFrom(1, 8)), {
    size: "large",
  });
  fc.assert(fc.property(steps, holds), { seed: 1 });
});

test("pages keep their bytes through any adding, changing and freeing, at any budget", async () => {
  const step = fc.record({
    kind: fc.constantFrom("add", "add", "change", "pass", "part", "free"),
    list: fc.nat(2),
    number: fc.integer({ min: 1, max: 255 }),
  });
  const holds = async (budget, steps) => {
    const pages = new PartitionPages(smallPaging(budget, 1));
    const lists = ["hot", "hot", "cold"].map((heat) => ({ list: pages.newList(heat), expected: [] }));
    const check = ({ list, expected }) =>
      list.each(({ bytes }, at) => expect(bytes().join()).toBe(expected[at].join()));
    for (const { kind, list: which, number } of steps) {
      const { list, expected } = lists[which];
      const at = number % list.length;
      if (kind === "add") {
        addPage(list, number, 2 * number);
        expected.push(new Uint8Array(2 * number).fill(number));
      } else if (kind === "free" && number < 80) {
        list.free();
        expected.length = 0;
      } else if (kind === "change" && list.length > 0) {
        const start = number % expected[at].length;
        expected[at].fill(number, start, start + 1);
        await list.visit(at, ({ region, bytes }) => {
          bytes().fill(number, start, start + 1);
          region.noteChange(start, start + 1);
        });
      } else if (kind === "part" && list.length > 0) {
        const part = new Uint8Array(expected[at].length - 1);
        await list.copyPart(at, 1, part);
        expect(part.join()).toBe(expected[at].subarray(1).join());
      } else await check(lists[which]);
    }
    for (const each of lists) await check(each);
  };
  const steps = fc.array(step, { minLength: 30, maxLength: 80 });
  await fc.assert(fc.asyncProperty(fc.nat(3_000), steps, holds), { seed: 1, numRuns: 40 });
});

test("a pass reads only what does not fit, and each page before its turn, also the next partition's first", async () => {
  const { paging, log } = watchedPaging(12);
  const lists = [listOf(paging, 10), listOf(paging, 10)];
  let waits = 0;
  async function pass() {
    for (const list of lists) {
      for (let index = 0; index < list.length; index++) {
        if (!list.itemAt(index).region.place) waits++;
        await list.visit(index, () => undefined);
      }
    }
  }
  for (let round = 0; round < 25; round++) await pass();
  log.length = 0;
  waits = 0;
  for (let round = 0; round < 10; round++) await pass();
  expect(waits).toBe(0);
  expect(new Set(log)).toEqual(new Set(["read"]));
  expect(log.length / 10).toBeLessThanOrEqual(10);
});

test("cold pages make way for hot ones, and only what has changed is written again", async () => {
  const { paging, log } = watchedPaging(4);
  const cold = listOf(paging, 4, "cold");
  const hot = listOf(paging, 4);
  await hot.each(() => undefined);
  expect(log.splice(0)).toEqual(Array(4).fill(`write ${pageBytes}`));
  await cold.visit(3, ({ region }) => region.noteChange(8, 24));
  await hot.each(() => undefined);
  expect(log.filter((line) => line === "write 16")).toHaveLength(1);
});

test("large pages among small ones are read in whole blocks, with their latest changes", async () => {
  const reads = [];
  const paging = smallPaging(300_000, 1, 1, (file) => ({
    ...file,
    read(target, position, isAligned) {
      if (isAligned) reads.push([target.byteOffset, target.length, position].map((bytes) => bytes % 4096));
      return file.read(target, position, isAligned);
    },
  }));
  const list = new PartitionPages(paging).newList();
  for (let fill = 0; fill < 20; fill++) addPage(list, fill, fill % 2 === 0 ? 100 : 70_001);
  for (const pass of [0, 1, 2]) {
    await list.each(({ region, bytes }, fill) => {
      expect([bytes()[77], bytes().at(-1)]).toEqual([fill + pass, fill]);
      bytes()[77]++;
      region.noteChange(77, 78);
    });
  }
  expect(new Set(reads.map(String))).toEqual(new Set(["0,0,0"]));
});

test("a page beyond the budget makes no room for others", async () => {
  const { paging } = watchedPaging(4);
  const list = listOf(paging, 2);
  addPage(list, 2, 20 * pageBytes);
  for (let fill = 3; fill < 30; fill++) addPage(list, fill);
  await list.each(({ bytes }, at) => expect(bytes()[0]).toBe(at));
  const inMemory = Array.from({ length: list.length }, (_, at) => list.itemAt(at).region).filter(({ place }) => place);
  expect(inMemory.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0)).toBeLessThanOrEqual(4 * pageBytes);
});

test("the file has no name, closes with its last page, and would not be needed at the budget that the pool names", async () => {
  const { paging, log } = watchedPaging(3);
  const list = listOf(paging, 9);
  expect(readdirSync(paging.folder)).toEqual([]);
  expect(paging.pool.spilledBytes).toBe(6 * pageBytes);
  list.free();
  expect(log.at(-1)).toBe("close");

  const roomy = smallPaging(paging.pool.neededBytes, 1);
  await listOf(roomy, 9).each(() => undefined);
  expect(roomy.pool.spilledBytes).toBe(0);
});

test("the memory that is advised gives the budget", () => {
  const holds = (budget, threads) => pageBudget(memoryFor(budget, threads), threads) >= budget;
  fc.assert(fc.property(fc.integer({ min: 0, max: 2 ** 40 }), fc.integer({ min: 1, max: 64 }), holds), { seed: 1 });
});

test("a full disk and a failed read are named, and lose no page", async () => {
  let fault;
  const orFail = (method, work) => (fault?.method === method ? fault.raise() : work());
  const paging = smallPaging(3 * pageBytes, 1, 1, (file) => ({
    ...file,
    write: (...given) => orFail("write", () => file.write(...given)),
    read: async (...given) => orFail("read", () => file.read(...given)),
  }));
  const failing = (method, code) => ({
    method,
    raise() {
      throw Object.assign(new Error(code), { code });
    },
  });
  const list = listOf(paging, 5);
  fault = failing("write", "ENOSPC");
  expect(() => addPage(list, 9)).toThrow(
    "The data does not fit in memory, and the disk is full after 3Ki of it (ENOSPC). Make room.",
  );
  fault = failing("read", "EIO");
  await expect(list.each(() => undefined)).rejects.toThrow("The data cannot be read back from the disk (EIO).");
  fault = undefined;
  const fills = [];
  await list.each(({ bytes }) => void fills.push(bytes()[0]));
  expect(fills).toEqual([0, 1, 2, 3, 4]);
});
