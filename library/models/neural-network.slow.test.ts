import { describe, expect, test } from "vitest";
import { loadModel } from "../../sdk/index.js";
import { runLocal } from "../../sdk/run-local.js";
import { lacksSharedData } from "../../test/support/availability.js";
import { digits, savedModel } from "../../test/support/datasets.js";
import { builtin } from "./neural-network.js";

const { job } = builtin;

describe.skipIf(lacksSharedData())("on digits", () => {
  test.each([0, 1, 2, 3, 4])("seed %i classes 96 in 100 of a held-out fifth", async (seed) => {
    const { train, heldOut } = digits();
    const outcome = await runLocal(job, { inputs: [train.path], params: { label: "target" }, seed });
    const model = await loadModel(savedModel(outcome));
    const correct = heldOut.records.filter((record) => model.predict(record).prediction === record.target);
    expect(correct.length / heldOut.records.length).toBeGreaterThanOrEqual(0.96);
    expect(outcome.result).toMatchObject({ layers: [64, 100, 10], rows: 1438, converged: true });
  });
});
