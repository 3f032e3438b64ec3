import { spawnSync } from "node:child_process";
import { appendFileSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { records } from "../../cluster/records.js";
import { Client } from "../../dist/client.js";
import { lacks } from "../support/availability.js";
import { jobWith } from "../support/job-files.js";
import { filesIn, probeInMidJob, submitProbe } from "../support/probe.js";
import { eventually, signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite, clusterForTest } from "../support/test-cluster.js";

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

describe("the output's disk is full", () => {
  const canMount = spawnSync("unshare", ["--mount", "mount", "-t", "tmpfs", "tmpfs", "/mnt"]).status === 0;

  function smallDisk() {
    const folder = scratch();
    expect(spawnSync("mount", ["-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]).status).toBe(0);
    onTestFinished(() => void spawnSync("umount", ["--lazy", folder]));
    return folder;
  }

  test.skipIf(lacks("the right to mount a tmpfs", canMount))(
    "the job waits for room, and fails with the cause if none comes",
    async () => {
      const cluster = await clusterForTest({ lease: "1500ms" });
      const disk = smallDisk();
      writeFileSync(join(disk, "filler"), Buffer.alloc(800_000));
      const job = jobWith(
        `update: (_total, _position, ctx) => (ctx.save("big", new Uint8Array(ctx.params.bytes)), { result: 0 })`,
      );
      const submit = (name, bytes) =>
        cluster.client.submit(job, { containers: 1, output: join(disk, name), params: { bytes } });

      const fits = await submit("fits", 500_000);
      await cluster.until(fits.jobId, ({ reason }) => reason?.includes("is full (ENOSPC"));
      rmSync(join(disk, "filler"));
      expect(await cluster.client.wait(fits.jobId)).toMatchObject({ state: "SUCCEEDED" });
      expect(readFileSync(join(disk, "fits/big"))).toHaveLength(500_000);

      const { state, error } = await cluster.client.wait((await submit("never", 2_000_000)).jobId);
      expect(state).toBe("FAILED");
      expect(error).toMatch(/^Storage could not be used for 12s\. The folder \S+never is full \(ENOSPC/);
      expect(readdirSync(join(disk, "never"))).toEqual([]);
    },
  );
});

describe("stored data is damaged or changed", () => {
  const cluster = clusterForSuite();

  function flipByte(key) {
    const bytes = readFileSync(join(cluster.storage, key));
    bytes[bytes.length >> 1] ^= 1;
    writeFileSync(join(cluster.storage, key), bytes);
  }

  /** The job's two commits in storage, once the newer one is that of `supersteps` and the third has been removed. */
  async function copiesUpTo({ jobId }, supersteps) {
    const folder = join(cluster.storage, "work", jobId, "commits");
    const read = (name) => records.commit.decode(readFileSync(join(folder, name)));
    return eventually(`the copy of commit ${supersteps}`, () => {
      const names = readdirSync(folder).filter((name) => !name.startsWith("."));
      return names.length === 2 && read(names.sort()[1]).progress.supersteps === supersteps && names.map(read);
    });
  }

  /** Lets one superstep pass at a time until the job has checkpoints of two, and holds it in the next. */
  async function probeWithTwoCheckpoints() {
    const probe = await submitProbe(cluster, { holds: ["compute-0"], params: { ballast: 20_000, supersteps: 200 } });
    for (let done = 1, checkpoints = 0; ; done++) {
      probe.hold(`compute-${done}`);
      probe.release(`compute-${done - 1}`);
      const status = await probe.until((now) => now.supersteps + (now.uncommittedSupersteps ?? 0) === done);
      // Checkpoints are spaced by how long the disk took over the last one, and no event says when the next is due.
      if (status.supersteps < done) await delay(5 * done);
      else if (++checkpoints === 2)
        return { probe, status, copies: await copiesUpTo(probe, done), hold: `compute-${done}` };
    }
  }

  test.for([1, 2])("%i of two checkpoints: the job falls back to the one before", async (damaged) => {
    const { probe, status, copies, hold } = await probeWithTwoCheckpoints();
    for (const { checkpoint } of copies.slice(-damaged)) flipByte(checkpoint.key);
    killMaster(status);
    await probe.until(({ epochs }) => epochs === 2);
    probe.release(hold);
    await probe.finished();
    expect(probe.firstRepeated()).toBe(damaged === 1 ? copies[0].progress.supersteps : 0);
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
