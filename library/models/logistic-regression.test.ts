import { describe, expect, test } from "vitest";
import { seededRandom } from "../../engine/runtime/random.js";
import { runLocal } from "../../sdk/run-local.js";
import { lacksSharedData } from "../../test/support/availability.js";
import { breastCancer, csvFile, heartScale, iris, labelled, textFile } from "../../test/support/datasets.js";
import { newton, relativeError } from "../../test/support/newton.js";
import job from "./logistic-regression.js";

const train = (path, params = {}, options = {}) =>
  runLocal(job, { inputs: [path], params: { label: "target", ...params }, ...options });

function expectToMatch(result, expected) {
  expect(result.converged).toBe(true);
  expect(relativeError(result.coefficients, expected.coefficients)).toBeLessThan(1e-5);
  expect(relativeError(result.intercept, expected.intercept)).toBeLessThan(1e-5);
  expect(result.loss).toBeCloseTo(expected.loss, 6);
}

function noisyRows(count) {
  const random = seededRandom(1);
  const x = Array.from({ length: count }, () => [random(), random()]);
  return { x, y: x.map(([a, b]) => Number(a - b + random() > 0.5)) };
}

describe.skipIf(lacksSharedData())("matches Newton's method", () => {
  test.each([1, 13])("on breast cancer, unscaled, in %i partitions", async (partitions) => {
    const data = breastCancer();
    const { result, metrics, supersteps } = await train(data.path, { l2: 0.001 }, { partitions });
    expectToMatch(result, newton({ ...data, l2: 0.001 }));
    expect(result).toMatchObject({ features: data.features, classes: [0, 1], rows: 569 });
    const isRight = (row, r) =>
      row.reduce((score, value, j) => score + value * result.coefficients[j], result.intercept) > 0 ===
      (data.y[r] === 1);
    expect(result.accuracy).toBe(data.x.filter(isRight).length / 569);
    expect(metrics).toMatchObject({ loss: result.loss, accuracy: result.accuracy });
    expect(supersteps).toBeLessThan(20);
  });

  test("on sparse heart_scale, with the default l2", async () => {
    const data = heartScale();
    const { result } = await train(data.path, { label: undefined });
    expectToMatch(result, newton({ ...data, l2: 1 / 270 }));
    expect(result.classes).toEqual([-1, 1]);
    expect(result.features).toEqual(Array.from({ length: 13 }, (_, index) => String(index + 1)));
  });

  test("on the three classes of iris, which come one after another", async () => {
    const data = iris();
    const { result, supersteps } = await train(data.path);
    expectToMatch(result, newton({ ...data, l2: 1 / 150 }));
    expect(result.intercept.reduce((sum, each) => sum + each)).toBeCloseTo(0, 5);
    expect(supersteps).toBeLessThan(20);
  });

  test.each([
    ["two", breastCancer],
    ["three", iris],
  ])("with weights and %s classes", async (_, load) => {
    const data = load();
    const weights = data.y.map((_, row) => (row % 5) / 2);
    const path = csvFile(data.records.map((record, row) => ({ ...record, w: weights[row] })));
    const total = weights.reduce((sum, weight) => sum + weight);
    expectToMatch((await train(path, { weight: "w" })).result, newton({ ...data, weights, l2: 1 / total }));
  });
});

test("a categorical column is a feature for each level, whichever partitions hold it", async () => {
  const { x, y } = noisyRows(90);
  const levels = ["blue", "green", "red"];
  const colorOf = (row) => levels[2 - Math.floor(row / 30)];
  const path = csvFile(x.map(([a, b], row) => ({ color: colorOf(row), a, target: y[row], b })));
  const { result } = await train(path, { categorical: "color", l2: 0.01 });
  expect(result.features).toEqual(["a", "b", "color=blue", "color=green", "color=red"]);
  const expanded = x.map((values, row) => [...values, ...levels.map((level) => Number(level === colorOf(row)))]);
  expectToMatch(result, newton({ x: expanded, y, l2: 0.01 }));
});

test("without an intercept, the gradient of the coefficients alone is 0", async () => {
  const { x, y } = noisyRows(200);
  const shifted = x.map(([a, b]) => [a + 3, b]);
  const { result } = await train(labelled(shifted, y).path, { intercept: false, l2: 0.01 });
  const [u, v] = result.coefficients;
  const slope = (j) =>
    shifted.reduce((sum, row, r) => sum + (1 / (1 + Math.exp(-u * row[0] - v * row[1])) - y[r]) * row[j], 0) / 200;
  expect(result).toMatchObject({ intercept: 0, converged: true });
  expect([slope(0) + 0.01 * u, slope(1) + 0.01 * v]).toEqual([expect.closeTo(0, 7), expect.closeTo(0, 7)]);
});

test("LIBSVM features are the numbers that occur, from 0 to very large", async () => {
  const { x, y } = noisyRows(60);
  const path = textFile("a.libsvm", x.map(([a, b], row) => `${y[row] + (row % 2)} 0:${a} 4000000000:${b}\n`).join(""));
  const { result } = await train(path, { label: undefined });
  expect(result.features).toEqual(["0", "4000000000"]);
  expectToMatch(result, newton({ x, y: y.map((label, row) => label + (row % 2)), l2: 1 / 60 }));
});

test("huge offsets, tiny scales, constant columns and empty partitions do no harm", async () => {
  const { x, y } = noisyRows(40);
  const far = x.map(([a, b]) => [1e12 + Math.round(a * 1000), b * 1e-9, 0.1]);
  const { result } = await train(labelled(far, y).path, { l2: 0 }, { partitions: 64 });
  const expected = newton({ x: far.map(([a, b]) => [a - 1e12, b * 1e9]), y, l2: 0 });
  expect(result.converged).toBe(true);
  expect(result.coefficients[0] / expected.coefficients[0]).toBeCloseTo(1, 6);
  expect(result.coefficients[1] / expected.coefficients[1] / 1e9).toBeCloseTo(1, 6);
  expect(result.coefficients[2]).toBe(0);
});

test.each([
  { spellings: ["9", "10", "9.0", "+10"], classes: [9, 10] },
  { spellings: ["false", "true", "FALSE", "True"], classes: [false, true] },
  { spellings: ["ham", "spam", "ham", "spam"], classes: ["ham", "spam"] },
  { spellings: ["1", "x", "1", "x"], classes: ["1", "x"] },
])("the labels $spellings are $classes, and the greater is positive", async ({ spellings, classes }) => {
  const { x, y } = noisyRows(40);
  const spelled = y.map((label, row) => spellings[label + 2 * (row % 2)]);
  const { result } = await train(labelled(x, spelled).path);
  expect(result.classes).toEqual(classes);
  expectToMatch(result, newton({ x, y, l2: 1 / 40 }));
});

test.each([1, 2, 4])("at a limit of %i supersteps it warns, and reports the loss of what it returns", async (limit) => {
  const { x, y } = noisyRows(40);
  const { result, warnings, saved } = await train(labelled(x, y).path, {}, { maxSupersteps: limit });
  expect(result.converged).toBe(false);
  expect(warnings).toEqual([expect.stringContaining("Raise --max-supersteps")]);
  expect(Object.keys(saved)).toEqual(["model.json"]);
  const [u, v] = result.coefficients;
  const losses = x.map(([a, b], row) => Math.log1p(Math.exp((1 - 2 * y[row]) * (result.intercept + u * a + v * b))));
  expect(result.loss).toBeCloseTo(losses.reduce((sum, loss) => sum + loss) / 40, 12);
});

test("its own limits end it with a warning that names them", async () => {
  const { x, y } = noisyRows(40);
  const limited = await train(labelled(x, y).path, { maxIterations: 2 });
  expect(limited).toMatchObject({ supersteps: 3, warnings: [expect.stringContaining("maxIterations")] });
  const stuck = await train(labelled(x, y).path, { tolerance: 1e-300 });
  expect(stuck).toMatchObject({ result: { converged: false }, warnings: [expect.stringContaining("tolerance")] });
});

test("a tolerance below the rounding ends Newton steps on three classes too", async () => {
  const { x, y } = noisyRows(200);
  const classes = y.map((label, row) => label + Number(x[row][0] > 0.5 === row % 3 > 0));
  const { supersteps, warnings } = await train(labelled(x, classes).path, { tolerance: 1e-30 });
  expect(warnings).toEqual([expect.stringContaining("Raise tolerance")]);
  expect(supersteps).toBeLessThan(300);
});

test.each([2, 3])("what the difference of two timestamps says of %i classes is found in few steps", async (classes) => {
  const { x, y: binary } = noisyRows(400);
  const y = binary.map((label, row) => label + Number(classes === 3 && row % 3 === 0));
  const stamps = x.map(([a, b], row) => [b, 1.7e9 + 7e4 * row, 1.7e9 + 7e4 * row + Math.round(100 * a)]);
  const plain = stamps.map(([b, start, end]) => [b, (start - 1.7e9) / 1e7, (end - start) / 100]);
  const { result, supersteps } = await train(labelled(stamps, y).path, { l2: 0 });
  expect(result.loss).toBeCloseTo((await train(labelled(plain, y).path, { l2: 0 })).result.loss, 7);
  expect(supersteps).toBeLessThan(30);
});

test("without a penalty, columns that imply each other keep modest coefficients", async () => {
  const { x, y } = noisyRows(400);
  const classes = y.map((label, row) => label + Number(row % 3 === 0));
  const tied = x.map(([a, b]) => [a, b, a + b, 2 * a]);
  const { result } = await train(labelled(tied, classes).path, { l2: 0 });
  expect(result.converged).toBe(true);
  expect(Math.max(...result.coefficients.flat().map(Math.abs))).toBeLessThan(5);
});

test("a LIBSVM feature with a huge offset fits as well as one without", async () => {
  const { x, y } = noisyRows(200);
  const whole = x.map(([a, b]) => [Math.round(4 * a), b]);
  const lines = whole.map(([a, b], row) => `${y[row]} 1:${1.7e9 + a} 2:${b}\n`);
  const { result } = await train(textFile("a.libsvm", lines.join("")), { label: undefined });
  expect(result.loss).toBeCloseTo(newton({ x: whole, y, l2: 1 / 200 }).loss, 5);
});

test("classes that can be separated end with a warning when there is no penalty", async () => {
  const { result, warnings } = await train(labelled([[1], [2], [3], [4]], [0, 0, 1, 1]).path, { l2: 0 });
  expect(result.accuracy).toBe(1);
  expect(warnings).toEqual([expect.stringContaining("Set l2 above 0")]);
});

test.each([
  ["a,target\n1,1\n2,1.0\n", {}, "Every row has the label 1."],
  ["a,target\n", {}, "no rows"],
  ["a,target\n1e200,0\n-1e200,1\n", {}, 'Feature "a" holds a value that is not finite, or is too large'],
  ["a,w,target\n1,-1,0\n2,1,1\n", { weight: "w" }, 'Column "w" holds -1.'],
  ["a,w,target\n1,0,0\n2,0,1\n", { weight: "w" }, 'Every weight in column "w" is 0.'],
  ["a,w,target\n1,0,0\n2,1,1\n", { weight: "w" }, "Every row with the label 0 has weight 0."],
  [`a,target\n${Array.from({ length: 1001 }, (_, row) => `1,${row}\n`).join("")}`, {}, "use linear-regression"],
])("input it cannot learn from fails with the cause (%#)", async (text, params, message) => {
  await expect(train(textFile("a.csv", text), params)).rejects.toThrow(message);
});
