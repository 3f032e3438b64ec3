import fc from "fast-check";
import { expect, test } from "vitest";
import { Dealer } from "./dealer.js";
import { PermitDealer } from "./permits.js";

function chunksOf(sizes) {
  let end = 0;
  return sizes.map((size, partition) => ({ start: end, end: (end += size), partition, slice: {}, rowsBefore: 0 }));
}

const rowsIn = ({ start, end }) => Array.from({ length: end - start }, (_, at) => start + at);

/**
 * Runs a job whose containers each have one thread, and which commits before each deal. A container that is dealt a row
 * of `poison` crashes. Returns the partition of each row that is done, the rows that got the blame, and the crashes.
 */
function run({ sizes, batchSize, containers, appetite, poison }) {
  const [done, blamed] = [new Map(), []];
  let saved;
  let crashed = [];
  for (let epoch = 0; ; epoch++) {
    const ids = Array.from({ length: containers }, (_, at) => `${epoch}-${at}`);
    const dealer = new Dealer(chunksOf(sizes), batchSize, ids, 1);
    if (saved) dealer.restore(saved, crashed, true);
    crashed = [];
    for (let round = 1; crashed.length === 0; round++) {
      if (dealer.isDone) return { done, blamed, crashes: epoch };
      ids.forEach((_, thread) =>
        dealer.noteDemand(thread, { rows: round * appetite + 1e6 * (round >> 4), rowsNeeded: Infinity }),
      );
      const dealt = [...dealer.deal()];
      saved = structuredClone(dealer.save());
      const kills = ([, pieces]) =>
        pieces.some((piece) => !piece.crash && rowsIn(piece).some((row) => poison.includes(row)));
      crashed = dealt.filter(kills).map(([thread]) => ({ containerId: ids[thread], message: "died" }));
      for (const [thread, pieces] of crashed.length === 0 ? dealt : []) {
        for (const piece of pieces) {
          if (poison.length === 0) expect(piece.start % batchSize).toBe(0);
          for (const row of rowsIn(piece)) {
            expect(done.has(row)).toBe(false);
            done.set(row, piece.partition);
          }
          if (piece.crash) blamed.push(...rowsIn(piece));
          dealer.takeBack(thread, piece, { isDone: true });
        }
      }
    }
  }
}

test("each row is done once, for the partition of its batch, and only rows that crash get the blame", () => {
  const jobs = fc.record({
    sizes: fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1, maxLength: 6 }),
    batchSize: fc.constantFrom(1, 7, 50),
    containers: fc.integer({ min: 1, max: 4 }),
    appetite: fc.integer({ min: 1, max: 100 }),
    poison: fc.uniqueArray(fc.nat(100), { maxLength: 3 }),
  });
  const check = (job) => {
    const chunks = chunksOf(job.sizes);
    const rows = rowsIn({ start: 0, end: chunks.at(-1).end });
    const { done, blamed } = run(job);
    const partitionOf = (row) => chunks.find(({ end }) => row - (row % job.batchSize) < end).partition;
    expect(done).toEqual(new Map(rows.map((row) => [row, partitionOf(row)])));
    expect(new Set(blamed)).toEqual(new Set(job.poison.filter((row) => row < rows.length)));
  };
  fc.assert(fc.property(jobs, check), { seed: 16, numRuns: 150 });
});

test("one row among 30,000 is found in six crashes", () => {
  const job = { sizes: [30_000], batchSize: 1, containers: 1, appetite: 30_000, poison: [12_345] };
  expect(run(job).crashes).toBeLessThanOrEqual(6);
});

test("threads start in different chunks, and share one only when no other is left", () => {
  const dealer = new Dealer(chunksOf([100, 100]), 1, ["a", "b", "c"], 1);
  for (const thread of [0, 1, 2]) dealer.noteDemand(thread, { rows: 10, rowsNeeded: 1 });
  expect([...dealer.deal().values()].map(([{ start }]) => start)).toEqual([0, 100, 55]);
});

test("permits come at the job's rate, in turns, and neither a lull nor a busy thread makes for a burst", () => {
  const permits = new PermitDealer(10, 25, 3, 0);
  const got = [0, 0, 0];
  function deal(nowMs, awake = [0, 2]) {
    for (const thread of awake) permits.noteDemand(thread, { permits: Infinity, permitsReceived: got[thread] });
    permits.deal(nowMs).forEach((count, thread) => (got[thread] += count));
  }
  for (let nowMs = 25; nowMs <= 10_000; nowMs += 25) deal(nowMs);
  expect(got).toEqual([50, 0, 50]);
  deal(60_000);
  expect(got[0] + got[2]).toBe(101);
  for (let nowMs = 60_025; nowMs <= 70_000; nowMs += 25) deal(nowMs, []);
  expect(got[0] + got[2]).toBeLessThanOrEqual(106);
});

test("rows from the limit on are not dealt again", () => {
  const dealer = new Dealer(chunksOf([30]), 1, ["a"], 1);
  dealer.limit = 21;
  dealer.noteDemand(0, { rows: 100, rowsNeeded: 1 });
  expect(dealer.deal().get(0)).toMatchObject([{ start: 0, end: 21 }]);
});
