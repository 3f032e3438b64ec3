import { spawnSync } from "node:child_process";
import { appendFileSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { records } from "../../cluster/records.js";
import { Client } from "../../dist/client.js";
import { lacks } from "../support/availability.js";
import { jobWith } from "../support/job-files.js";
import { filesIn, probeInMidJob, submitProbe } from "../support/probe.js";
import { eventually, signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite, clusterForTest } from "../support/test-cluster.js";

const hasMaster = ({ containers = [] }) => containers.some(({ isMaster, pid }) => isMaster && pid);
const killMaster = ({ containers }) => signal(containers.find(({ isMaster }) => isMaster).pid, "SIGKILL");

describe("storage is away", () => {
  test("for a while: the job waits, says so, and goes on", async () => {
    const cluster = await clusterForTest();
    const probe = await probeInMidJob(cluster);
    renameSync(cluster.storage, `${cluster.storage}-away`);
    probe.release("compute-5");
    await probe.until(({ reason }) =>
      reason?.startsWith(`Waiting for storage. The folder ${cluster.storage} cannot be used`),
    );
    renameSync(`${cluster.storage}-away`, cluster.storage);
    expect(await probe.finished()).toMatchObject({ epochs: 1 });
  });

  test("when a leader is elected: its callers hear why it does not lead", async () => {
    const cluster = await clusterForTest({ resourceManagers: 2 });
    const leader = cluster.authorOf(await cluster.logged(({ msg }) => msg === "Leading."));
    const standby = cluster.resourceManagers.find((each) => each !== leader);
    const client = new Client({ address: standby.address, token: cluster.clientEnv.LOCKSTEP_TOKEN, patienceMs: 0 });
    onTestFinished(() => client.close());
    renameSync(cluster.storage, `${cluster.storage}-away`);
    await leader.kill("SIGTERM");
    const refusal = () => client.workers().catch(({ message }) => message);
    await expect.poll(refusal).toContain(`cannot begin to lead. The folder ${cluster.storage} cannot be used`);
    renameSync(`${cluster.storage}-away`, cluster.storage);
    await expect.poll(refusal).toMatchObject([{ name: "worker-1" }]);
  });
});

const canMount = spawnSync("unshare", ["--mount", "mount", "-t", "tmpfs", "tmpfs", "/mnt"]).status === 0;

describe.skipIf(lacks("the right to mount a tmpfs", canMount))("the output's disk is full", () => {
  /** Submits a job that saves `bytes` to a disk with room for about 200 kB, and for 1 MiB without its file "filler". */
  async function saveToFullDisk(cluster, bytes) {
    const disk = scratch();
    expect(spawnSync("mount", ["-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]).status).toBe(0);
    onTestFinished(() => void spawnSync("umount", ["--lazy", disk]));
    writeFileSync(join(disk, "filler"), Buffer.alloc(800_000));
    const job = jobWith(
      `update: (_total, _position, ctx) => (ctx.save("big", new Uint8Array(${bytes})), { result: 0 })`,
    );
    const { jobId } = await cluster.client.submit(job, { containers: 1, output: join(disk, "out") });
    return { disk, jobId };
  }

  test("the job waits for room", async () => {
    const cluster = await clusterForTest();
    const { disk, jobId } = await saveToFullDisk(cluster, 500_000);
    await cluster.until(jobId, ({ reason }) => reason?.includes("is full (ENOSPC"));
    rmSync(join(disk, "filler"));
    expect(await cluster.client.wait(jobId)).toMatchObject({ state: "SUCCEEDED" });
    expect(readFileSync(join(disk, "out/big"))).toHaveLength(500_000);
  });

  test("the job fails with the cause if no room comes", async () => {
    const cluster = await clusterForTest({ lease: "1500ms" });
    const { disk, jobId } = await saveToFullDisk(cluster, 2_000_000);
    const { state, error } = await cluster.client.wait(jobId);
    expect(state).toBe("FAILED");
    expect(error).toMatch(/^Storage could not be used for 12s\. The folder \S+out is full \(ENOSPC/);
    expect(readdirSync(join(disk, "out"))).toEqual([]);
  });
});

describe("stored data is damaged or changed", () => {
  const cluster = clusterForSuite();

  function flipByte(key) {
    const bytes = readFileSync(join(cluster.storage, key));
    bytes[bytes.length >> 1] ^= 1;
    writeFileSync(join(cluster.storage, key), bytes);
  }

  /** The job's last two commits in storage, once the newer one is that of `supersteps` and any third has been removed. */
  function copiesUpTo({ jobId }, supersteps) {
    const folder = join(cluster.storage, "work", jobId, "commits");
    const read = (name) => records.commit.decode(readFileSync(join(folder, name)));
    return eventually(`the copy of commit ${supersteps}`, () => {
      const names = existsSync(folder) ? readdirSync(folder).filter((name) => !name.startsWith(".")) : [];
      if (names.length !== Math.min(2, supersteps + 1)) return undefined;
      return read(names.sort().at(-1)).progress.supersteps === supersteps && names.map(read);
    });
  }

  /**
   * A job that is held in superstep 2, with checkpoints from after supersteps 0 and 1. Only an epoch's first checkpoint
   * is due whatever the time, so each superstep gets an epoch of its own.
   */
  async function probeWithTwoCheckpoints() {
    const holds = ["compute-0", "compute-1", "compute-2"];
    const probe = await submitProbe(cluster, { holds, params: { ballast: 20_000 } });
    for (const superstep of [0, 1]) {
      await copiesUpTo(probe, superstep);
      killMaster(await probe.until((status) => status.supersteps === superstep && hasMaster(status)));
      await probe.until(({ epochs }) => epochs === superstep + 2);
      probe.release(`compute-${superstep}`);
    }
    const status = await probe.until(({ supersteps }) => supersteps === 2);
    return { probe, status, copies: await copiesUpTo(probe, 2) };
  }

  test.for([1, 2])("%i of two checkpoints: the job falls back to the one before", async (damaged) => {
    const { probe, status, copies } = await probeWithTwoCheckpoints();
    for (const { checkpoint } of copies.slice(-damaged)) flipByte(checkpoint.key);
    const earlierCalls = probe.calls("compute").length;
    killMaster(status);
    await probe.until(({ epochs }) => epochs === 4);
    probe.release("compute-2");
    await probe.finished();
    const computedSince = probe.calls("compute").slice(earlierCalls);
    expect(Math.min(...computedSince.map(({ superstep }) => superstep))).toBe(2 - damaged);
    await cluster.logged(
      ({ jobId, msg }) => jobId === probe.jobId && /The checkpoint of superstep \d+ is passed over/.test(msg),
    );
  });

  test("a write that a killed process left unfinished goes when its job ends", async () => {
    const probe = await probeInMidJob(cluster);
    const folder = join(cluster.storage, "jobs", probe.jobId);
    writeFileSync(join(folder, ".partial-left"), "");
    probe.release("compute-5");
    await probe.finished();
    expect(readdirSync(folder)).not.toContain(".partial-left");
  });

  test("committed output: the job fails with the cause, and leaves no file", async () => {
    const probe = await probeInMidJob(cluster);
    const [segment] = Object.keys(filesIn(join(cluster.storage, "work", probe.jobId)));
    flipByte(`work/${probe.jobId}/${segment}`);
    probe.release("compute-5");
    const { state, error } = await cluster.client.wait(probe.jobId);
    expect([state, error]).toEqual(["FAILED", `work/${probe.jobId}/${segment} in storage is damaged.`]);
    await eventually("the output to be empty", () => readdirSync(probe.output).length === 0);
  });

  test("an input that must be loaded again: the job fails and names it", async () => {
    const input = join(scratch({ "in.csv": `x\n${"1.5\n".repeat(600)}` }), "in.csv");
    const probe = await probeInMidJob(cluster, { inputs: [input], params: { column: "x" } });
    appendFileSync(input, "2.5\n");
    killMaster(probe.status);
    const { state, error } = await cluster.client.wait(probe.jobId);
    expect(state).toBe("FAILED");
    expect(error).toContain(`${input} has changed since the job was submitted`);
  });

  test("a side file: the job fails and names it", async () => {
    const side = join(scratch({ "side.txt": "a" }), "side.txt");
    const probe = await probeInMidJob(cluster, { files: { side } });
    appendFileSync(side, "b");
    probe.release("compute-5");
    expect((await cluster.client.wait(probe.jobId)).error).toContain(`${side} has changed since the job was submitted`);
  });
});
