import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { lacksRedis, startRedis } from "../../../test/support/redis.js";
import { openTestStore, testStoreConformance } from "../../../test/support/store-conformance.js";
import { apply, create, Watcher } from "./fixtures.js";

const withoutRedis = lacksRedis();
let redis;
beforeAll(async () => {
  if (!withoutRedis) redis = await startRedis();
});
afterAll(() => redis?.stop());

describe.skipIf(withoutRedis)("the Redis store", () => testStoreConformance(() => ({ redis: redis.url })));

test.skipIf(withoutRedis)("both stores answer random transactions alike", async () => {
  const paths = ["/a", "/b", "/a/a", "/a/b", "/a/a/a", "/a0000000001"];
  const data = fc.constantFrom("", "x", "y").map((text) => Buffer.from(text));
  const rarely = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 4 }, arbitrary);
  const [path, version, lease] = [fc.constantFrom(...paths), rarely(fc.nat(1)), rarely(fc.constant("lease"))];
  const operation = fc.oneof(
    {
      weight: 3,
      arbitrary: fc.record({ kind: fc.constant("create"), path, data, lease, sequential: rarely(fc.boolean()) }),
    },
    fc.record({ kind: fc.constant("set"), path, data, version }),
    fc.record({ kind: fc.constant("delete"), path, version, recursive: fc.boolean() }),
    fc.record({ kind: fc.constant("check"), path, version, data: rarely(data) }),
  );
  const transaction = fc.record({
    id: fc.nat(200).map(String),
    lease,
    operations: fc.array(operation, { minLength: 1, maxLength: 3 }),
  });
  const step = fc.oneof({ weight: 12, arbitrary: transaction }, fc.constantFrom("grant", "grant", "revoke"));

  async function story(store, steps) {
    const watcher = await Watcher.from(store);
    const seen = [];
    for (const step of steps) {
      if (step === "grant") await store.grantLease("lease", 60_000);
      else if (step === "revoke") await store.revokeLease("lease");
      else seen.push(await store.transact(step));
    }
    for (const path of ["/", ...paths]) seen.push(await store.get(path), await store.children(path));
    await apply(store, create("/end"));
    const events = [];
    while (events.at(-1) !== "created /end") events.push(...(await watcher.take(1)));
    await store.destroy();
    // Siblings that go together go in no particular order.
    return [seen, events.toSorted((a, b) => a.split(" ")[1].localeCompare(b.split(" ")[1]))];
  }

  const property = fc.asyncProperty(fc.array(step, { minLength: 60, maxLength: 80 }), async (steps) => {
    expect(await story(await openTestStore({ redis: redis.url }), steps)).toEqual(
      await story(await openTestStore(), steps),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});
