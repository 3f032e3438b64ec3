// Each workload measures Lockstep and then its peer, once, and returns a row for each figure. `target` is the most that
// `ours / theirs` may be.
import { startReceiver } from "../support/otlp.js";
import { peakGrowth } from "../support/usage.js";
import { withCluster } from "./cluster.js";
import { numericCsv } from "./numeric-csv.js";
import { install, peersData, runPeer } from "./peers.js";
import { rmatEdgeList } from "./rmat.js";

const four = { containers: 4, partitions: 4 };
const megabytes = (bytes) => bytes / 1e6;
const resultOf = (job, options, cluster) => withCluster(async ({ run }) => (await run(job, options)).result, cluster);

const besideRay = (name, target) => async () => [
  {
    name: `${name}, ms`,
    ours: (await resultOf(name, four)).medianMs,
    peer: "Ray actors",
    theirs: (await runPeer("ray", name, "workers=4")).median_ms,
    target,
  },
];

/** Off, on, on, off, so that a drift in the machine's speed cancels. */
async function traced() {
  const collector = await startReceiver("http/protobuf");
  const env = { ...collector.env, LOCKSTEP_HTTP_LISTEN: "127.0.0.1:0", OTEL_METRIC_EXPORT_INTERVAL: "5000" };
  const times = [];
  for (const options of [{}, { env }, { env }, {}]) times.push((await resultOf("empty", four, options)).medianMs);
  collector.close();
  if (!collector.spans.some(({ name }) => name === "superstep")) throw new Error("Nothing was traced.");
  const [ours, theirs] = [(times[1] + times[2]) / 2, (times[0] + times[3]) / 2];
  return [{ name: "empty with traces and metrics, ms", ours, peer: "without", theirs, target: 1.1 }];
}

async function recovery() {
  const { result, epochs } = await withCluster(({ run }) => run("recovery", four));
  if (epochs < 2) throw new Error("The job did not recover from anything.");
  const theirs = 1000 * (await runPeer("ray", "recovery", "workers=4")).recovery_s;
  return [{ name: "recovery, ms", ours: result.recoveryMs, peer: "Ray actors", theirs, target: 0.5 }];
}

async function csv() {
  const rows = 850_000;
  const [tenth, whole] = [await numericCsv(rows / 10), await numericCsv(rows)];
  const load = (run, path) => run("load-csv", { input: [path], containers: 2 });
  const secondsFor = (path) =>
    withCluster(async ({ run }) => {
      const startedAt = performance.now();
      await load(run, path);
      return (performance.now() - startedAt) / 1000;
    });
  const [tenthSeconds, seconds] = [await secondsFor(tenth), await secondsFor(whole)];
  // Sampling takes processor time, so memory has a run of its own.
  const { value, growthBytes } = await withCluster(({ run, pids }) => peakGrowth(pids, () => load(run, whole)));
  const pandas = await runPeer("numpy", "csv", `file=${whole}`);
  if (value.result.rows !== rows || pandas.rows !== rows) throw new Error("Rows were lost.");
  const arrays = megabytes(value.result.arrayBytes);
  return [
    { name: "csv, s", ours: seconds, peer: "pandas", theirs: pandas.load_s, target: 1 },
    { name: "csv, s", ours: seconds, peer: "a tenth of the rows", theirs: tenthSeconds, target: 11 },
    { name: "csv, MB", ours: megabytes(growthBytes), peer: "the arrays", theirs: arrays, target: 1.5 },
  ];
}

async function vector() {
  const ours = (await resultOf("vector", four, { workerEnv: { LOCKSTEP_TRANSPORT: "tcp" } })).medianMs;
  const theirs = (await runPeer("spark", "vector", "workers=4")).median_ms;
  return [
    ...(await besideRay("vector", 1)()),
    { name: "vector over TCP, ms", ours, peer: "Spark, four JVMs", theirs, target: 0.5 },
  ];
}

const edges = 10_000_000;

/** `peer` is the other system's name in the table, and then what `runPeer` takes for it. */
const ranking =
  (job, partitions, [name, peer, ...settings]) =>
  async () => {
    await install("numpy");
    const tenth = await rmatEdgeList(peersData(`rmat-${edges / 10}.bin`));
    const whole = await rmatEdgeList(peersData(`rmat-${edges}.bin`));
    const options = (path) => ({ input: [path], containers: 2, partitions, params: { iterations: 40 } });
    const tenthMs = (await resultOf(job, options(tenth))).medianMs;
    const ours = (await resultOf(job, options(whole))).medianMs;
    const { growthBytes } = await withCluster(({ run, pids }) => peakGrowth(pids, () => run(job, options(whole))));
    const theirs = (await runPeer(peer, "pagerank", `edges=${edges}`, ...settings)).median_ms;
    return [
      { name: `${job}, ms`, ours, peer: name, theirs, target: 1 },
      { name: `${job}, ms`, ours, peer: "a tenth of the edges", theirs: tenthMs, target: 11 },
      { name: `${job}, MB`, ours: megabytes(growthBytes), peer: "million edges", theirs: edges / 1e6, target: 40 },
    ];
  };

export const workloads = {
  empty: besideRay("empty", 0.5),
  traced,
  logreg: besideRay("logreg", 1.25),
  recovery,
  vector,
  pagerank: ranking("pagerank", 2, ["SciPy, one thread", "numpy"]),
  "pagerank-program": ranking("pagerank-program", 8, ["GraphX", "spark", "master=local[4]"]),
  csv,
};
