import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { csvFile, textFile } from "../../../test/support/datasets.js";
import { customers, learning, run, sparseRows, train } from "../../../test/support/models.js";

const from = ({ file }) => ({ files: { model: file } });
const table = () => csvFile(customers(600));
const close = (value, digits) =>
  JSON.parse(JSON.stringify(value), (_, each) => (typeof each === "number" ? expect.closeTo(each, digits) : each));

/** Other customers, with a new level, other spellings, and their columns in another order. */
const later = () =>
  customers(2_000, 5).map(({ plan, ...rest }, row) => ({ plan: row % 9 ? plan.toUpperCase() : "Basic", ...rest }));

test.each(["left", "tier", "spend"])("trees for %s go on as if they had never stopped", async (label) => {
  const params = { ...learning(label), validation: 0, depth: 3 };
  const first = await train("boosted-trees", table(), { ...params, trees: 6 });
  const second = await train("boosted-trees", table(), { validation: 0, depth: 3, trees: 4 }, from(first));
  const whole = await train("boosted-trees", table(), { ...params, trees: 10 });
  expect(second.result).toMatchObject({ trees: 10, features: first.result.features });
  expect(second.json.trees.slice(0, first.json.trees.length)).toEqual(first.json.trees);
  expect(customers(600).map(second.model.predict)).toEqual(close(customers(600).map(whole.model.predict), 4));
});

test.each([
  ["boosted-trees", "spend", { trees: 5 }, { trees: 1, learningRate: 1e-12, validation: 0 }],
  ["logistic-regression", "tier", {}, { maxIterations: 1, l2: 1e-3 }],
  ["neural-network", "spend", { hidden: [5, 3], maxEpochs: 5 }, { maxEpochs: 1, learningRate: 1e-12 }],
  ["neural-network", "left", { hidden: 5, maxEpochs: 5 }, { maxEpochs: 1, learningRate: 1e-12 }],
])("%s of %s starts where the model was, and takes in new levels", async (job, label, params, still) => {
  const first = await train(job, table(), { ...learning(label), ...params });
  const second = await train(job, csvFile(later()), still, from(first));
  expect(second.json.inputs.categorical[1].levels).toEqual(["free", "plus", "pro", "Basic"]);
  expect(customers(50).map(second.model.predict)).toEqual(close(customers(50).map(first.model.predict), 6));
});

test.each([
  ["boosted-trees", { trees: 5, validation: 0 }, { trees: 1, learningRate: 1e-12, validation: 0 }],
  ["logistic-regression", {}, { maxIterations: 1 }],
])("%s takes in new LIBSVM features, between the old ones", async (job, params, still) => {
  const { path, records } = sparseRows(200);
  const first = await train(job, path, params);
  const second = await train(
    job,
    textFile("more.libsvm", `${readFileSync(path)}0 0:1 1:2\n1 0:2 999:1\n`),
    still,
    from(first),
  );
  expect(second.json.inputs.sparse).toEqual([0, ...first.json.inputs.sparse, 999]);
  expect(records.map(second.model.predict)).toEqual(close(records.map(first.model.predict), 6));
});

test("a model that has converged is done at once, and k-means needs no seeding", async () => {
  const logistic = await train("logistic-regression", table(), learning("left"));
  expect(await run("logistic-regression", table(), { tolerance: 1e-8 }, from(logistic))).toMatchObject({
    supersteps: 2,
    result: { converged: true },
  });
  const means = await train("k-means", table(), { k: 4, columns: "age,use" });
  expect(await run("k-means", table(), { k: 4 }, from(means))).toMatchObject({
    supersteps: 2,
    result: { centers: means.result.centers },
  });
});

test("linear-regression takes the preparation, and says that it solves anew", async () => {
  const first = await train("linear-regression", table(), { ...learning("spend"), impute: 7 });
  const second = await train("linear-regression", csvFile(later()), {}, from(first));
  expect(second.json.inputs.fills).toEqual(first.json.inputs.fills);
  expect(second.warnings).toContainEqual(expect.stringContaining("solved exactly"));
});

test.each([
  ["logistic-regression", {}, "cannot go on from the given model, which boosted-trees has trained"],
  ["boosted-trees", { task: "regression" }, "was trained for classification"],
  ["boosted-trees", { exclude: "age" }, 'the parameters would change "age"'],
  ["boosted-trees", { label: "tier" }, "is not among the model's classes"],
])("%s %j is refused", async (job, params, message) => {
  const first = await train("boosted-trees", table(), { ...learning("left"), trees: 1 });
  await expect(run(job, table(), params, from(first))).rejects.toThrow(message);
});
