import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../runtime/random.js";
import { Arena } from "./arena.js";
import { hessianReader, LogisticPass, LogisticRows } from "./logistic.js";

function problem({ seed, rows, dense, sparse, outputs, size }) {
  const random = seededRandom(seed);
  const numbers = (length, scale = 1) => Float64Array.from({ length }, () => scale * (2 * random() - 1));
  const x = Array.from({ length: rows }, () => numbers(dense + sparse).map((v, j) => (j < dense || v > 0 ? v : 0)));
  const stored = x.map((row) => [...row.subarray(dense).entries()].filter(([, value]) => value !== 0));
  const centers = Float64Array.from({ length: dense }, (_, j) => j - 1.5);
  const classes = Math.max(2, outputs);
  let entries = 0;
  const input = {
    columns: Array.from(centers, (center, j) => Float64Array.from(x, (row) => row[j] + center)),
    sparse: {
      width: sparse,
      offsets: Uint32Array.of(0, ...stored.map((row) => (entries += row.length))),
      indices: Uint32Array.from(stored.flat(), ([index]) => index),
      values: Float64Array.from(stored.flat(), ([, value]) => value),
    },
    codes: x.map(() => Math.floor(random() * classes)),
    weights: numbers(rows).map(Math.abs),
  };
  const model = { coefficients: numbers(outputs * (dense + sparse), size), intercepts: numbers(outputs), centers };
  return { x, input, model };
}

function plainLoop({ x, input, model: { coefficients, intercepts } }) {
  const sums = { loss: 0, correct: 0, gradient: coefficients.map(() => 0), interceptGradient: intercepts.map(() => 0) };
  x.forEach((row, r) => {
    const [weight, wanted] = [input.weights[r], input.codes[r]];
    const own = [...intercepts].map((b, c) => row.reduce((sum, v, j) => sum + v * coefficients[c * row.length + j], b));
    const scores = own.length === 1 ? [0, ...own] : own;
    const top = Math.max(...scores);
    const logSum = top + Math.log(scores.reduce((sum, score) => sum + Math.exp(score - top), 0));
    sums.loss += weight * (logSum - scores[wanted]);
    if (scores.indexOf(top) === wanted) sums.correct += weight;
    own.forEach((score, c) => {
      const residual = weight * (Math.exp(score - logSum) - Number(wanted === (own.length === 1 ? 1 : c)));
      sums.interceptGradient[c] += residual;
      row.forEach((value, j) => (sums.gradient[c * row.length + j] += residual * value));
    });
  });
  return sums;
}

const flatten = (sums) => [sums.loss, sums.correct, ...sums.gradient, ...sums.interceptGradient];

function evaluate(batches, model) {
  const pass = new LogisticPass(model);
  for (const batch of batches) pass.add(batch);
  return pass.sums();
}

test("equals a plain loop, for any shape, number of batches and size of score", () => {
  const shapes = fc.record({
    seed: fc.nat(),
    rows: fc.nat(70),
    dense: fc.nat(9),
    sparse: fc.nat(9),
    outputs: fc.constantFrom(1, 3, 4),
    size: fc.constantFrom(0.1, 10, 1000),
  });
  const agrees = (shape, count) => {
    const parts = Array.from({ length: count }, (_, at) => problem({ ...shape, seed: shape.seed + at }));
    const { model } = parts[0];
    const expected = parts
      .map((part) => flatten(plainLoop({ ...part, model })))
      .reduce((sums, own) => sums.map((sum, at) => sum + own[at]));
    const batches = parts.map(({ input }) => new LogisticRows(input));
    const found = flatten(evaluate(batches, model));
    expect(found).toHaveLength(expected.length);
    const errors = found.map((value, at) => Math.abs(value - expected[at]) / (1 + Math.abs(expected[at])));
    expect(Math.max(...errors)).toBeLessThan(1e-11);
  };
  fc.assert(fc.property(shapes, fc.constantFrom(1, 3), agrees), { seed: 1, numRuns: 300 });
});

test("the second derivatives equal differences of the first", () => {
  const shapes = fc.record({ seed: fc.nat(), rows: fc.nat(20), dense: fc.nat(3), sparse: fc.nat(3) });
  const agrees = (shape, outputs) => {
    const { input, model } = problem({ ...shape, outputs, size: 1 });
    const width = shape.dense + shape.sparse;
    const batches = [new LogisticRows(input), new LogisticRows({ ...input, weights: undefined })];
    const read = hessianReader(evaluate(batches, { ...model, wantsHessian: true }).hessian, width, shape.dense);
    const unknowns = [...Array(outputs).keys()].flatMap((a) => [...Array(width + 1).keys()].map((i) => [a, i]));
    for (const [a, i] of unknowns) {
      const [name, at] = i < width ? ["coefficients", a * width + i] : ["intercepts", a];
      const [below, above] = [-1e-5, 1e-5].map((step) =>
        evaluate(batches, { ...model, [name]: model[name].with(at, model[name][at] + step) }),
      );
      for (const [b, j] of unknowns) {
        const slopeOf = (sums) => (j < width ? sums.gradient[b * width + j] : sums.interceptGradient[b]);
        expect(read(a, i, b, j)).toBeCloseTo((slopeOf(above) - slopeOf(below)) / 2e-5, 7);
      }
    }
  };
  fc.assert(fc.property(shapes, fc.constantFrom(1, 3), agrees), { seed: 1, numRuns: 40 });
});

test("columns of floats give the bits of the same values as doubles", () => {
  const { input, model } = problem({ seed: 1, rows: 21, dense: 3, sparse: 2, outputs: 1, size: 1 });
  const floats = input.columns.map((column) => new Float32Array(column));
  const sumsOf = (columns) => evaluate([new LogisticRows({ ...input, columns })], { ...model, wantsHessian: true });
  expect(sumsOf(floats)).toEqual(sumsOf(floats.map((column) => new Float64Array(column))));
});

test("without weights, each row counts once", () => {
  const rows = new LogisticRows({ columns: [Float64Array.of(1, 2, 4)], codes: [0, 1, 1] });
  const zero = Float64Array.of(0);
  const model = { coefficients: zero, intercepts: zero, centers: zero };
  const { loss, gradient } = evaluate([rows], model);
  expect(loss).toBeCloseTo(3 * Math.LN2, 14);
  expect([...gradient]).toEqual([-2.5]);
  expect(() => evaluate([rows], { ...model, coefficients: new Float64Array(2) })).toThrow("Expected 1 coefficients");
});

test("thousands of copies on one thread give the same bits, wherever each lies", () => {
  const { input, model } = problem({ seed: 2, rows: 21, dense: 3, sparse: 4, outputs: 3, size: 1 });
  const copies = Array.from({ length: 5000 }, () => new LogisticRows(input));
  expect(new Set(copies.map((copy) => String(flatten(evaluate([copy], model))))).size).toBe(1);
});

test("a pass gives the same bits whichever arenas its batches lie in", () => {
  const parts = [3, 4, 5].map((seed) => problem({ seed, rows: 50, dense: 3, sparse: 4, outputs: 1, size: 1 }));
  const sumsIn = (arenas) => {
    const inArena = (arena) => (bytes) => ({ arena, address: arena.keep({ bytes }).bytes, noteChange() {} });
    const batches = parts.map(({ input }, at) => new LogisticRows(input, inArena(arenas[at])));
    return evaluate(batches, { ...parts[0].model, wantsHessian: true });
  };
  const [one, other] = [new Arena(), new Arena()];
  expect(sumsIn([one, other, one])).toEqual(sumsIn([one, one, one]));
});
