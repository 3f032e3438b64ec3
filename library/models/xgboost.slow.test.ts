// The models beside XGBoost and scikit-learn themselves.
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { lacksSharedData, sharedData } from "../../test/support/availability.js";
import { breastCancer, csvFile, textFile } from "../../test/support/datasets.js";
import { applying, customers, learning, sparseRows, train } from "../../test/support/models.js";
import { lacksPython, python } from "../../test/support/python.js";
import { scratch } from "../../test/support/scratch.js";

/** What XGBoost gives of a prediction: a quantity, the probability of the second of two classes, or of each of more. */
const asXgboost = ({ prediction, probabilities }) =>
  probabilities?.length === 2 ? probabilities[1] : (probabilities ?? prediction);

function greatestGap(found, expected) {
  const [ours, theirs] = [found.flat(), expected.flat()];
  expect(theirs).toHaveLength(ours.length);
  return Math.max(...ours.map((value, at) => Math.abs(value - theirs[at]) / Math.max(1, Math.abs(value))));
}

describe.skipIf(lacksPython())("xgboost.json", () => {
  const renamed = (records) =>
    records.map((record) => ({ ...record, plan: { free: "Zürich", plus: 'Zug "b"', pro: "1" }[record.plan] }));
  const jsonLines = (records) => textFile("a.jsonl", records.map((record) => JSON.stringify(record)).join("\n"));

  test.each([
    ["left", {}],
    ["tier", {}],
    ["spend", {}],
    ["left", { impute: 0.9 }],
  ])("of %s %j scores alike in XGBoost, from a data frame, and gives SHAP values", async (label, params) => {
    const { saved, model } = await train("boosted-trees", jsonLines(renamed(customers(2_000))), {
      ...learning(label),
      trees: 60,
      ...params,
    });
    const rows = renamed(customers(500, 2)).map((record, row) => ({ ...record, age: row % 9 ? record.age : "" }));
    const { scores, shapGap, names } = python(
      scratch({ "xgboost.json": saved["xgboost.json"], "rows.json": JSON.stringify(rows) }),
      `
      import xgboost as xgb
      booster = xgb.Booster(model_file="xgboost.json")
      frame = pd.DataFrame(json.load(open("rows.json")))[booster.feature_names].replace("", None)
      frame["since"] = (pd.to_datetime(frame["since"]) - pd.Timestamp(0)).dt.days
      # The order of a frame's categories is its own, and XGBoost matches them by name.
      for name in ("town", "plan"): frame[name] = pd.Categorical(frame[name], sorted(frame[name].dropna().unique(), reverse=True))
      data = xgb.DMatrix(frame.astype({"age": float, "use": float}), enable_categorical=True)
      gap = booster.predict(data, pred_contribs=True).sum(-1) - booster.predict(data, output_margin=True)
      print(json.dumps({"scores": booster.predict(data).tolist(), "shapGap": float(abs(gap).max()), "names": booster.feature_names}))`,
    );
    expect(names).toEqual(model.features);
    expect(greatestGap(rows.map(model.predict).map(asXgboost), scores)).toBeLessThan(1e-5);
    expect(shapGap).toBeLessThan(1e-3);
  });

  test("of LIBSVM scores alike from a sparse matrix and from a dense one", async () => {
    const { path, records } = sparseRows(1_500);
    const { saved, model } = await train("boosted-trees", path, { trees: 40 });
    const both = python(
      scratch({ "xgboost.json": saved["xgboost.json"] }),
      `
      import xgboost as xgb
      from sklearn.datasets import load_svmlight_file
      booster = xgb.Booster(model_file="xgboost.json")
      rows = load_svmlight_file("${path}", zero_based=True)[0]
      print(json.dumps([booster.inplace_predict(each).tolist() for each in (rows, rows.toarray())]))`,
    );
    for (const scores of both)
      expect(greatestGap(records.map(model.predict).map(asXgboost), scores)).toBeLessThan(1e-5);
  });
});

describe.skipIf(lacksPython())("evaluate equals scikit-learn on the same predictions", () => {
  test.each(
    ["left", "tier", "spend"].flatMap((label) => [
      [label, undefined],
      [label, "w"],
    ]),
  )("of %s, with the weight %s", async (label, weight) => {
    // So few trees give many rows one score.
    const trained = await train("boosted-trees", csvFile(customers(500)), {
      ...learning(label),
      trees: 3,
      depth: 2,
      validation: 0,
    });
    const path = csvFile(customers(700, 2));
    const { records } = await applying("predict", trained, path, { keep: [label, "w"] });
    const { classes, residuals = [], ...scores } = (await applying("evaluate", trained, path, { weight })).result;
    const expected = python(
      scratch({ "rows.json": JSON.stringify(records) }),
      `
      from sklearn import metrics as m
      rows = pd.DataFrame(json.load(open("rows.json")))
      y, guess, by = rows["${label}"], rows["prediction"], dict(sample_weight=${weight ? "rows.w.astype(float)" : "None"})
      if "probabilities" in rows:
          p = np.array(rows["probabilities"].tolist())
          binary = p.shape[1] == 2
          of = dict(by, zero_division=0, **(dict(pos_label="yes") if binary else dict(average="macro")))
          scores = dict(logLoss=m.log_loss(y, p, **by), accuracy=m.accuracy_score(y, guess, **by),
                        auc=m.roc_auc_score(y, p[:, 1] if binary else p, multi_class="ovr", **by),
                        precision=m.precision_score(y, guess, **of), recall=m.recall_score(y, guess, **of),
                        confusion=m.confusion_matrix(y, guess, **by).tolist())
          curves = [m.roc_curve(y == name, p[:, at], **by) for at, name in enumerate(sorted(set(y)))][binary:]
          scores["roc"] = np.mean([np.interp(np.arange(101) / 100, fpr, tpr) for fpr, tpr, _ in curves], axis=0).round(4).tolist()
      else:
          y = y.astype(float)
          scores = dict(rmse=m.root_mean_squared_error(y, guess, **by), mae=m.mean_absolute_error(y, guess, **by), r2=m.r2_score(y, guess, **by))
      print(json.dumps(json.dumps(dict(scores, rows=len(rows)))))`,
    );
    expect(scores).toEqual(
      JSON.parse(expected, (_, each) => (typeof each === "number" ? expect.closeTo(each, 10) : each)),
    );
    expect(classes).toEqual(trained.result.classes);
    expect(residuals).toHaveLength(classes ? 0 : 200);
    const points = records.map((row) => [row.prediction, row[label] - row.prediction]);
    for (const point of residuals) expect(points).toContainEqual(point.map((each) => expect.closeTo(each, 4)));
  });
});

describe.skipIf(lacksPython() || lacksSharedData())("with its defaults, on every fifth row held out", () => {
  const linesOf = (path) => readFileSync(path, "utf8").trim().split(/\r?\n/);
  const adult = () => [
    Array.from({ length: 15 }, (_, at) => `c${at}`).join(),
    ...linesOf(sharedData("uci/adult.data")),
  ];

  test.each([
    ["adult", adult, "c14"],
    ["housing", () => linesOf(sharedData("housing/housing.csv")), "median_house_value"],
    ["breast cancer", () => linesOf(breastCancer().path), "target"],
    ["penguins", () => linesOf(sharedData("penguins/penguins_raw.csv")), "Body Mass (g)"],
  ])("boosted-trees is within 0.003 AUC or 1 percent RMSE of XGBoost on %s", async (_, read, label) => {
    const [header, ...lines] = read();
    const part = (isHeldOut) => [header, ...lines.filter((_, row) => (row % 5 === 4) === isHeldOut)].join("\n");
    const [seen, heldOut] = [textFile("a.csv", part(false)), textFile("b.csv", part(true))];
    const { auc, rmse } = (await applying("evaluate", await train("boosted-trees", seen, { label }), heldOut)).result;
    const theirs = python(
      dirname(seen),
      `
      import xgboost as xgb
      from sklearn import metrics as m
      parts = [pd.read_csv(path, skipinitialspace=True, na_values="?").dropna(subset="${label}") for path in ("${seen}", "${heldOut}")]
      X, n = pd.concat(parts, ignore_index=True), len(parts[0])
      y = X.pop("${label}")
      binary = y.nunique() == 2
      if binary: y = y == y.max()
      X = X.astype({name: "category" for name in X if not pd.api.types.is_numeric_dtype(X[name])})
      settings = dict(max_depth=6, eta=0.1, nthread=1, objective="binary:logistic" if binary else "reg:squarederror")
      booster = xgb.train(settings, xgb.DMatrix(X[:n], y[:n], enable_categorical=True), 300)
      print(float((m.roc_auc_score if binary else m.root_mean_squared_error)(y[n:], booster.inplace_predict(X[n:]))))`,
    );
    if (rmse === undefined) expect(auc).toBeGreaterThan(theirs - 0.003);
    else expect(rmse).toBeLessThan(1.01 * theirs);
  });
});
