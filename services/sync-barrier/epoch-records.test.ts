import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { LockstepError } from "../../base/errors.js";
import { systemRandom } from "../../base/random.js";
import { znodes } from "../../cluster/storage-layout.js";
import { EpochRecords } from "./epoch-records.js";
import { openStore } from "./store/open-store.js";

const epoch = (adoption, number) => ({ adoption, number, id: `${adoption}.${number}` });

/** The records of a job that "lease" owns. `delayed` makes a call whose write times out, and returns that write. */
async function ownedJob() {
  const store = await openStore({ namespace: "test", log: pino({ enabled: false }) });
  onTestFinished(() => store.close());
  await store.grantLease("lease", 600_000);
  const create = (path, lease?) => ({ kind: "create", path, data: Buffer.alloc(0), lease });
  const operations = [create(znodes.jobs), create(znodes.job("a")), create(znodes.owner("a"), "lease")];
  await store.transact({ id: "setup", operations });

  async function delayed(call) {
    let held;
    function transact(transaction) {
      held = transaction;
      return Promise.reject(new LockstepError("unavailable", "Timed out."));
    }
    await expect(call(new EpochRecords({ get: (path) => store.get(path), transact }, systemRandom))).rejects.toThrow(
      "Timed out.",
    );
    return () => store.transact(held);
  }
  return { records: new EpochRecords(store, systemRandom), delayed };
}

const commit = (records, epochId, sequence) => records.writeCommit("a", epochId, sequence, Buffer.from(`${sequence}`));

test("an epoch is refused after a later one, which is of a later adoption or has a higher number", async () => {
  const { records } = await ownedJob();
  await records.fence("a", "lease", epoch(1, 5));
  await records.fence("a", "lease", epoch(2, 2));
  for (const stale of [epoch(1, 6), epoch(2, 1), { ...epoch(2, 2), id: "twin" }]) {
    await expect(records.fence("a", "lease", stale)).rejects.toMatchObject({ code: "already-exists" });
    await expect(commit(records, stale.id, 1)).rejects.toMatchObject({ code: "conflict" });
  }
});

test("an opening that reaches the store late does not fence a later epoch", async () => {
  const { records, delayed } = await ownedJob();
  await records.fence("a", "lease", epoch(1, 1));
  const land = await delayed((slow) => slow.fence("a", "lease", epoch(1, 2)));
  await records.fence("a", "lease", epoch(1, 3));
  await land();
  await commit(records, "1.3", 1);
  expect(String(await records.readCommit("a", "1.3"))).toBe("1");
});

test("a commit that reaches the store late does not overwrite a newer one", async () => {
  const { records, delayed } = await ownedJob();
  await records.fence("a", "lease", epoch(1, 1));
  const land = await delayed((slow) => commit(slow, "1.1", 1));
  for (const sequence of [1, 2, 1]) await commit(records, "1.1", sequence);
  await records.fence("a", "lease", epoch(1, 1));
  await land();
  expect(String(await records.readCommit("a", "1.1"))).toBe("2");
});

test("a commit is written though the store has forgotten those before it", async () => {
  const { records } = await ownedJob();
  await records.fence("a", "lease", epoch(1, 1));
  await commit(records, "1.1", 40);
  expect(String(await records.readCommit("a", "1.1"))).toBe("40");
});
