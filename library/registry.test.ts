import { expect, test } from "vitest";
import { checkParams } from "../engine/runtime/params.js";
import { pinInputs } from "../io/input/files/pin.js";
import { checkInputOptions } from "../io/input/records/options.js";
import { runLocal } from "../sdk/run-local.js";
import { savedModel, textFile } from "../test/support/datasets.js";
import { builtinNames, loadBuiltin } from "./registry.js";

const table = () => textFile("table.csv", "a,2024,y\n1,5,0\n2,3,1\n4,4,0\n8,1,1\n9,9,2\n");
const sparse = () => textFile("rows.libsvm", "1 1:2\n-1 2:1\n");

async function check(name, params, path, files = {}) {
  const builtin = await loadBuiltin(name);
  const input = { files: path ? await pinInputs([path]) : [], options: checkInputOptions({}) };
  const checked = await checkParams(builtin.job.params, JSON.stringify(params));
  return builtin.check(checked, { input, files: new Map(Object.entries(files)) });
}

const refusal = (message) => ({ code: "invalid", message: expect.stringContaining(message) });

test("an unknown name is refused with the known ones", async () => {
  await expect(loadBuiltin("constructor")).rejects.toMatchObject(refusal(builtinNames.join(", ")));
});

test.each([
  [{ label: "Y", columns: "A,2024" }, table],
  [{ label: 2024, exclude: ["a"], categorical: "y" }, table],
  [{}, sparse],
])("the check accepts %j", async (params, input) => {
  await expect(check("logistic-regression", params, input())).resolves.toBeUndefined();
});

test.each([
  [{ label: "y" }, () => undefined, "--input"],
  [{}, table, 'Parameter "label" is missing.'],
  [{ label: "z" }, table, 'Parameter "label": the input has no column "z"'],
  [{ label: "y", columns: ["b"] }, table, 'Parameter "columns": the input has no column "b"'],
  [{ label: "y", columns: ["a", "Y"] }, table, 'The column "y" comes twice'],
  [{ label: "y", categorical: "y" }, table, "not among the features"],
  [{ label: "y", exclude: "a,2024" }, table, "No column is left"],
  [{ label: "y", rate: 1 }, table, 'Unknown parameter "rate"'],
  [{ label: "y", l2: -1 }, table, 'Parameter "l2"'],
  [{ label: "y" }, sparse, 'Leave out the parameter "label"'],
])("the check refuses %j", async (params, input, message) => {
  await expect(check("logistic-regression", params, input())).rejects.toMatchObject(refusal(message));
});

test("predict's check holds the model against the input", async () => {
  const outcome = await runLocal((await loadBuiltin("k-means")).job, { inputs: [table()], params: { k: 2 } });
  const model = textFile("model.json", JSON.stringify(savedModel(outcome)));
  await expect(check("predict", { id: "a" }, table(), { model })).resolves.toBeUndefined();
  for (const [params, path, files, message] of [
    [{}, table(), {}, "--file model=PATH"],
    [{}, table(), { model: table() }, "Cannot read a model"],
    [{}, sparse(), { model }, "trained on named columns, but the input is LIBSVM"],
    [{}, textFile("less.csv", "a,y\n1,2\n"), { model }, 'has no column "2024"'],
    [{ id: "key" }, table(), { model }, 'has no column "key"'],
    [{ id: "prediction" }, table(), { model }, "predict writes that"],
  ]) {
    await expect(check("predict", params, path, files)).rejects.toMatchObject(refusal(message));
  }
});

test.each([
  ["logistic-regression", { label: "y" }, /^feature +0 +1 +2\n\(intercept\)( +\S+){3}\na .*\n2024 .*\n\nrows +5\n/],
  ["logistic-regression", { label: "y", maxIterations: 1 }, /converged +no\n\nNo rows were held out/],
  [
    "linear-regression",
    { label: "y" },
    /^feature +coefficient\n\(intercept\) .*\na .*\n2024 .*\n\nrows +5\ntraining r2 +0\.\d+\n/,
  ],
  ["k-means", { k: 1 }, /^cluster +size +a +2024 +y\n0 +5 +4\.8 +4\.4 +0\.8\n\nrows +5\ninertia +88\.8\n/],
  [
    "neural-network",
    { label: "y", validation: 0, maxEpochs: 2 },
    /^layers +2-100-3\nepochs +2\nrows +5\ntraining loss .*\ntraining accuracy/,
  ],
])("%s %j prints a table", async (name, params, pattern) => {
  const builtin = await loadBuiltin(name);
  expect(builtin.summarize((await runLocal(builtin.job, { inputs: [table()], params })).result)).toMatch(pattern);
});
