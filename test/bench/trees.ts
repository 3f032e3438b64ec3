// Boosted trees beside XGBoost: training, its memory, and scoring.
import { asyncBufferFromFile, parquetReadObjects } from "hyparquet";
import { loadModel } from "../../dist/index.js";
import { memoryBytes, peakGrowth } from "../support/usage.js";
import { withTraining } from "./models.js";
import { peersData, peersTable, runPeer } from "./peers.js";

/** The peers' settings. */
const params = { label: "label", trees: 100, depth: 6, learningRate: 0.1, validation: 0 };

const boosting = (path, measure) => withTraining("boosted-trees", path, params, measure);

async function secondsOf(work) {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}

/** The rows are parsed JSON, as a service has them. XGBoost is given one array of floats, and two threads. */
async function scoring(output, path) {
  const { predict } = await loadModel(output);
  const rows = JSON.parse(JSON.stringify(await parquetReadObjects({ file: await asyncBufferFromFile(path) })));
  const probabilities = new Float64Array(rows.length);
  const allSeconds = await secondsOf(() => rows.forEach((row, at) => (probabilities[at] = predict(row).probability)));
  const times = rows.slice(0, 500).map((row) => {
    const startedAt = performance.now();
    predict(row);
    return performance.now() - startedAt;
  });
  return { allSeconds, oneMs: times.sort((a, b) => a - b)[times.length >> 1] };
}

export async function trees() {
  const rows = 1_000_000;
  const [path, heldOut] = [await peersTable(rows), peersData("table-test.parquet")];
  const { seconds, auc, allSeconds, oneMs } = await boosting(path, async ({ train, evaluate, output }) => ({
    seconds: await secondsOf(train),
    auc: (await evaluate()).auc,
    ...(await scoring(output, heldOut)),
  }));
  const xgboost = await runPeer("tables", "trees", `rows=${rows}`);
  const dask = await runPeer("tables", "trees", `rows=${rows}`, "mode=xgboost-dask", "workers=2");
  // Sampling takes processor time, so memory has a run of its own. It is that of all the cluster's processes.
  const peakBytes = await boosting(
    path,
    async ({ train, pids }) => memoryBytes(pids()) + (await peakGrowth(pids, train)).growthBytes,
  );
  return [
    { name: "trees, s", ours: seconds, peer: "XGBoost", theirs: xgboost.train_s, target: 1 },
    { name: "trees, s", ours: seconds, peer: "XGBoost on Dask", theirs: dask.train_s, target: 0.6 },
    { name: "trees, MiB", ours: peakBytes / 2 ** 20, peer: "XGBoost on Dask", theirs: dask.pss_mb, target: 1 },
    { name: "trees, AUC", ours: auc, peer: "XGBoost", theirs: xgboost.auc },
    { name: "one row, ms", ours: oneMs, peer: "XGBoost", theirs: xgboost.one_row_ms, target: 0.2 },
    { name: "200,000 rows, s", ours: allSeconds, peer: "XGBoost", theirs: xgboost.predict_s, target: 1.5 },
  ];
}

export async function treesGrowth() {
  const secondsFor = async (rows) => boosting(await peersTable(rows), ({ train }) => secondsOf(train));
  const theirs = await secondsFor(500_000);
  return [{ name: "trees, s", ours: await secondsFor(5_000_000), peer: "a tenth of the rows", theirs, target: 11 }];
}
