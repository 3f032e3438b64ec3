import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { records } from "../../cluster/records.js";
import { systemWorld } from "../../cluster/world.js";
import { ZnodeClient } from "../../cluster/znode-client.js";
import { serviceToken } from "../support/cluster.js";
import { pidsOf, probeInMidJob, submitProbe } from "../support/probe.js";
import { eventually } from "../support/processes.js";
import { lacksRedis, startRedis, startSentinelGroup } from "../support/redis.js";
import { clusterForTest } from "../support/test-cluster.js";

const leaseMs = 2_000;

async function clusterOn(starting) {
  const redis = await starting;
  onTestFinished(redis.stop);
  return { redis, cluster: await clusterForTest({ redis: redis.url, lease: `${leaseMs}ms` }) };
}

function expectSameContainers(probe) {
  expect(new Set(probe.calls("compute").map(({ pid }) => pid))).toEqual(new Set(pidsOf(probe.status)));
  expect(probe.reloaded()).toEqual([]);
}

describe.skipIf(lacksRedis())("Redis", () => {
  test.for([
    { fault: "restarts", away: "kill", back: "restart" },
    { fault: "hangs", away: "freeze", back: "thaw" },
  ])("$fault for more than two leases: commits wait, and no container is killed", async ({ away, back }) => {
    const { redis, cluster } = await clusterOn(startRedis({ persist: true, config: ["appendfsync always"] }));
    const probe = await probeInMidJob(cluster, { holds: ["compute-8"] });
    await redis[away]();
    const outage = delay(2.5 * leaseMs);
    probe.release("compute-5");
    await probe.entered("compute", ({ superstep }) => superstep === 8);
    expect(await probe.until(({ reason }) => reason?.startsWith("Commits are waiting. "))).toMatchObject({
      supersteps: 5,
    });
    const accepted = await submitProbe(cluster);
    await outage;

    await redis[back]();
    await probe.until(({ supersteps }) => supersteps === 8);
    probe.release("compute-8");
    expect(await probe.finished()).toMatchObject({ epochs: 1 });
    expectSameContainers(probe);
    expect(probe.firstRepeated()).toBe(Infinity);
    await accepted.finished();
  });

  test("restarts with none of its data: the job goes on in the same containers", async () => {
    const { redis, cluster } = await clusterOn(startRedis());
    const probe = await probeInMidJob(cluster);
    await redis.restart();
    await probe.until(({ epochs }) => epochs > 1);
    probe.release("compute-5");
    await probe.finished();
    expectSameContainers(probe);
  });

  test("fails over under Sentinel and rolls back: no accepted job is lost, and no final state changes", async () => {
    const { redis, cluster } = await clusterOn(startSentinelGroup());
    const running = await probeInMidJob(cluster, { holds: ["compute-8"] });
    const cancelled = await probeInMidJob(cluster, { containers: 1 });
    await redis.cutReplication();

    running.release("compute-5");
    await running.until(({ supersteps }) => supersteps === 8);
    const ended = await cluster.client.cancel(cancelled.jobId);
    const accepted = await submitProbe(cluster, { containers: 1, holds: ["compute-0"] });
    await redis.failOver("kill");

    const znodes = new ZnodeClient(systemWorld, {
      addresses: [cluster.syncBarriers[0].address],
      credentials: { token: serviceToken },
      leaseMs,
    });
    onTestFinished(() => znodes.close());
    const commit = await eventually("the new primary", () =>
      znodes.get(`/jobs/${running.jobId}/barrier/commit`).catch(() => undefined),
    );
    expect(records.commit.decode(commit.data).progress.supersteps).toBe(5);

    running.release("compute-8");
    accepted.release("compute-0");
    await running.finished();
    await accepted.finished();
    expectSameContainers(running);
    expect(await cluster.client.status(cancelled.jobId)).toEqual(ended);
    await eventually("the jobs' znodes to go", async () => (await znodes.children("/jobs")).length === 0);
  });
});
