import { expect, onTestFinished, test } from "vitest";
import { znodes } from "../../cluster/storage-layout.js";
import { apply, check, create, recordingLog, set } from "../../services/sync-barrier/store/fixtures.js";
import { openStore } from "../../services/sync-barrier/store/open-store.js";
import { storeLimits } from "../../services/sync-barrier/store/store.js";
import { textFile } from "../support/datasets.js";
import { jobWith } from "../support/job-files.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { clusterForTest } from "../support/test-cluster.js";
import { memoryBytes } from "../support/usage.js";

const supersteps = 100_000;
/** A leak of 100 bytes a superstep would pass this between the two stretches that are compared. */
const allowedGrowthBytes = { process: 5e6, redis: 0.2e6 };

/**
 * Left alone, V8 widens each thread's young generation to 48 MB, and lets garbage gather in the old one for minutes.
 * Either would read as a leak.
 */
function withSteadyHeaps() {
  const collector = textFile("collect.cjs", "setInterval(gc, 2_000).unref();");
  return { NODE_OPTIONS: `--max-semi-space-size=4 --expose-gc --require ${collector}` };
}

/** Redis keeps the last so many outcomes and changes. A job alone would take minutes of commits to fill those lists. */
async function fillLists(redis, { namespace }) {
  const store = await openStore({ redis: redis.url, namespace, log: recordingLog() });
  const jobId = `job-${"0".repeat(16)}`;
  const [fence, commit] = [znodes.fence(jobId), znodes.commit(jobId)].map((path) => path.replace("/jobs", "/fill"));
  await apply(store, create("/fill"), create(`/fill/${jobId}`), create(fence), create(commit));
  for (let filled = 0; filled < Math.max(storeLimits.receipts, storeLimits.changes); filled++)
    await apply(store, check(fence), set(fence, "1"), set(commit, "1"));
  await store.close();
}

test.skipIf(lacksRedis())(`memory stays flat over ${supersteps} supersteps`, async () => {
  const redis = await startRedis({ persist: true });
  onTestFinished(() => redis.stop());
  const env = withSteadyHeaps();
  const cluster = await clusterForTest({ redis: redis.url, env });
  await fillLists(redis, cluster);
  const job = jobWith(`compute: (_data, _model, ctx) => (ctx.count("computed"), 1),
    update(total, { model }, ctx) {
      ctx.metric("model", model);
      return ctx.isLast ? { result: model + total } : { model: model + total };
    },`);
  const { jobId } = await cluster.client.submit(job, { containers: 4, partitions: 4, maxSupersteps: supersteps, env });

  const samples = [];
  for await (const { supersteps: at, containers = [] } of cluster.client.watch(jobId)) {
    if (at < 1_000 * (samples.length + 1) || at > supersteps - 1_000) continue;
    const processes = [...cluster.all, ...containers.map(({ pid }, index) => ({ service: `container ${index}`, pid }))];
    const bytes = Object.fromEntries(processes.map(({ service, pid }) => [service, memoryBytes([pid])]));
    bytes.redis = Number(/^used_memory:(\d+)/m.exec(await redis.command("INFO", "memory"))[1]);
    samples.push({ at, bytes });
  }
  expect(await cluster.client.wait(jobId)).toMatchObject({ result: 4 * supersteps, epochs: 1 });

  // The first third lets heaps reach their working size. Medians ride out the garbage collector's cycle.
  const median = (name, from, to) => {
    const within = samples.filter(({ at }) => at >= from && at < to).map(({ bytes }) => bytes[name]);
    return within.sort((a, b) => a - b)[within.length >> 1];
  };
  for (const name of Object.keys(samples[0].bytes)) {
    const [early, late] = [median(name, 30_000, 50_000), median(name, 80_000, 100_000)];
    console.log(`${name}: ${(early / 1e6).toFixed(1)} MB, then ${(late / 1e6).toFixed(1)} MB`);
    expect.soft(late - early, name).toBeLessThan(allowedGrowthBytes[name] ?? allowedGrowthBytes.process);
  }
});

test("no container's descriptors grow over 10,000 large values that it relays", async () => {
  const cluster = await clusterForTest();
  const job = `import { readdirSync } from "node:fs";
    import { peers } from "lockstep";
    export default peers({
      async run(peer) {
        const ends = peer.group("ends", [0, 4]);
        const counts = [];
        for (const rounds of [100, 10_000]) {
          for (let round = 0; round < rounds; round++)
            await ends.broadcast(0, peer.rank === 0 ? new Float64Array(32_768) : undefined);
          counts.push(readdirSync("/proc/self/fd").length);
        }
        return peer.allGather(counts[1] - counts[0]);
      },
    });`;
  const { result } = await cluster.run(textFile("relay.ts", job), { containers: 5, partitions: 5 });
  expect(Math.max(...result)).toBeLessThan(10);
});
