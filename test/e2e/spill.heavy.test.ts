// Tables many times the size of a container, which a real cgroup holds to its memory, page cache included.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { ParquetWriter, fileWriter, schemaFromColumnData } from "hyparquet-writer";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { lacks } from "../support/availability.js";
import { inCheckout, lockstep } from "../support/command.js";
import { scratch } from "../support/scratch.js";
import { lacksCgroup, memoryCgroup } from "./cgroup.js";

const MiB = 2 ** 20;
const rows = 3_000_000;
const width = 28;
const timeout = 600_000;

const folder = mkdtempSync(join(tmpdir(), "lockstep-test-"));
const [table, oneGroup, gzip] = ["table.parquet", "one-group.parquet", "table.csv.gz"].map((name) =>
  join(folder, name),
);
afterAll(() => rmSync(folder, { recursive: true }));

/** 670 MB of doubles, a text column and a label. */
async function writeTables() {
  const database = await DuckDBInstance.create();
  const connection = await database.connect();
  const features = Array.from({ length: width }, (_, at) => `(hash(range, ${at}) % 2001) / 1000 - 1 as x${at}`);
  const label = "(x0 - x1 + x2 * x3 + (hash(range) % 1000) / 500 > 1)::int as y";
  await connection.run(`create view t as select ${features}, 'k' || range % 5 as kind, ${label} from range(${rows})`);
  await connection.run(`copy t to '${table}'`);
  await connection.run(`copy (select round(10 * columns('^x')), y from t limit ${rows / 2}) to '${gzip}'`);
  connection.closeSync();
  database.closeSync();
}

/** 400 MB in one row group. Each column is the row's number. */
function writeOneGroup() {
  const data = Float64Array.from({ length: rows }, (_, row) => row);
  const columnData = Array.from({ length: 17 }, (_, at) => ({ name: `x${at}`, data, type: "DOUBLE" }));
  const schema = schemaFromColumnData({ columnData });
  const writer = new ParquetWriter({ writer: fileWriter(oneGroup), schema, codec: "UNCOMPRESSED" });
  writer.write({ columnData, rowGroupSize: rows });
  writer.finish();
}

beforeAll(writeTables, timeout);

/** Returns the job's status, and the checksums of its files. */
async function run(job, input, args) {
  const cwd = scratch();
  const words = ["run", job, "--input", input, ...args, "--output", "out", "--json"];
  const { status, stderr, json } = await lockstep(words, { cwd });
  expect(status, stderr).toBe(0);
  const output = join(cwd, "out");
  return { ...json, output, files: JSON.parse(readFileSync(join(output, "_SUCCESS"), "utf8")).files };
}

/** Runs a job in one container of 256 MiB, which joins a cgroup of that size before it loads any code. */
async function runSmall(job, input, args) {
  const cgroup = memoryCgroup(256 * MiB);
  const limits = [
    "--containers",
    1,
    "--threads",
    1,
    "--memory",
    "256Mi",
    "--env",
    `NODE_OPTIONS=${cgroup.nodeOptions}`,
  ];
  const ran = await run(job, input, [...args, ...limits]);
  expect(cgroup.peakBytes()).toBeGreaterThan(64 * MiB);
  expect([cgroup.kernelKills(), ran.epochs]).toEqual([0, 1]);
  return ran;
}

const paramsOf = (params) => Object.entries(params).flatMap(([key, value]) => ["--param", `${key}=${value}`]);
const outcomeOf = ({ result, files, counters }) => ({ result, files, counters });

describe.skipIf(lacksCgroup())("in 256 MiB", { timeout }, () => {
  test.each([
    ["logistic-regression", { label: "y", maxIterations: 8 }],
    ["boosted-trees", { label: "y", trees: 3 }],
    ["k-means", { k: 4, exclude: "y", maxIterations: 2 }],
    ["linear-regression", { label: "x0", impute: "median" }],
    ["neural-network", { label: "y", hidden: 4, maxEpochs: 1 }],
  ])("%s trains on 670 MB, with the bits that it has in memory", async (job, params) => {
    const roomy = await run(job, table, [...paramsOf(params), "--containers", 2]);
    const small = await runSmall(job, table, paramsOf(params));
    expect(outcomeOf(small)).toEqual(outcomeOf(roomy));
    expect(small.result.rows).toBe(rows);
    expect(small.spill.spilledBytes).toBeGreaterThan(512 * MiB);
    expect(roomy.spill).toBeUndefined();
  });

  test("one gzip file trains a model in one partition, which predict and evaluate apply to 670 MB", async () => {
    const trained = await runSmall("logistic-regression", gzip, [...paramsOf({ label: "y" }), "--partitions", 1]);
    expect(trained.result).toMatchObject({ rows: rows / 2, converged: true });
    const model = ["--file", `model=${trained.output}`];
    for (const [job, args] of Object.entries({ evaluate: model, predict: [...model, "--param", "keep=kind"] })) {
      const small = await runSmall(job, table, args);
      expect(small.result.rows).toBe(rows);
      expect(outcomeOf(small)).toEqual(outcomeOf(await run(job, table, [...args, "--containers", 2])));
    }
  });

  test("a job's own batches come from one row group of 400 MB", async () => {
    writeOneGroup();
    const { result } = await runSmall(inCheckout("test/e2e/jobs/batch-sums.ts"), oneGroup, ["--partitions", 1]);
    expect(result).toEqual({ rows, sums: Array(3).fill((17 * rows * (rows - 1)) / 2) });
  });
});

test("containers that spill and are killed give the same model", { timeout }, async () => {
  const params = paramsOf({ label: "y", trees: 2, validation: 0 });
  const calm = await run("boosted-trees", table, params);
  const limits = ["--containers", 2, "--memory", "256Mi", "--chaos", 0.004];
  const chaotic = await run("boosted-trees", table, [...params, ...limits]);
  expect(chaotic.epochs).toBeGreaterThan(1);
  expect(chaotic.spill.spilledBytes).toBeGreaterThan(0);
  expect(outcomeOf(chaotic)).toEqual(outcomeOf(calm));
});

test.skipIf(lacks("prlimit", spawnSync("prlimit").status === 0))("a full disk fails the job by name", async () => {
  const args = ["run", "k-means", "--input", table, "--param", "k=2", "--containers", 1, "--memory", "256Mi", "--json"];
  const { json } = await lockstep(args, { launcher: ["prlimit", `--fsize=${64 * MiB}`] });
  expect(json).toMatchObject({ state: "FAILED", epochs: 1 });
  expect(json.error).toMatch(
    /does not fit in memory, and the worker's disk is full after 6[\d.]+Mi of it .*--work-dir/,
  );
});
