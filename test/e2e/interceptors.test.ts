// Interceptors on real processes: the two examples, on built-in jobs, map jobs and a job that is resumed.
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadModel } from "../../dist/index.js";
import { inCheckout, lockstep } from "../support/command.js";
import { csvFile } from "../support/datasets.js";
import { customers, learning } from "../support/models.js";
import { filesIn } from "../support/probe.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const saveModel = inCheckout("examples/interceptors/save-model.ts");
const timeBudget = inCheckout("examples/interceptors/time-budget.ts");
const cluster = clusterForSuite({ workers: [3] });

async function finish(job, options) {
  const { jobId } = await cluster.client.submit(job, options);
  return cluster.client.wait(jobId);
}

test("snapshots, counters and an early end of a built-in are the same under chaos", async () => {
  const rows = customers(400);
  const cwd = scratch({
    "stop.ts": `import { interceptor } from "lockstep";
      export default interceptor({
        name: "stop",
        master: {
          afterSuperstep({ state, params, stop }) {
            state.seen = (state.seen ?? 0) + 1;
            if (state.seen === params.after) stop("Seen enough.");
          },
        },
        partition: { beforeSuperstep: (ctx) => ctx.count("lasts", Number(ctx.isLast)), afterJob: (ctx) => ctx.count("ends") },
      });`,
  });
  const flags = [
    ...["run", "logistic-regression", "--input", csvFile(rows), "--json", "--param", "label=left"],
    ...["--param", `exclude=${JSON.stringify(learning("left").exclude)}`],
    // It would converge before the interceptor stops it.
    ...["--param", "tolerance=1e-300"],
    ...["--interceptor", saveModel, "--interceptor-param", "every=4"],
    ...["--interceptor", "stop.ts", "--interceptor-param", "after=9"],
  ];
  const calm = await lockstep([...flags, "--output", "calm", "--containers", 1], { cwd });
  const chaotic = await lockstep([...flags, "--output", "chaotic", "--containers", 2, "--threads", 2, "--chaos", 0.1], {
    cwd,
  });

  expect(calm.stderr).toContain("Ended early by stop: Seen enough.");
  expect(chaotic.json.epochs).toBeGreaterThan(1);
  for (const { json } of [calm, chaotic]) {
    expect(json).toMatchObject({
      supersteps: 10,
      counters: { snapshots: 2, lasts: 8, ends: 8 },
      result: calm.json.result,
    });
    expect([json.endedEarly, json.result.converged]).toEqual([{ interceptor: "stop", reason: "Seen enough." }, false]);
  }
  expect(filesIn(join(cwd, "chaotic"))).toEqual(filesIn(join(cwd, "calm")));
  const snapshot = await loadModel(join(cwd, "calm/snapshots/model-000008.json"));
  expect(rows.filter((row) => snapshot.predict(row).prediction === row.left).length).toBeGreaterThan(280);
});

test("a time budget ends a map job that would take hours", async () => {
  const folder = scratch({
    "slow.ts": `import { map } from "lockstep"; export default map({ callsPerSecond: 1, each: (row) => row });`,
  });
  const rows = Array.from({ length: 10_000 }, (_, id) => ({ id }));
  const interceptors = [{ file: timeBudget, params: { seconds: 0.5 } }];
  const final = await finish(join(folder, "slow.ts"), { rows, containers: 2, interceptors });
  expect(final).toMatchObject({ state: "SUCCEEDED", endedEarly: { interceptor: "time-budget" }, interceptors });
  expect(final.result.records + final.result.rowsLeft).toBe(10_000);
});

test("a hook's error names its line, and the job that resumes has the same interceptors", async () => {
  const folder = scratch({
    broken: "",
    "picky.ts": `import { existsSync } from "node:fs";
      import { interceptor } from "lockstep";
      export default interceptor({ name: "picky", master: { afterSuperstep({ superstep, params }) {
        if (superstep === 3 && existsSync(params.path)) throw new Error("Not today.");
      } } });`,
  });
  const [path, snapshots] = [join(folder, "broken"), join(folder, "snapshots")];
  const interceptors = [
    { file: join(folder, "picky.ts"), params: { path } },
    { file: saveModel, params: { every: 3, folder: snapshots } },
  ];
  const params = { ...learning("left"), maxIterations: 7 };
  const failed = await finish("logistic-regression", { inputs: [csvFile(customers(200))], params, interceptors });
  expect(failed.error).toMatch(/interceptor "picky" failed in superstep 3: Error: Not today\.\n.*picky\.ts:4:/);
  expect(readdirSync(snapshots)).toEqual(["model-000003.json"]);

  rmSync(path);
  const { jobId } = await cluster.client.resume(failed.jobId);
  expect(await cluster.client.wait(jobId)).toMatchObject({ state: "SUCCEEDED", counters: { snapshots: 2 } });
  expect(readdirSync(snapshots)).toEqual(["model-000003.json", "model-000006.json"]);
});

test("a job that failed while it was ending early finishes that end when it is resumed", async () => {
  const folder = scratch({
    broken: "",
    "once.ts": `import { existsSync } from "node:fs";
      import { interceptor } from "lockstep";
      export default interceptor({ name: "once", master: { afterSuperstep({ superstep, isLast, params, stop }) {
        if (superstep === 2) stop("Enough.");
        if (isLast && existsSync(params.path)) throw new Error("Not today.");
      } } });`,
  });
  const path = join(folder, "broken");
  const interceptors = [{ file: join(folder, "once.ts"), params: { path } }];
  const inputs = [csvFile(customers(200))];
  const failed = await finish("logistic-regression", { inputs, params: learning("left"), interceptors });
  rmSync(path);
  const { jobId } = await cluster.client.resume(failed.jobId);
  expect(await cluster.client.wait(jobId)).toMatchObject({ supersteps: 4, endedEarly: { reason: "Enough." } });
});

test("a model that is fitted in one step has no snapshot, and save-model says why", async () => {
  const interceptors = [{ file: saveModel, params: { every: 1 } }];
  const inputs = [csvFile(customers(200))];
  const { warnings } = await finish("linear-regression", { inputs, params: learning("spend"), interceptors });
  expect(warnings).toContain("No snapshot was saved: the job finished before one of an unfinished model was due.");
});

test.each([
  ["pagerank", [{ file: saveModel, params: { every: 1 } }], /"save-model" needs a model, and this job has none/],
  ["wcc", [{ file: timeBudget, params: { seconds: "soon" } }], /"time-budget" cannot take its parameters/],
  ["wcc", [inCheckout("examples/pi.ts")], /pi\.ts must end in `export default interceptor/],
  ["wcc", [{ path: timeBudget }], /interceptors\[0\] must be a path, or \{ file, params \}/],
  [inCheckout("examples/command-groups/job.yaml"), [timeBudget], /--interceptor cannot be used with a job of command/],
])("what cannot work is refused at submission: %#", async (job, interceptors, message) => {
  await expect(cluster.client.submit(job, { interceptors })).rejects.toThrow(message);
});
