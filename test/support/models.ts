// Runs the built-in models in the test's own process.
import { seededRandom } from "../../engine/runtime/random.js";
import { loadBuiltin } from "../../library/registry.js";
import { loadModel } from "../../sdk/index.js";
import { runLocal } from "../../sdk/run-local.js";
import { savedModel, textFile } from "./datasets.js";

/** `job` is a built-in's name, or a job. */
export const run = async (job, path, params = {}, options = {}) =>
  runLocal(typeof job === "string" ? (await loadBuiltin(job)).job : job, { inputs: [path], params, ...options });

/** The outcome, with the model as its text, its JSON, its file and a loaded model. */
export async function train(job, path, params, options) {
  const outcome = await run(job, path, params, options);
  const text = new TextDecoder().decode(outcome.saved["model.json"]);
  const json = savedModel(outcome);
  return { ...outcome, text, json, file: textFile("model.json", text), model: await loadModel(json) };
}

/** Runs `predict` or `evaluate` with what `train` gave. */
export const applying = (job, { file }, path, params = {}, options = {}) =>
  run(job, path, params, { ...options, files: { model: file } });

/**
 * Customers with an id, a date, a boolean, levels, blanks and weights. `left`, `tier` and `spend` are a label of two
 * classes, of three, and a quantity.
 */
export function customers(count, seed = 1) {
  const random = seededRandom(seed);
  return Array.from({ length: count }, (_, row) => {
    const [age, use, town] = [18 + Math.floor(60 * random()), random(), Math.floor(40 * random() ** 2)];
    const [plan, isBlank, pays] = [Math.floor(3 * random()), random() < 0.15, random() < 0.5];
    const score =
      (isBlank ? 1.5 : -3 * use) + (age > 50 ? 1 : 0) + Math.sin(3 * town) + (plan === 1 ? 1 : 0) * use + random();
    return {
      id: `c${row}`,
      age,
      town: random() < 0.05 ? "" : `t${town}`,
      use: isBlank ? "" : use,
      plan: ["free", "plus", "pro"][plan],
      pays,
      since: new Date(Date.UTC(2020, 0, 1 + Math.floor(900 * random()))).toISOString().slice(0, 10),
      w: 0.1 + 3 * random(),
      left: score > 0 ? "yes" : "no",
      tier: score > 1 ? "high" : score > -1 ? "mid" : "low",
      spend: 100 + 10 * score,
    };
  });
}

/** The parameters that learn one of the customers' labels, and leave out the others. */
export const learning = (label, isWeighted = false) => ({
  label,
  exclude: ["left", "tier", "spend", ...(isWeighted ? [] : ["w"])].filter((name) => name !== label),
  ...(isWeighted && { weight: "w" }),
});

/** Rows of LIBSVM, with a common feature and many rare ones, whose label is 0 or 1. */
export function sparseRows(count, seed = 1) {
  const random = seededRandom(seed);
  const records = Array.from({ length: count }, () => ({
    1: random() - 0.5,
    ...Object.fromEntries(
      Array.from({ length: 6 }, () => [2 + Math.floor(300 * random() ** 3), Math.round(40 * random() - 10) / 4]),
    ),
  }));
  const labels = records.map((record) =>
    Number(record[1] + (record[2] ?? 0) / 4 - (record[3] ?? 0) / 4 + random() > 0.6),
  );
  const lines = records.map((record, row) =>
    [labels[row], ...Object.entries(record).map((entry) => entry.join(":"))].join(" "),
  );
  return { path: textFile("rows.libsvm", `${lines.join("\n")}\n`), records, labels };
}
