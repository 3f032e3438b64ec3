// What every model makes of a raw table.
import { describe, expect, test } from "vitest";
import { csvFile, textFile } from "../../../test/support/datasets.js";
import { applying, customers, learning, run, train } from "../../../test/support/models.js";
import { isNamedLikeId } from "./column-types.js";

const quick = {
  "boosted-trees": { trees: 3 },
  "logistic-regression": {},
  "linear-regression": {},
  "neural-network": { hidden: 3, maxEpochs: 2 },
};

/** A table with a column `x`, a label, and the given column. */
const withColumn = (name, valueAt, rows = 60) =>
  csvFile(Array.from({ length: rows }, (_, row) => ({ [name]: valueAt(row), x: row % 7, y: row % 2 })));
const useOf = async (name, valueAt, rows, params) =>
  (await run("boosted-trees", withColumn(name, valueAt, rows), { label: "y", trees: 1, ...params })).result.columns[1];

test.each(Object.keys(quick))(
  "%s needs only the label, says what it did, and scores as it was trained",
  async (job) => {
    const label = job === "linear-regression" ? "spend" : "left";
    const records = customers(300).map((record, row) => (row % 50 === 7 ? { ...record, [label]: "NA" } : record));
    const trained = await train(job, csvFile(records), { ...learning(label), ...quick[job] });
    const fills = job !== "boosted-trees";
    expect(trained.result).toMatchObject({ rows: 294, rowsWithoutLabel: 6 });
    expect(trained.counters).toEqual({ "input.rowsWithoutLabel": 6 });
    expect(trained.result.columns.slice(0, 8)).toEqual([
      { column: label, use: "label" },
      { column: "id", use: "left out", reason: "it only names the row, like an id" },
      { column: "age", use: "numeric" },
      {
        column: "town",
        use: "categorical",
        levels: expect.any(Number),
        blanks: expect.any(Number),
        ...(fills && { fill: "" }),
      },
      { column: "use", use: "numeric", blanks: expect.any(Number), ...(fills && { fill: expect.closeTo(0.5, 1) }) },
      { column: "plan", use: "categorical", levels: 3 },
      { column: "pays", use: "numeric" },
      { column: "since", use: "numeric" },
    ]);
    expect(trained.result.importance.reduce((sum, { share }) => sum + share, 0)).toBeCloseTo(1, 12);
    const kept = records.filter((record) => record[label] !== "NA");
    const blanked = kept.map((record, row) => ({
      ...record,
      [["age", "plan", "pays", "since"][row % 4]]: ["", "null", "?"][row % 3],
    }));
    expect((await applying("predict", trained, csvFile(blanked))).records).toEqual(blanked.map(trained.model.predict));
  },
);

test("k-means takes a raw table too", async () => {
  const { result } = await run(
    "k-means",
    withColumn("name", (row) => `n${row}`),
    { k: 2, exclude: "y" },
  );
  expect(result.features).toEqual(["x"]);
});

describe("a column", () => {
  test.each([
    ["name", (row) => `n${row}`, "left out"],
    ["CustomerID", (row) => 1000 + row, "left out"],
    ["order_id", (row) => 2n ** 60n + BigInt(row), "left out"],
    ["shop_id", (row) => row >> 1, "numeric"],
    ["income", (row) => 1000 + row, "numeric"],
    ["day", (row) => new Date(86_400_000 * row).toISOString(), "numeric"],
    ["name", (row) => `n${row % 59}`, "left out"],
    ["name", (row) => `n${row % 50}`, "categorical"],
    ["remark", (row) => (row % 20 ? "" : `r${row}`), "categorical"],
    ["empty", () => "NA", "left out"],
    ["answer", (row) => ["Yes", "no"][row % 2], "numeric"],
    ["answer", (row) => ["yes", "no", "maybe"][Math.floor(row / 29)], "categorical"],
    ["sex", (row) => (row < 30 ? "F" : "M"), "categorical"],
    ["ticket", (row) => (row % 3 ? row >> 1 : `A/${row}`), "categorical"],
    ["discount", (row) => `${10 * (row % 3)}%`, "categorical"],
  ])("%s (%#) is %s", async (name, valueAt, use) => {
    expect(await useOf(name, valueAt)).toMatchObject({ column: name, use });
  });

  test("that names the row is a feature if it is asked for", async () => {
    expect((await useOf("id", (row) => row, 60, { columns: "id,x" })).use).toBe("numeric");
    expect((await useOf("id", (row) => `n${row}`, 60, { categorical: "id" })).levels).toBe(60);
  });

  test("is judged by all rows, also where the first thousand are blank or of one word", async () => {
    expect((await useOf("late", (row) => (row < 1_500 ? "" : row), 2_000)).use).toBe("numeric");
    expect((await useOf("sex", (row) => (row < 1_500 ? "F" : "M"), 2_000)).use).toBe("categorical");
    await expect(useOf("late", (row) => (row < 1_500 ? "unknown" : row), 2_000)).rejects.toThrow(
      'Column "late" holds many different numbers or dates, and "unknown", which is not a number.',
    );
  });

  test("of too many levels is left out with a warning, and one of as many ids without", async () => {
    const records = Array.from({ length: 60_000 }, (_, row) => ({
      key: `k${row}`,
      text: `t${row % 51_000}`,
      x: row % 3,
      y: row % 2,
    }));
    const { result, warnings } = await run("logistic-regression", csvFile(records), { label: "y" });
    expect(result.features).toEqual(["x"]);
    expect(warnings).toEqual(['Column "text" was left out: it has over 50000 different values.']);
  });

  test("of long texts is left out at any partition count, with a warning unless they name the rows", async () => {
    const long = (number) => `text ${number}`.padEnd(10_000, "z");
    const rowOf = (row) => ({ note: long(row), form: long(row % 600), x: row % 3, y: row % 2 });
    const path = csvFile(Array.from({ length: 1_200 }, (_, row) => rowOf(row)));
    for (const partitions of [1, 5]) {
      const { result, warnings } = await run("logistic-regression", path, { label: "y" }, { partitions });
      expect(result.features).toEqual(["x"]);
      expect(warnings).toEqual(['Column "form" was left out: its different values have over 5000000 characters.']);
    }
  });

  test("of lists or objects is left out", async () => {
    const lines = [0, 1, 2, 3].map((x) => JSON.stringify({ tags: x ? [x] : null, x, y: 2 * x }));
    const { result } = await run("linear-regression", textFile("a.jsonl", lines.join("\n")), { label: "y" });
    expect(result.columns[1]).toEqual({ column: "tags", use: "left out", reason: "it holds lists or objects" });
  });

  test.each([
    [(row) => (row === 0 ? "oops" : row), 'line 2, column "price": "oops" is not a number. If that marks a blank'],
    [(row) => (row === 1_700 ? "oops" : row % 3), 'line 1702, column "price": "oops" is not a number.'],
    [(row) => (row % 3 ? "-" : row), '"-" is not a number.'],
    [(row) => (row % 100 ? row % 40 : `word${row}`), '"word0" is not a number.'],
    [(row) => `$${row}`, '"$0" is not a number.'],
    [(row) => (row % 4 ? row : `${row} EUR`), '"0 EUR" is not a number.'],
    [(row) => (row === 9 ? "soon" : new Date(86_400_000 * row).toISOString()), '"soon" is not a date'],
  ])("of numbers with a stray word is an error (%#)", async (valueAt, message) => {
    await expect(useOf("price", valueAt, 2_000)).rejects.toThrow(message);
  });

  test("is named like an id", () => {
    expect(
      ["id", "ID_client", "PassengerId", "userid", "order no.", "RowNumber", "uuid"].filter(
        (name) => !isNamedLikeId(name),
      ),
    ).toEqual([]);
    expect(["paid", "number_of_rooms", "price_index", "humid", "keyword", "idle"].filter(isNamedLikeId)).toEqual([]);
  });
});

test("one value is one level and one class, and has its commonest spelling", async () => {
  const spellings = [
    ["Café", "Café", "cafe\u0301", '" CAFÉ "', "Ｃａｆé"],
    ["1", "1.0", "+1", "1e0"],
    ["2024-01-31", "2024-01-31", "31.01.2024", "2024-01-31T00:00:00.000Z"],
    ["007"],
    ["7"],
    ["0.1", "0.10", "0.10000000149011612"],
    ["9007199254740993", "9007199254740993.0"],
    ["9007199254740992"],
  ];
  const records = spellings.flatMap((own, value) =>
    own.map((level, at) => ({ level, y: value % 2 ? (["Yes", "YES"][at >> 1] ?? "Yes") : "no" })),
  );
  const { json, model } = await train("logistic-regression", csvFile([...records, ...records]), {
    label: "y",
    categorical: "level",
  });
  expect(json.inputs.categorical[0].levels).toEqual([
    "0.1",
    "007",
    "1",
    "2024-01-31",
    "7",
    "9007199254740992",
    "9007199254740993",
    "Café",
  ]);
  expect(json.classes).toEqual(["no", "Yes"]);
  for (const [level, like] of [
    [1, "1"],
    [new Date("2024-01-31"), "31.01.2024"],
    [9007199254740993n, "9007199254740993"],
    ["CAFE\u0301\u00a0", "Café"],
  ]) {
    expect(model.predict({ level })).toEqual(model.predict({ level: like }));
  }
});

describe("the label", () => {
  const labels = (valueAt, rows = 120) =>
    csvFile(Array.from({ length: rows }, (_, row) => ({ x: row % 5, y: valueAt(row) })));

  test.each([
    [(row) => row % 10, "classification", "classification"],
    [(row) => row % 30, "regression", "classification"],
    [(row) => row, "regression", "regression"],
    [(row) => (row % 3) / 2, "regression", "regression"],
    [(row) => `${row % 3}.0`, "classification", "classification"],
    [(row) => ["1", "2", "3", "other"][row % 4], "classification", "classification"],
  ])("(%#) makes trees do %2$s, and a network %3$s", async (valueAt, ofTrees, ofNetwork) => {
    for (const [job, task] of [
      ["boosted-trees", ofTrees],
      ["neural-network", ofNetwork],
    ]) {
      const { result } = await run(job, labels(valueAt), { label: "y", ...quick[job] });
      expect(result.classes ? "classification" : "regression").toBe(task);
    }
  });

  test("true and yes are 1", async () => {
    const { result } = await run(
      "logistic-regression",
      labels((row) => ["0", "True", "false", "1", "No", "yes"][row % 6]),
      { label: "y" },
    );
    expect(result.classes).toEqual([false, true]);
    const words = await train(
      "logistic-regression",
      labels((row) => (row % 5 > 2 ? "Yes" : "No")),
      { label: "y" },
    );
    expect(
      (
        await applying(
          "evaluate",
          words,
          labels((row) => row % 5 > 2),
        )
      ).result,
    ).toMatchObject({ classes: ["No", "Yes"], accuracy: 1 });
  });

  test.each([
    ["logistic-regression", {}, (row) => (row % 4) / 2, "has fractions, such as 0.5, so it is a quantity"],
    ["logistic-regression", {}, (row) => row, "has 120 different numbers in 120 rows"],
    ["boosted-trees", { task: "classification" }, (row) => row / 2, "has fractions"],
    ["boosted-trees", {}, (row) => (row === 5 ? "none" : row / 2), 'many different numbers, and "none"'],
    ["logistic-regression", {}, (row) => (row === 5 ? "pending" : (row % 6) / 2), '"pending", which is not a number'],
    ["boosted-trees", {}, () => "", 'no rows to learn from: column "y" is blank in 120 of them'],
  ])("%s %j refuses (%#)", async (job, params, valueAt, message) => {
    await expect(run(job, labels(valueAt), { label: "y", ...params })).rejects.toThrow(message);
  });

  test("a few fractions are classes on request", async () => {
    const { result } = await run(
      "logistic-regression",
      labels((row) => (row % 4) / 2),
      { label: "y", task: "classification" },
    );
    expect(result.classes).toEqual([0, 0.5, 1, 1.5]);
  });
});

describe("blanks", () => {
  const table = () => textFile("a.csv", "x,kind,y\n1,a,1\n2,b,3\n9,b,2\n,a,5\n4,-,1\n3,,\n");
  const fit = (params, inputOptions) =>
    train("linear-regression", table(), { label: "y", l2: 1, ...params }, { inputOptions });

  test.each([
    [{}, {}, 4],
    [{ impute: "median" }, {}, 3],
    [{ impute: -1 }, {}, -1],
    [{}, { missing: "fill=7" }, 7],
  ])("with %j and %j are filled with %d, in training and ever after", async (params, options, fill) => {
    const { model, result } = await fit(params, options);
    expect(model.predict({ kind: "a" })).toEqual(model.predict({ x: fill, kind: "a" }));
    const filled = textFile("b.csv", `x,kind,y\n1,a,1\n2,b,3\n9,b,2\n${fill},a,5\n4,-,1\n`);
    const plain = await run("linear-regression", filled, { label: "y", l2: 1 });
    expect(result.coefficients).toEqual(plain.result.coefficients.map((each) => expect.closeTo(each, 12)));
  });

  test("`--missing` may still skip their rows, or refuse them", async () => {
    expect(await fit({}, { missing: "skip" })).toMatchObject({
      result: { rows: 4 },
      counters: { "input.rowsSkipped": 2 },
    });
    await expect(fit({}, { missing: "error" })).rejects.toThrow('line 5, column "x": the value is missing');
  });

  test("no row is skipped for a blank in a column that is left out", async () => {
    const records = Array.from({ length: 30 }, (_, row) => ({
      name: row % 4 ? `n${row}` : "",
      empty: "",
      x: row ? row % 7 : "",
      y: row,
    }));
    const { result } = await run(
      "linear-regression",
      csvFile(records),
      { label: "y" },
      { inputOptions: { missing: "skip" } },
    );
    expect(result).toMatchObject({ rows: 29, features: ["x"] });
  });

  test("the model keeps the words for them", async () => {
    const trained = await fit({}, { missingValues: "-" });
    const rows = [
      { x: "-", kind: "-" },
      { x: "", kind: "" },
    ];
    const { records } = await applying("predict", trained, csvFile(rows));
    expect(records).toEqual(rows.map(trained.model.predict));
    expect(records[0]).toEqual(records[1]);
    expect(() => trained.model.predict({ x: "NA", kind: "a" })).toThrow("not a finite number");
  });

  test("a key that is absent is one only where training met some", async () => {
    const { model } = await fit({}, {});
    expect(() => model.predict({ x: 1, knid: "a" })).toThrow('no value for "kind". If it is blank, pass null.');
    expect(model.predict({ x: 1, kind: null })).toEqual(model.predict({ x: 1, kind: "a" }));
  });
});

test.each([
  ["31/01/2024", {}, 32],
  ["01/31/2024", {}, 2],
  ["2024-01-31", { dateOrder: "day-first" }, 32],
])("a model that was trained on %s with %j keeps the order of its dates", async (last, inputOptions, day) => {
  const trained = await train(
    "linear-regression",
    textFile("a.csv", `on,y\n01/01/2024,1\n${last},31\n`),
    { label: "y" },
    { inputOptions },
  );
  const predicted = async (text) => (await applying("predict", trained, textFile("b.csv", text))).records[0].prediction;
  expect(trained.model.predict({ on: "01/02/2024" }).prediction).toBeCloseTo(day, 6);
  expect(await predicted("on\n01/02/2024\n")).toBeCloseTo(day, 6);
  expect(await predicted("on\n01/02/2024\n01/30/2024\n")).toBeCloseTo(2, 6);
});
