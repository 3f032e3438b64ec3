// Each race measures Lockstep and then its peers, once, and returns a row for each figure. `target` is the most that
// `ours / theirs` may be.
import { dirname } from "node:path";
import { inCheckout, lockstep } from "../support/command.js";
import { startReceiver } from "../support/otlp.js";
import { python } from "../support/python.js";
import { memoryBytes, peakGrowth } from "../support/usage.js";
import { containers, resultOf, withCluster } from "./cluster.js";
import { numericCsv } from "./numeric-csv.js";
import { install, peersData, peersTable, runPeer } from "./peers.js";
import { rmatEdgeList } from "./rmat.js";

const four = containers(4);
const megabytes = (bytes) => bytes / 1e6;

/** By the name in the table: the peer, and its settings. */
const peers = {
  "Ray compiled": ["ray", "mode=cgraph"],
  "Ray actors": ["ray"],
  MPI: ["mpi"],
  "Spark, one JVM": ["spark", "master=local[4]"],
  "Spark, four JVMs": ["spark"],
  "SciPy, one thread": ["numpy"],
  GraphX: ["spark", "master=local[4]"],
};

async function beside(name, ours, targets, workload, ...settings) {
  const rows = [];
  for (const [peer, target] of Object.entries(targets)) {
    const [program, ...own] = peers[peer];
    const theirs = (await runPeer(program, workload, ...own, ...settings)).median_ms;
    rows.push({ name: `${name}, ms`, ours, peer, theirs, target });
  }
  return rows;
}

const supersteps =
  (name, job, targets, { count = 4, cluster = {} } = {}) =>
  async () =>
    beside(name, (await resultOf(job, containers(count), cluster)).medianMs, targets, job, `workers=${count}`);

async function start() {
  const startedAt = performance.now();
  const job = inCheckout("test/bench/jobs/one-superstep.ts");
  const { status, stderr } = await lockstep(["run", job, "--containers", 4, "--partitions", 4]);
  const ours = (performance.now() - startedAt) / 1000;
  if (status !== 0) throw new Error(stderr);
  return [{ name: "start, s", ours, peer: "Dask", theirs: (await runPeer("dask", "start")).cold_s, target: 1 }];
}

/** The job that is timed is the cluster's second, as Ray's is. */
async function warm() {
  const { ms, idleBytes } = await withCluster(async ({ run, pids, untilIdle }) => {
    await run("one-superstep", four);
    await untilIdle();
    const idleBytes = memoryBytes(pids());
    const submittedAt = Date.now();
    return { idleBytes, ms: (await run("one-superstep", four)).result.finishedAt - submittedAt };
  });
  const ray = await runPeer("ray", "start,warm");
  return [
    { name: "warm, ms", ours: ms, peer: "Ray actors", theirs: 1000 * ray.warm_s, target: 0.1 },
    { name: "idle, MiB", ours: idleBytes / 2 ** 20, peer: "Ray", theirs: ray.pss_mb, target: 1 },
  ];
}

/**
 * An empty superstep on two kinds of cluster, in the order B, A, A, B, so that a drift in the machine's speed cancels.
 */
async function inTurns(a, b) {
  const times = [];
  for (const options of [b, a, a, b]) times.push((await resultOf("empty", four, options)).medianMs);
  return [(times[1] + times[2]) / 2, (times[0] + times[3]) / 2];
}

async function traced() {
  const collector = await startReceiver("http/protobuf");
  const env = { ...collector.env, LOCKSTEP_HTTP_LISTEN: "127.0.0.1:0", OTEL_METRIC_EXPORT_INTERVAL: "5000" };
  const [ours, theirs] = await inTurns({ env }, {});
  collector.close();
  if (!collector.spans.some(({ name }) => name === "superstep")) throw new Error("Nothing was traced.");
  return [{ name: "empty with traces and metrics, ms", ours, peer: "without", theirs, target: 1.1 }];
}

async function recovery() {
  const { result, epochs } = await withCluster(({ run }) => run("recovery", four));
  if (epochs < 2) throw new Error("The job did not recover from anything.");
  const theirs = 1000 * (await runPeer("ray", "recovery", "workers=4")).recovery_s;
  return [{ name: "recovery, ms", ours: result.recoveryMs, peer: "Ray actors", theirs, target: 0.5 }];
}

/** Loads a table and one of a tenth of its rows into columns. */
async function loading(tenth, whole) {
  const load = (run, path) => run("load-table", { inputs: [path], containers: 2 });
  const secondsFor = (path) =>
    withCluster(async ({ run }) => {
      const startedAt = performance.now();
      await load(run, path);
      return (performance.now() - startedAt) / 1000;
    });
  const [tenthSeconds, seconds] = [await secondsFor(tenth), await secondsFor(whole)];
  // Sampling takes processor time, so memory has a run of its own.
  const { value, growthBytes } = await withCluster(({ run, pids }) => peakGrowth(pids, () => load(run, whole)));
  return { seconds, tenthSeconds, growthBytes, result: value.result };
}

async function csv() {
  const rows = 850_000;
  const [tenth, whole] = [await numericCsv(rows / 10), await numericCsv(rows)];
  const { seconds, tenthSeconds, growthBytes, result } = await loading(tenth, whole);
  const pandas = await runPeer("numpy", "csv", `file=${whole}`);
  if (result.rows !== rows || pandas.rows !== rows) throw new Error("Rows were lost.");
  const arrays = megabytes(result.arrayBytes);
  return [
    { name: "csv, s", ours: seconds, peer: "pandas", theirs: pandas.load_s, target: 1 },
    { name: "csv, s", ours: seconds, peer: "a tenth of the rows", theirs: tenthSeconds, target: 11 },
    { name: "csv, MB", ours: megabytes(growthBytes), peer: "the arrays", theirs: arrays, target: 1.5 },
  ];
}

/** pyarrow's time to read a table, and to have its columns as the doubles that a job gets. */
const pyarrowTimes = (path) =>
  python(
    dirname(path),
    `
    import pyarrow.dataset, time
    started = time.perf_counter(); table = pq.read_table("${path}"); read = time.perf_counter() - started
    doubles = [column.to_numpy().astype(np.float64, copy=False) for column in table.columns]
    print(json.dumps({"read": read, "doubles": time.perf_counter() - started}))`,
  );

async function parquet() {
  const rows = 5_000_000;
  const [tenth, whole] = [await peersTable(rows / 10), await peersTable(rows)];
  const { seconds, tenthSeconds, growthBytes, result } = await loading(tenth, whole);
  if (result.rows !== rows) throw new Error("Rows were lost.");
  const { read, doubles } = pyarrowTimes(whole);
  return [
    { name: "parquet, s", ours: seconds, peer: "pyarrow, to doubles", theirs: doubles, target: 1.5 },
    { name: "parquet, s", ours: seconds, peer: "pyarrow, as stored", theirs: read, target: 1.5 },
    { name: "parquet, s", ours: seconds, peer: "a tenth of the rows", theirs: tenthSeconds, target: 11 },
    {
      name: "parquet, MB",
      ours: megabytes(growthBytes),
      peer: "the arrays",
      theirs: megabytes(result.arrayBytes),
      target: 1.5,
    },
  ];
}

const edges = 10_000_000;

const ranking = (job, partitions, targets) => async () => {
  await install("numpy");
  const tenth = await rmatEdgeList(peersData(`rmat-${edges / 10}.bin`));
  const whole = await rmatEdgeList(peersData(`rmat-${edges}.bin`));
  const options = (path) => ({ inputs: [path], containers: 2, partitions, params: { iterations: 40 } });
  const tenthMs = (await resultOf(job, options(tenth))).medianMs;
  const ours = (await resultOf(job, options(whole))).medianMs;
  const { growthBytes } = await withCluster(({ run, pids }) => peakGrowth(pids, () => run(job, options(whole))));
  return [
    ...(await beside(job, ours, targets, "pagerank", `edges=${edges}`)),
    { name: `${job}, ms`, ours, peer: "a tenth of the edges", theirs: tenthMs, target: 11 },
    { name: `${job}, MB`, ours: megabytes(growthBytes), peer: "million edges", theirs: edges / 1e6, target: 40 },
  ];
};

const overTcp = { cluster: { workerEnv: { LOCKSTEP_TRANSPORT: "tcp" } } };

async function emptyOverGrpc() {
  const overGrpc = { workerEnv: { LOCKSTEP_SYNC_CARRIER: "grpc" } };
  const [ours, theirs] = await inTurns(overGrpc, {});
  return [{ name: "empty over gRPC alone, ms", ours, peer: "framed", theirs }];
}

export const races = {
  empty: supersteps("empty", "empty", { "Ray compiled": 1, MPI: 3, "Ray actors": 0.5 }),
  "empty-16": supersteps("empty-16", "empty", { "Ray compiled": 0.5, MPI: 2 }, { count: 16 }),
  "empty-grpc": emptyOverGrpc,
  traced,
  vector: supersteps("vector", "vector", { "Ray compiled": 1, "Ray actors": 1 }),
  "vector-tcp": supersteps("vector-tcp", "vector", { "Spark, four JVMs": 0.5 }, overTcp),
  logreg: supersteps("logreg", "logreg", { "Ray actors": 1, "Spark, one JVM": 1 / 8 }),
  recovery,
  start,
  warm,
  pagerank: ranking("pagerank", 2, { "SciPy, one thread": 1 / 1.5, GraphX: 1 / 30 }),
  "pagerank-program": ranking("pagerank-program", 8, { GraphX: 1 }),
  csv,
  parquet,
};
