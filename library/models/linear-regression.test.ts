import { describe, expect, test } from "vitest";
import { seededRandom } from "../../engine/runtime/random.js";
import { runLocal } from "../../sdk/run-local.js";
import { lacksSharedData } from "../../test/support/availability.js";
import { csvFile, heartScale, labelled, nist, textFile } from "../../test/support/datasets.js";
import { relativeError, solve } from "../../test/support/newton.js";
import { builtin } from "./linear-regression.js";

const { job } = builtin;

const fit = async (path, params = {}, partitions = undefined) =>
  (await runLocal(job, { inputs: [path], params: { label: "target", ...params }, partitions })).result;

/** The intercept and then the coefficients, from the normal equations. */
function normalEquations({ x, y, l2 = 0, weights = y.map(() => 1) }) {
  const rows = x.map((row) => [1, ...row]);
  const total = weights.reduce((sum, weight) => sum + weight);
  const mean = (term) => rows.reduce((sum, row, r) => sum + weights[r] * term(row, r), 0) / total;
  const matrix = rows[0].map((_, i) => rows[0].map((_, j) => mean((row) => row[i] * row[j]) + (i && i === j ? l2 : 0)));
  return solve(
    matrix,
    rows[0].map((_, i) => mean((row, r) => row[i] * y[r])),
  );
}

const random = seededRandom(3);
const x = Array.from({ length: 3000 }, () => [random(), 10 * random()]);
const y = x.map(([a, b], row) => 2 * a - b + (row % 3) + random());

describe.skipIf(lacksSharedData())("on public data", () => {
  test.each([
    ["Longley", 1],
    ["Longley", 5],
    ["Norris", 1],
    ["Norris", 5],
  ])("matches NIST's %s to 9 digits in %i partitions", async (name, partitions) => {
    const { path, certified } = nist(name);
    const result = await fit(path, {}, partitions);
    const [found, expected] = [result, certified].map(({ intercept, coefficients, r2 }) => [
      intercept,
      r2,
      ...coefficients,
    ]);
    expect(found).toHaveLength(expected.length);
    found.forEach((value, at) => expect(Math.abs(value / expected[at] - 1)).toBeLessThan(1e-10));
  });

  test("reads LIBSVM", async () => {
    const data = heartScale();
    const { intercept, coefficients } = await fit(data.path, { label: undefined });
    const expected = normalEquations({ x: data.x, y: data.y.map((label) => 2 * label - 1) });
    expect(relativeError([intercept, ...coefficients], expected)).toBeLessThan(1e-10);
  });
});

test("takes weights and a penalty, and reports the r2 of what it returns", async () => {
  const weights = y.map((_, row) => row % 4);
  const path = csvFile(x.map(([a, b], row) => ({ a, b, w: weights[row], target: y[row] })));
  const { intercept, coefficients, r2, rows } = await fit(path, { weight: "w", l2: 0.5 }, 2);
  expect(relativeError([intercept, ...coefficients], normalEquations({ x, y, weights, l2: 0.5 }))).toBeLessThan(1e-10);
  const weighted = (term) => weights.reduce((sum, weight, row) => sum + weight * term(row), 0);
  const mean = weighted((row) => y[row]) / weighted(() => 1);
  const residual = (row) => y[row] - intercept - coefficients[0] * x[row][0] - coefficients[1] * x[row][1];
  expect(r2).toBeCloseTo(1 - weighted((row) => residual(row) ** 2) / weighted((row) => (y[row] - mean) ** 2), 10);
  expect(rows).toBe(3000);
});

test("without a penalty, a column's first level is the reference", async () => {
  const path = csvFile(x.map(([a, b], row) => ({ a, b, shop: "pqr"[row % 3], target: y[row] })));
  const { features, intercept, coefficients } = await fit(path, { categorical: ["shop"] });
  expect(features).toEqual(["a", "b", "shop=p", "shop=q", "shop=r"]);
  expect(coefficients[2]).toBe(0);
  const expected = normalEquations({ x: x.map((row, r) => [...row, Number(r % 3 === 1), Number(r % 3 === 2)]), y });
  expect(relativeError([intercept, ...coefficients.toSpliced(2, 1)], expected)).toBeLessThan(1e-10);
});

test("names collinear columns, which a penalty makes acceptable", async () => {
  const path = csvFile(x.map(([a, b], row) => ({ a, other: row, b, sum: a + b + 5, one: 0.1, target: y[row] })));
  await expect(fit(path)).rejects.toThrow('"sum" is collinear with "a", "b". Leave');
  expect((await fit(path, { l2: 1e-6 })).r2).toBeCloseTo((await fit(path, { exclude: "sum,one" })).r2, 8);
});

test("a constant column, and a level that other features imply, get the coefficient 0", async () => {
  const town = (row) => ["Bern", "Oslo", "Basel"][row % 3];
  const records = x.map(([a, b], row) => ({
    a,
    one: 0.1,
    b,
    town: town(row),
    land: row % 3 === 1 ? "NO" : "CH",
    target: y[row],
  }));
  const { result, warnings } = await runLocal(job, { inputs: [csvFile(records)], params: { label: "target" } });
  const plain = await fit(csvFile(records), { exclude: "one,land" });
  expect(result.features.slice(1, 2).concat(result.features.slice(-2))).toEqual(["one", "land=CH", "land=NO"]);
  expect(relativeError(result.coefficients, [...plain.coefficients.toSpliced(1, 0, 0), 0, 0])).toBeLessThan(1e-10);
  expect(warnings).toEqual([expect.stringContaining('other features: "one" and "land=NO".')]);
});

test.each([0, 0.5])("without an intercept and with l2=%d, it goes through the origin", async (l2) => {
  const path = csvFile(x.map(([a, b], row) => ({ a, b, shop: "pqr"[row % 3], target: y[row] })));
  const { intercept, coefficients, r2 } = await fit(path, { intercept: false, l2 });
  const rows = x.map((row, r) => [...row, ...[0, 1, 2].map((level) => Number(r % 3 === level))]);
  const mean = (term) => rows.reduce((sum, row, r) => sum + term(row, r), 0) / rows.length;
  const matrix = rows[0].map((_, i) => rows[0].map((_, j) => mean((row) => row[i] * row[j]) + (i === j ? l2 : 0)));
  const expected = solve(
    matrix,
    rows[0].map((_, i) => mean((row, r) => row[i] * y[r])),
  );
  expect(intercept).toBe(0);
  expect(relativeError(coefficients, expected)).toBeLessThan(1e-10);
  const error = mean((row, r) => row.reduce((rest, value, j) => rest - value * expected[j], y[r]) ** 2);
  const average = mean((_, r) => y[r]);
  expect(r2).toBeCloseTo(1 - error / mean((_, r) => (y[r] - average) ** 2), 10);
});

test("sees collinearity through the rounding of large values", async () => {
  const path = csvFile(x.map(([a, b], row) => ({ start: 1e12 + a, end: 1e12 + a + b, length: b, target: y[row] })));
  await expect(fit(path)).rejects.toThrow('"length" is collinear with "start", "end".');
});

test("a constant label is fitted exactly", async () => {
  const result = await fit(labelled([[1], [2], [4]], [7, 7, 7]).path);
  expect(result).toMatchObject({ features: ["x0"], coefficients: [0], intercept: 7, r2: 1, rows: 3 });
});

test("refuses too few rows and too many features", async () => {
  await expect(fit(labelled(x.slice(0, 2), y).path)).rejects.toThrow("2 rows cannot determine 3 coefficients");
  const wide = textFile("wide.libsvm", Array.from({ length: 2001 }, (_, row) => `${row} ${row}:1\n`).join(""));
  await expect(fit(wide, { label: undefined })).rejects.toThrow("2000 features at most. The input has 2001.");
});
