// The tables and graphs in ../shared/cases, each of which stands for a kind of file that is easily misread.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { input } from "../io/input/fixtures.js";
import { runLocal } from "../sdk/run-local.js";
import { lacksSharedData, sharedData } from "../test/support/availability.js";
import { applying, train } from "../test/support/models.js";
import { loadBuiltin } from "./registry.js";

const run = async (name, inputs, params = {}, inputOptions = {}) =>
  runLocal((await loadBuiltin(name)).job, {
    inputs: inputs.map((path) => sharedData(`../cases/${path}`)),
    params,
    inputOptions,
  });

describe.skipIf(lacksSharedData())("tables", () => {
  const fit = async (job, files, params) =>
    (
      await run(
        job,
        [files].flat().map((file) => `tables/${file}`),
        { label: "y", ...params },
      )
    ).result;
  const linear = (files, params) => fit("linear-regression", files, params);
  const opened = (name) => input({ [name]: readFileSync(sharedData(`../cases/tables/${name}`)) });
  const near = (value) => expect.closeTo(value, 9);

  test.each(["by-region-parquet", "by-region-csv"])("%s has its region from its folders", async (folder) => {
    expect((await linear(folder)).r2).toEqual(near(1));
  });

  test.each(["shuffled.parquet", "shuffled.csv"])("the index of %s is no feature", async (file) => {
    expect((await fit("logistic-regression", file)).accuracy).toBeCloseTo(0.567, 3);
  });

  test.each([[["short.csv", "whole.csv"]], [["whole.csv", "short.csv"]]])(
    "%j names the absent column",
    async (files) => {
      await expect(linear(files)).rejects.toThrow('short.csv has no column "b"');
    },
  );

  test.each([
    ["dummies.csv", {}, 0, { x: 2, plan_b: 3 }],
    ["dummies.parquet", {}, 0, { x: 2, plan_b: 3 }],
    ["date.csv", {}, -19722, { day: 1 }],
    ["line.csv.zst", {}, 1, { x: 2 }],
    ["array.json", {}, 1, { x: 2 }],
    ["line.arrow", {}, 0, { x: 2, plan_b: 3 }],
    ["nan.jsonl", { exclude: "note" }, 1, { x: 2 }],
  ])("%s gives its line", async (file, params, intercept, slopes) => {
    const coefficients = Object.values(slopes).map(near);
    const features = Object.keys(slopes);
    expect(await linear(file, params)).toMatchObject({ intercept: near(intercept), features, coefficients });
  });

  test("the dates of date.parquet are their days", async () => {
    const file = await input({ a: readFileSync(sharedData("../cases/tables/date.parquet")) }, { missing: "skip" });
    expect(await file.table(["date"])).toEqual([[-1], [19782]]);
  });

  test("bzip2 is refused by its name", async () => {
    await expect(linear("line.csv.bz2")).rejects.toThrow(/compressed with bzip2(?!.*--encoding)/);
  });

  test("a last row of sums is named, and left out on request", async () => {
    const params = { label: "y", exclude: "shop" };
    await expect(linear("totals.csv", params)).rejects.toThrow(
      /totals\.csv line 10: .* may hold totals.*--totals skip/,
    );
    const { result } = await run("linear-regression", ["tables/totals.csv"], params, { totals: "skip" });
    expect(result).toMatchObject({ intercept: near(10), coefficients: [near(2)] });
  });

  test("a qid is no feature", async () => {
    const { result } = await run("logistic-regression", ["tables/qid.svm"]);
    expect(result.rows).toBe(4);
    expect(result.features).toEqual(["1", "2"]);
  });

  test("numbers and times stay exact", async () => {
    expect((await (await opened("large-ids.jsonl")).rows()).map(({ src }) => src)).toEqual([2n ** 53n + 1n, 2n ** 53n]);
    expect((await (await opened("amounts.parquet")).rows()).flatMap(Object.values)).toEqual(
      expect.arrayContaining([100000, 100005, -23559.025]),
    );
    const times = await opened("microseconds.parquet");
    const [column] = await times.columns();
    expect(new Set((await times.table([], [column])).flat()).size).toBe(3);
  });
});

describe.skipIf(lacksSharedData())("graphs", () => {
  const graph = (job, file, params, options) => run(job, [`graphs/${file}`], params, options);

  test.each([
    ["decimal-ids.parquet", 4, 2],
    ["binary-ids.parquet", 4, 2],
    ["isolated.mtx", 5, 3],
    ["out.bip", 4, 2],
    ["float-ids.csv", 4, 1],
    ["exponent-ids.csv", 3, 1],
    ["header-twice.csv", 4, 2],
    ["hashtags.tsv", 4, 1],
    ["namibia.csv", 3, 1],
    ["blank-target.csv", 4, 2, {}, { missing: "fill=0" }],
    ["transfers.csv", 3, 1, { from: "sender", to: "receiver" }],
    ["names.csv", 5, 2, {}, { columnNames: "from,to" }],
    ["header-words.tsv", 3, 1, {}, { headerLine: 1 }],
  ])("%s has %i vertices in %i components", async (file, vertices, components, params, options) => {
    expect((await graph("wcc", file, params, options)).result).toMatchObject({ vertices, components });
  });

  test.each([
    ["transfers.csv", '"from" and "to"'],
    ["names.csv", 'line 1: "ann bob" may be a header or an edge'],
    ["header-words.tsv", 'line 1: "follower followed" may be a header or an edge'],
  ])("%s asks", async (file, question) => {
    await expect(graph("wcc", file)).rejects.toThrow(question);
  });

  test.each([
    ["bfs", "target-first.csv", 2],
    ["bfs", "gephi.csv", 2],
    ["sssp", "year-third.csv", 3],
    ["sssp", "attributes.edgelist", 5],
  ])("%s reaches 3 vertices of %s", async (job, file, maxDistance) => {
    expect((await graph(job, file, { source: 1 })).result).toMatchObject({ reached: 3, maxDistance });
  });

  test("pagerank uses weights only when asked to, and says which it did", async () => {
    const ranking = async (params) => {
      const { weighted, top } = (await graph("pagerank", "weighted.csv", params)).result;
      return [weighted, ...top.map(({ rank }) => rank.toFixed(4))];
    };
    expect(await ranking({ weighted: true })).toEqual([true, "0.4865", "0.4594", "0.0541"]);
    expect(await ranking({})).toEqual([false, "0.4865", "0.2568", "0.2568"]);
  });

  test("a symmetric matrix is undirected, unless a parameter says otherwise", async () => {
    const ranks = async (params) =>
      (await graph("pagerank", "path.mtx", params)).result.top.map(({ rank }) => rank.toFixed(4));
    expect(await ranks({})).toEqual(["0.4865", "0.2568", "0.2568"]);
    expect(new Set(await ranks({ directed: true })).size).toBe(3);
  });
});

describe.skipIf(lacksSharedData())("models", () => {
  const path = (file) => sharedData(`../cases/models/${file}`);
  const fit = (job, file, params, missing) =>
    train(`${job}-regression`, path(file), { label: "y", ...params }, { inputOptions: { missing } });

  test("a blank label is no class", async () => {
    const { result } = await fit("logistic", "blank-labels.csv", { label: "churn", exclude: "id" }, "fill=0");
    expect(result).toMatchObject({ classes: ["No", "Yes"], rows: 5, rowsWithoutLabel: 2 });
  });

  test("a blank level is the same to predict and to loadModel", async () => {
    const trained = await fit("logistic", "blank-level.csv", { categorical: "country" }, "fill=0");
    const { records } = await applying("predict", trained, path("blank-level.csv"));
    expect(trained.model.predict({ country: "", x: 1 })).toEqual(records[3]);
  });

  test("spellings are one class and one level", async () => {
    expect((await fit("logistic", "spellings.csv", { label: "churn" })).result.classes).toHaveLength(2);
    expect((await fit("linear", "grades.csv", { categorical: "grade" })).result.features).toEqual([
      "grade=1",
      "grade=2",
    ]);
  });

  test("prices are no classes", async () => {
    await expect(fit("logistic", "prices.csv", { label: "price" })).rejects.toThrow("it is a quantity");
  });

  test("row numbers are no feature", async () => {
    const { result } = await fit("logistic", "row-numbers.csv");
    expect(result.features).toEqual(["x"]);
    expect(result.accuracy).toBeLessThan(0.7);
  });

  test.each([
    ["new-rows.csv", undefined, 1],
    ["new-rows.csv", "skip", null],
    ["one-blank.csv", undefined, 1],
  ])("%s with --missing %s has three predictions", async (file, missing, second) => {
    const { records } = await applying(
      "predict",
      await fit("linear", "line.csv", {}, "fill=0"),
      path(file),
      {},
      { inputOptions: { missing } },
    );
    expect(records.map(({ prediction }) => prediction)).toEqual(
      [3, second, 7].map((value) => value && expect.closeTo(value, 9)),
    );
  });
});
