import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { retry, systemTimers } from "../../../../base/retry.js";
import { lacksRedis, startRedis, startSentinelGroup } from "../../../../test/support/redis.js";
import { apply, check, create, recordingLog, remove, set, textAt, Watcher } from "../fixtures.js";
import { openStore } from "../open-store.js";
import { leaseTimes, storeLimits } from "../store.js";
import { keyOf, lastingKeys } from "./scripts.js";

async function started(starting) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

async function open(redis, options = {}) {
  const store = await openStore({ redis, namespace: "test", log: recordingLog(), ...options });
  onTestFinished(() => store.close());
  return store;
}

const patiently = (call) => retry(systemTimers, call, { forMs: 30_000 });
const unavailable = (pattern) => ({ code: "unavailable", message: expect.stringMatching(pattern) });

/** Makes the ephemeral node /held, and renews its lease whenever the store can be reached. */
async function holdLease(store, ttlMs) {
  await store.grantLease("held", ttlMs);
  const renewing = setInterval(() => store.renewLease("held").catch(() => undefined), 50);
  const release = () => clearInterval(renewing);
  onTestFinished(release);
  await apply(store, create("/held", "", { lease: "held" }));
  return release;
}

/** Shows that leases are being swept again, and that /held was spared though nobody renews it. */
async function expectGrace(store) {
  const watcher = await Watcher.from(store);
  await patiently(() =>
    Promise.all([store.grantLease("probe", 700), apply(store, create("/probe", "", { lease: "probe" }))]),
  );
  expect(await watcher.take(2)).toEqual(["created /probe", "deleted /probe"]);
  expect(await store.get("/held")).toBeDefined();
}

describe.skipIf(lacksRedis())("the Redis store", () => {
  describe("at start", () => {
    test("opens while Redis is away, and serves once it is there", async () => {
      const redis = await started(startRedis({ password: "se cret" }));
      await redis.kill();
      const messages = [];
      const store = await open(redis.url, { log: recordingLog(messages) });
      const reason = `Redis at 127.0.0.1:${redis.port} is unavailable (connect ECONNREFUSED 127.0.0.1:${redis.port}).`;
      await expect(store.get("/")).rejects.toMatchObject({ code: "unavailable", message: reason });
      const first = new Watcher(store).take(1);
      await redis.restart();
      expect(await first).toEqual(["reset"]);
      await expect.poll(() => messages).toEqual([reason, `Redis at 127.0.0.1:${redis.port} is available.`]);
    });

    test("refuses a wrong password or database, and never shows the password", async () => {
      const { url } = await started(startRedis({ password: "secret" }));
      const message = expect.stringMatching(/^(?!.*secret).* refuses the URL's user, password or database .*\.$/);
      for (const wrong of [url.replace("secret", "secret2"), url.replace(":secret@", ""), `${url}/99`]) {
        await expect(open(wrong)).rejects.toMatchObject({ code: "invalid", message });
      }
    });

    test("refuses a Redis that may evict its keys", async () => {
      const redis = await started(startRedis({ config: ["maxmemory-policy allkeys-lru"] }));
      await expect(open(redis.url)).rejects.toThrow("has maxmemory-policy allkeys-lru, so it may evict");
      expect(await redis.command("DBSIZE")).toBe(0);
    });

    test("refuses a newer format, also one that appears later", async () => {
      const redis = await started(startRedis());
      const running = await open(redis.url);
      await redis.command("HSET", keyOf("test", "meta"), "format", 2);
      const refusal = "holds this namespace in format 2, and this Lockstep reads format 1.";
      await expect(open(redis.url)).rejects.toThrow(refusal);
      await expect.poll(() => apply(running, create("/a")).catch((error) => error)).toMatchObject(unavailable(refusal));
    });
  });

  test("replicas share nodes, outcomes, cursors and the sweeping of leases, and namespaces share nothing", async () => {
    const { url } = await started(startRedis());
    const [one, two, stranger] = [await open(url), await open(url), await open(url, { namespace: "other" })];
    const watcher = await Watcher.from(one);
    await one.grantLease("lease", 1_000);
    const transaction = { id: "once", operations: [create("/a"), create("/a/e", "", { lease: "lease" })] };
    expect(await one.transact(transaction)).toEqual(await two.transact(transaction));
    await watcher.take(1);
    await one.close();
    expect(await new Watcher(two, "/", 2, watcher.cursor).take(2)).toEqual(["created /a/e", "deleted /a/e"]);
    expect(await stranger.children("/")).toEqual([]);
  });

  test("nothing in Redis grows with commits, and nothing is left behind", async () => {
    const redis = await started(startRedis());
    const store = await open(redis.url);
    const measure = (command, name) => redis.command(command, keyOf("test", name));
    await store.grantLease("lease", 60_000);
    await apply(store, create("/job"), create("/job/commit", Buffer.alloc(2 * storeLimits.chunkBytes + 1)));
    await apply(store, create("/owner", "x", { lease: "lease" }));
    expect(await measure("HLEN", "chunks")).toBe(4);

    const commit = () => apply(store, check("/job"), ...Array(4).fill(set("/job/commit", "small")));
    for (let batch = 0; batch < 15; batch++) await Promise.all(Array.from({ length: 100 }, commit));
    expect(await measure("HLEN", "chunks")).toBe(2);
    expect(await measure("HLEN", "receipts")).toBe(storeLimits.receipts + 2);
    expect(await measure("LLEN", "receipts:overwrites")).toBe(storeLimits.receipts);
    expect(await measure("XLEN", "changes")).toBeLessThanOrEqual(storeLimits.changes + 100);

    await apply(store, remove("/job", { recursive: true }));
    await store.revokeLease("lease");
    expect((await redis.command("KEYS", "*")).sort()).toEqual(lastingKeys("test").sort());
    await apply(store, create("/left", "data"));
    await store.destroy();
    expect(await redis.command("KEYS", "*")).toEqual([]);
  });

  test("a watch misses no change across lost connections", async () => {
    const redis = await started(startRedis());
    const store = await open(redis.url);
    const watcher = await Watcher.from(store);
    const paths = Array.from({ length: 30 }, (_, index) => `/${index}`);
    for (const [index, path] of paths.entries()) {
      if (index % 10 === 0) await redis.command("CLIENT", "KILL", "TYPE", "normal");
      expect((await patiently(() => store.transact({ id: path, operations: [create(path)] }))).applied).toBe(true);
    }
    expect(await watcher.take(paths.length)).toEqual(paths.map((path) => `created ${path}`));
  });

  test("a watch resets when Redis has trimmed changes that it never got", async () => {
    const store = await open((await started(startRedis())).url);
    await apply(store, create("/tree"));
    for (let batch = 0; batch < 5; batch++) {
      await apply(store, ...Array(1_000).fill(create("/tree/n", "", { sequential: true })));
    }
    const next = (await Watcher.from(store, "/tree/n0000000000")).take(1);
    await apply(store, remove("/tree", { recursive: true }));
    expect(await next).toEqual(["reset"]);
  });

  test("a flushed Redis is opened afresh, and watches reset", async () => {
    const redis = await started(startRedis());
    const store = await open(redis.url);
    await apply(store, create("/old"));
    const watcher = await Watcher.from(store);
    await redis.command("FLUSHALL");
    expect(await watcher.take(1)).toEqual(["reset"]);
    await patiently(() => apply(store, create("/new")));
    expect(await watcher.take(1)).toEqual(["created /new"]);
  });

  test("a full Redis refuses a transaction whole, and still serves reads", async () => {
    const redis = await started(startRedis());
    const store = await open(redis.url);
    await redis.command("CONFIG", "SET", "maxmemory", 1);
    await expect(apply(store, create("/a"), create("/b"))).rejects.toMatchObject(unavailable(/OOM.*\.$/));
    expect(await store.children("/")).toEqual([]);
  });

  test("a restart with AOF keeps nodes and outcomes, resets watches and spares leases", async () => {
    const redis = await started(startRedis({ persist: true }));
    const store = await open(redis.url);
    const release = await holdLease(store, 600);
    const transaction = { id: "once", operations: [create("/a", "kept")] };
    const outcome = await store.transact(transaction);
    const watcher = await Watcher.from(store);
    await redis.kill();
    release();
    await expect(store.get("/a")).rejects.toMatchObject(unavailable(/is unavailable/));
    await redis.restart();

    expect(await watcher.take(1)).toEqual(["reset"]);
    await expectGrace(store);
    expect(await store.transact(transaction)).toEqual(outcome);
    expect(await textAt(store, "/a")).toBe("kept");
  });

  test("a hang fails calls in time, resets no watch, and ends a lease only after its grace period", async () => {
    const redis = await started(startRedis());
    const store = await open(redis.url, { commandTimeoutMs: 700 });
    const release = await holdLease(store, 600);
    const watcher = await Watcher.from(store, "/held");
    const transaction = { id: "once", operations: [create("/a")] };
    redis.freeze();
    release();
    const outage = delay(leaseTimes.outageMs + 100);
    await expect(store.transact(transaction)).rejects.toMatchObject(unavailable(/is unavailable/));
    await expect(store.get("/a")).rejects.toMatchObject(unavailable(/timed out/));
    await outage;
    redis.thaw();

    expect((await patiently(() => store.transact(transaction))).applied).toBe(true);
    await expectGrace(store);
    expect(await watcher.take(1)).toEqual(["deleted /held"]);
  });

  test("Sentinel failovers roll back, reset watches and spare leases", async () => {
    const group = await started(startSentinelGroup());
    // So long that only Sentinel's announcement can move the store off a frozen primary.
    const store = await open(group.url, { commandTimeoutMs: 600_000 });
    const release = await holdLease(store, 600);
    await apply(store, create("/commit", "kept"));

    for (const how of ["kill", "freeze"]) {
      await group.cutReplication();
      // Sentinel may still be closing connections after the last failover.
      await patiently(() => apply(store, set("/commit", "lost")));
      const watcher = await patiently(() => Watcher.from(store, "/commit"));
      const lostCursor = watcher.cursor;
      await group.failOver(how);
      expect(await watcher.take(1)).toEqual(["reset"]);
      expect(await patiently(() => textAt(store, "/commit"))).toBe("kept");

      // The new history passes the position that the lost one had reached.
      await patiently(() => apply(store, set("/commit", "kept"), set("/commit", "kept")));
      expect(await watcher.take(1)).toEqual(["changed /commit"]);
      expect(await new Watcher(store, "/commit", 0, lostCursor).take(1)).toEqual(["reset"]);
      if (how === "kill") await group.heal();
    }
    release();
    await expectGrace(store);
    await expect(open(group.sentinel.url)).rejects.toThrow("is a Sentinel. Write its URL as redis+sentinel://");
  });
});
