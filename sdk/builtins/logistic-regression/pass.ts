import { LogisticRows, type LogisticSums } from "../../kernels/logistic.js";
import type { Inputs } from "../../models/inputs.js";
import type { Dataset } from "../training/dataset.js";
import { placeKeys, type Features } from "../training/features.js";
import type { Survey } from "../training/survey.js";
import { addScaled, dot } from "../training/vectors.js";

export interface Data {
  /** Numeric columns are stored less this partition's own means, so a large offset costs no precision. */
  readonly rows: LogisticRows;
  readonly centers: Float64Array;
  readonly keys: Features["keys"];
  readonly labelTexts: readonly string[];
}

/** Each output's score is its intercept, plus its coefficients times the features less their `means`. */
export interface Model {
  readonly inputs: Inputs;
  readonly classOfText: ReadonlyMap<string, number>;
  readonly means: Float64Array;
  /** Laid out [output][feature]. */
  readonly coefficients: Float64Array;
  readonly intercepts: Float64Array;
}

export function prepare({ numbers, sparse, keys, labels, weights }: Dataset, survey: Survey): Data {
  const centers = survey.features[0]!.means;
  const rows = new LogisticRows({ columns: numbers, centers, sparse, codes: labels!.codes, weights });
  return { rows, centers, keys, labelTexts: labels!.values };
}

/** One partition's share of the loss and its gradient. */
export function sumOverRows({ rows, centers, keys, labelTexts }: Data, model: Model): LogisticSums {
  const width = model.means.length;
  const places = new Int32Array(rows.width);
  places.set([...centers.keys()]);
  places.set(placeKeys(keys, model.inputs), centers.length);
  const shifts = new Float64Array(width);
  shifts.set(centers);
  addScaled(shifts, model.means, -1);

  const coefficients = new Float64Array(model.intercepts.length * rows.width);
  const intercepts = model.intercepts.map((intercept, output) => {
    const all = model.coefficients.subarray(output * width, (output + 1) * width);
    for (let at = 0; at < places.length; at++) coefficients[output * rows.width + at] = all[places[at]!]!;
    return intercept + dot(all, shifts);
  });
  const sums = rows.evaluate({
    coefficients,
    intercepts,
    classOfCode: labelTexts.map((text) => model.classOfText.get(text)!),
  });

  const gradient = new Float64Array(model.coefficients.length);
  sums.interceptGradient.forEach((residual, output) => {
    const all = addScaled(gradient.subarray(output * width, (output + 1) * width), shifts, residual);
    for (let at = 0; at < places.length; at++) all[places[at]!]! += sums.gradient[output * rows.width + at]!;
  });
  return { ...sums, gradient };
}

export function addSums(a: LogisticSums, b: LogisticSums): LogisticSums {
  return {
    loss: a.loss + b.loss,
    correct: a.correct + b.correct,
    gradient: addScaled(a.gradient, b.gradient),
    interceptGradient: addScaled(a.interceptGradient, b.interceptGradient),
  };
}
