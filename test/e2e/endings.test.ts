// Jobs that must end, and with their true state.
import { once } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { submitProbe } from "../support/probe.js";
import { eventually, signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

test("a container dies while another is still importing the job, which goes on in a second epoch", async () => {
  const cluster = await clusterForTest();
  const folder = scratch({ hold: "" });
  const job = jobWith(
    "",
    `if (process.title.includes("container")) {
      fs.writeFileSync("${folder}/" + process.pid, "");
      while (fs.existsSync("${folder}/hold")) await new Promise((resolve) => setTimeout(resolve, 10));
    }`,
  );
  const { jobId } = await cluster.client.submit(job, { containers: 2 });
  const importing = () => readdirSync(folder).map(Number).filter(Boolean);
  await eventually("both imports", () => importing().length === 2);
  signal(importing()[0], "SIGKILL");
  // The replacement is given its task together with the survivor.
  await eventually("the replacement's import", () => importing().length === 3);
  rmSync(join(folder, "hold"));
  expect(await cluster.client.wait(jobId)).toMatchObject({ state: "SUCCEEDED", result: 24, epochs: 2 });
});

test("an error that is too long for a message fails the job at once, cut short", async () => {
  const cluster = await clusterForTest();
  const { state, epochs, error } = await cluster.run(jobWith(`compute() { throw new Error("x ".repeat(3e6)); }`));
  expect([state, epochs]).toEqual(["FAILED", 1]);
  expect(error).toMatch(/^compute failed in .*Error: x x x [^]*job\.ts:\d+/);
  expect(error.length).toBeLessThan(20_000);
});

test("a job that takes its worker down with it fails after a few tries, and the job beside it goes on", async () => {
  const cluster = await clusterForTest({ workers: [2] });
  const [worker] = cluster.workers;
  const neighbour = await submitProbe(cluster, { containers: 1, holds: ["compute-0"] });
  await neighbour.entered("compute");
  const job = jobWith(`compute(_data, _model, ctx) {
    fs.writeFileSync(ctx.params.folder + "/" + process.pid, "");
    return new Promise(() => undefined);
  }`);
  const folder = scratch();
  const { jobId } = await cluster.client.submit(job, { containers: 1, params: { folder } });

  for (let losses = 0; losses < 5; losses++) {
    if (losses === 2) {
      // Both are suspects now, and take turns until the neighbour has shown that it moves.
      const statuses = () => Promise.all([jobId, neighbour.jobId].map((id) => cluster.client.status(id)));
      await eventually("one to wait", async () => (await statuses()).some(({ reason }) => reason?.includes("apart")));
      neighbour.release("compute-0");
    }
    await eventually("the job's next try", () => readdirSync(folder).length > losses);
    if (losses < 2) await neighbour.entered("compute", (_, index) => index === losses);
    await worker.restart();
  }
  const { state, error } = await cluster.client.wait(jobId);
  expect([state, error]).toEqual(["FAILED", expect.stringMatching(/^The job failed 5 times in a row .* --memory/)]);
  await neighbour.finished();
});
