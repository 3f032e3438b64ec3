import { expect, test } from "vitest";
import { formatTicks } from "./format.js";

test.each([
  [[0, 2e7, 4e7], "0 20M 40M"],
  [[1e7, 1.00005e7], "10M 10.0005M"],
  [[-2.5e5, -0, 5e4], "-250K 0 50K"],
  [[0.1, 0.1 + 0.2, 1_500], "0.1 0.3 1,500"],
  [[1e-9, null, 1e-3, 2e18], "1e-9  0.001 2e+18"],
])("the ticks %j are short, and each differs from the next", (ticks, labels) => {
  expect(formatTicks(ticks).join(" ")).toBe(labels);
});
