import { expect, test } from "vitest";
import { textFile } from "../../test/support/datasets.js";
import { applying, sparseRows, train } from "../../test/support/models.js";
import { builtin } from "./evaluate.js";

const saved = (fields) => ({
  file: textFile(
    "model.json",
    JSON.stringify({
      format: "lockstep-model",
      formatVersion: 2,
      inputs: { numeric: ["x"], categorical: [], fills: [0], missingValues: [] },
      ...fields,
    }),
  ),
});
const classifier = (more) =>
  saved({
    kind: "logistic-regression",
    classes: ["no", "yes"],
    coefficients: [[Math.log(3)]],
    intercepts: [0],
    label: "y",
    ...more,
  });
const line = () => saved({ kind: "linear-regression", coefficients: [1], intercept: 1e9, label: "y" });
const evaluate = async (model, text, params) =>
  (await applying("evaluate", model, textFile("a.csv", text), params)).result;
const near = (value) => expect.closeTo(value, 12);

test("a classifier's scores, with labels in any spelling and one that is blank", async () => {
  const result = await evaluate(classifier(), "x,y\n1,Yes\n1,NO\n-1, no\n-1,no\n2,yes\n5,\n");
  expect(result).toEqual({
    rows: 5,
    logLoss: near(-Math.log((3 / 4) * (1 / 4) * (3 / 4) ** 2 * (9 / 10)) / 5),
    accuracy: 0.8,
    auc: 5.5 / 6,
    precision: 2 / 3,
    recall: 1,
    confusion: [
      [2, 1],
      [0, 2],
    ],
    classes: ["no", "yes"],
    rowsWithoutLabel: 1,
    // The second positive row ties with one of the three negative ones.
    roc: Array.from({ length: 101 }, (_, step) => expect.closeTo(Math.min(1, 0.5 + 0.015 * step), 4)),
  });
  expect(builtin.summarize(result)).toMatch(
    /^5 rows +model\nlog loss +0\.4\d{3}\n[^]*\nno +2 +1\nyes +0 +2\n\nLeft out/,
  );
  expect(await evaluate(classifier(), "x,y\n-1,no\n")).toMatchObject({ auc: null, precision: 0, recall: 0 });
});

test("a quantity's scores, with weights and a large offset", async () => {
  const result = await evaluate(line(), "x,w,y\n1,1,1000000000\n2,3,1000000004\n", { weight: "w" });
  expect(result).toEqual({
    rows: 2,
    rmse: near(Math.sqrt(13 / 4)),
    mae: 7 / 4,
    r2: near(1 - 13 / 12),
    residuals: [
      [1e9 + 1, -1],
      [1e9 + 2, 2],
    ],
  });
});

test("it reads LIBSVM", async () => {
  const { path } = sparseRows(200);
  const trained = await train("logistic-regression", path, {});
  const { loss, accuracy } = trained.result;
  expect((await applying("evaluate", trained, path)).result).toMatchObject({
    rows: 200,
    logLoss: near(loss),
    accuracy,
  });
});

test.each([
  [() => classifier(), "x,y\n1,maybe\n", 'The label "maybe" is not among the model\'s classes.'],
  [() => classifier(), "x,y\n1,\n", "no row with a label"],
  [() => classifier(), "x,z\n1,no\n", 'has no column "y"'],
  [() => classifier({ label: undefined }), "x,y\n1,no\n", "Pass --param label=COLUMN"],
  [() => saved({ kind: "k-means", centers: [[1]] }), "x,y\n1,no\n", "k-means has none"],
])("it refuses (%#)", async (model, text, message) => {
  await expect(evaluate(model(), text)).rejects.toThrow(message);
});
