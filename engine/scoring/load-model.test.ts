import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { loadModel } from "../../sdk/index.js";
import { scratch } from "../../test/support/scratch.js";

const saved = {
  format: "lockstep-model",
  formatVersion: 1,
  kind: "logistic-regression",
  inputs: { numeric: ["age"], categorical: [{ name: "plan", levels: ["free", "paid"] }] },
  classes: [false, true],
  coefficients: [[0.5, 1, -1]],
  intercepts: [-2],
};

test("loads version 1 from a file, its folder, a URL or its content", async () => {
  const folder = scratch({ "model.json": JSON.stringify(saved) });
  for (const source of [join(folder, "model.json"), folder, pathToFileURL(folder), saved]) {
    const model = await loadModel(source);
    expect(model).toMatchObject({
      kind: saved.kind,
      features: ["age", "plan=free", "plan=paid"],
      classes: [false, true],
    });
    const probability = expect.closeTo(1 / (1 + Math.exp(-1)), 14);
    expect(model.predict({ age: 4, plan: "free" })).toEqual({
      prediction: true,
      probability,
      probabilities: [expect.closeTo(1 / (1 + Math.E), 14), probability],
    });
  }
});

test("takes numbers as text, names in another case, and extra keys", async () => {
  const { predict } = await loadModel(saved);
  expect(predict({ Age: " 4.0", PLAN: "paid", other: [] })).toEqual(predict({ age: 4n, plan: "paid" }));
});

test("takes booleans and dates as the numbers that training saw", async () => {
  const { predict } = await loadModel(saved);
  for (const age of [true, "TRUE", "1970-01-02", "02.01.1970", new Date(86_400_000)]) {
    expect(predict({ age, plan: "paid" })).toEqual(predict({ age: 1, plan: "paid" }));
  }
  expect(() => predict({ age: "01/02/1970", plan: "paid" })).toThrow("not a finite number");
});

test.each([
  [{ plan: "free" }, 'no value for "age"'],
  [{ age: null, plan: "free" }, 'no value for "age"'],
  [{ Age: 1, AGE: 2, plan: "free" }, 'several values for "age"'],
  [{ age: "", plan: "free" }, "not a finite number"],
  [{ age: NaN, plan: "free" }, "not a finite number"],
  [{ age: 1, plan: ["free"] }, "a single value is needed"],
  [{ age: 1, plan: "gold" }, 'Column "plan" holds "gold"'],
])("refuses the row %o", async (row, message) => {
  const { predict } = await loadModel(saved);
  expect(() => predict(row)).toThrow(message);
});

test("a LIBSVM model refuses named columns", async () => {
  const { predict } = await loadModel({ ...saved, inputs: { numeric: [], categorical: [], sparse: [1, 2, 3] } });
  expect(() => predict({ age: 1 })).toThrow('"age" is not a feature number');
});

test.each([
  [{ formatVersion: 2, kind: "forest" }, "has format version 2, and this Lockstep reads up to 1. Upgrade Lockstep."],
  [{ format: undefined }, "is not a Lockstep model"],
  [{ kind: "forest" }, 'is damaged at "kind"'],
  [{ intercepts: [null] }, 'is damaged at "intercepts.0"'],
  [{ coefficients: [[1, 2]] }, "sizes of its arrays do not agree"],
  [{ inputs: { numeric: [], categorical: [], sparse: [2, 1, 3] } }, "ascending"],
])("refuses a model with %j", async (change, message) => {
  await expect(loadModel({ ...saved, ...change })).rejects.toMatchObject({
    code: "invalid",
    message: expect.stringContaining(message),
  });
});

test("a missing or cut-off file is named", async () => {
  const folder = scratch({ "cut.json": '{"format":' });
  for (const name of ["cut.json", "absent.json"]) await expect(loadModel(join(folder, name))).rejects.toThrow(name);
});
