// Held-out rows, folds and searches, on every supervised model.
import { expect, test } from "vitest";
import { seededRandom } from "../../../engine/runtime/random.js";
import { csvFile, textFile } from "../../../test/support/datasets.js";
import { applying, customers, learning, run, train } from "../../../test/support/models.js";
import { loadBuiltin } from "../../registry.js";

const models = [
  ["boosted-trees", "left", { trees: 10 }],
  ["boosted-trees", "spend", { trees: 10 }],
  ["logistic-regression", "tier", {}],
  ["linear-regression", "spend", {}],
  ["neural-network", "left", { hidden: 8, maxEpochs: 20, learningRate: 0.03 }],
];

const close = (value) =>
  JSON.parse(JSON.stringify(value), (_, each) => (typeof each === "number" ? expect.closeTo(each, 6) : each));
const lossOf = ({ rmse, logLoss }) => rmse ?? logLoss;

/** The customers in an order that has nothing to do with their `day`. */
const dated = () => customers(600).map((record, row) => ({ ...record, day: (row * 7) % 600 }));

test.each(models)(
  "%s of %s: `time` holds out the latest rows, and their scores are those of evaluate",
  async (job, label, params) => {
    const trained = await train(job, csvFile(dated()), {
      ...learning(label, true),
      ...params,
      time: "day",
      validation: 0.25,
    });
    const latest = csvFile(dated().filter(({ day }) => day >= 450));
    const { classes, roc, residuals, ...scores } = (await applying("evaluate", trained, latest, { weight: "w" }))
      .result;
    expect(trained.result.validation).toMatchObject(close({ ...scores, rows: 150 }));
    expect(classes).toEqual(trained.result.classes);
    expect(trained.result).toMatchObject(close(classes ? { roc } : { residuals }));
    expect(lossOf(trained.result.validation)).toBeLessThan(lossOf(trained.result.baseline));
  },
);

test.each([
  ["logistic-regression", "left"],
  ["linear-regression", "spend"],
])("%s learns nothing from the held-out rows, and all from them in a refit", async (job, label) => {
  const columns = { label, columns: "age,plan,pays" };
  const terms = async (records, params) => {
    const { coefficients, intercept } = (await run(job, csvFile(records), { ...columns, ...params })).result;
    return [coefficients, intercept];
  };
  const earlier = dated().filter(({ day }) => day < 300);
  expect(await terms(dated(), { time: "day", validation: 0.5 })).toEqual(close(await terms(earlier)));
  for (const params of [{ time: "day" }, { folds: 3 }, { validation: 0.5, refit: true }]) {
    expect(await terms(dated(), params)).toEqual(close(await terms(dated())));
  }
});

test("`group` keeps a customer's rows together, so random labels score as chance", async () => {
  const random = seededRandom(3);
  const people = Array.from({ length: 150 }, (_, who) => ({
    who: `p${who}`,
    a: random(),
    b: random(),
    y: Number(random() < 0.5),
  }));
  const path = csvFile(
    Array.from({ length: 10 }, (_, visit) =>
      people.map((person) => ({ ...person, who: visit % 2 ? person.who : person.who.toUpperCase() })),
    ).flat(),
  );
  const fit = async (params) =>
    (await run("boosted-trees", path, { label: "y", trees: 60, learningRate: 0.3, ...params })).result;
  expect((await fit({ exclude: "who" })).validation.accuracy).toBeGreaterThan(0.97);
  const grouped = await fit({ group: "who", folds: 3 });
  expect(grouped.validation.accuracy).toBeLessThan(0.62);
  expect(grouped.folds.map(({ rows }) => rows)).toEqual([500, 500, 500]);
  expect(grouped.features).toEqual(["a", "b"]);
});

test("a share takes its part of every class from a sorted file, at any number of partitions", async () => {
  const path = csvFile(Array.from({ length: 300 }, (_, row) => ({ x: row % 11, y: Math.floor(row / 100) })));
  const scores = async (partitions) =>
    (await run("logistic-regression", path, { label: "y", validation: 0.2 }, { partitions })).result.validation;
  const { confusion, rows } = await scores(1);
  expect(rows).toBe(60);
  for (const cells of confusion) expect(Math.abs(cells[0] + cells[1] + cells[2] - 20)).toBeLessThanOrEqual(2);
  expect(await scores(7)).toEqual(close(await scores(1)));
});

test("each fold in time learns from the past alone", async () => {
  const records = Array.from({ length: 90 }, (_, day) => ({ day, x: day % 2, y: Math.floor(day / 30) * 10 }));
  const { result } = await run("linear-regression", csvFile(records), {
    label: "y",
    columns: "x",
    time: "day",
    folds: 2,
  });
  expect(result.folds.map(({ rmse }) => rmse)).toEqual(close([10, 15]));
  expect(result.validation).toMatchObject(close({ rows: 60, rmse: 12.5 }));
});

test.each(models)(
  "%s of %s: a search reads once, and saves what its best candidate gives alone",
  async (name, label, params) => {
    const { job, summarize } = await loadBuiltin(name);
    let loads = 0;
    function load(...given) {
      loads++;
      return job.load(...given);
    }
    const given = { ...learning(label), ...params, validation: 0.3 };
    const { result } = await run({ ...job, load }, csvFile(customers(600)), {
      ...given,
      search: { l2: [1e5, 0.01, 1e3] },
    });
    expect(loads).toBe(8);
    expect(result.search.best).toEqual({ l2: 0.01 });
    expect(result.search.trials.map((trial) => trial.params.l2)).toEqual([1e5, 0.01, 1e3]);
    expect(lossOf(result.validation)).toBe(
      Math.min(...result.search.trials.map(({ validation }) => lossOf(validation))),
    );
    expect(summarize(result)).toMatch(/The search, the best first:\nl2 +(rmse|log loss)\n0\.01 /);
    if (name === "neural-network") return;
    expect((await run(name, csvFile(customers(600)), { ...given, l2: 0.01 })).result).toEqual({
      ...result,
      search: undefined,
    });
  },
);

test.each(models)("%s of %s: the columns that make the label matter most", async (job, label, params) => {
  const { importance } = (await run(job, csvFile(customers(1_500)), { ...learning(label), ...params, folds: 2 }))
    .result;
  expect(
    importance
      .slice(0, 2)
      .map(({ column }) => column)
      .sort(),
  ).toEqual(["town", "use"]);
  expect(importance.find(({ column }) => column === "pays").share).toBeLessThan(0.08);
});

test.each([
  [{ search: { rate: [1] } }, 'cannot vary "rate". It takes l2, intercept'],
  [{ search: { l2: [1, -1] } }, 'Parameter "search.l2" has -1'],
  [{ search: { l2: 1 } }, 'Parameter "search.l2"'],
  [{ search: { l2: [...Array(1001).keys()] } }, "1001 combinations, and the limit is 1000"],
  [{ search: { l2: [1] }, validation: 0 }, "A search needs held-out rows"],
  [{ group: "g", time: "x" }, "Give one of the two"],
  [{ group: "g", folds: 3 }, 'Column "g" has too few different values for 3 folds'],
  [{ folds: 5 }, "too few rows for 5 folds"],
  [{ time: "t" }, 'Column "t" has a blank'],
])("%j is refused", async (params, message) => {
  const path = textFile("a.csv", "x,g,t,y\n1,a,1,2\n2,b,,3\n3,a,2,5\n4,b,3,4\n");
  await expect(run("linear-regression", path, { label: "y", columns: "x", ...params })).rejects.toThrow(message);
});
