import { describe, expect, test } from "vitest";
import { seededRandom } from "../../engine/runtime/random.js";
import { runLocal } from "../../sdk/run-local.js";
import { lacksSharedData } from "../../test/support/availability.js";
import { csvFile, iris } from "../../test/support/datasets.js";
import { builtin } from "./k-means.js";

const { job } = builtin;

const cluster = (points, params, options = {}) =>
  runLocal(job, { inputs: [csvFile(points.map(([a, b]) => ({ a, b })))], params, ...options });

function expectTrueOf(points, { centers, sizes, inertia, rows }) {
  const counts = centers.map(() => 0);
  let sum = 0;
  for (const point of points) {
    const distances = centers.map((center) => center.reduce((total, value, j) => total + (value - point[j]) ** 2, 0));
    counts[distances.indexOf(Math.min(...distances))]++;
    sum += Math.min(...distances);
  }
  expect({ sizes, rows }).toEqual({ sizes: counts, rows: points.length });
  expect(inertia / sum).toBeCloseTo(1, 10);
}

const random = seededRandom(5);
const cloud = Array.from({ length: 400 }, () => [random(), random()]);

describe.skipIf(lacksSharedData())("on iris", () => {
  test.each([0, 1, 2, 3, 4])("seed %i reaches an inertia of 78.95", async (seed) => {
    const { path, x, features } = iris();
    const { result, metrics } = await runLocal(job, { inputs: [path], params: { k: 3, columns: features }, seed });
    expect(result.inertia).toBeLessThanOrEqual(78.95);
    expect(result).toMatchObject({ converged: true, features, inertia: metrics.inertia });
    expectTrueOf(x, result);
  });
});

test("finds 25 separate groups of very unequal size, far from the origin", async () => {
  const sizes = Array.from({ length: 25 }, (_, group) => (group === 0 ? 2000 : group));
  const points = sizes.flatMap((size, group) =>
    Array.from({ length: size }, () => [1e9 + 1000 * (group % 5) + random(), 1000 * Math.floor(group / 5) + random()]),
  );
  const { result } = await cluster(points, { k: 25 });
  expect(result.sizes.toSorted()).toEqual(sizes.toSorted());
});

test("with a tolerance of almost 0, each center is the mean of its rows", async () => {
  const { result } = await cluster(cloud, { k: 7, tolerance: 1e-20 });
  const weighted = result.centers.reduce((sum, [a], center) => sum + a * result.sizes[center], 0);
  expect(weighted).toBeCloseTo(
    cloud.reduce((sum, [a]) => sum + a, 0),
    9,
  );
  expect(result.converged).toBe(true);
});

test("refills clusters that the seeding left empty", async () => {
  // Every round of draws lands on copies of the farthest point not yet drawn, so few candidates are distinct.
  const points = Array.from({ length: 12 * 40 }, (_, row) => [100 ** (row % 12), 0]);
  const { result, supersteps } = await cluster(points, { k: 12 });
  expect(result).toMatchObject({ sizes: new Array(12).fill(40), converged: true });
  expect(supersteps).toBeGreaterThan(8);
});

test.each([1, 2, 4, 7, 8])("at a limit of %i supersteps it warns, and its figures are true", async (maxSupersteps) => {
  const { result, warnings } = await cluster(cloud, { k: 20 }, { maxSupersteps });
  expect(result.centers).toHaveLength(20);
  expect(result.converged).toBe(false);
  expect(warnings).toEqual([expect.stringContaining("--max-supersteps")]);
  expectTrueOf(cloud, result);
});

test("maxIterations ends it with a warning", async () => {
  const { warnings } = await cluster(cloud, { k: 20, maxIterations: 1 });
  expect(warnings).toEqual([expect.stringContaining("maxIterations")]);
});

test("refuses more clusters than rows, or than distinct rows", async () => {
  await expect(cluster(cloud.slice(0, 2), { k: 3 })).rejects.toThrow("k is 3, but the input has only 2 rows.");
  const repeated = cloud.map((_, row) => cloud[row % 3]);
  await expect(cluster(repeated, { k: 4 })).rejects.toThrow("k is 4, but the input has only 3 distinct rows.");
});
