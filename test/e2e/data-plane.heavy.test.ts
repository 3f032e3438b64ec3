import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { readSubmission, records } from "../../cluster/records.js";
import { znodes } from "../../cluster/storage-layout.js";
import { systemWorld } from "../../cluster/world.js";
import { ZnodeClient } from "../../cluster/znode-client.js";
import { PullConnection } from "../../container/data-plane/pull-client.js";
import { authTokenFor } from "../../container/data-plane/pull-protocol.js";
import { HeldValue } from "../../container/data-plane/value-store.js";
import { masterProducer } from "../../engine/runtime/exchange.js";
import { decodeValue } from "../../engine/values/decode.js";
import { openStorage } from "../../io/storage/open-storage.js";
import { runLocal } from "../../sdk/run-local.js";
import { lacks } from "../support/availability.js";
import { serviceToken } from "../support/cluster.js";
import { cleanEnv, inCheckout, program } from "../support/command.js";
import { createProbe } from "../support/probe.js";
import { eventually, signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const MiB = 2 ** 20;
const jobFile = inCheckout("test/e2e/jobs/large-model.ts");
const sizes = { modelBytes: 2 * MiB, partBytes: MiB };

const cluster = clusterForSuite({ workers: [8], workerEnv: { LOCKSTEP_TRANSPORT: "tcp" } });

let alone;
/** The job's result without any data plane. */
const expectedResult = () =>
  (alone ??= import(jobFile).then(async (job) => (await runLocal(job.default, { params: sizes })).result));

async function submit(options) {
  const probe = createProbe({ containers: 4, partitions: 8, params: sizes, output: undefined, ...options });
  const { jobId } = await cluster.client.submit(jobFile, probe.options);
  const { dataPlaneKey: key } = await readSubmission(openStorage(cluster.storage), jobId);
  return { ...probe, jobId, key, finished: () => cluster.client.wait(jobId) };
}

/** A process's main thread serves its sockets, and leaves files to other threads. */
const trafficFile = (pid) => `/proc/${pid}/task/${pid}/io`;

function trafficOf(pid) {
  const [received, sent] = readFileSync(trafficFile(pid), "latin1").match(/\d+/g).map(Number);
  return { received, sent };
}

test.skipIf(lacks("/proc/PID/task/TID/io", existsSync(trafficFile(process.pid))))(
  "a 256 MiB model reaches 8 containers over TCP in at most 4 copies from the master, and not through the barrier",
  async () => {
    const modelBytes = 256 * MiB;
    const job = await submit({ containers: 8, params: { ...sizes, modelBytes }, holds: ["compute-1", "compute-2"] });
    async function trafficUntil(superstep) {
      await eventually("every model", () => job.calls("compute").length === 8 * (superstep + 1));
      const { containers } = await cluster.until(job.jobId, (status) => status.containers?.length === 8);
      const pids = containers.sort((a, b) => b.isMaster - a.isMaster).map(({ pid }) => pid);
      const traffic = [cluster.syncBarriers[0].pid, ...pids].map(trafficOf);
      for (const pid of pids) {
        const { stdout: openFiles } = spawnSync("ls", ["-l", `/proc/${pid}/fd`], { encoding: "utf8" });
        expect(openFiles).toContain("socket:");
        expect(openFiles).not.toContain("/dev/shm/");
      }
      job.release(`compute-${superstep}`);
      return traffic;
    }
    const [before, after] = [await trafficUntil(1), await trafficUntil(2)];
    const [barrier, master, ...others] = after.map(({ received, sent }, index) => ({
      received: received - before[index].received,
      sent: sent - before[index].sent,
    }));

    expect(await job.finished()).toMatchObject({ state: "SUCCEEDED", epochs: 1 });
    expect(barrier.received + barrier.sent).toBeLessThan(1_000_000);
    expect(master.sent).toBeGreaterThan(modelBytes);
    expect(master.sent).toBeLessThanOrEqual(4 * modelBytes);
    // One part for each level of the tree, and not one for each container.
    expect(Math.floor(master.received / sizes.partBytes)).toBe(3);
    expect(others.map(({ received }) => Math.floor(received / modelBytes))).toEqual(Array(7).fill(1));
  },
);

test("a container's threads each get a model of their own", async () => {
  const job = await submit({ containers: 2, threads: 2 });
  expect(await job.finished()).toMatchObject({ epochs: 1, result: await expectedResult(), counters: { shared: 0 } });
});

test("a container that dies while others wait for its share of a reduction changes no bit", async () => {
  const job = await submit({ holds: ["combine-1-4"] });
  const { pid } = await job.entered("combine", ({ superstep, partition }) => superstep === 1 && partition === 4);
  signal(pid, "SIGKILL");
  job.release("combine-1-4");
  expect(await job.finished()).toMatchObject({ epochs: 2, result: await expectedResult() });
});

test("a partial barrier goes on without a partition, and the others' large parts arrive", async () => {
  const job = await submit({ quorum: 0.75, holds: ["compute-1-7"] });
  expect(await job.finished()).toMatchObject({ state: "SUCCEEDED", epochs: 1, supersteps: 3 });
});

test("a container serves only those who hold its own job's key", async () => {
  const job = await submit({ containers: 2, threads: 2, holds: ["compute-1"] });
  await job.entered("compute", ({ superstep }) => superstep === 1);
  const store = new ZnodeClient(systemWorld, {
    addresses: [cluster.syncBarriers[0].address],
    credentials: { token: serviceToken },
    leaseMs: 8_000,
  });
  onTestFinished(() => store.close());
  const { id: epochId, master, placements } = records.epoch.decode((await store.get(znodes.epoch(job.jobId))).data);
  const { dataAddress: address } = placements.find(({ containerId }) => containerId === master);
  const other = placements.find(({ containerId }) => containerId !== master).containerId;

  async function pullModel(authToken, epoch = epochId) {
    const channel = await PullConnection.open({ address, usesUnixSocket: false, authToken, silenceMs: 30_000 });
    onTestFinished(() => channel.close());
    const item = new HeldValue(1);
    const ref = { producer: masterProducer, superstep: 1, name: "release" };
    await channel.pull({ epochId: epoch, ref, how: "receive" }, item, false);
    return decodeValue(item.bytes);
  }
  const { key } = job;
  const stranger = await submit({ containers: 1 });
  await cluster.client.cancel(stranger.jobId);
  const refusal = "it refused this job's token";
  await expect(pullModel(authTokenFor(stranger.key, master))).rejects.toThrow(refusal);
  await expect(pullModel(authTokenFor(key, other))).rejects.toThrow(refusal);
  await expect(pullModel(Buffer.alloc(0))).rejects.toThrow(refusal);
  await expect(pullModel(authTokenFor(key, master), "another-epoch")).rejects.toMatchObject({ code: "not-found" });
  expect((await pullModel(authTokenFor(key, master))).byteLength).toBe(sizes.modelBytes);

  job.release("compute-1");
  expect(await job.finished()).toMatchObject({ epochs: 1, result: await expectedResult() });
});

const withShm = (size, ...command) =>
  spawnSync(
    "unshare",
    [
      "--map-root-user",
      "--mount",
      "sh",
      "-c",
      `mount -t tmpfs -o size=${size} tmpfs /dev/shm && exec "$@"`,
      "-",
      ...command,
    ],
    { env: cleanEnv(), encoding: "utf8", timeout: 80_000 },
  );

describe.skipIf(lacks("mount namespaces", withShm("4k", "true").status === 0))("on one machine", () => {
  test.for([
    { shm: "4k", holds: "none" },
    { shm: "4m", holds: "some" },
    { shm: "64m", holds: "all" },
  ])("a /dev/shm of $shm, which holds $holds of the values, changes no bit", async ({ shm }) => {
    const params = Object.entries(sizes).flatMap(([name, bytes]) => ["--param", `${name}=${bytes}`]);
    const size = ["--containers", "3", "--threads", "2", "--output", scratch()];
    const { stdout } = withShm(shm, process.execPath, program, "run", jobFile, ...size, ...params, "--json");
    expect(JSON.parse(stdout)).toMatchObject({ epochs: 1, result: await expectedResult(), counters: { shared: 0 } });
  });
});
