// The built-in models beside scikit-learn, from a Parquet file to the model.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { python } from "../support/python.js";
import { withCluster } from "./cluster.js";
import { peersData, peersTable, runPeer } from "./peers.js";

const rows = 1_000_000;

/** Calls `measure` with a new cluster, on which `train` trains one model on two containers and gives its result. */
export async function withTraining(job, path, params, measure) {
  const output = join(mkdtempSync(join(tmpdir(), "lockstep-bench-")), "model");
  try {
    return await withCluster(async ({ cluster, pids }) => {
      async function succeed(name, options) {
        const { state, error, result } = await cluster.run(name, { containers: 2, ...options });
        if (state !== "SUCCEEDED") throw new Error(`The ${name} job failed: ${error}`);
        return result;
      }
      const train = () => succeed(job, { inputs: [path], params, output });
      const evaluate = () =>
        succeed("evaluate", { inputs: [peersData("table-test.parquet")], files: { model: output } });
      return measure({ train, evaluate, pids, output });
    });
  } finally {
    rmSync(dirname(output), { recursive: true });
  }
}

const qualities = new Map();

/** The peers' program gives only times. This trains with its settings once more, and judges that model. */
function scikitQuality(path, model, quality) {
  const script = `
    from sklearn import cluster, linear_model, metrics, neural_network
    def read(path):
        frame = pd.read_parquet(path); labels = frame.pop("label")
        return frame.to_numpy(np.float64), labels
    (X, y), (X_test, y_test) = read("${path}"), read("${peersData("table-test.parquet")}")
    model = ${model}.fit(X, y)
    print(float(${quality}))`;
  if (!qualities.has(model)) qualities.set(model, python(dirname(path), script));
  return qualities.get(model);
}

const race =
  (name, { job, params, target, quality, ours, scikit, theirs }) =>
  async () => {
    const path = await peersTable(rows);
    const own = await withTraining(job, path, params, async ({ train, evaluate }) => {
      const startedAt = performance.now();
      const result = await train();
      return { seconds: (performance.now() - startedAt) / 1000, quality: await ours(result, evaluate) };
    });
    const { train_s: seconds } = await runPeer("tables", name, `rows=${rows}`);
    const peer = "scikit-learn";
    return [
      { name: `${name}, s`, ours: own.seconds, peer, theirs: seconds, target },
      { name: `${name}, ${quality}`, ours: own.quality, peer, theirs: scikitQuality(path, scikit, theirs), digits: 7 },
    ];
  };

export const modelRaces = {
  logistic: race("logistic", {
    job: "logistic-regression",
    params: { label: "label" },
    target: 1,
    quality: "training loss",
    ours: ({ loss }) => loss,
    scikit: "linear_model.LogisticRegression(tol=1e-9, max_iter=1000)",
    theirs: "metrics.log_loss(y, model.predict_proba(X))",
  }),
  kmeans: race("kmeans", {
    job: "k-means",
    params: { exclude: "label", k: 64, maxIterations: 20, tolerance: 0 },
    target: 0.7,
    quality: "inertia a row",
    ours: ({ inertia }) => inertia / rows,
    scikit: "cluster.KMeans(64, n_init=1, max_iter=20, tol=0, random_state=0)",
    theirs: "model.inertia_ / len(X)",
  }),
  network: race("network", {
    job: "neural-network",
    params: { label: "label", hidden: [128, 64], batchSize: 4096, maxEpochs: 3, validation: 0 },
    target: 1,
    quality: "held-out loss",
    ours: async (_, evaluate) => (await evaluate()).logLoss,
    scikit:
      "neural_network.MLPClassifier((128, 64), batch_size=4096, learning_rate_init=.003, max_iter=3, random_state=0)",
    theirs: "metrics.log_loss(y_test, model.predict_proba(X_test))",
  }),
};
