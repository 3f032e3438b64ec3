import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { partitionsOf, probeInMidJob } from "../support/probe.js";
import { descendantsOf, eventually, isAlive, signal, untilGone } from "../support/processes.js";
import { startRelay } from "../support/relay.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const lease = "2s";
const on = (worker, { containers }) => containers.filter((container) => container.worker === worker.name);

test("a worker dies: its containers die with it, and are replaced elsewhere", async () => {
  const cluster = await clusterForTest({ workers: [2, 2, 2], lease });
  const probe = await probeInMidJob(cluster);
  const victim = cluster.workers.find((worker) => on(worker, probe.status).length === 2);
  const lost = on(victim, probe.status);
  await victim.kill();
  await untilGone(lost.map(({ pid }) => pid));

  const after = await probe.until(
    (status) => status.epochs > 1 && status.containers.length === 3 && on(victim, status).length === 0,
  );
  probe.release("compute-5");
  await probe.finished();
  expect(after.containers).toHaveLength(3);
  expect(probe.reloaded()).toEqual(partitionsOf(...lost));
  expect(probe.firstRepeated()).toBe(5);
});

test("a frozen machine is replaced; woken, its container is refused and ends itself", async () => {
  const cluster = await clusterForTest({ workers: [1, 1, 1, 1], lease });
  const probe = await probeInMidJob(cluster);
  const zombie = probe.status.containers.find(({ isMaster }) => isMaster);
  const worker = cluster.workers.find(({ name }) => name === zombie.worker);
  worker.freeze();
  signal(zombie.pid, "SIGSTOP");
  await probe.until(({ epochs }) => epochs === 2);
  probe.hold("compute-8");
  probe.release("compute-5");
  await probe.until(({ supersteps }) => supersteps === 8);

  // Its worker is still frozen, so nothing else can end it.
  expect(isAlive(zombie.pid)).toBe(true);
  signal(zombie.pid, "SIGCONT");
  await untilGone([zombie.pid]);
  worker.thaw();
  probe.release("compute-8");
  expect(await probe.finished()).toMatchObject({ epochs: 2 });
  expect(probe.reloaded()).toEqual(partitionsOf(zombie));
  await eventually("its files to go", () => !existsSync(join(cluster.storage, "work", probe.jobId)));
});

test("a worker that is cut off is replaced after its lease, and comes back empty", async () => {
  const cluster = await clusterForTest({ workers: [2], lease });
  const relay = await startRelay(cluster.resourceManagers[0].address);
  const remote = await cluster.addWorker(1, { LOCKSTEP_RESOURCE_MANAGER: relay.address });
  const probe = await probeInMidJob(cluster);
  await cluster.addWorker(1);
  const [lost] = on(remote, probe.status);

  relay.cut();
  await probe.until((status) => status.epochs === 2 && on(remote, status).length === 0);
  await untilGone([lost.pid]);
  const from = cluster.logs.length;
  relay.restore();
  await cluster.logged(({ worker, msg }) => worker === remote.name && msg.includes("registered"), from);
  probe.release("compute-5");
  await probe.finished();
  expect(probe.reloaded()).toEqual(partitionsOf(lost));
  expect(descendantsOf(remote.pid)).toEqual([]);
});

test.for(["SIGKILL", "SIGINT"])("`lockstep run` ended by %s leaves no process", async (name) => {
  const folder = scratch();
  const job = jobWith(`async compute(_data, _model, ctx) {
    const child = (await import("node:child_process")).spawn("sleep", ["600"]);
    fs.writeFileSync(ctx.params.folder + "/child", String(child.pid));
    console.log("spinning");
    for (;;);
  }`);
  const args = ["run", job, "--containers", 2, "--partitions", 2, "--param", `folder=${folder}`, "--json"];
  const run = startCommand(args, { env: { TMPDIR: folder } });
  await run.printed(/spinning[^]*spinning/);
  const family = descendantsOf(run.pid);
  expect(family).toContain(Number(readFileSync(join(folder, "child"), "utf8")));

  signal(run.pid, name);
  const { status, json } = await run.ended;
  await untilGone(family);
  if (name === "SIGINT") expect([status, json.state]).toEqual([1, "CANCELLED"]);
});
