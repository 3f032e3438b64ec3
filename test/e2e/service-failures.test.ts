import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../../dist/client.js";
import { startCommand } from "../support/command.js";
import { createProbe, pidsOf, probeInMidJob, probeJob, submitProbe } from "../support/probe.js";
import { descendantsOf, signal, untilGone } from "../support/processes.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const lease = "2s";

async function redisUrl() {
  const redis = await startRedis();
  onTestFinished(redis.stop);
  return redis.url;
}

const said =
  (text) =>
  ({ msg }) =>
    msg.includes(text);

/** The job ends in the containers that it had, and none of them loaded again. */
async function expectUndisturbed(probe) {
  probe.release("compute-5");
  const final = await probe.finished();
  expect(new Set(probe.calls("compute").map(({ pid }) => pid))).toEqual(new Set(pidsOf(probe.status)));
  expect(probe.reloaded()).toEqual([]);
  expect(probe.firstRepeated()).toBeGreaterThanOrEqual(5);
  return final;
}

describe("an application-master", () => {
  test("dies and is restarted: it adopts the job with its running containers", async () => {
    const cluster = await clusterForTest({ lease });
    const probe = await probeInMidJob(cluster);
    await cluster.applicationMasters[0].kill();
    await probe.until(({ reason }) => reason === "Waiting for an application-master to adopt the job.");
    await cluster.applicationMasters[0].start();
    await cluster.logged(said("Adopted the job in epoch 1"));
    expect(await expectUndisturbed(probe)).toMatchObject({ epochs: 1 });
  });

  test.for(["kill", "freeze"])("is lost (%s): another replica adopts the job", async (how) => {
    const cluster = await clusterForTest({ lease, applicationMasters: 2 });
    const probe = await probeInMidJob(cluster);
    const owner = cluster.authorOf(await cluster.logged(said("Took on the job")));
    await owner[how]();
    expect(cluster.authorOf(await cluster.logged(said("Adopted the job in epoch 1")))).not.toBe(owner);
    owner.thaw();
    expect(await expectUndisturbed(probe)).toMatchObject({ epochs: 1 });
  });
});

describe("the resource-manager", () => {
  test("dies: the job goes on without it, and `submit --wait` reconnects to the restarted one", async () => {
    const cluster = await clusterForTest({ lease, workers: [3] });
    const probe = createProbe({ holds: ["compute-5", "compute-8"] });
    const flags = ["--containers", 3, "--partitions", 6, "--output", probe.output, "--param", `folder=${probe.folder}`];
    const submit = cluster.startCommand(["submit", probeJob, ...flags, "--wait", "--json"]);
    const [, jobId] = await submit.printed(/Submitted (\S+)\./);
    await cluster.until(jobId, ({ supersteps }) => supersteps === 5);

    await cluster.resourceManagers[0].kill();
    probe.release("compute-5");
    await probe.entered("compute", ({ superstep }) => superstep === 8);
    await submit.printed(/(Cannot reach|Lost touch with) the resource-manager/);
    await cluster.resourceManagers[0].start();

    // All three cores are taken, and the new leader knows it.
    const second = await submitProbe(cluster, { containers: 1 });
    await second.until(({ reason }) => reason?.includes("Free now: 0 cores"));
    probe.release("compute-8");
    const { status, json } = await submit.ended;
    expect([status, json.epochs, probe.reloaded(), probe.firstRepeated()]).toEqual([0, 1, [], Infinity]);
    await probe.expectFaultFreeBits(json);
    await second.finished();
  });

  test.for(["kill", "freeze"])("is lost (%s): a standby takes over, and `watch` follows", async (how) => {
    const cluster = await clusterForTest({ lease, resourceManagers: 2 });
    const probe = await probeInMidJob(cluster);
    const watch = cluster.startCommand(["watch", probe.jobId, "--json"]);
    await watch.printed(/superstep 5/);
    const leader = cluster.authorOf(await cluster.logged(said("Leading")));
    await leader[how]();
    await cluster.logged((entry) => entry.pid !== leader.pid && said("A worker has registered")(entry));
    leader.thaw();
    expect(await expectUndisturbed(probe)).toMatchObject({ epochs: 1 });
    expect((await watch.ended).json).toMatchObject({ state: "SUCCEEDED" });
  });
});

describe("a sync-barrier", () => {
  test("dies: its job waits for the restart", async () => {
    const cluster = await clusterForTest({ lease });
    const probe = await probeInMidJob(cluster);
    await cluster.syncBarriers[0].kill();
    await probe.until(({ reason }) => reason?.startsWith("Waiting for the sync-barrier to open epoch 2. Cannot reach"));
    await cluster.syncBarriers[0].start();
    await probe.until(({ epochs }) => epochs === 2);
    await expectUndisturbed(probe);
  });

  test.skipIf(lacksRedis()).for(["kill", "freeze"])("is lost (%s): its job moves to another replica", async (how) => {
    const cluster = await clusterForTest({
      lease,
      syncBarriers: 2,
      redis: await redisUrl(),
      env: { LOCKSTEP_LOG_LEVEL: "debug" },
    });
    const probe = await probeInMidJob(cluster);
    const first = cluster.authorOf(await cluster.logged(said("Opened an epoch")));
    await first[how]();
    await cluster.logged((entry) => entry.pid !== first.pid && said("Opened an epoch")(entry));
    await probe.until(({ epochs }) => epochs >= 2);
    first.thaw();
    await expectUndisturbed(probe);
  });
});

describe("the whole cluster stops, and is started again on the same data", () => {
  async function startOn(data, flags) {
    const command = startCommand(["cluster", "--cores", 3, "--data", data, "--lease", lease, "--json", ...flags]);
    onTestFinished(async () => void (signal(command.pid, "SIGINT"), await command.ended));
    const ready = JSON.parse((await command.printed(/^\{"address.*\n/))[0]);
    const client = new Client({ address: ready.address, token: ready.token });
    onTestFinished(() => client.close());
    return { command, client, ...ready };
  }

  async function stopAndResume(name, flags) {
    const data = scratch();
    const first = await startOn(data, flags);
    const probe = createProbe({ holds: ["compute-5"] });
    const { jobId } = await first.client.submit(probeJob, probe.options);
    const queued = createProbe();
    for await (const { supersteps } of first.client.watch(jobId)) if (supersteps === 5) break;
    const { jobId: queuedId } = await first.client.submit(probeJob, queued.options);

    const family = descendantsOf(first.command.pid);
    for (const pid of name === "SIGKILL" ? [first.command.pid, ...family] : [first.command.pid]) signal(pid, name);
    await untilGone([first.command.pid, ...family]);
    probe.release("compute-5");

    const second = await startOn(data, flags);
    expect([second.address, second.token]).toEqual([first.address, first.token]);
    await probe.expectFaultFreeBits(await second.client.wait(jobId));
    await queued.expectFaultFreeBits(await second.client.wait(queuedId));
    expect(probe.firstRepeated()).toBe(5);
  }

  test.for(["SIGKILL", "SIGINT"])("by %s, with the embedded store", (name) => stopAndResume(name, []));

  test.skipIf(lacksRedis())("by SIGKILL, with Redis", async () =>
    stopAndResume("SIGKILL", ["--redis", await redisUrl()]),
  );

  test("`lockstep cluster` restarts each service that dies", async () => {
    const data = scratch();
    const { command, client, processes } = await startOn(data, []);
    const probe = createProbe({ holds: ["compute-5"] });
    const { jobId } = await client.submit(probeJob, probe.options);
    for await (const { supersteps } of client.watch(jobId)) if (supersteps === 5) break;
    for (const { service, pid } of processes) {
      signal(pid, "SIGKILL");
      await command.printed(new RegExp(`The ${service} ended with SIGKILL, and has been restarted`));
    }
    probe.release("compute-5");
    await probe.expectFaultFreeBits(await client.wait(jobId));
    const now = JSON.parse(readFileSync(join(data, "cluster.json"), "utf8")).processes;
    expect(descendantsOf(command.pid)).toEqual(expect.arrayContaining(now.map(({ pid }) => pid)));
  });
});

test("a service that is told to stop exits, though others stay connected to it", async () => {
  const cluster = await clusterForTest({ lease: "1h" });
  await cluster.client.workers();
  for (const service of [...cluster.resourceManagers, ...cluster.syncBarriers]) {
    await service.kill("SIGTERM");
    expect(service.exitCode).toBe(0);
  }
});
