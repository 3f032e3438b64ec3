// A job's records, streamed back to a client.
import { parquetWriteBuffer } from "hyparquet-writer";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { limits } from "../../base/limits.js";
import { connect } from "../../client/client.js";
import { Decimal, Timestamp } from "../../dist/index.js";
import { jobService } from "../../proto/schema.js";
import { jobWith } from "../support/job-files.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2], lease: "4s" });
const small = { containers: 1, partitions: 2 };
const formats = ["jsonl", "csv", "parquet"];

async function all(jobId) {
  const records = [];
  for await (const record of cluster.client.records(jobId)) records.push(record);
  return records;
}

/** Each partition writes `count` numbered records. */
const numbered = (count) =>
  jobWith(`load(partition, ctx) {
    for (let n = 0; n < ${count}; n++) ctx.write({ n: partition.index * ${count} + n, padding: "é".repeat(100) + n }); }`);

test.for(formats)(
  "records in %s are those that a job would read, in order, and without saved files",
  async (outputFormat) => {
    const writer = jobWith(
      `load: (partition, ctx) => ctx.write(recordOf(partition.index + 1)),
    init: (ctx) => (ctx.write(recordOf(0)), ctx.save("failures.jsonl", "{}\\n"), { model: 0 })`,
      `import { Decimal } from "lockstep";
    const recordOf = (n) => ({ n, big: 2n ** 60n + 1n, price: new Decimal("1.10"), at: new Date(5), text: "=a\\nb", none: null, list: [n] });`,
    );
    const reader = jobWith(
      `async load(partition) { const rows = []; for await (const row of partition.rows()) rows.push(inspect(row)); return rows; },
    compute: (rows) => rows, combine: (a, b) => [...a, ...b], update: (result) => ({ result })`,
      'import { inspect } from "node:util";',
    );
    const { jobId } = await cluster.client.submit(writer, { ...small, outputFormat });
    const records = await all(jobId);
    const { result } = await cluster.run(reader, { ...small, inputs: [`job:${jobId}`] });
    expect(records.map((record) => inspect(record))).toEqual(result);
    expect(records.map(({ n }) => Number(n))).toEqual([0, 1, 2]);
    if (outputFormat !== "csv") expect(records[0].big).toBe(2n ** 60n + 1n);

    const { stdout } = await cluster.lockstep(["records", jobId]);
    expect(
      stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line).text),
    ).toEqual(Array(3).fill("=a\nb"));
    expect(stdout).toContain("1152921504606846977");
  },
);

test("timestamps and decimals of Parquet keep their types, a bare value gets a column, and a long record stays whole", async () => {
  const schema = [
    { name: "root", num_children: 2 },
    {
      name: "t",
      type: "INT64",
      repetition_type: "REQUIRED",
      logical_type: { type: "TIMESTAMP", isAdjustedToUTC: true, unit: "MICROS" },
    },
    { name: "price", type: "INT64", repetition_type: "REQUIRED", converted_type: "DECIMAL", precision: 18, scale: 2 },
  ];
  const columnData = [
    { name: "t", data: [1_704_164_645_123_456n] },
    { name: "price", data: [123_456_789_012_345_678n] },
  ];
  const input = join(scratch({ "a.parquet": Buffer.from(parquetWriteBuffer({ schema, columnData })) }), "a.parquet");
  const copy = jobWith("async load(partition, ctx) { for await (const row of partition.rows()) ctx.write(row); }");
  const [{ t, price }] = await all(
    (await cluster.client.submit(copy, { ...small, inputs: [input], outputFormat: "parquet" })).jobId,
  );
  expect([t instanceof Timestamp, JSON.stringify(t)]).toEqual([true, '"2024-01-02T03:04:05.123456Z"']);
  expect([price instanceof Decimal, String(price)]).toEqual([true, "1234567890123456.78"]);

  const bare = jobWith('init: (ctx) => (ctx.write("a"), ctx.write("b".repeat(5e6)), ctx.write("c"), { model: 0 })');
  for (const outputFormat of formats) {
    const records = await all((await cluster.client.submit(bare, { ...small, outputFormat })).jobId);
    expect(records.map(({ value }) => value.length)).toEqual([1, 5e6, 1]);
  }
});

test("a graph's values are records too, and a job that wrote nothing has none", async () => {
  const inputs = [join(scratch({ "edges.txt": "1 2\n" }), "edges.txt")];
  const { jobId } = await cluster.client.submit("wcc", { inputs, partitions: 1 });
  expect(await all(jobId)).toEqual([
    { id: "1", value: "1" },
    { id: "2", value: "1" },
  ]);
  expect(await all((await cluster.client.submit(jobWith(""), small)).jobId)).toEqual([]);
});

test.for(formats)(
  "records in %s come once each, though the resource-manager dies in their midst",
  async (outputFormat) => {
    const count = 60_000;
    const { jobId } = await cluster.client.submit(numbered(count), { ...small, outputFormat });
    let expected = 0;
    for await (const { n } of cluster.client.records(jobId)) {
      if (Number(n) !== expected) expect.fail(`Record ${n} has come in place of ${expected}.`);
      expected++;
      if (expected === 10_000 || expected === count + 10_000) await cluster.resourceManagers[0].restart();
    }
    expect(expected).toBe(2 * count);
  },
);

test("readers that leave early free their places, and a signal stops one", async () => {
  const { jobId } = await cluster.run(numbered(20_000), { ...small, outputFormat: "csv" });
  for (let round = 0; round <= limits.recordReaders; round++) {
    for await (const record of cluster.client.records(jobId)) if (record) break;
  }
  const stop = new AbortController();
  const records = cluster.client.records(jobId, { signal: stop.signal })[Symbol.asyncIterator]();
  await records.next();
  stop.abort(new Error("Enough."));
  await expect(records.next()).rejects.toThrow("Enough.");

  const { LOCKSTEP_ADDRESS: address, LOCKSTEP_TOKEN: token } = cluster.clientEnv;
  const connection = connect({ address, token, tls: false });
  onTestFinished(() => connection.close());
  for (const cursor of ["a", "2:0"]) {
    await expect(connection.link.stream(jobService.GetRecords, { jobId, cursor }).next()).rejects.toMatchObject({
      code: "invalid",
    });
  }
});

test("a job that fails gives its cause, and an output that has been replaced gives no records and no files", async () => {
  const failing = await cluster.client.submit(jobWith('compute() { throw new Error("No luck."); }'), small);
  await expect(all(failing.jobId)).rejects.toMatchObject({
    code: "conflict",
    message: expect.stringContaining("No luck."),
  });
  expect(await cluster.lockstep(["records", failing.jobId])).toMatchObject({ status: 1, stdout: "" });

  const output = scratch();
  const first = await cluster.run(numbered(1), { ...small, output });
  const second = await cluster.run(numbered(2), { ...small, output, overwrite: true });
  await expect(all(first.jobId)).rejects.toThrow("has been overwritten");
  await expect(cluster.client.download(first.jobId, scratch())).rejects.toThrow("has been overwritten");
  expect(await all(second.jobId)).toHaveLength(4);
  writeFileSync(join(output, "part-00001.jsonl"), "{}\n");
  await expect(all(second.jobId)).rejects.toThrow("has been changed");
});
