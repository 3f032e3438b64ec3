// Snapshots and early ends of the training jobs, in each of their stages.
import { describe, expect, test } from "vitest";
import { loadModel } from "../../../sdk/model.js";
import { interceptor } from "../../../sdk/index.js";
import { csvFile } from "../../../test/support/datasets.js";
import { applying, customers, learning, train } from "../../../test/support/models.js";
import { treesBuiltin } from "../boosted-trees.js";
import { reportOf } from "./report.js";

const rows = customers(300);
const stopAt = (superstep, needs = []) =>
  interceptor({
    name: "stopper",
    needs,
    master: { beforeSuperstep: (ctx) => ctx.superstep === superstep && ctx.stop("Enough.") },
  });

const cases = [
  ["logistic-regression", { ...learning("tier"), maxIterations: 6 }],
  [
    "logistic-regression",
    { ...learning("left"), maxIterations: 3, folds: 2, search: { l2: [0.1, 1] }, impute: "median" },
  ],
  ["linear-regression", { ...learning("spend"), folds: 2 }],
  ["k-means", { columns: ["age", "use", "w"], k: 4, maxIterations: 3 }],
  ["neural-network", { ...learning("left"), hidden: 4, maxEpochs: 2 }],
  ["boosted-trees", { ...learning("left"), trees: 4 }],
  [treesBuiltin(0).job, { ...learning("tier"), trees: 3, depth: 2, validation: 0 }],
];

describe.each(cases.map(([job, params]) => [job.kind ? "trees on partitions" : job, job, params]))(
  "%s %#",
  (_name, job, params) => {
    test("gives snapshots that score rows, and the same bits as without them", async () => {
      const path = csvFile(rows);
      const models = [];
      const saving = interceptor({ name: "saving", master: { afterSuperstep: (ctx) => models.push(ctx.model()) } });
      const plain = await train(job, path, params);
      const { text, result } = await train(job, path, params, { interceptors: [saving] });
      expect({ text, result }).toEqual({ text: plain.text, result: plain.result });

      const snapshots = models.filter(Boolean);
      expect(new Set(snapshots.map((model) => JSON.stringify(model))).size).toBeGreaterThan(1);
      for (const json of snapshots) {
        expect(Object.keys(json)).toEqual(Object.keys(plain.json));
        expect(json.converged).toBe(false);
        expect(Object.keys((await loadModel(json)).predict(rows[0]))).toEqual(
          Object.keys(plain.model.predict(rows[0])),
        );
      }
    });

    test("ends early in any superstep with a model that has not converged", async () => {
      const path = csvFile(rows);
      const { supersteps: all } = await train(job, path, params, { partitions: 2 });
      for (let superstep = 0; superstep < all - 1; superstep++) {
        const outcome = await train(job, path, params, { partitions: 2, interceptors: [stopAt(superstep)] });
        expect(outcome).toMatchObject({ endedEarly: { reason: "Enough." }, result: { rows: 300, converged: false } });
        expect(outcome.supersteps).toBeLessThanOrEqual(
          Math.max(superstep + 1, 3) + Number("baseline" in outcome.result),
        );
        expect(outcome.warnings).toContain("The model had not converged when the job was ended early.");
        expect(Object.keys(outcome.model.predict(rows[0]))).not.toEqual([]);
      }
    });
  },
);

test("the snapshot before a superstep of k-means is the model of an early end in it", async () => {
  let snapshot;
  const saving = interceptor({ name: "saving", master: { beforeSuperstep: (ctx) => (snapshot = ctx.modelJson()) } });
  const params = { columns: ["age", "use", "w"], k: 9, tolerance: 0 };
  const { text, endedEarly } = await train("k-means", csvFile(rows), params, { interceptors: [saving, stopAt(7)] });
  expect([text, endedEarly.interceptor]).toEqual([snapshot, "stopper"]);
});

test.each(["predict", "evaluate"])("%s has no early end, and says so", async (job) => {
  const path = csvFile(rows);
  const trained = await train("linear-regression", path, learning("spend"));
  const using = (stopper) => applying(job, trained, path, {}, { interceptors: [stopper] });
  await expect(using(stopAt(0, ["stop"]))).rejects.toThrow(/"stopper" needs to end the job early/);
  const { result, endedEarly, warnings } = await using(stopAt(0));
  expect([result.rows, endedEarly]).toEqual([300, undefined]);
  expect(warnings).toEqual([expect.stringContaining('"stopper" cannot end this job early')]);
});

describe("held-out rows of a fit that is cut short", () => {
  const params = { ...learning("left"), validation: 0.2 };

  test.each(["logistic-regression", "neural-network", "boosted-trees"])("are scored by %s", async (job) => {
    const path = csvFile(rows);
    for (const superstep of [0, 4]) {
      const { result, warnings } = await train(job, path, params, { interceptors: [stopAt(superstep)] });
      expect(result).toMatchObject({ converged: false, validation: { rows: result.baseline.rows } });
      expect(warnings).toEqual(["The model had not converged when the job was ended early."]);
      expect(reportOf(result)[0]).toContain(`${result.validation.rows} held-out rows`);
    }
  });

  test("are scored with the model that is saved", async () => {
    const path = csvFile(rows);
    const early = await train("logistic-regression", path, params, { interceptors: [stopAt(4)] });
    const limited = await train("logistic-regression", path, params, { maxSupersteps: 5 });
    expect([early.text, early.supersteps]).toEqual([limited.text, 6]);
    const { warnings } = await applying("predict", early, path);
    expect(warnings).toContain("The model was saved before its training had converged.");
  });

  test.each([
    ["at the limit", {}, { maxSupersteps: 5 }],
    ["at an early end on the limit", {}, { maxSupersteps: 5, interceptors: [stopAt(4)] }],
    ["at an early end in the first fold", { folds: 3 }, { interceptors: [stopAt(4)] }],
  ])("are said to be unscored %s", async (_when, more, options) => {
    const { result } = await train("logistic-regression", csvFile(rows), { ...params, ...more }, options);
    expect(reportOf(result)[0]).toBe("Rows were held out, but the job ended before it had finished scoring them.");
  });
});
