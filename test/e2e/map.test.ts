import { readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { collect } from "../../io/input/fixtures.js";
import { lockstep } from "../support/command.js";
import { startReceiver } from "../support/otlp.js";
import { eventually } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite, clusterForTest } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [4], workerEnv: { API_KEY: "an-api-key-for-tests" } });

const numbered = (count) => Array.from({ length: count }, (_, id) => ({ id }));

/**
 * A map job over numbered rows, in a folder of its own. Its members may `note` a row's call, and `blockWhile` a file of
 * that folder exists, which keeps their thread from doing anything else.
 */
function mapJob(members, rows, files = {}) {
  const folder = scratch({
    "rows.jsonl": numbered(rows)
      .map((row) => `${JSON.stringify(row)}\n`)
      .join(""),
    calls: "",
    ...files,
  });
  const at = (name) => join(folder, name);
  const source = `import * as fs from "node:fs";
import { threadId } from "node:worker_threads";
import { map } from "lockstep";
const at = (name) => ${JSON.stringify(folder)} + "/" + name;
const note = (id) => fs.appendFileSync(at("calls"), JSON.stringify({ id, thread: process.pid + "." + threadId }) + "\\n");
const block = (ms) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
function blockWhile(name) { while (fs.existsSync(at(name))) block(5); }
export default map({ ${members} });`;
  writeFileSync(at("job.ts"), source);
  const optionsWith = (options) => ({ inputs: [at("rows.jsonl")], ...options });
  return {
    at,
    calls: () =>
      readFileSync(at("calls"), "utf8")
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    submit: (options, on = cluster) => on.client.submit(at("job.ts"), optionsWith(options)),
    run: (options, on = cluster) => on.run(at("job.ts"), optionsWith(options)),
  };
}

const filesIn = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));

test.for(["jsonl", "parquet"])(
  "%s has the same bytes on any containers and threads, and under chaos",
  async (outputFormat) => {
    const each = `each(row, ctx) { if (row.id % 4_001 === 7) throw new Error("No."); return { ...row, key: ctx.key, draw: ctx.random() }; }`;
    const job = mapJob(`toleratedFailures: 9, concurrency: 3, ${each}`, 20_000);
    const outputs = [];
    for (const options of [{ containers: 1 }, { containers: 2, threads: 2, chaos: 0.15 }]) {
      const output = job.at(`out-${outputs.length}`);
      const final = await job.run({ ...options, output, outputFormat });
      expect(final).toMatchObject({
        result: { rows: 20_000, records: 19_995, failed: 5 },
        rows: { done: 20_000, failed: 5 },
      });
      expect(final.epochs > 1).toBe("chaos" in options);
      outputs.push(filesIn(output));
    }
    expect(Object.keys(outputs[0])).toContain("failures.jsonl");
    expect(outputs[1]).toEqual(outputs[0]);
  },
);

test("a call that blocks its thread holds up no other thread, not even in its own container", async () => {
  const job = mapJob(`each(row) { if (row.id === 0) blockWhile("hold"); return row; }`, 2_000, { hold: "" });
  const { jobId } = await job.submit({ containers: 1, threads: 2 });
  const { rows } = await cluster.until(jobId, (status) => status.rows?.done >= 1_998);
  expect(rows).toMatchObject({ total: 2_000, perSecond: expect.any(Number), leftMs: expect.any(Number) });
  expect((await cluster.lockstep(["status", jobId])).stdout).toMatch(
    /progress +199\d of 2000 rows, [\d.]+\/s, \S+ left/,
  );
  rmSync(job.at("hold"));
  expect(await collect(cluster.client.records(jobId))).toEqual(numbered(2_000));
});

test("a slow stretch at the end is shared among all containers, also where they outnumber the partitions", async () => {
  // Each slow row waits until four threads have had one.
  const each = `async each(row) {
    if (row.id < 3_600) return row;
    note(row.id);
    const threads = () => new Set(fs.readFileSync(at("calls"), "utf8").match(/"thread":"[^"]+"/g)).size;
    while (threads() < 4) await new Promise((resolve) => setTimeout(resolve, 20));
    return row;
  }`;
  const job = mapJob(each, 4_000);
  expect(await job.run({ containers: 4, partitions: 2 })).toMatchObject({ result: { records: 4_000 } });
  expect(new Set(job.calls().map(({ thread }) => thread)).size).toBe(4);
});

test("by default it spreads to a worker that joins, and moves off one that drains", async () => {
  const own = await clusterForTest({ workers: [1] });
  const job = mapJob(`each(row) { note(row.id); if (fs.existsSync(at("slow"))) block(50); return row; }`, 20_000, {
    slow: "",
  });
  const { jobId } = await job.submit({}, own);
  await own.until(jobId, ({ rows }) => rows?.done > 0);
  await own.addWorker(2);
  await eventually("three threads to call", () => new Set(job.calls().map(({ thread }) => thread)).size === 3);
  await own.client.drain("worker-1");
  await own.until(jobId, ({ containers }) => containers.every(({ worker }) => worker === "worker-2"));
  rmSync(job.at("slow"));
  expect(await collect(own.client.records(jobId))).toEqual(numbered(20_000));
});

test("a row that ends its container, and one that never gives its thread back, are found and set aside", async () => {
  const each = `each(row) { if (row.id === 40) process.exit(3); while (row.id === 41); return row; }`;
  const job = mapJob(`toleratedFailures: 2, timeoutMs: 100, ${each}`, 100);
  const { jobId, result } = await job.run({ output: job.at("out"), containers: 3 });
  expect(result).toEqual({ rows: 100, records: 98, failed: 2 });
  expect(
    readFileSync(job.at("out/failures.jsonl"), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)._failure),
  ).toMatchObject([
    { row: 41, error: "It ended its container, again and again." },
    { row: 42, error: "It ended its container, again and again." },
  ]);
  const log = (await collect(cluster.client.logs(jobId))).map(({ message }) => message).join("\n");
  expect(log).toMatch(/row 41: Its container exited with status 3/);
  expect(log).toMatch(/row 42: Its container .*past the timeoutMs of 100ms/);

  const copy = mapJob("each: (row) => row", 0);
  const readAgain = async (input) => collect(cluster.client.records((await copy.submit({ inputs: [input] })).jobId));
  expect(await readAgain(job.at("out"))).toEqual(numbered(100).filter(({ id }) => id !== 40 && id !== 41));
  expect(await readAgain(`job:${jobId}/failures.jsonl`)).toEqual([{ id: 40 }, { id: 41 }]);
});

test("crashes that no row causes end the job", async () => {
  const job = mapJob("each: (row) => row, teardown: () => process.exit(5)", 10);
  expect((await job.run({ containers: 1 })).error).toMatch(/no row is the cause\. The last one exited with status 5\./);
});

test("a job that has failed names its row, and resume goes on from there with the same keys", async () => {
  const each = `each(row, ctx) { note(row.id); if (row.id === 900 && fs.existsSync(at("down"))) throw new Error(ctx.key); return ctx.key; }`;
  const job = mapJob(each, 1_000, { down: "" });
  const failed = await job.run({ containers: 2 });
  const [, key] = /rows\.jsonl row 901: each failed: Error: (\w+)\n +at .*job\.ts:/.exec(failed.error);
  rmSync(job.at("down"));
  writeFileSync(job.at("calls"), "");
  const { jobId } = await cluster.client.resume(failed.jobId, { containers: 1 });
  const keys = await collect(cluster.client.records(jobId));
  expect(new Set(keys.map((record) => record.value ?? record)).size).toBe(1_000);
  expect(JSON.stringify(keys[900])).toContain(key);
  expect(failed.rows.done).toBeGreaterThan(0);
  expect(job.calls()).toHaveLength(1_000 - failed.rows.done);
});

test("a secret in an error stays out of failures.jsonl", async () => {
  const job = mapJob("toleratedFailures: 1, each() { throw new Error(`Refused ${process.env.API_KEY}`); }", 1);
  await job.run({ secrets: ["API_KEY"], output: job.at("out") });
  expect(JSON.parse(readFileSync(job.at("out/failures.jsonl")))._failure.error).toBe("Error: Refused [API_KEY]");
});

test("an input that is replaced under the job, with its size and time kept, fails it", async () => {
  const job = mapJob(`each(row) { note(row.id); blockWhile("hold"); return row; }`, 50, { hold: "" });
  const path = job.at("rows.jsonl");
  utimesSync(path, 1e9, 1e9);
  const { jobId } = await job.submit({ containers: 1 });
  await eventually("a call", () => job.calls().length > 0);
  writeFileSync(path, readFileSync(path, "utf8").replace("49", "77"));
  utimesSync(path, 1e9, 1e9);
  rmSync(job.at("hold"));
  expect((await cluster.client.wait(jobId)).error).toContain("has changed since the job was submitted");
});

test.for([
  [{ quorum: 0.5 }, "--quorum is for iterative jobs"],
  [{ partitionBy: "id" }, "--partition-by is for iterative and peers jobs"],
  [{ maxSupersteps: 5 }, "--max-supersteps is not for a map job"],
])("%o is refused", async ([options, message]) => {
  const job = mapJob("each: (row) => row", 1);
  await expect(job.submit(options)).rejects.toMatchObject({
    code: "invalid",
    message: expect.stringContaining(message),
  });
  // The client cannot import a job that needs a secret, so its master refuses it.
  expect((await job.run({ ...options, secrets: ["API_KEY"] })).error).toContain(message);
});

test.for(["jsonl", "csv", "parquet"])("no rows give an output in %s with no records", async (outputFormat) => {
  const status = await mapJob("each: (row) => row", 0).run({ inputs: [], rows: [], outputFormat });
  expect(status).toMatchObject({ state: "SUCCEEDED", result: { rows: 0, records: 0, failed: 0 } });
  expect(await collect(cluster.client.records(status.jobId))).toEqual([]);
});

test("the status names a setup that does not return", async () => {
  const { jobId } = await mapJob("setup: () => new Promise(() => undefined), each: (row) => row", 1).submit();
  await cluster.until(jobId, ({ reason }) => reason?.includes("setup has not returned"));
  await cluster.client.cancel(jobId);
  expect((await cluster.client.wait(jobId)).state).toBe("CANCELLED");
});

test("explain and the trace show that the rate limit has held the job", async () => {
  const collector = await startReceiver("http/json");
  const job = mapJob("callsPerSecond: 20, each: (row) => row", 100);
  const args = ["run", job.at("job.ts"), "--input", job.at("rows.jsonl"), "--containers", 2, "--explain"];
  const { stderr } = await lockstep(args, { env: collector.env });
  collector.close();
  expect(stderr).toContain("succeeded after 100 of 100 rows.");
  expect(stderr).toMatch(/The calls waited for the rate limit for \d+% of their time\./);
  const total = (name, key) =>
    collector.spans
      .flatMap((span) => (span.name.startsWith(name) ? span.attributes : []))
      .reduce((sum, attribute) => sum + (attribute.key === key ? Number(attribute.value.intValue) : 0), 0);
  expect([total("job", "lockstep.rows"), total("superstep", "lockstep.rows")]).toEqual([100, 100]);
  expect(total("job", "lockstep.rate_limit_ms")).toBeGreaterThan(0);
});
