import { expect, test } from "vitest";
import { seededRandom } from "../../../engine/runtime/random.js";
import { parameterCount, scoreRows } from "./network.js";

test.each([
  ["classification", 3],
  ["regression", 1],
])("the gradient for %s equals finite differences of the loss", (task, outputs) => {
  const random = seededRandom(9);
  const numbers = (length) => Float64Array.from({ length }, () => random() - 0.5);
  const rows = Uint32Array.from({ length: 150 }, (_, row) => row);
  const dataset = {
    rows: 150,
    numbers: [numbers(150), numbers(150)],
    weights: numbers(150).map(Math.abs),
    targets: task === "regression" ? numbers(150) : rows.map((row) => row % 3),
  };
  const encoding = {
    means: numbers(2),
    scales: Float64Array.of(0.3, 2),
    target: task === "regression" ? { mean: 1, scale: 2 } : undefined,
  };
  const sizes = [2, 9, 4, outputs];
  const parameters = numbers(parameterCount(sizes));
  const gradient = parameters.map(() => 0);
  scoreRows(dataset, rows, { network: { sizes, parameters }, encoding }, gradient);
  gradient.forEach((slope, at) => {
    const lossAt = (step) => {
      const network = { sizes, parameters: parameters.with(at, parameters[at] + step) };
      return scoreRows(dataset, rows, { network, encoding }).loss;
    };
    expect(slope).toBeCloseTo((lossAt(1e-7) - lossAt(-1e-7)) / 2e-7, 5);
  });
});
