import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../runtime/random.js";
import { matrixRows, triangleOf } from "./qr.js";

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
