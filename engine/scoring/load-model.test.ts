import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { loadModel } from "../../sdk/index.js";
import { loadModel as loadAnywhere } from "../../sdk/model.js";
import { scratch } from "../../test/support/scratch.js";
import { Arena } from "../kernels/arena.js";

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

test("refuses a million digits that end in a letter, as a number and as a level", async () => {
  const { predict } = await loadModel(saved);
  const text = `${"1".repeat(1_000_000)}x`;
  expect(() => predict({ age: text, plan: "paid" })).toThrow("not a finite number");
  expect(() => predict({ age: 1, plan: text })).toThrow("did not meet in training");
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
  [{ formatVersion: 3, kind: "forest" }, "has format version 3, and this Lockstep reads up to 2. Upgrade Lockstep."],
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

const forest = {
  ...saved,
  formatVersion: 2,
  kind: "boosted-trees",
  inputs: { ...saved.inputs, missingValues: [] },
  classes: undefined,
  features: ["plan", "age"],
  base: [100],
  trees: [
    {
      left: [1, 0, 3, 0, 0],
      column: [0, 0, 1, 0, 0],
      value: [0.1, 1, 0, 2, 3],
      blankGoesRight: [1, 0, 0, 0, 0],
      levels: [null, null, [1], null, null],
      gain: [1, 0, 1, 0, 0],
      cover: [3, 1, 2, 1, 1],
    },
  ],
};

describe.each([
  ["lockstep", loadModel],
  ["lockstep/model", loadAnywhere],
])("trees in %s", (_, load) => {
  test("compare 32-bit floats, and send blanks and new levels their way", async () => {
    const { predict } = await load(forest);
    const rows = [
      [0.09, "paid"],
      [0.1 - 1e-12, "paid"],
      [null, "paid"],
      [1e300, "free"],
      [5, null],
      [5, "gold"],
    ];
    expect(rows.map(([age, plan]) => predict({ age, plan }).prediction)).toEqual([101, 103, 103, 102, 102, 102]);
    const strict = await load(forest, { unseenLevels: "error" });
    expect(() => strict.predict({ age: 5, plan: "gold" })).toThrow('holds "gold"');
  });

  test("give a clear error or a number, whatever part of the file is changed", async () => {
    const paths = (value, path = []) =>
      typeof value === "object" && value
        ? [path, ...Object.keys(value).flatMap((key) => paths(value[key], [...path, key]))]
        : [path];
    for (const path of paths(forest).slice(1)) {
      for (const wrong of [undefined, null, -1, 0, 1, 2, 99, 0.5, 1e300, "x", [], [7], {}]) {
        const copy = structuredClone(forest);
        path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)] = wrong;
        const outcome = await load(copy)
          .then(({ predict }) => predict({ age: 5, plan: "paid" }).prediction)
          .catch((error) => error.code);
        expect(outcome === "invalid" || Number.isFinite(outcome), `${path.join(".")} = ${JSON.stringify(wrong)}`).toBe(
          true,
        );
      }
    }
  });
});

test("a model scores as before after the memory of its kernel has grown", async () => {
  const { predict } = await loadModel(forest);
  Arena.withCapacity(0).keep({ room: 2 ** 26 });
  expect(predict({ age: 5, plan: "paid" }).prediction).toBe(103);
});

test("lockstep/model reads no files", async () => {
  await expect(loadAnywhere("model.json")).rejects.toThrow("Pass the parsed JSON");
});
