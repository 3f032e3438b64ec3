import { createReadStream, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inputAt } from "../../io/input/fixtures.js";
import { jobWith } from "../support/job-files.js";
import { lacksPython, python } from "../support/python.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [4] });

async function run(job, options) {
  const output = join(scratch(), "out");
  const { state, error, epochs } = await cluster.run(job, { output, ...options });
  expect({ state, error }).toEqual({ state: "SUCCEEDED" });
  return { output, epochs, listing: readFileSync(join(output, "_SUCCESS"), "utf8") };
}

describe("a job that never awaits", () => {
  const memoryBytes = 256 * 2 ** 20;
  const writing = (records) =>
    jobWith(`load(partition, ctx) {
      for (let at = 0; at < ${records}; at++) ctx.write({ at, text: String(at % 10).repeat(2 ** 16) });
    }`);

  test("writes ten times its memory", { timeout: 600_000 }, async () => {
    const records = (10 * memoryBytes) / 2 ** 16;
    const { output, epochs } = await run(writing(records), { partitions: 1, memoryBytes });
    const path = join(output, "part-00000.jsonl");
    const lastLine = `{"at":${records - 1},"text":"${"9".repeat(2 ** 16)}"}\n`;
    const { size } = statSync(path);
    expect([epochs, size > 10 * memoryBytes]).toEqual([1, true]);
    expect((await createReadStream(path, { start: size - lastLine.length }).toArray()).join("")).toBe(lastLine);
  });

  test.each(["csv", "parquet"])("writes more than its memory as %s", { timeout: 300_000 }, async (outputFormat) => {
    const { output, epochs } = await run(writing(5000), { partitions: 1, memoryBytes, outputFormat });
    const numbers = (await (await inputAt(output)).table(["at"])).flat();
    expect([epochs, numbers]).toEqual([1, Array.from({ length: 5000 }, (_, at) => at)]);
  });
});

test("Parquet has the same bytes under any placement, and through crashes while output waits on disk", async () => {
  const job = jobWith(`compute(data, model, ctx) {
    const records = ctx.partition === 0 ? 250 : ctx.partition - 1;
    for (let at = 0; at < records; at++) ctx.write({ at: new Date(at), x: ctx.random(), text: "a".repeat(2 ** 16) });
    return 1;
  }`);
  const options = { partitions: 4, outputFormat: "parquet" };
  const calm = await run(job, { ...options, containers: 1 });
  const stormy = await run(job, { ...options, containers: 2, chaos: 0.4 });
  expect(stormy.epochs).toBeGreaterThan(1);
  expect(stormy.listing).toBe(calm.listing);
});

describe.skipIf(lacksPython())("pyarrow and DuckDB", () => {
  test("read what a job copied from a Hive folder as that folder", async () => {
    const folder = scratch();
    python(
      folder,
      `
      duckdb.sql("""copy (select range::int n, (range / 8)::decimal(9, 3) amount, make_timestamp(range) as at_time,
          case when range > 90 then date '2024-01-01' end as on_day, 'r/' || range % 3 region from range(100))
          to 'in' (format parquet, partition_by (region))""")`,
    );
    const job = jobWith("async load(partition, ctx) { for await (const row of partition.rows()) ctx.write(row); }");
    const { output } = await run(job, { inputs: [join(folder, "in")], outputFormat: "parquet" });
    const [theirs, ours] = python(
      folder,
      `
      assert pq.read_table("${output}").num_rows == 100
      tables = [duckdb.sql(f"from '{path}' order by n") for path in ["in/*/*.parquet", "${output}/*.parquet"]]
      print(json.dumps([[table.types, table.fetchall()] for table in tables], default=str))`,
    );
    expect(ours).toEqual(theirs);
  });

  test("read the values of a graph's vertices", async () => {
    const inputs = [scratch({ "edges.txt": "1 2 0.5\n3 1 1\n" })];
    const { output } = await run("sssp", { inputs, params: { source: 1 }, outputFormat: "parquet" });
    const columns = python(output, `print(json.dumps(str(pq.read_table(".").to_pydict())))`);
    expect(columns).toBe("{'id': [1, 2, 3], 'value': [0.0, 0.5, inf]}");
  });
});
