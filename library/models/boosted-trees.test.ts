import { describe, expect, test } from "vitest";
import { seededRandom } from "../../engine/runtime/random.js";
import { loadModel as loadAnywhere } from "../../sdk/model.js";
import { csvFile, labelled, textFile } from "../../test/support/datasets.js";
import { applying, customers, learning, run, sparseRows, train } from "../../test/support/models.js";
import { builtin, treesBuiltin } from "./boosted-trees.js";

/** The job as it runs on a large table. */
const spread = treesBuiltin(0).job;
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const exactly = (trees, more) => ({ label: "target", validation: 0, trees, ...more });

/**
 * Exact greedy boosting of numeric columns, by trying every split of the rows themselves. It gives each row's margins.
 */
function plainBoosting({ x, y, weights, classes, rounds, depth, l2 }) {
  const outputs = classes > 2 ? classes : 1;
  const total = (rows, term) => rows.reduce((sum, row) => sum + weights[row] * term(row), 0);
  const all = [...y.keys()];
  const share = (wanted) => total(all, (row) => Number(y[row] === wanted)) / total(all, () => 1);
  const base = (output) => {
    if (!classes) return total(all, (row) => y[row]) / total(all, () => 1);
    return classes === 2 ? Math.log(share(1) / share(0)) : Math.log(share(output));
  };
  const margins = y.map(() => Array.from({ length: outputs }, (_, output) => base(output)));
  const valuesOf = (own) => {
    if (!classes) return own;
    return classes === 2
      ? [1 / (1 + Math.exp(-own[0]))]
      : own.map((each) => 1 / own.reduce((sum, other) => sum + Math.exp(other - each), 0));
  };
  for (let round = 0; round < rounds; round++) {
    const values = margins.map(valuesOf);
    for (let output = 0; output < outputs; output++) {
      const slope = (row) => values[row][output] - (classes > 2 ? Number(y[row] === output) : y[row]);
      const curvature = (row) => (classes ? Math.min(2, outputs) * values[row][output] * (1 - values[row][output]) : 1);
      const score = (rows) => total(rows, slope) ** 2 / (total(rows, curvature) + l2);
      const grow = (rows, levels) => {
        let best = { score: score(rows) + 1e-9 };
        for (let column = 0; levels > 0 && column < x[0].length; column++) {
          for (const cut of new Set(rows.map((row) => x[row][column]))) {
            for (const blank of [-Infinity, Infinity]) {
              const goesLeft = (row) => (x[row][column] === "" ? blank : x[row][column]) < cut;
              const sides = [rows.filter(goesLeft), rows.filter((row) => !goesLeft(row))];
              const own = score(sides[0]) + score(sides[1]);
              if (own > best.score && sides.every((side) => total(side, curvature) >= 1)) best = { score: own, sides };
            }
          }
        }
        if (best.sides) return best.sides.forEach((side) => grow(side, levels - 1));
        const step = -total(rows, slope) / (total(rows, curvature) + l2);
        for (const row of rows) margins[row][output] += 0.3 * step;
      };
      grow(all, depth);
    }
  }
  return margins.map(valuesOf);
}

test.each([0, 2, 3])("with %i classes, weights and blanks, it equals exact greedy boosting", async (classes) => {
  const random = seededRandom(classes);
  const x = Array.from({ length: 150 }, () => [
    1 + Math.floor(30 * random()),
    random() < 0.2 ? "" : 1 + Math.floor(20 * random()),
    1 + Math.floor(4 * random()),
  ]);
  const scores = x.map(([a, b, c]) => a / 10 + (b === "" ? 2 : b / 10) * (c > 2 ? 1 : -1) + 2 * random());
  const y = scores.map((score) => (classes ? Number(score > 2) + Number(classes > 2 && score > 4) : score));
  const weights = y.map(() => 1 + 2 * random());
  const records = labelled(x, y).records.map((record, row) => ({ ...record, w: weights[row] }));
  const params = exactly(3, { weight: "w", depth: 3, l2: 2, learningRate: 0.3 });
  const { model, result } = await train(spread, csvFile(records), params);
  const expected = plainBoosting({ x, y, weights, classes, rounds: 3, depth: 3, l2: 2 });
  const found = records
    .map(model.predict)
    .map(({ prediction, probabilities }) => probabilities?.slice(classes === 2 ? 1 : 0) ?? [prediction]);
  expect(found).toEqual(expected.map((values) => values.map((value) => expect.closeTo(value, 5))));
  expect(result).toMatchObject({
    task: classes ? "classification" : "regression",
    trees: 3,
    rows: 150,
    converged: true,
  });
});

describe("one model, byte for byte", () => {
  const table = () => csvFile(customers(1_200));
  const sampled = { trees: 6, rowSample: 0.7, columnSample: 0.6 };

  test.each([
    ["two classes", table, { ...learning("left"), trees: 8 }],
    ["three classes and weights", table, { ...learning("tier", true), ...sampled }],
    [
      "a quantity, by group, with the mean for blanks",
      table,
      { ...learning("spend", true), ...sampled, group: "town", impute: "mean" },
    ],
    [
      "folds in time, and a search",
      table,
      { ...learning("left"), trees: 3, folds: 2, time: "since", search: { bins: [8, 700] } },
    ],
    ["LIBSVM", () => sparseRows(600).path, sampled],
  ])("of %s, gathered or at any number of partitions", async (_, input, params) => {
    const path = input();
    const { saved, result } = await run(builtin.job, path, params);
    expect(Object.keys(saved)).toEqual(["model.json", "xgboost.json"]);
    for (const partitions of [1, 3, 50]) {
      const other = await run(spread, path, params, { partitions });
      expect(Buffer.concat(Object.values(other.saved)).equals(Buffer.concat(Object.values(saved)))).toBe(true);
      if (!params.weight) expect(other.result).toEqual(result);
    }
  });

  test("of more rows than the bins' sample takes", async () => {
    const random = seededRandom(2);
    const x = Array.from({ length: 70_000 }, (_, row) => [row + random(), Number(row === 69_000)]);
    const { path } = labelled(
      x,
      x.map(([a, rare]) => Math.sin(a / 5e3) + 1e3 * rare),
    );
    const params = {
      label: "target",
      trees: 2,
      validation: 0.1,
      impute: "median",
      depth: 3,
      columnSample: 1,
      rowSample: 1,
      l2: 0,
      learningRate: 1,
    };
    const [one, many] = [
      await train(spread, path, params, { partitions: 1 }),
      await train(spread, path, params, { partitions: 7 }),
    ];
    expect(many.text).toBe(one.text);
    expect(one.model.predict({ x0: 69_000, x1: 1 }).prediction).toBeGreaterThan(900);
  });

  test("but another for another seed", async () => {
    const texts = await Promise.all(
      [0, 1].map(
        async (seed) => (await train("boosted-trees", table(), { ...learning("left"), ...sampled }, { seed })).text,
      ),
    );
    expect(texts[0]).not.toBe(texts[1]);
  });
});

test.each(["left", "tier", "spend"])("predict, loadModel and lockstep/model agree on %s, to the bit", async (label) => {
  const trained = await train("boosted-trees", csvFile(customers(800)), { ...learning(label), trees: 11 });
  const fresh = customers(200, 2).map((record, row) => ({
    ...record,
    age: row % 7 ? record.age : "",
    plan: row % 5 ? record.plan : "new",
  }));
  const { records, counters } = await applying("predict", trained, csvFile(fresh));
  expect(records).toEqual(fresh.map(trained.model.predict));
  expect(records).toEqual(fresh.map((await loadAnywhere(trained.json)).predict));
  expect(counters["predict.valuesIgnored"]).toBe(40);
  expect(trained.model.features).toEqual(["age", "town", "use", "plan", "pays", "since"]);
});

test("LIBSVM stays sparse, and a 0 is the same whether it is written or not", async () => {
  const { path, records, labels } = sparseRows(2_000);
  const trained = await train("boosted-trees", path, { trees: 40 });
  const predictions = records.map(trained.model.predict);
  expect(mean(predictions.map(({ prediction }, row) => Number(prediction === labels[row])))).toBeGreaterThan(0.8);
  expect((await applying("predict", trained, path)).records).toEqual(predictions);
  expect(records.map((await loadAnywhere(trained.json)).predict)).toEqual(predictions);
  expect(records.map((record) => trained.model.predict({ 2: 0, 3: 0, ...record }))).toEqual(predictions);
  expect(
    trained.result.importance
      .slice(0, 3)
      .map(({ column }) => column)
      .sort(),
  ).toEqual(["1", "2", "3"]);
});

test("one split parts any set of up to 64 levels from the others, also of more than a byte can number", async () => {
  for (const high of [10.5, -10.5]) {
    const records = Array.from({ length: 1_800 }, (_, row) => ({
      zip: `z${row % 600}`,
      target: (row % 600) % 11 === 3 ? high : 0.25,
    }));
    const { model } = await train(
      spread,
      csvFile(records),
      exactly(1, { task: "regression", depth: 1, learningRate: 1, l2: 0 }),
    );
    expect(records.map((record) => model.predict(record).prediction)).toEqual(
      records.map(({ target }) => expect.closeTo(target, 5)),
    );
  }
});

test("a column of many levels and no meaning does little harm", async () => {
  const random = seededRandom(3);
  const records = Array.from({ length: 8_000 }, () => [random(), random()]).map(([a, b]) => ({
    ...{ a, b, noise: `n${Math.floor(1_600 * random())}` },
    y: Math.sin(6 * a) + 2 * b + random(),
  }));
  const rmse = async (params) =>
    (await run("boosted-trees", csvFile(records), { label: "y", validation: 0.2, patience: 5, ...params })).result
      .validation.rmse;
  expect(await rmse()).toBeLessThan(1.4 * (await rmse({ exclude: "noise" })));
});

test("a few huge labels do not hide the held-out error of the others", async () => {
  const x = Array.from({ length: 4_000 }, (_, row) => [row % 7, Number(row % 100 === 0)]);
  const { path } = labelled(
    x,
    x.map(([a, isHuge]) => (isHuge ? 1e10 : a + 0.5)),
  );
  const { result } = await run("boosted-trees", path, {
    label: "target",
    validation: 0.2,
    learningRate: 0.5,
    depth: 4,
  });
  expect(result.validation.rmse).toBeLessThan(0.5);
});

test("a blank may be all that tells rows apart", async () => {
  const records = Array.from({ length: 60 }, (_, row) => ({ x: row % 2 ? "" : row % 10, target: row % 2 }));
  const { model } = await train("boosted-trees", csvFile(records), exactly(20, { depth: 1 }));
  expect([null, undefined, NaN, "", " n/a", -1e9, 1e9].map((x) => model.predict({ x }).prediction)).toEqual([
    1, 1, 1, 1, 1, 0, 0,
  ]);
  expect(model.predict({}).prediction).toBe(1);
});

test.each([
  ["a large offset", (value) => 1.7e12 + value, 1e-3],
  ["a tiny scale", (value) => 1e-12 * value, 1e-15],
])("a label with %s loses nothing", async (_, scaled, tolerance) => {
  const x = Array.from({ length: 90 }, (_, row) => [row % 3]);
  const { model } = await train(
    "boosted-trees",
    labelled(
      x,
      x.map(([a]) => scaled(a)),
    ).path,
    exactly(12, { task: "regression", learningRate: 0.5, l2: 0 }),
  );
  for (const x0 of [0, 1, 2]) expect(Math.abs(model.predict({ x0 }).prediction - scaled(x0))).toBeLessThan(tolerance);
});

test("a weight counts as that many rows, and weights that sum to 1 as if they averaged 1", async () => {
  const records = customers(300).map(({ age, plan, spend }, row) => ({ age, plan, target: spend, w: 1 + (row % 3) }));
  const predictions = async (rows, params) =>
    records.map((await train("boosted-trees", csvFile(rows), exactly(5, params))).model.predict);
  const close = (all) => all.map(({ prediction }) => ({ prediction: expect.closeTo(prediction, 3) }));
  const repeated = records.flatMap((record) => Array(record.w).fill(record));
  expect(await predictions(records, { weight: "w" })).toEqual(close(await predictions(repeated, { exclude: "w" })));
  const tiny = records.map((record) => ({ ...record, w: 1 / 300 }));
  expect(await predictions(tiny, { weight: "w" })).toEqual(close(await predictions(records, { exclude: "w" })));
});

describe("when it stops", () => {
  const table = () => csvFile(customers(1_000));

  test("with a share held out, it saves the rounds that did best there", async () => {
    const { result, json, warnings, metrics } = await train("boosted-trees", table(), {
      ...learning("left"),
      validation: 0.3,
      patience: 10,
    });
    expect({ ...result, warnings }).toMatchObject({ converged: true, warnings: [], validation: { rows: 300 } });
    expect(json).toMatchObject({ converged: true, trees: { length: result.trees } });
    expect(result.validation.auc).toBeGreaterThan(0.9);
    expect(result.validation.logLoss).toBeLessThan(metrics["validation.logLoss"]);
    const cut = await train("boosted-trees", table(), { ...learning("left"), validation: 0.3, trees: result.trees });
    expect(cut.json).toEqual({ ...json, converged: false });
    expect(cut.warnings).toEqual([expect.stringContaining("Raise trees")]);
  });

  test("the training loss is that of the trees so far, and of many rows comes from a sample that partitions do not change", async () => {
    const lossAfter = async (job, path, partitions) =>
      (await train(job, path, { ...learning("spend"), validation: 0, trees: 6 }, { partitions })).metrics[
        "training.rmse"
      ];
    const rmseOfFive = async (path) =>
      (
        await applying(
          "evaluate",
          await train("boosted-trees", path, { ...learning("spend"), validation: 0, trees: 5 }),
          path,
        )
      ).result.rmse;
    const [few, many] = [table(), csvFile(customers(9_000))];
    expect(await lossAfter("boosted-trees", few, 2)).toBeCloseTo(await rmseOfFive(few), 5);
    const sampled = await lossAfter("boosted-trees", many, 2);
    expect(sampled / (await rmseOfFive(many))).toBeCloseTo(1, 1);
    expect(await lossAfter(spread, many, 7)).toBe(sampled);
  });

  test("by default it then learns from all rows, for no more than `trees` rounds", async () => {
    const { result, json, warnings } = await train("boosted-trees", table(), {
      ...learning("spend"),
      trees: 7,
      rowSample: 1,
    });
    expect(result).toMatchObject({ trees: 7, converged: false, refit: true, validation: { rows: 200 } });
    expect(json.trees[0].cover[0]).toBe(1_000);
    expect(warnings).toEqual([expect.stringContaining("Raise trees")]);
  });

  test("at the limit of its size it warns, and saves what it has", async () => {
    const { result, warnings } = await train(treesBuiltin(0, 20).job, table(), {
      label: "spend",
      columns: "age,use",
      validation: 0,
      depth: 2,
    });
    expect({ ...result, warnings }).toMatchObject({
      trees: 3,
      converged: false,
      warnings: [expect.stringContaining("nodes. Lower depth")],
    });
  });

  test.each([2, 3, 5, 9, 14, 15, 16])(
    "at a limit of %i supersteps it warns, and saves what it has",
    async (maxSupersteps) => {
      const { result, warnings, model } = await train(
        spread,
        table(),
        { ...learning("left"), trees: 5, depth: 2 },
        { maxSupersteps },
      );
      expect([result.converged, model.converged]).toEqual([false, false]);
      expect(warnings[0]).toContain("--max-supersteps");
    },
  );
});

test.each([
  ["x,target\n1e39,1\n1,0\n", 'Column "x" holds a value beyond 3.4e38'],
  ["x,target\n1,1e31\n2,0.5\n3,1\n", "too large for trees"],
])("it refuses %j", async (text, message) => {
  await expect(run("boosted-trees", textFile("a.csv", text), exactly(1))).rejects.toThrow(message);
});

test("it warns of a column that 32-bit floats blur, and of a model without a split", async () => {
  const seconds = Array.from({ length: 60 }, (_, second) => [
    new Date(Date.UTC(2024, 0, 1, 0, 0, second)).toISOString(),
  ]);
  const { warnings } = await run("boosted-trees", labelled(seconds, [...seconds.keys()]).path, exactly(2));
  expect(warnings).toEqual([
    expect.stringContaining('the values of "x0" apart'),
    expect.stringContaining("No tree has a split"),
  ]);
});

test("the report has the scores beside a baseline, the confusion, the importance and what was done with the columns", async () => {
  const records = customers(500).map((record, row) => (row < 3 ? { ...record, left: "" } : record));
  const report = builtin.summarize(
    (await run("boosted-trees", csvFile(records), { ...learning("left"), trees: 20 })).result,
  );
  expect(report).toMatch(/^task +classification\ntrees +20\nrows +497\n/);
  expect(report).toMatch(
    /\n99 held-out rows +model +baseline\nlog loss( +0\.\d{4}){2}\naccuracy.*\nAUC +0\.[89]\d+ +0\.5000\n/,
  );
  expect(report).toMatch(/\nactual \\ predicted +no +yes\nno +\d+ +\d+\nyes +\d+ +\d+\n/);
  expect(report).toMatch(/\ncolumn +importance\nuse +\d+\.\d% +#{30}\n/);
  expect(report).toMatch(/\nid +left out: it only names the row[^]*\nuse +\d+ blanks\n[^]*lack of a label: 3 rows\.$/);
});
