import { expect, test } from "vitest";
import { seededRandom } from "../../engine/runtime/random.js";
import { loadModel } from "../../sdk/index.js";
import { runLocal } from "../../sdk/run-local.js";
import { csvFile, labelled, savedModel } from "../../test/support/datasets.js";
import { builtin } from "./neural-network.js";

const { job } = builtin;

async function train(path, params = {}, options = {}) {
  const outcome = await runLocal(job, { inputs: [path], params: { label: "target", ...params }, ...options });
  return { ...outcome, model: await loadModel(savedModel(outcome)) };
}

const random = seededRandom(4);
const points = Array.from({ length: 600 }, () => [2 * random() - 1, 2 * random() - 1]);
const accuracyOn = (records, model) =>
  records.filter((record) => model.predict(record).prediction === record.target).length / records.length;

test("learns a curve in the label's own units, and reports the error of what it saves", async () => {
  const x = points.map(([a, b]) => [1e6 + a, 1e-3 * b]);
  const data = labelled(
    x,
    points.map(([a, b]) => 5000 + 100 * (a * a + b)),
  );
  const { result, model } = await train(data.path, {
    task: "regression",
    hidden: [16, 16],
    validation: 0,
    maxEpochs: 60,
  });
  const errors = data.records.map((record) => (model.predict(record).prediction - record.target) ** 2);
  expect(errors.reduce((sum, error) => sum + error) / 600 / result.loss).toBeCloseTo(1, 6);
  expect(result.r2).toBeGreaterThan(0.99);
  expect(result.validation).toBeUndefined();
});

test("learns what no line can, from a categorical column and partitions that hold one class", async () => {
  const records = points.map(([a, b]) => ({ a, side: b > 0 ? "up" : "down", target: a * b > 0 ? "same" : "other" }));
  records.sort((p, q) => p.target.localeCompare(q.target));
  const { model, metrics } = await train(csvFile(records), {
    categorical: "side",
    hidden: 16,
    batchSize: 32,
    maxEpochs: 40,
  });
  expect(accuracyOn(records, model)).toBeGreaterThan(0.95);
  expect(Object.keys(metrics)).toEqual(expect.arrayContaining(["loss", "accuracy", "validation.loss", "epochs"]));
});

test("rows count by their weight", async () => {
  const records = points.map((_, row) => ({ a: 1, w: row % 2 ? 3 : 1, target: row % 2 }));
  const { model } = await train(csvFile(records), { weight: "w", hidden: [], validation: 0, learningRate: 0.05 });
  expect(model.predict({ a: 1 }).probabilities[1]).toBeCloseTo(0.75, 2);
});

test.each([
  ["rows that weigh almost nothing", (row) => ({ w: row < 2 ? 1 : 1e-44 })],
  ["a huge value in a row without weight", (row) => (row === 5 ? { w: 0, a: 1e45 } : { w: 1 })],
])("%s do not make it diverge", async (_, changesAt) => {
  const records = points.map(([a], row) => ({ a, target: row % 2, ...changesAt(row) }));
  const { result } = await train(csvFile(records), { weight: "w", hidden: 4, validation: 0, maxEpochs: 3 });
  expect(result.loss).toBeLessThan(1);
});

test("stops early on noise, and keeps the epoch that did best on the validation share", async () => {
  const { path } = labelled(
    points.slice(0, 100),
    points.map(() => Number(random() > 0.5)),
  );
  const params = { validation: 0.3, learningRate: 0.03, patience: 5 };
  const { result } = await train(path, params);
  expect(result.converged).toBe(true);
  const cut = await train(path, { ...params, maxEpochs: result.epochs - 5 });
  expect(result.validation.loss).toBeLessThanOrEqual(cut.result.validation.loss);
  expect(cut.warnings).toEqual([expect.stringContaining("maxEpochs")]);
});

test("cut short after its best epoch, it saves that network and reports that one's figures", async () => {
  const data = labelled(
    points.slice(0, 100),
    points.map(() => Number(random() > 0.5)),
  );
  const params = { validation: 0.3, learningRate: 0.03, patience: 8 };
  const whole = await train(data.path, params);
  const cut = await train(data.path, params, { maxSupersteps: whole.supersteps - 4 });
  expect([whole.result.converged, cut.result.converged]).toEqual([true, false]);
  expect(cut.result.loss).toBe(whole.result.loss);
  expect(cut.model.predict(data.records[0])).toEqual(whole.model.predict(data.records[0]));
});

test.each([2, 5])("at a limit of %i supersteps it warns and saves what it has", async (maxSupersteps) => {
  const data = labelled(
    points,
    points.map(([a]) => a > 0),
  );
  const { result, warnings, model } = await train(data.path, { validation: 0 }, { maxSupersteps });
  expect(result).toMatchObject({ converged: false, classes: [false, true], accuracy: accuracyOn(data.records, model) });
  expect(warnings).toEqual([expect.stringContaining("--max-supersteps")]);
});

test("says when the input is too small for a validation share", async () => {
  const { warnings } = await train(labelled([[0], [1]], [0, 1]).path, { validation: 1e-9, maxEpochs: 3 });
  expect(warnings[0]).toContain("too small for a validation share");
});

test.each([
  [{ learningRate: 1e300 }, "diverged"],
  [{ hidden: [4000, 4000] }, "the limit is 10000000"],
])("%o fails with the cause", async (params, message) => {
  await expect(
    train(
      labelled(
        points,
        points.map(([a]) => a),
      ).path,
      { task: "regression", ...params },
    ),
  ).rejects.toThrow(message);
});
