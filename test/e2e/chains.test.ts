// Jobs that wait for others, and the deletion of jobs, on real processes.
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { lockstep } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { startReceiver } from "../support/otlp.js";
import { filesIn } from "../support/probe.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const small = { containers: 1, partitions: 2 };
const points = () =>
  jobWith(`async init(ctx) {
    await waitWhile(() => !fs.existsSync(ctx.params.go));
    for (let x = 0; x < 20; x++) ctx.write({ x, y: 2 * x + 1 });
    return { model: 0 }; }`);

test("a chain that is submitted at once outlasts a restart of every service, with linked traces", async () => {
  const receiver = await startReceiver("http/json");
  onTestFinished(receiver.close);
  const cluster = await clusterForTest({ workers: [1], lease: "4s", env: receiver.env });
  const { client } = cluster;
  const here = scratch({ "job.yaml": JSON.stringify({ groups: [{ name: "a", command: ["true"] }] }) });
  const [go, output] = [join(here, "go"), join(scratch(), "scores")];
  const submit = async (...args) => (await cluster.lockstep(["submit", ...args, "--json"])).json;

  const data = await client.submit(points(), { ...small, params: { go }, outputFormat: "parquet" });
  const inputs = [`job:${data.jobId}`];
  // With one core in all, a waiting job that kept room would stop the first.
  const model = await client.submit("linear-regression", { inputs, params: { label: "y" }, priority: 5 });
  const scores = await submit(
    "predict",
    "--input",
    inputs[0],
    "--file",
    `model=job:${model.jobId}`,
    "--output",
    output,
  );
  const last = await submit(join(here, "job.yaml"), "--after", scores.jobId);
  expect(model).toMatchObject({ state: "PENDING", waitingFor: [data.jobId], inputs });

  await cluster.until(data.jobId, ({ state }) => state === "RUNNING");
  await Promise.all(cluster.all.map((service) => service.restart()));
  const waiting = await client.status(last.jobId);
  expect(waiting).toMatchObject({
    state: "PENDING",
    after: [scores.jobId],
    reason: `Waiting for job ${scores.jobId} to succeed.`,
  });
  expect((await client.explain(last.jobId)).cause).toBe("dependency");
  writeFileSync(go, "");

  expect(await client.wait(last.jobId)).toMatchObject({ state: "SUCCEEDED" });
  const lines = Object.entries(filesIn(output)).flatMap(([name, text]) =>
    name.startsWith("part-") ? text.trim().split("\n") : [],
  );
  expect(lines.map((line) => Math.round(JSON.parse(line).prediction))).toEqual(
    Array.from({ length: 20 }, (_, x) => 2 * x + 1),
  );
  const { phasesMs } = await client.explain(last.jobId);
  expect(Object.keys(phasesMs).slice(0, 3)).toEqual(["dependency", "queue", "launch"]);
  expect(phasesMs.dependency).toBeGreaterThanOrEqual(
    (await client.status(scores.jobId)).endedAtMs - last.submittedAtMs,
  );
  const rootOf = ({ traceId }) => receiver.spans.find((span) => span.name === "job" && span.traceId === traceId);
  await expect.poll(() => rootOf(scores)?.links.map(({ traceId }) => traceId)).toEqual([data.traceId, model.traceId]);

  for (const { jobId } of [last, scores, model]) await client.delete(jobId);
  expect(await cluster.lockstep(["delete", data.jobId])).toMatchObject({
    status: 0,
    stdout: `${data.jobId} is deleted.\n`,
  });
  for (const folder of ["jobs", "work", "active"].map((name) => join(cluster.storage, name))) {
    expect(existsSync(folder) ? readdirSync(folder) : []).toEqual([]);
  }
  expect(readdirSync(join(cluster.storage, "uploads"))).toEqual([]);
  expect(existsSync(join(output, "_SUCCESS"))).toBe(true);
});

test("a cancel fails the jobs that wait, and a deleted job's request id makes a new job", async () => {
  const cluster = await clusterForTest({ workers: [1] });
  const { client } = cluster;
  const go = join(scratch(), "go");
  const submitFirst = () => client.submit(points(), { ...small, params: { go }, requestId: "nightly" });
  const { jobId } = await submitFirst();
  const next = await client.submit(jobWith(""), { ...small, after: [jobId] });
  await cluster.until(jobId, ({ state }) => state === "RUNNING");
  await expect(client.delete(jobId)).rejects.toMatchObject({ code: "conflict" });
  await client.cancel(jobId);
  expect(await client.wait(next.jobId)).toMatchObject({ state: "FAILED", errorCode: "dependency-failed" });

  await client.delete(jobId);
  expect(existsSync(join(cluster.storage, "jobs", jobId))).toBe(false);
  for (const method of ["status", "delete"])
    await expect(client[method](jobId)).rejects.toMatchObject({ code: "not-found" });
  await expect(client.submit(jobWith(""), { after: [jobId] })).rejects.toMatchObject({ code: "not-found" });
  writeFileSync(go, "");
  expect(await client.wait((await submitFirst()).jobId)).toMatchObject({ jobId, state: "SUCCEEDED", epochs: 1 });
});

test("`lockstep run` has no other job to wait for, and says so", async () => {
  const { status, stderr } = await lockstep(["run", "k-means", "--input", "job:job-1"]);
  expect([status, stderr]).toEqual([2, expect.stringContaining("Use `lockstep submit`")]);
});
