// Logistic regression by plain gradient descent on normal random rows, as the other systems run it.
import { axpy, matvec, packMatrix } from "lockstep";
import { fillWithNormals } from "./normals.js";

const columns = 50;
/** A block stays in the processor's cache between its two products. */
const blockRows = 1_000;
const rowsOf = ({ params }) => params.rows ?? 400_000;

const truth = Float64Array.from({ length: columns }, (_, at) => (2 * at) / (columns - 1) - 1);

/** Replaces each score with the derivative of its row's loss. */
function toResiduals(scores, labels) {
  for (let row = 0; row < scores.length; row++) scores[row] = 1 / (1 + Math.exp(-scores[row])) - labels[row];
  return scores;
}

export const gradientDescent = {
  load(partition, ctx) {
    const values = new Float64Array(blockRows * columns);
    return Array.from({ length: rowsOf(ctx) / partition.count / blockRows }, () => {
      fillWithNormals(values, ctx.random);
      const features = packMatrix({ rows: blockRows, columns, values });
      return { features, labels: matvec(features, truth).map((score) => Number(score > 0)) };
    });
  },
  init: () => ({ model: new Float64Array(columns) }),
  compute(blocks, coefficients) {
    const gradient = new Float64Array(columns);
    for (const { features, labels } of blocks) {
      const residuals = toResiduals(matvec(features, coefficients), labels);
      axpy(1, matvec(features, residuals, { transpose: true }), gradient);
    }
    return { gradient, lastPid: process.pid };
  },
  combine: (a, b) => ({ gradient: axpy(1, b.gradient, a.gradient), lastPid: b.lastPid }),
};

export const step = (model, { gradient }, ctx) => ({ model: axpy(-1 / rowsOf(ctx), gradient, model) });
