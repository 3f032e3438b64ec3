import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../engine/random.js";
import { addProduct } from "./multiply.js";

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
