import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { systemTimers } from "../../base/retry.js";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { memoryStorage } from "./jobs/fixtures.js";
import { Leadership } from "./leadership.js";

const pollMs = 1_000;

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/**
 * Elects a replica in the store "first", and has a leader of the store "second" answer its probe. By then the replica's
 * store has the id `laterId`. It returns the errors with which the replica refuses to run.
 */
async function meetLivingLeader(laterId) {
  const files = new Map([[`${keys.terms}/1`, records.term.encode({ storeId: "second", leader: "rm-b", pollMs })]]);
  let storeId = "first";
  const znodes = {
    transact: async () => ({}),
    get: async () => ({ data: Buffer.from(storeId) }),
    watch: (_request, _signal, changed) => changed(),
  };
  const context = { world: systemTimers, storage: memoryStorage(files), znodes, log: { warn: vi.fn() } };
  const life = new AbortController();
  onTestFinished(() => life.abort());
  const refusals = [];
  const leadership = new Leadership({ ...context, machine: {}, leaseMs: 2 * pollMs }, (error) => refusals.push(error));
  leadership.contend({ signal: life.signal, claim: async () => storeId === "first" });

  await vi.advanceTimersByTimeAsync(pollMs / 2);
  expect(files.delete([...files.keys()].find((key) => key.includes("probe-")))).toBe(true);
  storeId = laterId;
  await vi.advanceTimersByTimeAsync(10 * pollMs);
  expect([leadership.term, files.size]).toEqual([undefined, 1]);
  return refusals.map(({ message }) => message);
}

test("a replica refuses to run on the storage of a living leader of another store", async () => {
  expect(await meetLivingLeader("first")).toEqual([expect.stringContaining("belongs to a running cluster")]);
});

test("a replica becomes a standby if its store was emptied while it waited, and has elected that leader", async () => {
  expect(await meetLivingLeader("second")).toEqual([]);
});
