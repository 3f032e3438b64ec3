import { describe, expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { pidsOf, probeInMidJob, submitProbe } from "../support/probe.js";
import { clusterForSuite, clusterForTest } from "../support/test-cluster.js";

const workersOf = ({ containers = [] }) =>
  containers.filter(({ partitions }) => partitions).map(({ worker }) => worker);

test("a job with a minimum shrinks for a higher priority, and grows back, with the same bits", async () => {
  const cluster = await clusterForTest({ workers: [3] });
  const low = await probeInMidJob(cluster, { minContainers: 1, holds: ["compute-7", "compute-9"] });
  const high = await submitProbe(cluster, { containers: 2, priority: 1, holds: ["compute-1"] });
  await high.until(({ reason }) => /lower priority|given back|give back/.test(reason));
  low.release("compute-5");
  await high.until(({ supersteps }) => supersteps === 1);
  expect(workersOf(await low.until(({ supersteps }) => supersteps === 7))).toHaveLength(1);

  high.release("compute-1");
  await high.finished();
  await low.until((status) => pidsOf(status).filter(Boolean).length === 3);
  low.release("compute-7");
  await low.until((status) => workersOf(status).length === 3);
  low.release("compute-9");
  await low.finished();
  expect(low.firstRepeated()).toBe(Infinity);
});

describe("a worker is drained", () => {
  async function moveOff(drain) {
    const cluster = await clusterForTest({ workers: [2, 2] });
    const probe = await probeInMidJob(cluster, { containers: 2, holds: ["compute-8"] });
    const worker = cluster.workers.find(({ name }) => name === workersOf(probe.status)[0]);
    const drained = drain(cluster, worker);
    await probe.until(({ containers }) => containers.length > 2);
    probe.release("compute-5");
    const outcome = await drained;
    expect(workersOf(await probe.until(({ supersteps }) => supersteps === 8))).not.toContain(worker.name);
    probe.release("compute-8");
    await probe.finished();
    expect(probe.firstRepeated()).toBe(Infinity);
    return { cluster, worker, outcome };
  }

  test("by SIGTERM: its containers move, and then it ends", () => moveOff((_, worker) => worker.kill("SIGTERM")));

  test("by `lockstep drain`: it takes nothing more, under a new leader too, until that is undone", async () => {
    const { cluster, worker, outcome } = await moveOff((own, { name }) =>
      own.lockstep(["drain", name, "--wait", "--json"]),
    );
    expect(outcome.json).toMatchObject({ name: worker.name, state: "DRAINING", containers: 0, freeCores: 2 });
    await cluster.resourceManagers[0].restart();
    const { jobId } = await cluster.client.submit(jobWith(""), { containers: 3 });
    await cluster.until(jobId, ({ reason }) => /drain/.test(reason));
    expect((await cluster.lockstep(["workers"])).stdout).toMatch(new RegExp(`${worker.name} +DRAINING +0 +2 of 2`));
    await cluster.lockstep(["drain", worker.name, "--undo"]);
    expect((await cluster.client.wait(jobId)).state).toBe("SUCCEEDED");

    expect(await cluster.client.drain(worker.name)).toMatchObject({ name: worker.name, state: "DRAINING" });
    expect((await cluster.client.drain(worker.name, { undo: true })).state).toBe("READY");
  });
});

describe("on one small worker", () => {
  const cluster = clusterForSuite({ workers: [2], workerEnv: { LOCKSTEP_MEMORY: "1Gi" } });

  test("a container larger than any worker waits, and says so with both sizes", async () => {
    const { jobId } = await cluster.client.submit(jobWith(""), { containers: 1, threads: 3, memoryBytes: 2 ** 31 });
    const { reason } = await cluster.until(jobId, (status) => /3 cores/.test(status.reason));
    expect(reason).toMatch(/3 cores and 2Gi.*2 cores and 1Gi/);
    await cluster.client.cancel(jobId);
  });

  test("--memory counts a child process", async () => {
    const hog = "globalThis.kept = Buffer.alloc(400e6, 1); setInterval(() => {}, 1e3)";
    const job = jobWith(`compute() {
      process.getBuiltinModule("node:child_process").execFileSync(process.execPath, ["-e", ${JSON.stringify(hog)}]);
    }`);
    const { error } = await cluster.run(job, { containers: 1, memoryBytes: 256 * 2 ** 20 });
    expect(error).toMatch(/ran out of memory.*limit was 256Mi/);
  });
});
