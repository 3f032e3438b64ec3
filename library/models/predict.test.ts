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

/** The decimal places to which a figure of training holds. A network, which has `layers`, trains in single precision. */
const placesOf = (layers) => (layers ? 7 : 10);

function expectClassifier({ loss, accuracy, classes, layers }, predictions, label) {
  const wanted = records.map((record) => record[label]);
  expect(mean(predictions.map(({ prediction }, row) => Number(prediction === wanted[row])))).toBe(accuracy);
  const losses = predictions.map(({ probabilities }, row) => -Math.log(probabilities[classes.indexOf(wanted[row])]));
  expect(mean(losses)).toBeCloseTo(loss, placesOf(layers));
}

function expectRegressor({ r2, layers }, predictions) {
  const average = mean(records.map(({ price }) => price));
  const error = mean(predictions.map(({ prediction }, row) => (prediction - records[row].price) ** 2));
  expect(1 - error / mean(records.map(({ price }) => (price - average) ** 2))).toBeCloseTo(r2, placesOf(layers));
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

describe("one record for each row", () => {
  const line = async () =>
    (await train("linear-regression", textFile("a.csv", "x,y\n0,1\n2,5\n4,9\n"), { label: "y" })).model;
  const predictions = async (text, inputOptions, partitions) => {
    const { records } = await runLocal(job, {
      inputs: [textFile("b.csv", text)],
      files: { model: await line() },
      inputOptions,
      partitions,
    });
    return records.map(({ prediction }) => prediction && Math.round(prediction));
  };

  test.each([
    ["x\n1\n\n\n3\n \n4\n\n\n", [3, 5, 5, 7, 5, 9]],
    ["x\r\n\r\n1\r\n\r\n3\r\n\r\n", [5, 3, 5, 7]],
    ['x\n1\n""\n', [3, 5]],
    ["x,name\n1,a\n,\n\n3,c\n,\n", [3, 5, 7, 5]],
  ])("of %j, wherever the partitions part it", async (text, expected) => {
    for (const partitions of [1, 3, text.length]) expect(await predictions(text, {}, partitions)).toEqual(expected);
  });

  test("a row that `--missing` skips has no prediction, and its fill goes before the model's", async () => {
    expect(await predictions("x\n1\n\n3\n", { missing: "skip" })).toEqual([3, null, 7]);
    expect(await predictions("x\n1\n\n3\n", { missing: "fill=10" })).toEqual([3, 21, 7]);
    await expect(predictions("x\n1\n\n3\n", { missing: "error" })).rejects.toThrow("line 3");
  });

  test("`keep` copies values as they are, and rows far outside the training's range are counted", async () => {
    const rows = [
      { x: 7, code: "007", tags: [1], n: 2 },
      { x: 9, code: "NA", tags: null, n: 2.5 },
      { x: -5, code: "", tags: [], n: null },
    ];
    const path = textFile("b.jsonl", rows.map((row) => JSON.stringify(row)).join("\n"));
    const { records, result, warnings } = await predict(await line(), path, { keep: "code,tags,n,x" });
    expect(records).toEqual(rows.map((row) => ({ ...row, prediction: expect.closeTo(2 * row.x + 1, 9) })));
    expect(result).toEqual({ model: "linear-regression", rows: 3, rowsOutOfRange: 2 });
    expect(warnings).toEqual([expect.stringContaining('in 2 rows, as in "x".')]);
  });
});

test("a model of format 1 keeps its levels apart, finds its dates, and has no fill of its own", async () => {
  const inputs = { numeric: ["x"], categorical: [{ name: "c", levels: ["1", "1.0", "2024-01-31T00:00:00.000Z"] }] };
  const saved = {
    format: "lockstep-model",
    formatVersion: 1,
    kind: "linear-regression",
    inputs,
    coefficients: [1, 10, 20, 30],
    intercept: 0,
  };
  const files = { model: textFile("model.json", JSON.stringify(saved)) };
  const path = textFile("a.csv", "x,c\n1,1\n1,1.0\n,2024-01-31\n");
  const { records } = await runLocal(job, { inputs: [path], files, inputOptions: { missing: "fill=2" } });
  expect(records.map(({ prediction }) => prediction)).toEqual([11, 21, 32]);
  await expect(runLocal(job, { inputs: [path], files })).rejects.toThrow('line 4, column "x": the value is missing');
});
