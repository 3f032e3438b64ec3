// Jobs that must end, and with their true state.
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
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
      await waitWhile(() => fs.existsSync("${folder}/hold"));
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
