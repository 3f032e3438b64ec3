import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { probeInMidJob } from "../support/probe.js";
import { eventually } from "../support/processes.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ lease: "1500ms" });

/** Lets a job stage its output while no resource-manager runs, and calls `meddle` before one publishes it. */
async function stagedProbe(options, meddle) {
  const probe = await probeInMidJob(cluster, { containers: 1, ...options });
  const [manager] = cluster.resourceManagers;
  await manager.kill();
  probe.release("compute-5");
  const work = join(cluster.storage, "work", probe.jobId);
  const epoch = await eventually("the staged result", () =>
    readdirSync(work).find((name) => existsSync(join(work, name, "result.json"))),
  );
  meddle(probe.output, join(probe.output, `.lockstep-${probe.jobId}`, epoch));
  await manager.start();
  return probe;
}

test("a cancel ends the wait for a folder that is blocked, and the job can be resumed", async () => {
  const probe = await stagedProbe({}, (output) =>
    mkdirSync(join(output, "part-00000.jsonl/mine"), { recursive: true }),
  );
  await probe.until(({ reason }) => reason?.includes("part-00000.jsonl"));
  expect(await cluster.client.cancel(probe.jobId)).toMatchObject({ state: "CANCELLED" });
  expect(readdirSync(probe.output, { recursive: true })).toEqual(["part-00000.jsonl", "part-00000.jsonl/mine"]);

  rmSync(join(probe.output, "part-00000.jsonl"), { recursive: true });
  await probe.expectFaultFreeBits(await cluster.client.wait((await cluster.client.resume(probe.jobId)).jobId));
});

test("a job whose staged _SUCCESS has gone fails with the cause, and spares the old files", async () => {
  const probe = await stagedProbe({ overwrite: true }, (output, staged) => {
    writeFileSync(join(output, "old.txt"), "old");
    rmSync(join(staged, "_SUCCESS"));
  });
  const { state, error } = await cluster.client.wait(probe.jobId);
  expect([state, error]).toEqual(["FAILED", expect.stringMatching(/for 12s\. The staged file _SUCCESS is missing/)]);
  expect(readdirSync(probe.output)).toEqual([`.lockstep-${probe.jobId}`, "old.txt"]);
});

test("while storage is away, a cancel answers with the reason, and takes effect once it is back", async () => {
  const probe = await probeInMidJob(cluster, { containers: 1 });
  renameSync(cluster.storage, `${cluster.storage}-away`);
  const refusal = await cluster.client.cancel(probe.jobId).catch((error) => error);
  renameSync(`${cluster.storage}-away`, cluster.storage);
  expect(refusal).toMatchObject({ code: "conflict", message: expect.stringContaining(cluster.storage) });
  expect((await cluster.client.wait(probe.jobId)).state).toBe("CANCELLED");
});
