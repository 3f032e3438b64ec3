import { expect, test } from "vitest";
import { seededRandom } from "../../../engine/runtime/random.js";
import { emptyScore, parameterCount, scoreRows } from "./network.js";

test.each([
  ["classification", 3],
  ["regression", 1],
])("the gradient for %s equals finite differences of the loss", (task, outputs) => {
  const random = seededRandom(9);
  const numbers = (length) => Float64Array.from({ length }, () => random() - 0.5);
  const rowOf = (row) => [task === "regression" ? random() : row % 3, random(), 0, ...numbers(2)];
  const examples = { values: Float64Array.from([...Array(150).keys()].flatMap(rowOf)), numericCount: 2 };
  const encoding = {
    means: numbers(2),
    scales: Float64Array.of(0.3, 2),
    target: task === "regression" ? { mean: 1, scale: 2 } : undefined,
  };
  const sizes = [2, 9, 4, outputs];
  const parameters = numbers(parameterCount(sizes));
  const gradient = parameters.map(() => 0);
  scoreRows(examples, { network: { sizes, parameters }, encoding }, emptyScore(), gradient);
  gradient.forEach((slope, at) => {
    const lossAt = (step) => {
      const network = { sizes, parameters: parameters.with(at, parameters[at] + step) };
      const score = emptyScore();
      scoreRows(examples, { network, encoding }, score);
      return score.loss;
    };
    expect(slope).toBeCloseTo((lossAt(1e-7) - lossAt(-1e-7)) / 2e-7, 5);
  });
});
