import { startCluster } from "../support/cluster.js";
import { inCheckout } from "../support/command.js";
import { descendantsOf, eventually } from "../support/processes.js";
import { startRedis } from "../support/redis.js";
import { cpuTicks } from "../support/usage.js";

/** Processes that have only just started would be measured with the job. A pool is refilled a second after it is used. */
async function untilIdle(pids) {
  let since = { ticks: -1, at: 0 };
  await eventually(
    "the cluster to be idle",
    () => {
      const ticks = cpuTicks(pids());
      if (Math.abs(ticks - since.ticks) > 5) since = { ticks, at: Date.now() };
      return Date.now() - since.at > 1_200;
    },
    { everyMs: 100 },
  );
}

/**
 * Calls `measure` with an idle cluster as users run it: each service in its own process, a Redis with its log on,
 * tokens, commits, and the default pool. It is stopped afterwards, so that a peer has the machine to itself.
 */
export async function withCluster(measure, options = {}) {
  const redis = await startRedis({ persist: true });
  const cluster = await startCluster({ redis: redis.url, workers: [16], pool: "default", ...options });
  const pids = () => [redis.pid, ...cluster.all.flatMap(({ pid }) => [pid, ...descendantsOf(pid)])];
  async function run(job, jobOptions) {
    const final = await cluster.run(inCheckout(`test/bench/jobs/${job}.ts`), jobOptions);
    if (final.state !== "SUCCEEDED") throw new Error(`The ${job} job failed: ${final.error}`);
    return final;
  }
  try {
    await untilIdle(pids);
    return await measure({ run, pids, cluster, untilIdle: () => untilIdle(pids) });
  } finally {
    await cluster.stop();
    await redis.stop();
  }
}

export const containers = (count) => ({ containers: count, partitions: count });

export const resultOf = (job, options, cluster) =>
  withCluster(async ({ run }) => (await run(job, options)).result, cluster);
