import { expect, test } from "vitest";
import { curvesOf } from "./curves.js";

/** A metric that has these values in the supersteps from `first` on. */
const series = (name, first, values) => ({ name, values, supersteps: values.map((_, at) => first + at) });

const boosting = [
  series("rows", 0, Array(9).fill(100)),
  series("trees", 1, [1, 1, 2, 2, 3, 2, 1, 2]),
  series("validation.rmse", 1, [9, 9, 7, 7, 8, 8, 8, 8]),
];

test("trees are plotted once for each round of the fit that was scored, and not for the refit", () => {
  expect(curvesOf(boosting, "boosted-trees", {})).toEqual([
    { metric: "validation.rmse", over: "tree", xs: [1, 2, 3], ys: [9, 7, 8] },
  ]);
});

test("an epoch has the mean loss of its mini-batches", () => {
  const network = [series("loss", 0, [9, 6, 6, 4, null, 2, 1]), series("epochs", 2, [1, 1, 2, 2, 3])];
  expect(curvesOf(network, "neural-network", {})).toEqual([
    { metric: "loss", over: "epoch", xs: [1, 2, 3], ys: [7, null, 1.5] },
  ]);
});

test("a search, and a job of one's own, are plotted over the supersteps", () => {
  const axes = (...given) => curvesOf(boosting, ...given).map(({ metric, over }) => `${metric} over ${over}`);
  expect(axes("boosted-trees", { search: {} })).toEqual(["validation.rmse over superstep"]);
  expect(axes(undefined, {})).toEqual(boosting.map(({ name }) => `${name} over superstep`));
});
