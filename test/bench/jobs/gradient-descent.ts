// Logistic regression by plain gradient descent on normal random rows, as the other systems run it.
import { LogisticRows } from "../../../dist/sdk/kernels/logistic.js";

const [rows, width] = [400_000, 50];

/** Marsaglia's polar method. `values` has an even length. */
function fillWithNormals(values, random) {
  for (let at = 0; at < values.length;) {
    const x = 2 * random() - 1;
    const y = 2 * random() - 1;
    const square = x * x + y * y;
    if (square >= 1 || square === 0) continue;
    const scale = Math.sqrt((-2 * Math.log(square)) / square);
    values[at++] = x * scale;
    values[at++] = y * scale;
  }
  return values;
}

function addScaled(sums, column, factor) {
  for (let row = 0; row < sums.length; row++) sums[row] += factor * column[row];
}

export const gradientDescent = {
  load(partition, ctx) {
    const scores = new Float64Array(rows / partition.count);
    const columns = Array.from({ length: width }, () => fillWithNormals(new Float64Array(scores.length), ctx.random));
    columns.forEach((column, at) => addScaled(scores, column, (2 * at) / (width - 1) - 1));
    return new LogisticRows({ columns, codes: scores.map((score) => Number(score > 0)) });
  },
  init: () => ({ model: new Float64Array(width) }),
  compute: (data, coefficients) => ({ gradient: data.evaluate({ coefficients }).gradient, lastPid: process.pid }),
  combine(a, b) {
    addScaled(a.gradient, b.gradient, 1);
    return { gradient: a.gradient, lastPid: b.lastPid };
  },
};

export const step = (model, { gradient }) => ({ model: model.map((value, at) => value - gradient[at] / rows) });
