// What a status tells a service that has restarted, and knows only a job's id.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2] });
const small = { containers: 1, partitions: 1 };

test("a status has the request from the start and the history of the metrics, and a listing has neither", async () => {
  const { client } = cluster;
  const folder = scratch({ "a.csv": "x\n1\n", "side.txt": "" });
  const [input, side, output, go] = ["a.csv", "side.txt", "out", "go"].map((name) => join(folder, name));
  const job = jobWith(`async update(total, position, ctx) {
    await waitWhile(() => !fs.existsSync(ctx.params.go));
    ctx.metric("loss", 10 - ctx.superstep);
    return ctx.superstep === 2 ? { result: 0 } : position; }`);
  const shared = { params: { go }, inputs: [input], files: { side }, outputFormat: "csv" };
  const request = { ...shared, tables: { t: [input] }, outputFolder: output };
  const submitted = await client.submit(job, {
    ...small,
    ...shared,
    tables: { t: input },
    output,
    env: { KEY: "hush" },
  });
  const { jobId } = submitted;
  const running = await cluster.until(jobId, ({ state }) => state === "RUNNING");
  writeFileSync(go, "");
  const final = await client.wait(jobId);
  await cluster.resourceManagers[0].restart();
  const later = await client.status(jobId);
  for (const status of [submitted, running, final, later]) {
    expect(status).toMatchObject(request);
    expect(JSON.stringify(status)).not.toContain("hush");
  }
  const history = { loss: { supersteps: [0, 1, 2], values: [10, 9, 8] } };
  expect([final.metricHistory, later.metricHistory, final.errorCode]).toEqual([history, history, undefined]);
  for await (const listed of client.jobs())
    expect([listed.params, listed.metricHistory]).toEqual([undefined, undefined]);
  expect((await cluster.lockstep(["status", jobId])).stdout).toMatch(new RegExp(`^inputs +${input}$`, "m"));
});

const hang = "compute: () => waitWhile(() => true)";
const commandJob = (command) =>
  join(scratch({ "job.yaml": JSON.stringify({ groups: [{ name: "a", command }] }) }), "job.yaml");

test.for([
  ["job-error", () => jobWith('compute() { throw new Error("The job passed its 1s deadline."); }'), small],
  ["timeout", () => jobWith(hang), { ...small, timeoutMs: 500 }],
  ["superstep-timeout", () => jobWith(hang), { ...small, superstepTimeoutMs: 200 }],
  ["crash", () => jobWith('compute: () => process.kill(process.pid, "SIGSEGV")'), small],
  ["invalid", () => jobWith(""), { ...small, secrets: ["ABSENT"] }],
  ["command-failed", () => commandJob(["false"]), {}],
  ["timeout", () => commandJob(["sleep", "600"]), { timeoutMs: 500 }],
])("a job can fail with the code %s", async ([errorCode, job, options]) => {
  expect(await cluster.run(job(), options)).toMatchObject({ state: "FAILED", errorCode, error: expect.any(String) });
});
