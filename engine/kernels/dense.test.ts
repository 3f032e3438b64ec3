import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../runtime/random.js";
import { addProduct, assignToNearest, matrixRows, triangleOf } from "./dense.js";

test("has the bits of a plain loop, for any shape and transposition", () => {
  const products = fc.record({
    m: fc.nat(7),
    k: fc.nat(9),
    n: fc.nat(27),
    transpose: fc.constantFrom(undefined, "a", "b"),
  });
  const agrees = (product, seed) => {
    const { m, k, n, transpose } = product;
    const random = seededRandom(seed);
    const [a, b, sums] = [m * k, k * n, m * n].map((length) => Float64Array.from({ length }, () => random() - 0.5));
    const expected = sums.map((sum, at) => {
      const [i, j] = [Math.floor(at / n), at % n];
      for (let p = 0; p < k; p++) {
        sum += a[transpose === "a" ? p * m + i : i * k + p] * b[transpose === "b" ? j * k + p : p * n + j];
      }
      return sum;
    });
    addProduct(sums, a, b, product);
    expect(sums).toEqual(expected);
  };
  fc.assert(fc.property(products, fc.nat(), agrees), { seed: 1, numRuns: 300 });
});

test("has the bits of a plain loop, over one block or many, and breaks ties toward the first center", () => {
  const agrees = (rows, width, k, seed) => {
    const random = seededRandom(seed);
    const [points, centers] = [rows, k].map((count) =>
      Float64Array.from({ length: count * width }, () => Math.floor(4 * random()) / 3),
    );
    const expected = {
      choices: new Uint32Array(rows),
      distances: new Float64Array(rows),
      offsets: centers.map(() => 0),
    };
    for (let row = 0; row < rows; row++) {
      const gapsTo = (c) => points.subarray(row * width, (row + 1) * width).map((v, j) => v - centers[c * width + j]);
      const distances = Array.from({ length: k }, (_, c) => gapsTo(c).reduce((sum, gap) => sum + gap * gap, 0));
      expected.distances[row] = Math.min(...distances);
      const choice = (expected.choices[row] = distances.indexOf(expected.distances[row]));
      gapsTo(choice).forEach((gap, j) => (expected.offsets[choice * width + j] += gap));
    }
    expect(assignToNearest(matrixRows(points, width), centers)).toEqual(expected);
  };
  const shape = [fc.nat(200), fc.constantFrom(1, 2, 5, 70), fc.integer({ min: 1, max: 6 })];
  fc.assert(fc.property(...shape, fc.nat(), agrees), { seed: 1, numRuns: 100 });
});

function gram(matrix, width) {
  return Array.from({ length: width * width }, (_, at) => {
    let sum = 0;
    for (let row = 0; row < matrix.length; row += width) {
      sum += matrix[row + Math.floor(at / width)] * matrix[row + (at % width)];
    }
    return sum;
  });
}

test("is upper triangular with the rows' own Gram matrix, also when built on an earlier one", () => {
  const agrees = (upper, lower, width, seed) => {
    const random = seededRandom(seed);
    const isZeroColumn = (at) => at % width === seed % 11;
    const rows = Float64Array.from({ length: (upper + lower) * width }, (_, at) =>
      isZeroColumn(at) ? 0 : random() - 0.5,
    );
    const above = triangleOf(matrixRows(rows.subarray(0, upper * width), width));
    const triangle = triangleOf(matrixRows(rows.subarray(upper * width), width), above);
    expect(triangle.every((value, at) => at % width >= Math.floor(at / width) || value === 0)).toBe(true);
    const expected = gram(rows, width);
    expect(Math.max(...gram(triangle, width).map((value, at) => Math.abs(value - expected[at])))).toBeLessThan(1e-11);
  };
  const shape = [fc.nat(20), fc.nat(300), fc.constantFrom(1, 2, 7, 33)];
  fc.assert(fc.property(...shape, fc.nat(), agrees), { seed: 1, numRuns: 100 });
});
