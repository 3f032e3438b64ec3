import { expect, test } from "vitest";
import { seededRandom } from "../../../engine/runtime/random.js";
import { emptyScore, parameterCount, scoreRows } from "./network.js";

/** The weighted loss of rows of a target, a weight and the features, in double precision. */
function plainLoss(rows, sizes, parameters) {
  return rows.reduce((loss, [wanted, weight, ...features]) => {
    let first = 0;
    const outputs = sizes.slice(1).reduce((inputs, units, layer) => {
      const weights = parameters.slice(first, (first += (inputs.length + 1) * units));
      const sums = Array.from({ length: units }, (_, unit) =>
        [...inputs, 1].reduce((sum, input, at) => sum + input * weights[at * units + unit], 0),
      );
      return layer < sizes.length - 2 ? sums.map((sum) => Math.max(0, sum)) : sums;
    }, features);
    if (outputs.length === 1) return loss + weight * (outputs[0] - wanted) ** 2;
    return loss + weight * (Math.log(outputs.reduce((sum, output) => sum + Math.exp(output), 0)) - outputs[wanted]);
  }, 0);
}

test.each([
  ["classification", 3],
  ["regression", 1],
])("the gradient for %s equals finite differences of the loss", (task, outputs) => {
  const random = seededRandom(9);
  const numbers = (length) => Float32Array.from({ length }, () => random() - 0.5);
  // The third feature is sparse, and is -2 in the rows that lack it.
  const encoding = {
    means: Float64Array.of(0, 0, 1),
    scales: Float64Array.of(1, 1, 0.5),
    target: task === "regression" ? { mean: 1, scale: 2 } : undefined,
  };
  const rows = Array.from({ length: 150 }, (_, row) => [
    ...Float32Array.of(task === "regression" ? random() : row % 3, random()),
    ...numbers(2),
    row % 2 ? -2 : numbers(1)[0],
  ]);
  const values = Float32Array.from(
    rows.flatMap(([wanted, weight, a, b, c]) => [wanted, weight, ...(c === -2 ? [0, a, b] : [1, a, b, 0, c])]),
  );
  const sizes = [3, 19, 4, outputs];
  const parameters = numbers(parameterCount(sizes));
  const gradient = parameters.map(() => 0);
  const score = emptyScore();
  scoreRows({ values, numericCount: 2 }, { network: { sizes, parameters }, encoding }, score, gradient);
  expect(score.loss).toBeCloseTo(plainLoss(rows, sizes, [...parameters]), 4);
  gradient.forEach((slope, at) => {
    const lossAt = (step) => plainLoss(rows, sizes, [...parameters].with(at, parameters[at] + step));
    expect(slope).toBeCloseTo((lossAt(1e-7) - lossAt(-1e-7)) / 2e-7, 4);
  });
});
