import { expect, onTestFinished, test } from "vitest";
import { textFile } from "../support/datasets.js";
import { jobWith } from "../support/job-files.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { clusterForTest } from "../support/test-cluster.js";
import { memoryBytes } from "../support/usage.js";

const supersteps = 100_000;
/** A leak of 200 bytes a superstep would pass this between the two stretches that are compared. */
const allowedGrowthBytes = { process: 10e6, redis: 0.2e6 };
/** Left alone, V8 widens each thread's young generation to 48 MB at times of its own choosing, which would read as a leak. */
const env = { NODE_OPTIONS: "--max-semi-space-size=4" };

test.skipIf(lacksRedis())(`memory stays flat over ${supersteps} supersteps`, async () => {
  const redis = await startRedis({ persist: true });
  onTestFinished(() => redis.stop());
  const cluster = await clusterForTest({ redis: redis.url, env });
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
