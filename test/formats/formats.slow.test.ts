// What each release has stored in Redis must open, whole, in this one.
import { readFileSync } from "node:fs";
import { pino } from "pino";
import { describe, expect, onTestFinished, test } from "vitest";
import { openStore } from "../../services/sync-barrier/store/open-store.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { releases, storedBy } from "./releases.js";

describe.for(releases)("the formats of %s", (release) => {
  test.skipIf(lacksRedis())("a namespace in Redis has its nodes and leases", async () => {
    const redis = await startRedis();
    onTestFinished(redis.stop);
    for (const [name, ...words] of JSON.parse(readFileSync(storedBy(release, "redis.json"), "utf8"))) {
      await redis.command(name, ...words.map((word) => Buffer.from(word, "latin1")));
    }
    const store = await openStore({ redis: redis.url, namespace: "fixture", log: pino({ enabled: false }) });
    onTestFinished(() => store.close());
    expect([await store.children("/"), String((await store.get("/a/b")).data)]).toEqual([["a", "held"], "in /a/b"]);
    await store.revokeLease("lease");
    expect(await store.children("/")).toEqual(["a"]);
  });
});
