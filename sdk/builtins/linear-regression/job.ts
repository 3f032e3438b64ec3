import * as z from "zod";
import { LockstepError } from "../../errors.js";
import { matrixRows, type RowSource } from "../../kernels/row-source.js";
import { triangleOf } from "../../kernels/triangle.js";
import { featureNames } from "../../models/inputs.js";
import { labelledParams } from "../training/columns.js";
import type { Dataset } from "../training/dataset.js";
import { DenseRows } from "../training/dense-rows.js";
import type { Overview } from "../training/survey.js";
import { saveModel, trainingJob } from "../training/training-job.js";
import { fitOf } from "./fit.js";
import type { Triangle } from "./least-squares.js";

const params = z.object({ ...labelledParams, l2: z.number().min(0).default(0) });

export interface Result {
  features: string[];
  coefficients: number[];
  intercept: number;
  r2: number;
  rows: number;
}

/** Each partition's part grows with the square of this. */
const maxFeatures = 2_000;

/** The columns 1, the features and the label, centred, and with each row scaled by the root of its weight. */
function systemOf(dataset: Dataset, { inputs, means, target }: Overview): RowSource {
  const features = new DenseRows(dataset, inputs);
  const centers = [0, ...means, target!.mean];
  return {
    rows: dataset.rows,
    width: centers.length,
    fill(block, stride, first, count) {
      features.fill(block.fill(1, 0, count).subarray(stride), stride, first, count);
      block.set(dataset.targets!.subarray(first, first + count), block.length - stride);
      const roots = dataset.weights?.subarray(first, first + count).map(Math.sqrt);
      centers.forEach((center, column) => {
        for (let row = 0, at = column * stride; row < count; row++, at++) {
          block[at] = (block[at]! - center) * (roots ? roots[row]! : 1);
        }
      });
    },
  };
}

export default trainingJob<z.infer<typeof params>, Dataset, Overview, undefined, Triangle, Result>({
  params,
  goal: () => "number",
  prepare: (dataset) => dataset,

  start(overview) {
    const { length } = overview.means;
    if (length <= maxFeatures) return { model: overview, state: undefined };
    throw new LockstepError(
      "invalid",
      `linear-regression takes ${maxFeatures} features at most. The input has ${length}.`,
    );
  },

  compute(dataset, overview) {
    const system = systemOf(dataset, overview);
    return { values: triangleOf(system), size: system.width };
  },

  combine: (a, { values, size }) => ({ values: triangleOf(matrixRows(values, size), a.values), size }),

  update(triangle, { model: overview }, ctx) {
    const { inputs, rows } = overview;
    const { coefficients, intercept, r2, meanSquaredError } = fitOf(triangle, overview, ctx.params.l2);
    ctx.metric("loss", meanSquaredError);
    ctx.metric("r2", r2);
    saveModel(ctx, { kind: "linear-regression", inputs, coefficients, intercept });
    return { result: { features: featureNames(inputs), coefficients, intercept, r2, rows } };
  },
});
