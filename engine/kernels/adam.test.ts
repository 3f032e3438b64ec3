import { expect, test } from "vitest";
import { seededRandom } from "../runtime/random.js";
import { descend, startAdam } from "./adam.js";

test("follows the paper's steps, over several blocks", () => {
  const random = seededRandom(1);
  const numbers = () => Float32Array.from({ length: 2_051 }, () => random() - 0.5);
  const parameters = numbers();
  const plain = Array.from(parameters, (value) => ({ value, mean: 0, square: 0 }));
  const adam = startAdam(parameters.length);
  for (let step = 1; step <= 5; step++) {
    const sums = numbers();
    descend(parameters, adam, sums, { weight: 0.5, learningRate: 0.01 });
    plain.forEach((own, at) => {
      own.mean = 0.9 * own.mean + 0.1 * 2 * sums[at];
      own.square = 0.999 * own.square + 0.001 * (2 * sums[at]) ** 2;
      const rate = (0.01 * Math.sqrt(1 - 0.999 ** step)) / (1 - 0.9 ** step);
      own.value -= (rate * own.mean) / (Math.sqrt(own.square) + 1e-8);
    });
  }
  expect(Math.max(...plain.map(({ value }, at) => Math.abs(value - parameters[at])))).toBeLessThan(2e-7);
});

test("the moments of a unit without a gradient come to 0, and not to subnormal numbers", () => {
  const [parameters, adam] = [Float32Array.of(1), startAdam(1)];
  for (let step = 0; step < 500; step++) {
    descend(parameters, adam, Float32Array.of(step === 0 ? 1 : 0), { weight: 1, learningRate: 0.01 });
  }
  expect(adam.means[0]).toBe(0);
});
