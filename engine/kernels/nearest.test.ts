import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../runtime/random.js";
import { NearestCenters } from "./nearest.js";
import { PointRows } from "./point-rows.js";

/** The first `dense` columns are stored as such, and the others as sparse rows. */
function pointRowsOf(points, width, dense = width, Column = Float64Array) {
  const stored = points.map((point) => [...point.slice(dense).entries()].filter(([, value]) => value !== 0));
  let entries = 0;
  const sparse = {
    width: width - dense,
    offsets: Uint32Array.of(0, ...stored.map((row) => (entries += row.length))),
    indices: Uint32Array.from(stored.flat(), ([index]) => index),
    values: Float64Array.from(stored.flat(), ([, value]) => value),
  };
  const numbers = Array.from({ length: dense }, (_, column) => Column.from(points, (point) => point[column]));
  return new PointRows({ rows: points.length, numbers, sparse: dense < width ? sparse : undefined });
}

/** Every distance is measured, with its terms in the kernel's order. */
function fullSearch(points, centers) {
  const offsets = centers.map((center) => center.map(() => 0));
  const sizes = centers.map(() => 0);
  const found = points.map((point) => {
    const distances = centers.map((center) => {
      const lanes = [0, 0, 0, 0];
      point.forEach((value, at) => (lanes[at % 4] += (value - center[at]) * (value - center[at])));
      return lanes[0] + lanes[2] + (lanes[1] + lanes[3]);
    });
    const choice = distances.indexOf(Math.min(...distances));
    point.forEach((value, at) => (offsets[choice][at] += value - centers[choice][at]));
    sizes[choice]++;
    return [choice, distances[choice]];
  });
  const [choices, distances] = [0, 1].map((at) => found.map((pair) => pair[at]));
  return { choices, distances, sizes, offsets: offsets.flat() };
}

function search(rows, centers) {
  const { distances, sizes, offsets, scored } = new NearestCenters(Float64Array.from(centers.flat())).assign(rows);
  return {
    scored,
    found: { choices: [...rows.choices], distances: [...distances], sizes: [...sizes], offsets: [...offsets] },
  };
}

const kindsOfValues = {
  ties: (random) => Math.floor(4 * random()),
  "near ties": (random) => Math.floor(3 * random()) + 1e-9 * random(),
  floats: (random) => Math.fround(random()),
  "a large offset": (random) => 1e12 + random(),
  outliers: (random) => random() * (random() < 0.02 ? 1e45 : 1),
  "every scale": (random) => 10 ** (300 * random() - 170),
  "squares that underflow": (random) => 1e-162 * random(),
  huge: (random) => 1e140 * random(),
};

test.each(Object.keys(kindsOfValues))("has the bits of a full search as centers come, move and go: %s", (kind) => {
  const agrees = (rows, width, sparse, changes, seed) => {
    const random = seededRandom(seed);
    const newPoint = () => Array.from({ length: width }, () => kindsOfValues[kind](random));
    const points = Array.from({ length: rows }, newPoint);
    const Column = kind === "floats" ? Float32Array : Float64Array;
    const stored = pointRowsOf(points, width, Math.max(0, width - sparse), Column);
    const toward = (from, share) => newPoint().map((value, at) => from[at] + share * (value - from[at]));
    let centers = [newPoint(), newPoint(), newPoint()];
    for (const change of changes) {
      centers = {
        add: () => [...centers, ...points.slice(0, 2), ...Array.from({ length: seed % 12 }, newPoint)],
        creep: () => centers.map((center) => toward(center, 0.02 * random())),
        jump: () => centers.with(seed % centers.length, newPoint()),
        replace: () => Array.from({ length: 1 + (seed % 20) }, newPoint),
        stay: () => centers,
      }[change]();
      expect(search(stored, centers).found).toEqual(fullSearch(points, centers));
    }
  };
  const changes = fc.array(fc.constantFrom("add", "creep", "creep", "jump", "replace", "stay"), { minLength: 4 });
  const shape = [fc.nat(120), fc.constantFrom(1, 2, 5, 8, 70), fc.constantFrom(0, 0, 3)];
  fc.assert(fc.property(...shape, changes, fc.nat(), agrees), { seed: 1, numRuns: 25 });
});

test("points of clear clusters need no scores once the centers have nearly settled", () => {
  const random = seededRandom(1);
  const centers = Array.from({ length: 20 }, (_, at) => [10 * at, 1e6, -10 * at]);
  const points = Array.from({ length: 1_000 }, (_, at) => centers[at % 20].map((value) => value + random()));
  const rows = pointRowsOf(points, 3);
  const moved = centers.map((center) => center.map((value) => value + 0.5));
  expect([search(rows, centers).scored, search(rows, moved).scored]).toEqual([1_000, 0]);
  expect([...rows.pointAt(999)]).toEqual(points[999]);
});
