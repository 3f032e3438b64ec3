// `map` beside a Dask bag, and loading with `--partition-by` beside loading without.
import { createWriteStream, existsSync, mkdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { DuckDBInstance } from "@duckdb/node-api";
import { rowLines } from "../../engine/values/row-lines.js";
import { inCheckout } from "../support/command.js";
import { peakGrowth } from "../support/usage.js";
import { withCluster } from "./cluster.js";
import { runPeer } from "./peers.js";

/** The path of a file that `write` makes once. */
async function cached(name, write) {
  const path = inCheckout(`.cache/bench/${name}`);
  if (existsSync(path)) return path;
  mkdirSync(dirname(path), { recursive: true });
  await write(`${path}.partial`);
  renameSync(`${path}.partial`, path);
  return path;
}

function* numbered(rows) {
  for (let id = 0; id < rows; id++) yield { id };
}

const ids = (rows) =>
  cached(`ids-${rows}.jsonl`, (path) => pipeline(rowLines(numbered(rows)), createWriteStream(path)));

/** Five million ratings by 100,000 users, each of whom has some in every part of the file. */
const ratings = (format) =>
  cached(`ratings.${format}`, async (path) => {
    const columns =
      "hash(i) % 100000 as user, hash(i, 1) % 20000 as item, (hash(i, 2) % 10 + 1) / 2 as rating, 1700000000 + i as at";
    const typed = `select "user"::int as "user", item::int as item, rating, "at" from (select ${columns} from range(5000000) t(i))`;
    await (await (await DuckDBInstance.create()).connect()).run(`copy (${typed}) to '${path}' (format ${format})`);
  });

/** From the submission until the result is back, with the output in place. */
async function timed(run, job, options) {
  const startMs = performance.now();
  const { result } = await run(job, options);
  return { result, seconds: (performance.now() - startMs) / 1000 };
}

export async function map() {
  const rows = 1_000_000;
  async function measure(count, isWatched) {
    const inputs = [await ids(count)];
    return withCluster(async ({ run, pids, cluster }) => {
      const work = () => timed(run, "twice", { inputs, containers: 2, output: join(cluster.folder, "out") });
      // Reading the memory of all processes takes time of its own.
      const { value, growthBytes } = isWatched ? await peakGrowth(pids, work) : { value: await work() };
      if (value.result.records !== count) throw new Error("Rows were lost.");
      return { rate: count / value.seconds / 1000, megabytes: growthBytes / 1e6 };
    });
  }
  const { rate } = await measure(rows, false);
  const theirs = (await runPeer("dask", "map", "workers=2")).rows_per_s / 1000;
  const [few, many] = [await measure(rows, true), await measure(10 * rows, true)];
  return [
    { name: "map, s", ours: rows / 1000 / rate, peer: "a Dask bag", theirs: rows / 1000 / theirs, target: 1 / 3 },
    {
      name: "map of ten times the rows, MB",
      ours: many.megabytes,
      peer: "a million rows",
      theirs: few.megabytes,
      target: 1.5,
    },
  ];
}

export async function mapStretch() {
  const inputs = [await ids(4_000)];
  const { seconds } = await withCluster(({ run }) => timed(run, "slow-tenth", { inputs, containers: 4 }));
  return [{ name: "map-stretch, s", ours: seconds, peer: "an even share", theirs: 4, target: 1.5 }];
}

export async function byKey() {
  const figures = [];
  for (const format of ["csv", "parquet"]) {
    const inputs = [await ratings(format)];
    for (const partitions of [8, 256]) {
      const load = async (partitionBy) =>
        (await withCluster(({ run }) => timed(run, "load-table", { inputs, partitions, partitionBy, containers: 2 })))
          .seconds;
      const name = `by-key, ${format}, ${partitions} partitions, s`;
      figures.push({ name, ours: await load("user"), peer: "without", theirs: await load(undefined), target: 3 });
    }
  }
  return figures;
}
