import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadModel } from "../../dist/index.js";
import { lacksSharedData } from "../support/availability.js";
import { inCheckout, lockstep } from "../support/command.js";
import { breastCancer, digits, heartScale, iris, nist } from "../support/datasets.js";
import { newton, relativeError } from "../support/newton.js";
import { filesIn } from "../support/probe.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

describe.skipIf(lacksSharedData())("`lockstep run logistic-regression` matches Newton's method", () => {
  async function expectNewtonsAnswer(flags) {
    const { path, x, y } = breastCancer();
    const { json, status } = await lockstep([
      ...["run", "logistic-regression", "--input", path, "--param", "label=target", "--param", "l2=0.001"],
      ...["--containers", 4, "--json", ...flags],
    ]);
    expect({ status, ...json.result }).toMatchObject({ status: 0, rows: 569, converged: true });
    const expected = newton({ x, y, l2: 0.001 });
    expect(relativeError(json.result.coefficients, expected.coefficients)).toBeLessThan(1e-5);
    expect(relativeError(json.result.intercept, expected.intercept)).toBeLessThan(1e-5);
  }

  test("with the embedded store", () => expectNewtonsAnswer([]));

  test.skipIf(lacksRedis())("with Redis, in which it leaves no key", async () => {
    const redis = await startRedis();
    onTestFinished(() => redis.stop());
    await expectNewtonsAnswer(["--redis", redis.url]);
    expect(await redis.command("INFO", "commandstats")).toMatch(/cmdstat_eval/);
    expect(await redis.command("KEYS", "*")).toEqual([]);
  });
});

describe.skipIf(lacksSharedData())("on a cluster", () => {
  const cluster = clusterForSuite({ workers: [10], pool: 2 });

  async function run(job, options) {
    const output = join(scratch(), "out");
    const final = await cluster.run(job, { output, ...options });
    expect(final.error).toBeUndefined();
    const bytes = { result: JSON.stringify(final.result), supersteps: final.supersteps, files: filesIn(output) };
    return { ...final, output, bytes };
  }

  test("13 partitions give the same bytes on any containers and threads, and all of them compute", async () => {
    const job = { inputs: [breastCancer().path], params: { label: "target", l2: 0.001 }, partitions: 13 };
    const expected = await run("logistic-regression", { ...job, containers: 1 });
    for (const containers of [1, 2, 5]) {
      for (const threads of [1, 2]) {
        const counted = await run(inCheckout("test/e2e/jobs/counted-logistic.ts"), { ...job, containers, threads });
        expect(counted.bytes).toEqual(expected.bytes);
        const computed = Object.keys(counted.counters).filter((name) => name.startsWith("thread "));
        expect(computed).toHaveLength(containers * threads);
        expect(new Set(computed.map((name) => name.split(" ")[1])).size).toBe(containers);
      }
    }
  });

  // Each data set has more rows than partitions, and partitions are spread evenly, so every container holds data.
  test.for([
    ["logistic-regression", heartScale, {}],
    ["logistic-regression", iris, { label: "target" }],
    ["linear-regression", () => nist("Longley"), { label: "target" }],
    ["k-means", iris, { k: 3, exclude: "target" }],
    ["neural-network", () => digits().train, { label: "target", maxEpochs: 5 }],
  ])(
    "%s: the same bytes on 1 and 4 containers, and `predict` agrees with loadModel (%#)",
    async ([name, data, params]) => {
      const { path, records } = data();
      const job = { inputs: [path], params, partitions: 4 };
      const [one, four] = [await run(name, { ...job, containers: 1 }), await run(name, { ...job, containers: 4 })];
      expect(four.bytes).toEqual(one.bytes);

      const files = { model: join(four.output, "model.json") };
      const predicted = await run("predict", { inputs: [path], files, containers: 2 });
      const written = Object.entries(predicted.bytes.files).flatMap(([file, text]) =>
        file.endsWith(".jsonl") ? text.trimEnd().split("\n").map(JSON.parse) : [],
      );
      const model = await loadModel(four.output);
      expect(written).toEqual(records.map((record) => model.predict(record)));
    },
  );

  test("without --json a model is a table, and predictions in CSV keep users' text as text", async () => {
    const folder = scratch({
      "sales.csv": "Sales 2026\r\n\r\nid;Net;Total\r\n=1+1;1,5;4\r\nb;2,5;6\r\nc;3,5;8\r\n",
    });
    const [input, model, scores] = ["sales.csv", "model", "scores"].map((name) => join(folder, name));
    const trained = await cluster.lockstep([
      ...["submit", "linear-regression", "--wait", "--input", input, "--output", model, "--containers", 1],
      ...["--param", "label=total", "--param", "exclude=id"],
    ]);
    expect(trained.stdout).toMatch(/\(intercept\) +1\nNet +2\n/);
    await cluster.lockstep([
      ...["submit", "predict", "--wait", "--input", input, "--file", `model=${model}/model.json`, "--param", "id=id"],
      ...["--output", scores, "--output-format", "csv", "--partitions", 1],
    ]);
    const [part] = Object.keys(filesIn(scores)).filter((name) => name.endsWith(".csv"));
    expect(readFileSync(join(scores, part), "utf8")).toMatch(/^id,prediction\r?\n'=1\+1,[34][.\d]*\r?\nb,/);
  });
});
