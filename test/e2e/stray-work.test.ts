import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { inCheckout } from "../support/command.js";
import { textFile } from "../support/datasets.js";
import { jobWith } from "../support/job-files.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2] });

test.for([
  ["write", "ctx.write({})", "ctx.write() was called after compute had returned."],
  ["rejection", `throw new Error("Too late.")`, "The job's code threw outside any call: Error: Too late."],
])("a late %s in the last superstep, away from the master, fails the job at its line", async ([, deed, message]) => {
  const job = jobWith(`compute(_data, _model, ctx) {
    if (ctx.partition === 1 && ctx.superstep === 2) [1].forEach(async () => {
      await new Promise((resolve) => setTimeout(resolve, 300));
      ${deed};
    });
    return 1;
  }`);
  const { state, error } = await cluster.run(job, { containers: 2, partitions: 2 });
  expect(state).toBe("FAILED");
  expect(error).toContain(message);
  expect(error).toContain("job.ts:8");
});

test.for([
  [
    "iterative",
    "iterative({ init: () => ({ model: 0 }), compute: (_d, _m, ctx) => stray(ctx), combine: sum, update: (result) => ({ result }) })",
  ],
  ["peers", "peers({ async run(peer) { await peer.sync(); return stray(peer); } })"],
])("a late write of %s that waits on no new timer or socket fails the job", async ([, definition]) => {
  const job = `import { iterative, peers, sum } from "lockstep";
    function stray(ctx) {
      [1].forEach(async () => {
        await new Promise((resolve) => setTimeout(resolve, 500).unref());
        ctx.write({});
      });
      return 1;
    }
    export default ${definition};`;
  const { state, error } = await cluster.run(textFile("job.ts", job), { partitions: 1 });
  expect([state, error]).toEqual(["FAILED", expect.stringMatching(/write\(\).* after [^]*job\.ts:5/)]);
});

test("a job that leaves an interval running, and a timer in each call, succeeds", async () => {
  const job = jobWith(`load: () => void setInterval(() => {}, 10), compute: () => setTimeout(() => {}, 1e6) && 1`);
  expect(await cluster.run(job, { partitions: 2 })).toMatchObject({ state: "SUCCEEDED", result: 6 });
});

test("runLocal fails on a late rejection of its job, and leaves any other to Node", () => {
  const script = `import { peers, runLocal } from ${JSON.stringify(inCheckout("dist/index.js"))};
    const rejectSoon = (text) => void new Promise((_, reject) => setTimeout(reject, 20, new Error(text)));
    await runLocal(peers({ run: () => rejectSoon("Own.") }), { partitions: 1 }).catch((error) => console.log(error.message));
    rejectSoon("Foreign.");
    await runLocal(peers({ run: () => new Promise(() => {}) }));`;
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", script], {
    encoding: "utf8",
  });
  expect(stdout).toContain("The job's code threw outside any call: Error: Own.");
  expect(stderr).toContain("Error: Foreign.");
  expect(status).toBe(1);
});
