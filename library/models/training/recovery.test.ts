// The training jobs through new epochs, in which the job goes back to a commit and some partitions are loaded anew.
import { expect, onTestFinished, test, vi } from "vitest";
import { BinnedRows } from "../../../engine/kernels/binned-rows.js";
import { createMasterRole, createPartitionRole, loadPartition } from "../../../engine/job.js";
import { checkParams } from "../../../engine/runtime/params.js";
import { seededRandom } from "../../../engine/runtime/random.js";
import { encodeValue } from "../../../engine/values/encode.js";
import { defaultBatchLimits } from "../../../io/input/records/batch-limits.js";
import { pinInputs } from "../../../io/input/files/pin.js";
import { splitInput } from "../../../io/input/files/split.js";
import { checkInputOptions } from "../../../io/input/records/options.js";
import { csvFile, labelled } from "../../../test/support/datasets.js";
import { smallPaging } from "../../../test/support/paging.js";
import { customers, learning, sparseRows, train } from "../../../test/support/models.js";
import { loadBuiltin } from "../../registry.js";
import { treesBuiltin } from "../boosted-trees.js";

const count = 5;
const spread = treesBuiltin(0).job;
const roomy = () => smallPaging(2 ** 24, defaultBatchLimits.maxRows);
const emptyTally = () => ({ counters: new Map(), metrics: new Map(), warnings: [] });

/**
 * Runs a job. After each superstep, `crash(supersteps)` may give the number of supersteps to go back by, and the
 * partitions that are lost. `absent(superstep)` may give one that a partial barrier leaves out.
 */
async function runWith(
  given,
  path,
  params,
  { crash = () => undefined, absent = () => undefined, from, paging = roomy() } = {},
) {
  const job = typeof given === "string" ? (await loadBuiltin(given)).job : given;
  const files = await pinInputs([path]);
  const slices = splitInput(files, count);
  const options = checkInputOptions({});
  const host = {
    ...{ jobId: "job", seed: 0, partitions: count, maxSupersteps: Infinity, files: new Map(), log: () => undefined },
    params: await checkParams(job.params, JSON.stringify(params)),
    store: async (bytes) => bytes,
    input: { files, options },
    paging,
    slicesOf: (index) => slices[index],
  };
  const loaded = [];
  for (let index = 0; index < count; index++) loaded.push(await loadPartition(job, host, index));
  let master = createMasterRole(job, host);
  let answer = await (from
    ? master.resume(from.supersteps, encodeValue(from.position, "position"), emptyTally())
    : master.start([]));
  const snapshots = [];
  for (let reached = -1; answer.kind !== "result";) {
    const { supersteps } = answer;
    snapshots[supersteps] ??= answer.snapshot?.slice();
    const fault = supersteps > reached ? crash(supersteps) : undefined;
    reached = Math.max(reached, supersteps);
    if (fault) {
      for (const index of fault.lost) {
        loaded[index].pages.free();
        loaded[index] = await loadPartition(job, host, index);
      }
      master = createMasterRole(job, host);
      const to = Math.max(0, supersteps - fault.back);
      answer = await master.resume(to, snapshots[to].slice(), emptyTally());
      continue;
    }
    const present = loaded.filter(({ index }) => index !== absent(supersteps));
    const contribution = await createPartitionRole(job, host, present, () => true).step(supersteps, answer.release);
    answer = await master.update(supersteps, contribution, true);
  }
  const saved = answer.output.map(({ content }) => new TextDecoder().decode(content));
  return { json: answer.json, supersteps: answer.supersteps, saved };
}

const table = () => csvFile(customers(500));

const jobs = [
  ["trees", spread, table, { ...learning("tier", true), trees: 6, depth: 3, group: "town", impute: "median" }],
  ["trees in a search", spread, table, { ...learning("spend"), trees: 3, folds: 2, search: { bins: [4, 300] } }],
  ["trees on LIBSVM", spread, () => sparseRows(400).path, { trees: 8, depth: 3 }],
  ["gathered trees", "boosted-trees", table, { ...learning("left"), trees: 20 }],
  ["logistic-regression", "logistic-regression", table, { ...learning("left"), tolerance: 1e-3 }],
  ["logistic-regression in folds", "logistic-regression", table, { ...learning("left"), tolerance: 1e-2, folds: 2 }],
  ["logistic-regression with Newton steps", "logistic-regression", table, learning("tier")],
  ["linear-regression", "linear-regression", table, { ...learning("spend"), folds: 3, time: "since" }],
  ["neural-network", "neural-network", table, { ...learning("spend"), hidden: 4, maxEpochs: 3 }],
  ["k-means", "k-means", table, { k: 3, columns: "age,use,plan", impute: "median" }],
  ["k-means on LIBSVM", "k-means", () => sparseRows(400).path, { k: 3 }],
  ["logistic-regression on LIBSVM", "logistic-regression", () => sparseRows(400).path, { tolerance: 1e-3 }],
  ["neural-network on LIBSVM", "neural-network", () => sparseRows(400).path, { hidden: 4, maxEpochs: 3 }],
];

function crashes(seed) {
  const random = seededRandom(seed);
  const fault = () => ({ back: Math.floor(12 * random() ** 2), lost: [0, 1, 2, 3, 4].filter(() => random() < 0.3) });
  return () => (random() < 0.3 ? fault() : undefined);
}

test.each(jobs)("%s: the same files, result and supersteps through any crashes", async (_, job, input, params) => {
  const path = input();
  const expected = await runWith(job, path, params);
  for (const seed of [1, 2]) expect(await runWith(job, path, params, { crash: crashes(seed) })).toEqual(expected);
});

test.each(jobs)("%s: the same at any memory, also through crashes", async (_, job, input, params) => {
  const path = input();
  const inMemory = smallPaging(2 ** 24, 24);
  const expected = await runWith(job, path, params, { paging: inMemory });
  expect(inMemory.pool.spilledBytes).toBe(0);
  for (const share of [0, 0.4]) {
    const paging = smallPaging(share * inMemory.pool.neededBytes, 24);
    expect(await runWith(job, path, params, { paging, crash: crashes(3) })).toEqual(expected);
    expect(paging.pool.spilledBytes).toBeGreaterThan(0);
  }
});

/** An expectation that takes any number within rounding of the given one. */
const roughly = (json) =>
  JSON.parse(json, (_, value) => (typeof value === "number" ? expect.closeTo(value, 5) : value));

test.each(jobs.filter(([name]) => !/neural|k-means/.test(name)))(
  "%s: many batches give what one does",
  async (name, job, input, params) => {
    const path = input();
    const whole = await runWith(job, path, params);
    const paging = smallPaging(2 ** 24, 24, name === "trees" ? 600 : undefined);
    const batched = await runWith(job, path, params, { paging });
    expect(JSON.parse(batched.json)).toEqual(roughly(whole.json));
    if (name.includes("trees")) expect(batched.saved).toEqual(whole.saved);
  },
);

test("a recovery replays the trees over the lost partitions alone, and the others undo only what was not committed", async () => {
  const path = table();
  const params = { ...learning("spend"), trees: 40, depth: 2, validation: 0 };
  const added = vi.spyOn(BinnedRows.prototype, "addToMargins");
  onTestFinished(() => added.mockRestore());
  async function rowsAdded(faults) {
    added.mockClear();
    await runWith(spread, path, params, faults);
    return added.mock.calls.reduce((sum, [{ start, end }]) => sum + end - start, 0);
  }
  // A round takes two supersteps, so this is after 30 rounds, and goes back by two.
  const extra = (await rowsAdded({ crash: (at) => at === 63 && { back: 4, lost: [2] } })) - (await rowsAdded());
  const [replayed, undone] = [30 * (500 / count), 2 * 2 * 500];
  expect(extra).toBeGreaterThan(0.9 * replayed);
  expect(extra).toBeLessThan(1.1 * (replayed + undone));
});

test("under a partial barrier, a stage that needs every partition is repeated, and trees refuse", async () => {
  const path = table();
  const params = { ...learning("spend"), validation: 0.2 };
  const whole = await runWith("linear-regression", path, params);
  const late = await runWith("linear-regression", path, params, {
    absent: (at) => ([0, 1, 4].includes(at) ? 3 : undefined),
  });
  expect(late.supersteps).toBe(whole.supersteps + 3);
  expect(JSON.parse(late.json)).toMatchObject({ rows: 500, validation: { rows: 100 } });
  await expect(runWith("linear-regression", path, params, { absent: () => 3 })).rejects.toThrow("Leave out --quorum");
  await expect(runWith(spread, path, params, { absent: (at) => at === 5 && 3 })).rejects.toThrow("Leave out --quorum");
  const network = await runWith("neural-network", path, { ...params, maxEpochs: 2 }, { absent: (at) => at === 1 && 3 });
  expect(JSON.parse(network.json).epochs).toBe(2);
});

test("a checkpoint of version 1 goes on from the model that it holds", async () => {
  const x = Array.from({ length: 90 }, (_, row) => [row % 9]);
  const { path, y } = labelled(
    x,
    x.map(([a], row) => Number(a + (row % 4) > 5)),
  );
  const inputs = { numeric: ["x0"], categorical: [] };
  const resumed = async (job, params, model, state) =>
    JSON.parse((await runWith(job, path, params, { from: { supersteps: 9, position: { model, state } } })).json);
  const one = (value) => Float64Array.of(value);

  const { result } = await train("logistic-regression", path, { label: "target" });
  const centered = {
    inputs,
    means: one(4),
    coefficients: one(result.coefficients[0]),
    intercepts: one(result.intercept + 4 * result.coefficients[0]),
  };
  expect(
    await resumed("logistic-regression", { label: "target", maxIterations: 1, tolerance: 1e-6 }, centered, {
      classes: [0, 1],
    }),
  ).toMatchObject({
    converged: true,
    loss: expect.closeTo(result.loss, 12),
  });
  const centers = Float64Array.of(8, 7, 3);
  expect((await resumed("k-means", { k: 3, columns: "x0", maxIterations: 1 }, { inputs, centers })).centers).toEqual([
    [8],
    [7],
    [3],
  ]);
  const network = { sizes: [1, 2], parameters: Float64Array.of(-3, 3, 0, 0) };
  const encoding = { inputs, means: one(4), scales: one(2) };
  const still = { label: "target", hidden: [], learningRate: 1e-9, maxEpochs: 1, validation: 0 };
  expect((await resumed("neural-network", still, { network, encoding }, { classes: [0, 1] })).accuracy).toBe(
    y.filter((label, row) => label === Number(x[row][0] > 4)).length / 90,
  );
  const line = await train("linear-regression", path, { label: "target" }, { partitions: count });
  expect(await resumed("linear-regression", { label: "target" }, { inputs, means: one(4) })).toEqual(line.result);
  expect(await resumed("linear-regression", { label: "target" }, undefined)).toEqual(line.result);
});
