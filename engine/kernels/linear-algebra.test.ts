import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { seededRandom } from "../runtime/random.js";
import { encodeValue } from "../values/encode.js";
import { axpy, dot, matmul, matvec } from "./linear-algebra.js";
import { packMatrix } from "./matrix.js";

describe.each([Float64Array, Float32Array])("on %o", (Values) => {
  const round = Values === Float32Array ? Math.fround : (value) => value;
  /** A view at an odd offset, as of a larger array. */
  const vectorOf = (length, draw) => Values.from({ length: length + 1 }, draw).subarray(1);
  const matrixOf = (rows, columns, isTransposed, draw) => ({
    rows: isTransposed ? columns : rows,
    columns: isTransposed ? rows : columns,
    values: vectorOf(rows * columns, draw),
  });
  const entryOf = ({ columns, values }, isTransposed, i, j) => values[isTransposed ? j * columns + i : i * columns + j];
  /** Small whole numbers, whose sums are exact in any order. */
  const wholeNumbers = (seed) => {
    const random = seededRandom(seed);
    return () => Math.floor(19 * random()) - 9;
  };

  test("matmul has the bits of a plain loop, for any shape and transposition, in one block or many", () => {
    const agrees = ([m, k, n], transposeA, transposeB, seed) => {
      const random = seededRandom(seed);
      const a = matrixOf(m, k, transposeA, () => random() - 0.5);
      const b = matrixOf(k, n, transposeB, () => random() - 0.5);
      const values = new Values(m * n).map((_, at) => {
        let sum = 0;
        for (let p = 0; p < k; p++) {
          sum = round(sum + round(entryOf(a, transposeA, Math.floor(at / n), p) * entryOf(b, transposeB, p, at % n)));
        }
        return sum;
      });
      expect(matmul(a, b, { transposeA, transposeB })).toEqual({ rows: m, columns: n, values });
    };
    const large = fc.constantFrom([515, 3, 2], [3, 515, 2], [2, 3, 483], [2, 257, 241], [257, 257, 3]);
    const shapes = fc.oneof({ weight: 6, arbitrary: fc.tuple(fc.nat(7), fc.nat(9), fc.nat(39)) }, large);
    fc.assert(fc.property(shapes, fc.boolean(), fc.boolean(), fc.nat(), agrees), { seed: 1, numRuns: 250 });
  });

  test("matvec equals a plain loop", () => {
    const agrees = ([m, k], transpose, seed) => {
      const draw = wholeNumbers(seed);
      const [matrix, vector] = [matrixOf(m, k, transpose, draw), vectorOf(k, draw)];
      const expected = new Values(m).map((_, i) =>
        vector.reduce((sum, value, p) => sum + value * entryOf(matrix, transpose, i, p), 0),
      );
      expect(matvec(matrix, vector, { transpose })).toEqual(expected);
    };
    const large = fc.constantFrom([4_100, 1], [1, 4_100], [2_049, 3], [3, 2_049], [200, 50]);
    const shapes = fc.oneof(fc.tuple(fc.nat(20), fc.nat(40)), large);
    fc.assert(fc.property(shapes, fc.boolean(), fc.nat(), agrees), { seed: 1, numRuns: 100 });
  });

  test("a packed matrix gives the bits of the plain one, and a transposed product those of a plain loop", () => {
    const agrees = ([m, k], transpose, seed) => {
      const random = seededRandom(seed);
      const draw = () => random() - 0.5;
      const [matrix, vector] = [matrixOf(m, k, transpose, draw), vectorOf(k, draw)];
      const product = matvec(matrix, vector, { transpose });
      expect(matvec(packMatrix(matrix), vector, { transpose })).toEqual(product);
      const plainSum = (_, i) =>
        vector.reduce((sum, value, p) => round(sum + round(value * entryOf(matrix, true, i, p))), 0);
      if (transpose) expect(product).toEqual(product.map(plainSum));
    };
    const large = fc.constantFrom([4_100, 1], [1, 4_100], [2_049, 7], [7, 2_049], [200, 50]);
    const shapes = fc.oneof(fc.tuple(fc.nat(20), fc.nat(40)), large);
    fc.assert(fc.property(shapes, fc.boolean(), fc.nat(), agrees), { seed: 1, numRuns: 150 });
  });

  test("a packed matrix is a copy, which later matrices and products leave alone", () => {
    const values = Values.of(1, 2, 3, 4, 5, 6);
    const packed = packMatrix({ rows: 2, columns: 3, values });
    values.fill(0);
    const large = packMatrix({ rows: 3, columns: 1_000_001, values: new Values(3_000_003).fill(NaN) });
    expect(matvec(large, Values.of(1, 1, 1), { transpose: true }).every(Number.isNaN)).toBe(true);
    expect(matvec(packed, Values.of(1, 1, 1))).toEqual(Values.of(6, 15));
    expect(matvec(packed, Values.of(1, 1), { transpose: true })).toEqual(Values.of(5, 7, 9));
  });

  test.each([0, 1, 7, 19, 2_048, 4_101])("dot and axpy equal a plain loop over %i numbers", (length) => {
    const draw = wholeNumbers(length);
    const [x, y] = [vectorOf(length, draw), vectorOf(length, draw)];
    expect(dot(x, y)).toBe(x.reduce((sum, value, at) => sum + value * y[at], 0));
    const expected = y.map((value, at) => value + round(round(0.1) * x[at]));
    expect(axpy(0.1, x, y)).toBe(y);
    expect(y).toEqual(expected);
    expect(axpy(-1, x, x)).toEqual(new Values(length));
  });

  test("NaN in one call leaves no trace in the next", () => {
    const square = (size, value) => ({ rows: size, columns: size, values: new Values(size * size).fill(value) });
    expect(matmul(square(9, NaN), square(9, NaN)).values.every(Number.isNaN)).toBe(true);
    expect(matmul(square(3, 1), square(3, 2))).toEqual(square(3, 6));
    expect(dot(Values.of(2), Values.of(3))).toBe(6);
  });
});

const matrix = (rows, columns, length = rows * columns) => ({ rows, columns, values: new Float64Array(length) });

test.each([
  [() => dot([1], [1]), "dot takes two Float64Arrays or two Float32Arrays, not Array and Array."],
  [() => axpy(1, new Float32Array(1), new Float64Array(1)), "not Float32Array and Float64Array."],
  [() => dot(new Float64Array(1)), "not Float64Array and Undefined."],
  [() => dot(new Float64Array(1), new Float64Array(2)), "dot got vectors of 1 and 2 numbers."],
  [() => axpy(1, new Float64Array(3), new Float64Array(2)), "axpy got vectors of 3 and 2 numbers."],
  [() => axpy(undefined, new Float64Array(1), new Float64Array(1)), "axpy takes a number first, not Undefined."],
  [() => matvec(matrix(2, 3, 5), new Float64Array(3)), "matvec got a matrix of 2 rows and 3 columns with 5 values."],
  [() => matvec(matrix(1.5, 2), new Float64Array(2)), "a matrix of 1.5 rows"],
  [() => matvec(matrix(2, 3), new Float64Array(3), { transpose: true }), "multiply a 3 x 2 matrix by 3 numbers."],
  [() => matmul(matrix(2, 3), matrix(2, 3)), "matmul cannot multiply a 2 x 3 matrix by a 2 x 3 one."],
  [() => matmul(new Float64Array(4), matrix(2, 2)), "matmul takes a matrix as { rows, columns, values }"],
  [() => packMatrix(matrix(2, 3, 5)), "packMatrix got a matrix of 2 rows and 3 columns with 5 values."],
  [() => packMatrix({ rows: 1, columns: 1, values: Int32Array.of(1) }), "of values, not Int32Array."],
  [() => packMatrix(matrix(2 ** 28 + 1, 1)), "packMatrix takes at most 2 GiB of values."],
  [() => matvec(packMatrix(matrix(1, 1)), new Float32Array(1)), "not Float64Array and Float32Array."],
  [() => matvec(packMatrix(matrix(2, 3)), new Float64Array(2)), "multiply a 2 x 3 matrix by 2 numbers."],
  [() => encodeValue(packMatrix(matrix(1, 1)), "part"), "an instance of PackedMatrix"],
])("a wrong argument is named (%#)", (call, message) => expect(call).toThrow(message));
