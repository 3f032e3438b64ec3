import { expect, test } from "vitest";
import { lockstep } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { clusterForSuite, clusterForTest } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2, 2], pool: 2, lease: "2s" });
const size = { containers: 4, partitions: 8 };

/** `computeMs` and `updateMs` are expressions for how long each sleeps. */
const sleepyJob = ({ computeMs = "0", updateMs = "0" }) =>
  jobWith(
    `compute: (_data, _model, ctx) => delay(${computeMs}, 1),
     async update(_total, position, ctx) {
       await delay(${updateMs});
       ctx.metric("loss", 1 / (1 + ctx.superstep));
       return ctx.isLast ? { result: 0 } : position;
     },`,
    'import { setTimeout as delay } from "node:timers/promises";',
  );

async function explained(job, options, on = cluster) {
  const final = await on.run(job, { ...size, maxSupersteps: 20, ...options });
  const { json } = await on.lockstep(["explain", final.jobId, "--json"]);
  expect(Object.values(json.phasesMs).reduce((a, b) => a + b)).toBeCloseTo(json.totalMs);
  expect(json.totalMs / (final.endedAtMs - final.submittedAtMs)).toBeCloseTo(1, 1);
  return { final, json };
}

test("one slow partition is named, and its plots and verdict outlast a restart of the cluster", async () => {
  const { final, json } = await explained(sleepyJob({ computeMs: "ctx.partition === 5 ? 400 : 5" }));
  expect(json).toMatchObject({ cause: "straggler", straggler: { partition: 5, follows: "data" } });
  expect(json.verdict).toMatch(/^A straggler cost \d+% of the job's [\d.]+s\. Partition 5, on worker-\d, takes/);

  await Promise.all(cluster.all.map((each) => each.kill()));
  await Promise.all(cluster.all.map((each) => each.start()));
  expect(await cluster.client.explain(final.jobId)).toEqual(json);
  const { pageUrl } = await cluster.client.status(final.jobId);
  const headers = { authorization: `Bearer ${cluster.clientEnv.LOCKSTEP_TOKEN}` };
  const { series, lanes } = await (await fetch(pageUrl.replace("#", "api"), { headers })).json();
  expect(series).toMatchObject([{ name: "loss", values: Array.from({ length: 20 }, (_, at) => 1 / (1 + at)) }]);
  expect(lanes).toHaveLength(4);
});

test("a slow update is named, also while the job runs", async () => {
  const { jobId } = await cluster.client.submit(sleepyJob({ updateMs: "400" }), size);
  await cluster.until(jobId, ({ supersteps }) => supersteps >= 20);
  expect(await cluster.client.explain(jobId)).toMatchObject({ cause: "update" });
  await cluster.client.cancel(jobId);
  const { stdout } = await cluster.lockstep(["explain", jobId]);
  expect(stdout).toMatch(/^The master's update took \d+% .*\n {2}update +[\d.]+s +\d+% +#+\n.*Move work from update/s);
});

test("a job that waits for room says what it lacks", async () => {
  const { jobId } = await cluster.client.submit(sleepyJob({}), { containers: 6 });
  await cluster.until(jobId, ({ reason }) => reason?.includes("6 containers"));
  const explanation = await cluster.client.explain(jobId);
  expect(explanation).toMatchObject({ cause: "queue", advice: expect.stringContaining("more than the cluster holds") });
  await cluster.client.cancel(jobId);
});

test("a slow worker is told from slow data", async () => {
  const own = await clusterForTest({ workers: [2], workerEnv: { SLEEP_MS: "5" } });
  await own.addWorker(2, { SLEEP_MS: "200" });
  const { json } = await explained(
    sleepyJob({ computeMs: "Number(process.env.SLEEP_MS)" }),
    { secrets: ["SLEEP_MS"], maxSupersteps: 30 },
    own,
  );
  expect(json).toMatchObject({ cause: "straggler", straggler: { worker: "worker-2", follows: "machine" } });
  expect(json.straggler).not.toHaveProperty("partition");
  expect(json.advice).toContain("lockstep drain worker-2");
});

test("`run --explain` needs no cluster, and an unknown job is a wrong request", async () => {
  const flags = ["--containers", 1, "--max-supersteps", 4, "--explain"];
  expect((await lockstep(["run", sleepyJob({ updateMs: "1500" }), ...flags])).stderr).toContain(
    "The master's update took",
  );
  expect(await cluster.lockstep(["explain", "none"])).toMatchObject({ status: 2, stderr: "There is no job none.\n" });
});
