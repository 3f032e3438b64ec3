// A worker under a real cgroup. services/worker/memory-guard.test.ts checks whom it chooses.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../../dist/client.js";
import { diskTempFolder } from "../../io/temp-folder.js";
import { startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { eventually } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { lacksCgroup, memoryCgroup } from "./cgroup.js";

const MiB = 2 ** 20;
const limitBytes = 1024 * MiB;
const small = { containers: 1, partitions: 1 };

async function startLimitedCluster() {
  const data = scratch({}, diskTempFolder());
  const cgroup = memoryCgroup(limitBytes);
  const args = ["cluster", "--cores", 3, "--data", data, "--json"];
  const command = startCommand(args, { launcher: cgroup.launcher, env: { LOCKSTEP_POOL: "0" } });
  const { address, token } = JSON.parse((await command.printed(/^\{"address".*\n/))[0]);
  const client = new Client({ address, token, tls: false, patienceMs: 60_000 });
  onTestFinished(() => client.close());
  await eventually("the worker", async () => (await client.workers()).length > 0);
  const run = async (job) => client.wait((await client.submit(job, small)).jobId);
  return { cgroup, client, run };
}

/** A job that repeats `take` until the cgroup is nearly full, and stays there. So it does not race with the worker. */
const fillingJob = ({ folder }, take) =>
  jobWith(`async compute() {
    const read = () => fs.readFileSync("${folder}/memory.stat", "utf8").matchAll(/^total_(?:rss|shmem) (\\d+)/gm);
    const heldBytes = () => [...read()].reduce((sum, [, bytes]) => sum + Number(bytes), 0);
    const kept = (globalThis.kept = []);
    while (heldBytes() < ${limitBytes - 48 * MiB}) { ${take} }
    await waitWhile(() => true);
  }`);

describe.skipIf(lacksCgroup())("under a cgroup", { timeout: 180_000 }, () => {
  test("a worker keeps a reserve, and ends the job that fills the cgroup before the kernel does", async () => {
    const { cgroup, client, run } = await startLimitedCluster();
    expect(await client.workers()).toMatchObject([{ memoryBytes: 768 * MiB }]);
    const folder = scratch({ hold: "" });
    const neighbour = jobWith(`async load() {
      fs.writeFileSync("${folder}/loading", "");
      await waitWhile(() => fs.existsSync("${folder}/hold"));
      return 0;
    }`);
    const ending = run(neighbour);
    await eventually("the neighbour", () => existsSync(join(folder, "loading")));

    const { errorCode, error } = await run(fillingJob(cgroup, "kept.push(Buffer.alloc(2 ** 22, 1));"));
    expect(errorCode).toBe("out-of-memory");
    expect(error).toMatch(
      /past its share of 256Mi while its worker's cgroup held .* of its 1Gi.*partition\.batches\(\)/,
    );
    rmSync(join(folder, "hold"));
    expect(await ending).toMatchObject({ state: "SUCCEEDED", epochs: 1 });
    expect(cgroup.kernelKills()).toBe(0);
  });

  test("a job may hold more than its share, and fill the page cache", async () => {
    const { cgroup, run } = await startLimitedCluster();
    const job = jobWith(`load() {
      const kept = Buffer.alloc(${384 * MiB}, 1);
      const file = fs.openSync("large", "w");
      for (let written = 0; written < ${limitBytes}; written += kept.length) {
        fs.writeSync(file, kept);
        fs.fsyncSync(file);
      }
      return kept;
    }`);
    expect(await run(job)).toMatchObject({ state: "SUCCEEDED", epochs: 1 });
    expect(cgroup.kernelKills()).toBe(0);
  });

  test("files in shared memory count", async () => {
    const { cgroup, run } = await startLimitedCluster();
    const path = join(scratch({}, "/dev/shm"), "file");
    const take = `kept.push(fs.openSync("${path}", "w"));
      fs.unlinkSync("${path}");
      fs.writeSync(kept.at(-1), (globalThis.block ??= Buffer.alloc(2 ** 22, 1)));`;
    const { error } = await run(fillingJob(cgroup, take));
    expect(error).toMatch(/since its worker's cgroup held .* of its 1Gi\. It used only .* tmpfs/);
    expect(cgroup.kernelKills()).toBe(0);
  });
});
