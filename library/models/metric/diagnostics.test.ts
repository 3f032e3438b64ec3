import { expect, test } from "vitest";
import { seededRandom } from "../../../engine/runtime/random.js";
import { diagnosticsOf, mergeResiduals, rocOf, sampleResiduals } from "./diagnostics.js";
import { areaUnder, rankingOf } from "./ranking.js";

const ranked = (scores, labels) =>
  rankingOf(Float64Array.from(scores), (row) => labels[row] === 1, new Float64Array(scores.length).fill(1), Infinity);

test("the ROC curve steps at each threshold, and goes straight through rows that tie", () => {
  const steps = rocOf([ranked([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])]);
  expect([steps[0], steps[49], steps[50], steps[100]]).toEqual([0.5, 0.5, 1, 1]);
  const diagonal = rocOf([ranked([0.3, 0.3, 0.3], [0, 1, 0])]);
  diagonal.forEach((rate, step) => expect(rate).toBeCloseTo(step / 100, 12));
  expect(rocOf([ranked([0.2, 0.7], [1, 1])])).toBeUndefined();
});

test("the area under the plotted curve is the AUC", () => {
  const random = seededRandom(1);
  const scores = Array.from({ length: 5_000 }, random);
  const ranking = ranked(
    scores,
    scores.map((score) => Number(random() < score)),
  );
  const roc = rocOf([ranking]);
  const area = roc.slice(1).reduce((sum, rate, at) => sum + (rate + roc[at]) / 200, 0);
  expect(area).toBeCloseTo(areaUnder(ranking), 2);
});

test("the sample of residuals is spread over the rows, and is the same however they are divided", () => {
  const predicted = Float64Array.from({ length: 6_000 }, (_, row) => row % 3_000);
  const residuals = predicted.map((value) => (value % 7) - 3);
  const labels = predicted.map((value, row) => value + residuals[row]);
  function sampled(size) {
    const parts = Array.from({ length: predicted.length / size }, (_, part) =>
      sampleResiduals(...[labels, residuals].map((all) => all.subarray(part * size, (part + 1) * size))),
    );
    return diagnosticsOf([{ residuals: parts.reduce(mergeResiduals) }]).residuals;
  }
  const whole = sampled(6_000);
  expect(new Set(whole.map(([value]) => value)).size).toBe(200);
  expect(whole.every(([value, residual]) => residual === (value % 7) - 3)).toBe(true);
  expect(Math.abs(whole[100][0] - 1_500)).toBeLessThan(300);
  expect([sampled(50), sampled(1_500)]).toEqual([whole, whole]);
});
