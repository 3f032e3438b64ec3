// Real containers' timings reach an explanation. Which cause is the largest depends on the machine, so the verdicts are
// tested on simulated time, beside the code. Here a job times its own calls, and its profile must show at least as much.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { records } from "../../cluster/records.js";
import { lockstep } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { probeInMidJob } from "../support/probe.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2, 2], pool: 2 });

/** Only partition 5 and the master work. The result says for how long. */
const selfTimingJob = () =>
  jobWith(
    `init: () => ({ model: { computeMs: 0, updateMs: 0 } }),
     compute: (_data, _model, ctx) => (ctx.partition === 5 ? work() : 0),
     update(computeMs, { model }, ctx) {
       ctx.metric("loss", 1 / (1 + ctx.superstep));
       const next = { computeMs: model.computeMs + computeMs, updateMs: model.updateMs + work() };
       return ctx.isLast ? { result: next } : { model: next };
     },`,
    `import { pbkdf2Sync } from "node:crypto";
     function work() {
       const startMs = performance.now();
       pbkdf2Sync("", "", 50_000, 32, "sha256");
       return performance.now() - startMs;
     }`,
  );

test("time is put down to the partition or the master that took it, and outlasts a restart of the cluster", async () => {
  const final = await cluster.run(selfTimingJob(), { containers: 4, partitions: 8, maxSupersteps: 20 });
  const { json } = await cluster.lockstep(["explain", final.jobId, "--json"]);
  expect(Object.values(json.phasesMs).reduce((a, b) => a + b)).toBeCloseTo(json.totalMs);
  expect(json.totalMs / (final.endedAtMs - final.submittedAtMs)).toBeCloseTo(1, 1);
  expect(json.phasesMs.update).toBeGreaterThanOrEqual(final.result.updateMs);
  const [epoch] = records.profile.decode(readFileSync(join(cluster.storage, "jobs", final.jobId, "profile"))).epochs;
  expect(epoch.partitionMs[5]).toBeGreaterThanOrEqual(final.result.computeMs);
  expect(epoch.containers.map(({ worker }) => worker).sort()).toEqual(["worker-1", "worker-1", "worker-2", "worker-2"]);

  const { stdout } = await cluster.lockstep(["explain", final.jobId]);
  const texts = [json.verdict, ...json.findings.flatMap(({ evidence, advice }) => [evidence, advice]), ...json.notes];
  for (const text of texts) expect(stdout).toContain(text);

  await Promise.all(cluster.all.map((each) => each.kill()));
  await Promise.all(cluster.all.map((each) => each.start()));
  expect(await cluster.client.explain(final.jobId)).toEqual(json);
  const { pageUrl } = await cluster.client.status(final.jobId);
  const headers = { authorization: `Bearer ${cluster.clientEnv.LOCKSTEP_TOKEN}` };
  const { series, lanes } = await (await fetch(pageUrl.replace("#", "api"), { headers })).json();
  expect(series).toMatchObject([{ name: "loss", values: Array.from({ length: 20 }, (_, at) => 1 / (1 + at)) }]);
  expect(lanes).toHaveLength(4);
});

test("the time of each partition's load, of collecting garbage and of handling large values is kept", async () => {
  const job = jobWith(`load: (_partition, ctx) => ctx.partition === 3 && new Promise((done) => setTimeout(done, 200)),
    init: () => ({ model: new Float64Array(2 ** 20) }),
    compute: () => Array.from({ length: 100_000 }, () => new Map()).length,
    update: (_total, { model }, ctx) => (ctx.superstep === 2 ? { result: 0 } : { model }),`);
  const { jobId } = await cluster.run(job, { containers: 2, partitions: 4 });
  const profile = records.profile.decode(readFileSync(join(cluster.storage, "jobs", jobId, "profile")));
  expect(profile.jobKind).toBe("iterative");
  expect(profile.epochs[0].partitionLoadMs[3]).toBeGreaterThan(195);
  expect(profile.pulledBytes).toBeGreaterThanOrEqual(3 * 8 * 2 ** 20);
  expect(profile.stalls.gcMs).toBeGreaterThan(0);
  expect(profile.stalls.valuesMs).toBeGreaterThan(0);
});

test("four slow partitions of 200 are named, with their one container", async () => {
  const job =
    jobWith(`compute: (_data, _model, ctx) => ctx.partition < 4 && new Promise((done) => setTimeout(done, 2_000, 1)),
    update: () => ({ result: 0 }),`);
  const { stderr } = await lockstep(["run", job, "--partitions", 200, "--containers", 2, "--explain"]);
  expect(stderr).toMatch(/Partitions 0-3 take \S+ each in a superstep, .* They all sit in one container/);
});

test("a job is explained while it runs", async () => {
  const probe = await probeInMidJob(cluster);
  await expect.poll(async () => (await cluster.client.explain(probe.jobId)).phasesMs.update).toBeGreaterThan(0);
  expect(await cluster.client.cancel(probe.jobId)).toMatchObject({ state: "CANCELLED", supersteps: 5 });
});

test("a job that waits for room says what it lacks", async () => {
  const { jobId } = await cluster.client.submit(jobWith(""), { containers: 6 });
  await cluster.until(jobId, ({ reason }) => reason?.includes("6 containers"));
  const explanation = await cluster.client.explain(jobId);
  expect(explanation).toMatchObject({ cause: "queue", advice: expect.stringContaining("more than the cluster holds") });
  await cluster.client.cancel(jobId);
});

test("`run --explain` needs no cluster, and an unknown job is a wrong request", async () => {
  const { stderr } = await lockstep(["run", jobWith(""), "--containers", 1, "--explain"]);
  expect(stderr).toMatch(/^The job took [\d.]+m?s\. /m);
  expect(await cluster.lockstep(["explain", "none"])).toMatchObject({ status: 2, stderr: "There is no job none.\n" });
});
