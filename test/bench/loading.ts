// Reading a table into columns, beside pandas and pyarrow.
import { dirname } from "node:path";
import { python } from "../support/python.js";
import { peakGrowth } from "../support/usage.js";
import { withCluster } from "./cluster.js";
import { numericCsv } from "./numeric-csv.js";
import { peersTable, runPeer } from "./peers.js";

const megabytes = (bytes) => bytes / 1e6;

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

export const loadingRaces = { csv, parquet };
