// What a job that has spilled is told, on a worker whose shares are too small for it.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const MiB = 2 ** 20;
const cluster = clusterForSuite({ workers: [8], workerEnv: { LOCKSTEP_MEMORY: "1Gi" } });

/** 48 MiB of numbers for two containers. Superstep 1 is held until `release`. */
function heldJob() {
  const numbers = [..."abcdefgh"];
  const rows = "1,2,3,4,5,6,7,8\n".repeat((48 * MiB) / 64);
  const folder = scratch({ hold: "", "rows.csv": `${numbers.join()}\n${rows}` });
  const job = jobWith(`load: (partition) => partition.batches({ numbers: ${JSON.stringify(numbers)} }),
    async compute(batches, model, ctx) {
      await waitWhile(() => ctx.superstep === 1 && fs.existsSync("${folder}/hold"));
      return batches.rows;
    }`);
  const options = { inputs: [join(folder, "rows.csv")], containers: 2, partitions: 2 };
  return { job, options, release: () => rmSync(join(folder, "hold")) };
}

test("the figures outlast a recovery and the job's end, and the advice holds", { timeout: 240_000 }, async () => {
  const { job, options, release } = heldJob();
  const { jobId } = await cluster.client.submit(job, options);
  const { spill, containers } = await cluster.until(jobId, ({ supersteps }) => supersteps === 1);
  // Each container keeps 16 MiB in memory.
  expect(spill.spilledBytes).toBeGreaterThanOrEqual(16 * MiB);
  expect(spill.spilledBytes).toBeLessThanOrEqual(50 * MiB);
  process.kill(containers.find(({ isMaster }) => isMaster).pid, "SIGKILL");
  await cluster.until(jobId, ({ epochs }) => epochs > 1);
  release();

  const final = await cluster.client.wait(jobId);
  expect(final.state).toBe("SUCCEEDED");
  expect(final.spill.spilledBytes).toBeGreaterThanOrEqual(spill.spilledBytes);
  expect(final.spill.spilledBytes).toBeLessThanOrEqual(50 * MiB);
  await cluster.resourceManagers[0].restart();
  expect((await cluster.client.status(jobId)).spill).toEqual(final.spill);

  const flag = `--memory ${final.spill.neededMemoryBytes / MiB}Mi`;
  const words = `[\\d.]+Mi to disk\\. ${flag} would keep it all in memory\\.`;
  expect((await cluster.lockstep(["status", jobId])).stdout).toMatch(new RegExp(`^spilled +${words}$`, "m"));
  expect((await cluster.lockstep(["watch", jobId])).stderr).toMatch(new RegExp(`^Spilled: ${words}$`, "m"));
  const { json } = await cluster.lockstep(["explain", jobId, "--json"]);
  expect(json).toMatchObject({ spill: final.spill, advice: expect.stringContaining(flag) });

  const advised = await cluster.run(job, { ...options, memoryBytes: final.spill.neededMemoryBytes });
  expect(advised).toMatchObject({ state: "SUCCEEDED", result: final.result });
  expect(advised).not.toHaveProperty("spill");
});
