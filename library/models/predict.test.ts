import { describe, expect, test } from "vitest";
import { seededRandom } from "../../engine/runtime/random.js";
import { loadModel } from "../../sdk/index.js";
import { runLocal } from "../../sdk/run-local.js";
import { lacksSharedData } from "../../test/support/availability.js";
import { csvFile, heartScale, savedModel, textFile } from "../../test/support/datasets.js";
import { loadBuiltin } from "../registry.js";
import { builtin } from "./predict.js";

const { job } = builtin;

async function train(name, path, params) {
  const outcome = await runLocal((await loadBuiltin(name)).job, { inputs: [path], params });
  return { result: outcome.result, model: textFile("model.json", JSON.stringify(savedModel(outcome))) };
}

const predict = (model, path, params = {}) =>
  runLocal(job, { inputs: [path], files: { model }, params, partitions: 5 });

const random = seededRandom(6);
const records = Array.from({ length: 120 }, (_, row) => {
  const [a, b] = [random(), 100 * random()];
  const town = ["Oslo", "Bern", "Lima"][Math.floor(row / 40)];
  const size = a + random() / 3 > 0.7 ? "large" : b > 50 ? "medium" : "small";
  return { id: `00${(row * 7) % 120}`, a, town, b, size, isLarge: size === "large", price: 3 * a + b + row };
});
const features = { columns: ["a", "town", "b"], categorical: ["town"] };
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

function expectClassifier({ loss, accuracy, classes }, predictions, label) {
  const wanted = records.map((record) => record[label]);
  expect(mean(predictions.map(({ prediction }, row) => Number(prediction === wanted[row])))).toBe(accuracy);
  const losses = predictions.map(({ probabilities }, row) => -Math.log(probabilities[classes.indexOf(wanted[row])]));
  expect(mean(losses)).toBeCloseTo(loss, 10);
}

function expectRegressor({ r2 }, predictions) {
  const average = mean(records.map(({ price }) => price));
  const error = mean(predictions.map(({ prediction }, row) => (prediction - records[row].price) ** 2));
  expect(1 - error / mean(records.map(({ price }) => (price - average) ** 2))).toBeCloseTo(r2, 10);
}

function expectClusters({ sizes, inertia }, predictions) {
  expect(sizes.map((_, center) => predictions.filter(({ prediction }) => prediction === center).length)).toEqual(sizes);
  expect(120 * mean(predictions.map(({ distance }) => distance ** 2))).toBeCloseTo(inertia, 6);
}

const network = { hidden: [5, 4], validation: 0, maxEpochs: 5 };

test.each([
  ["logistic-regression", { label: "isLarge" }, expectClassifier],
  ["logistic-regression", { label: "size" }, expectClassifier],
  ["linear-regression", { label: "price" }, expectRegressor],
  ["k-means", { k: 4 }, expectClusters],
  ["neural-network", { label: "size", ...network }, expectClassifier],
  ["neural-network", { label: "price", task: "regression", ...network }, expectRegressor],
])("%s %j: predict, loadModel and training agree, row for row", async (name, params, expectFigures) => {
  const { result, model } = await train(name, csvFile(records), { ...features, ...params });
  const reordered = csvFile(records.map(({ id, a, b, town }) => ({ B: b, town, a, id })));
  const outcome = await predict(model, reordered, { id: "id" });
  const loaded = await loadModel(model);
  expect(outcome.records).toEqual(records.map((record) => ({ id: record.id, ...loaded.predict(record) })));
  expect(outcome.result).toEqual({ model: name, rows: 120 });
  expectFigures(result, outcome.records, params.label);
});

describe.skipIf(lacksSharedData())("on LIBSVM", () => {
  test.each([
    ["logistic-regression", {}],
    ["linear-regression", {}],
    ["k-means", { k: 3 }],
    ["neural-network", network],
  ])("%s: predict and loadModel agree", async (name, params) => {
    const data = heartScale();
    const { model } = await train(name, data.path, params);
    expect((await predict(model, data.path)).records).toEqual(data.records.map((await loadModel(model)).predict));
  });
});

test("a LIBSVM feature that training never met is ignored, and counted", async () => {
  const { model } = await train("logistic-regression", textFile("a.libsvm", "1 2:1\n-1 4:1\n"), {});
  const outcome = await predict(model, textFile("b.libsvm", "0 1:5 2:1 3:5 9:5\n"));
  expect(outcome.records).toEqual([(await loadModel(model)).predict({ 2: 1 })]);
  expect(outcome.counters).toEqual({ "predict.valuesIgnored": 3 });
});

test("a level that training never met is an error, unless it is to be ignored", async () => {
  const { model } = await train("linear-regression", csvFile(records), { ...features, label: "price" });
  const row = { a: 1, b: 2, town: "Kyiv" };
  await expect(predict(model, csvFile([row]))).rejects.toThrow('Column "town" holds "Kyiv"');
  const outcome = await predict(model, csvFile([row]), { unseenLevels: "ignore" });
  expect(outcome.records).toEqual([(await loadModel(model, { unseenLevels: "ignore" })).predict(row)]);
  expect(outcome.warnings).toEqual([expect.stringContaining("were ignored: 1.")]);
});

test.each(["b", "town"])("the feature %s can also be the id", async (id) => {
  const path = csvFile(records);
  const { model } = await train("linear-regression", path, { ...features, label: "price" });
  const loaded = await loadModel(model);
  const expected = records.map((record) => ({ [id]: String(record[id]), ...loaded.predict(record) }));
  expect((await predict(model, path, { id })).records).toEqual(expected);
});
