// Input that is in no file: a caller's rows, and standard input.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { Decimal } from "../../dist/index.js";
import { startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2], lease: "4s" });
const small = { containers: 1, partitions: 2 };
const collect = (each) =>
  jobWith(`async load(partition, ctx) { const all = []; for await (const row of partition.rows()) all.push(${each}); return all; },
    compute: (all) => all, combine: (a, b) => [...a, ...b], update: (result) => ({ result })`);

test("rows keep their exact numbers, and follow the other inputs", async () => {
  const inputs = [join(scratch({ "a.jsonl": '{"n":1}\n' }), "a.jsonl")];
  const rows = new Set([{ n: 2n ** 60n + 1n }, { n: new Decimal("0.10") }]);
  const final = await cluster.run(collect("`${typeof row.n} ${row.n}`"), { ...small, inputs, rows });
  expect(final.result).toEqual(["number 1", "bigint 1152921504606846977", "object 0.10"]);
  expect(final.inputs).toEqual([...inputs, "rows.jsonl"]);
});

test("rows arrive once each and in order, though the resource-manager dies in their midst", async () => {
  const count = 30_000;
  async function* rows() {
    for (let n = 0; n < count; n++) {
      if (n === count / 2) await cluster.resourceManagers[0].restart();
      yield { n, padding: "x".repeat(200) };
    }
  }
  const { result } = await cluster.run(collect("row.n"), { ...small, rows: rows() });
  expect(result).toEqual(Array.from({ length: count }, (_, n) => n));
});

test("an iterable that throws, or gives what is no row, submits no job", async () => {
  const jobs = () => readdirSync(join(cluster.storage, "jobs"));
  await cluster.run(jobWith(""), small);
  const before = jobs();
  const thrown = new Error("The cursor has closed.");
  function* rows() {
    for (let n = 0; n < 100_000; n++) yield { n };
    throw thrown;
  }
  await expect(cluster.client.submit(jobWith(""), { rows: rows() })).rejects.toBe(thrown);
  await expect(cluster.client.submit(jobWith(""), { rows: [{}, () => 1] })).rejects.toThrow("Row 2 of rows");
  expect(jobs()).toEqual(before);
});

test("standard input may have any format, for `submit` and for `run`", async () => {
  const output = join(scratch(), "out");
  const writer = jobWith("init: (ctx) => (ctx.write({ n: 1 }), ctx.write({ n: 2 }), { model: 0 })");
  await cluster.run(writer, { ...small, output, outputFormat: "parquet" });
  const flags = [collect("Number(row.n)"), "--input", "-", "--containers", 1, "--json"];
  const submit = () => cluster.startCommand(["submit", ...flags, "--wait"]);
  for (const [start, bytes] of [
    [() => startCommand(["run", ...flags]), "n;m\n1;a\n2;b\n"],
    [submit, gzipSync('{"n":1}\n{"n":2}\n')],
    [submit, readFileSync(join(output, "master.parquet"))],
  ]) {
    const command = start();
    command.child.stdin.end(bytes);
    const { json, stderr } = await command.ended;
    expect(json, stderr).toMatchObject({ result: [1, 2], inputs: ["-"] });
  }
});
