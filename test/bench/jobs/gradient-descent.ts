// Logistic regression by plain gradient descent on normal random rows, as the other systems run it.
import { LogisticPass, LogisticRows } from "../../../engine/kernels/logistic.js";
import { fillWithNormals } from "./normals.js";

const width = 50;
const blockRows = 2_000;
const rowsOf = ({ params }) => params.rows ?? 400_000;

function addScaled(sums, column, factor) {
  for (let row = 0; row < sums.length; row++) sums[row] += factor * column[row];
}

export const gradientDescent = {
  load(partition, ctx) {
    const columns = Array.from({ length: width }, () => new Float64Array(blockRows));
    return Array.from({ length: rowsOf(ctx) / partition.count / blockRows }, () => {
      const scores = new Float64Array(blockRows);
      columns.forEach((column, at) => {
        fillWithNormals(column, ctx.random);
        addScaled(scores, column, (2 * at) / (width - 1) - 1);
      });
      return new LogisticRows({ columns, codes: scores.map((score) => Number(score > 0)) });
    });
  },
  init: () => ({ model: new Float64Array(width) }),
  compute(blocks, coefficients) {
    const pass = new LogisticPass({ coefficients });
    for (const block of blocks) pass.add(block);
    return { gradient: pass.sums().gradient, lastPid: process.pid };
  },
  combine(a, b) {
    addScaled(a.gradient, b.gradient, 1);
    return { gradient: a.gradient, lastPid: b.lastPid };
  },
};

export const step = (model, { gradient }, ctx) => ({
  model: model.map((value, at) => value - gradient[at] / rowsOf(ctx)),
});
