import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { createProbe, filesIn, probeInMidJob, probeJob } from "../support/probe.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const password = "hunter2-held-by-the-worker";
const native = {
  "node_modules/native/package.json": '{ "name": "native", "main": "index.js" }',
  "node_modules/native/index.js": "exports.answer = require('./answer.json');",
  "node_modules/native/answer.json": "42",
};
const cluster = clusterForSuite({ workers: [10], pool: 2, workerEnv: { DB_PASSWORD: password, UNASKED: "1" } });

const submit = (job, ...flags) => cluster.lockstep(["submit", job, "--wait", "--json", ...flags]);
const small = ["--containers", 1, "--partitions", 2];
/** A job whose result is `expression`, as the master's `update` sees it. */
const returning = (expression) => jobWith(`update: async (total, position, ctx) => ({ result: ${expression} })`);

describe("--json", () => {
  test("is one line with every field", async () => {
    const job = jobWith(
      `compute: (_data, _model, ctx) => (ctx.count("calls"), ctx.count("halves", 0.5), ctx.metric("loss", NaN), 1)`,
    );
    const { status, stdout, json } = await submit(job, "--containers", 2, "--seed", 7, "--name", "my job");
    expect([status, stdout.split("\n").length]).toEqual([0, 2]);
    expect(json).toEqual({
      jobId: expect.stringMatching(/^job-[0-9a-f]{16}$/),
      name: "my job",
      submittedAtMs: expect.any(Number),
      endedAtMs: expect.any(Number),
      state: "SUCCEEDED",
      supersteps: 3,
      epochs: 1,
      partitions: 8,
      seed: 7,
      counters: { calls: 24, halves: 12 },
      metrics: { loss: "NaN" },
      metricHistory: { loss: { supersteps: [0, 1, 2], values: ["NaN", "NaN", "NaN"] } },
      params: {},
      inputs: [],
      outputFormat: "jsonl",
      traceId: expect.stringMatching(/^[0-9a-f]{32}$/),
      pageUrl: expect.stringMatching(new RegExp(`^http://127.0.0.1:\\d+/#/jobs/${json.jobId}$`)),
      result: 24,
    });
    expect((await cluster.lockstep(["status", json.jobId, "--json"])).stdout).toBe(stdout);
    expect((await cluster.lockstep(["result", json.jobId])).stdout).toBe("24\n");
  });

  test("has `reason` while a job waits and `error` once it has failed, and `status` exits 0 for both", async () => {
    const { json: pending } = await cluster.lockstep([
      "submit",
      jobWith(""),
      "--containers",
      6,
      "--threads",
      2,
      "--json",
    ]);
    await cluster.until(pending.jobId, ({ reason }) => reason?.includes("cores"));
    expect(await cluster.lockstep(["status", pending.jobId, "--json"])).toMatchObject({
      status: 0,
      json: {
        state: "PENDING",
        reason: expect.stringContaining("Waiting for 6 containers (12 cores in all), more than the cluster holds"),
      },
    });
    expect(await cluster.lockstep(["result", pending.jobId])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("it is PENDING"),
    });
    expect(await cluster.lockstep(["cancel", pending.jobId])).toMatchObject({
      status: 0,
      stdout: `${pending.jobId} is cancelled.\n`,
    });
    expect((await cluster.lockstep(["result", pending.jobId])).status).toBe(1);

    const failed = await submit(returning("missing.member"), ...small);
    expect(failed).toMatchObject({
      status: 1,
      json: { state: "FAILED", error: expect.stringContaining("missing is not defined") },
    });
    expect((await cluster.lockstep(["status", failed.json.jobId])).status).toBe(0);
  });

  test("gives values as documented, at a size past one gRPC message", async () => {
    const values = "[2n ** 64n, -Infinity, new Map([[1, new Set([2])]]), Int8Array.of(3), 'x'.repeat(5e6)]";
    const { json } = await submit(returning(values), ...small);
    expect(json.result).toEqual(["18446744073709551616", "-Infinity", [[1, [2]]], [3], "x".repeat(5e6)]);
  });
});

describe("behaviour", () => {
  test("--param is JSON where it parses without loss, and else text", async () => {
    const given = ["n=1.5", "list=[1,2]", "word=abc", "id=12345678901234567890", "zip=007", "eq=a=b", 'quoted="1"'];
    const { json } = await submit(returning("ctx.params"), ...small, ...given.flatMap((param) => ["--param", param]));
    expect(json.result).toEqual({
      n: 1.5,
      list: [1, 2],
      word: "abc",
      id: "12345678901234567890",
      zip: "007",
      eq: "a=b",
      quoted: "1",
    });
  });

  test("--seed changes ctx.random, and defaults to 0", async () => {
    const job = returning("ctx.random()");
    const [none, zero, one] = await Promise.all(
      [[], ["--seed", 0], ["--seed", 1]].map((flags) => submit(job, ...small, ...flags)),
    );
    expect(zero.json.result).toBe(none.json.result);
    expect(one.json.result).not.toBe(none.json.result);
  });

  test("--max-supersteps sets ctx.isLast, and fails a job that goes past it", async () => {
    const polite = jobWith(`update: (_total, position, ctx) => (ctx.isLast ? { result: ctx.superstep } : position)`);
    expect((await submit(polite, ...small, "--max-supersteps", 4)).json).toMatchObject({ supersteps: 4, result: 3 });
    expect((await submit(jobWith(""), ...small, "--max-supersteps", 2)).json.error).toMatch(
      /^The job went past --max-supersteps 2\./,
    );
  });

  test("--request-id gives the same job again, and refuses a different request", async () => {
    const job = jobWith("");
    const [first, second] = await Promise.all([1, 2].map(() => submit(job, ...small, "--request-id", "once")));
    expect(second.json).toEqual(first.json);
    const other = await submit(job, ...small, "--seed", 1, "--request-id", "once");
    expect(other).toMatchObject({ status: 2, stderr: expect.stringContaining("was asked for differently") });
  });

  test("a value that cannot travel is an error that gives its path", async () => {
    const { json } = await submit(jobWith("compute: () => ({ layers: [0, { f() {} }] })"), ...small);
    expect(json.error).toContain("part.layers[1].f is a function");
  });
});

describe("size", () => {
  test("13 partitions combine in one order on any containers and threads, and all of them compute", async () => {
    const outcomes = [];
    for (const [containers, threads] of [
      [1, 1],
      [1, 2],
      [2, 1],
      [2, 2],
      [5, 1],
      [5, 2],
    ]) {
      const probe = createProbe({ containers, threads, partitions: 13 });
      const { result, counters } = await cluster.run(probeJob, probe.options);
      outcomes.push(JSON.stringify([result, counters, filesIn(probe.output)]));
      expect(result.orders).toEqual(["((((0 1) (2 3)) ((4 5) (6 7))) (((8 9) (10 11)) 12))"]);
      expect(new Set(probe.calls("compute").map(({ pid }) => pid)).size).toBe(containers);
      expect(new Set(probe.calls("compute").map(({ pid, threadId }) => `${pid} ${threadId}`)).size).toBe(
        containers * threads,
      );
    }
    expect(new Set(outcomes).size).toBe(1);
  });

  test("a job gets no more containers than it has partitions", async () => {
    const job = jobWith(
      "compute: () => [process.pid], combine: (a, b) => [...a, ...b], update: (total) => ({ result: total })",
    );
    const { json } = await submit(job, "--containers", 50, "--partitions", 2, "--threads", 2);
    expect(new Set(json.result).size).toBe(2);
  });

  test("--memory bounds the heap", async () => {
    const job = returning(`(await import("node:worker_threads")).resourceLimits.maxOldGenerationSizeMb`);
    expect((await submit(job, ...small, "--memory", "300Mi")).json.result).toBe(300);
  });
});

describe("data", () => {
  test("--input takes files, folders and globs, and --file gives a local path", async () => {
    const cwd = scratch({
      "a.txt": "1\n2\n",
      "more/b.txt": "3",
      "more/_SUCCESS": "",
      "g1.log": "4\r\n",
      "g2.log": "5\n",
      "side.txt": "aside",
    });
    const job =
      jobWith(`async load(partition) { const lines = []; for await (const line of partition.lines()) lines.push(line); return lines; },
      compute: (lines) => lines, combine: (a, b) => [...a, ...b],
      update: (total, _position, ctx) => ({ result: [total, fs.readFileSync(ctx.file("notes"), "utf8")] })`);
    const flags = [
      "--input",
      "a.txt",
      "--input",
      "more",
      "--input",
      "g*.log",
      "--file",
      "notes=side.txt",
      "--containers",
      2,
    ];
    const { json } = await cluster.lockstep(["submit", job, "--wait", "--json", ...flags], { cwd });
    expect(json.result).toEqual([["1", "2", "3", "4", "5"], "aside"]);
  });

  test("--output gets records, saved files and a _SUCCESS that lists them, also when they are large", async () => {
    const output = join(scratch(), "deep/out");
    const job = jobWith(`compute(_data, _model, { partition, superstep, write, save }) {
      for (let row = 0; row < (superstep === 1 ? 5000 : 1); row++) write({ superstep, row });
      save("shared/last.txt", partition + " " + superstep);
      return 1;
    }`);
    await submit(job, ...small, "--output", output);
    const { _SUCCESS, ...files } = filesIn(output);
    const rows = [1, 5000, 1].flatMap((count, superstep) =>
      Array.from({ length: count }, (_, row) => `{"superstep":${superstep},"row":${row}}\n`),
    );
    expect(files).toEqual({
      "part-00000.jsonl": rows.join(""),
      "part-00001.jsonl": rows.join(""),
      "shared/last.txt": "1 2",
    });
    expect(JSON.parse(_SUCCESS).files).toEqual(
      Object.entries(files).map(([name, text]) => ({
        name,
        sizeBytes: text.length,
        sha256: createHash("sha256").update(text).digest("hex"),
      })),
    );
  });

  test("--output-format csv keeps every key, and lets no text become a formula", async () => {
    const output = join(scratch(), "out");
    const job = returning(
      `(ctx.write({ name: "=SUM(A1)", n: -1.5 }), ctx.write({ name: 'a,"b"', "@late": [true] }), 0)`,
    );
    await submit(job, ...small, "--output", output, "--output-format", "csv");
    expect(readFileSync(join(output, "master.csv"), "utf8")).toBe(
      `name,n,'@late\n'=SUM(A1),-1.5,\n"a,""b""",,[true]\n`,
    );
  });

  test("a full --output needs --overwrite, which keeps the old files until the new ones are whole", async () => {
    const old = { "old.txt": "precious", "part-00000.jsonl": "old" };
    const output = scratch(old);
    const refused = await submit(jobWith(""), "--output", output);
    expect(refused).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringMatching(/is not empty: it holds old\.txt.*--overwrite/),
    });
    expect(
      (await submit(returning("(ctx.write(1), missing)"), ...small, "--output", output, "--overwrite")).status,
    ).toBe(1);
    expect(filesIn(output)).toEqual(old);

    const probe = await probeInMidJob(cluster, { output, overwrite: true });
    expect(filesIn(output)).toEqual(old);
    expect((await submit(jobWith(""), "--output", output, "--overwrite")).stderr).toContain(
      `Job ${probe.jobId} is writing to`,
    );
    probe.release("compute-5");
    await cluster.client.wait(probe.jobId);
    expect(readdirSync(output)).not.toContain("old.txt");
    expect(filesIn(output)["part-00000.jsonl"]).toMatch(/^\{"loaded":0\}/);
  });

  test("ctx.save cannot leave the output folder", async () => {
    const { json } = await submit(returning(`ctx.save("../escape", "")`), ...small, "--output", join(scratch(), "out"));
    expect(json.error).toContain('ctx.save cannot use the name "../escape"');
  });
});

describe("surroundings", () => {
  test("a container sees --env and --secret, and nothing else of the worker's", async () => {
    const job = returning(
      "[Object.keys(process.env).filter((name) => /LOCKSTEP|UNASKED/.test(name)), process.env.MODE, process.env.DB_PASSWORD?.length]",
    );
    const { json } = await submit(job, ...small, "--env", "MODE=a=b", "--secret", "DB_PASSWORD");
    expect(json.result).toEqual([["LOCKSTEP_PROCESS_TREE"], "a=b", password.length]);
  });

  test("a secret reaches no log, error or stored record", async () => {
    const job = jobWith(
      `compute() { console.log("using", process.env.DB_PASSWORD); throw new Error("refused " + process.env.DB_PASSWORD); }`,
    );
    const { json } = await submit(job, ...small, "--secret", "DB_PASSWORD");
    expect(json.error).toContain("refused [DB_PASSWORD]");
    const line = await cluster.logged(({ jobId, source }) => jobId === json.jobId && source === "job");
    expect(line).toMatchObject({
      service: "worker",
      traceId: json.traceId,
      partition: 0,
      superstep: 0,
      msg: "using [DB_PASSWORD]",
    });
    expect(JSON.stringify([cluster.logs, filesIn(join(cluster.storage, "jobs", json.jobId))])).not.toContain(password);
  });

  test("a secret that the worker lacks fails the job by name, and Lockstep's own cannot be asked for", async () => {
    expect(await submit(jobWith(""), "--secret", "API_KEY")).toMatchObject({
      status: 1,
      json: { error: expect.stringContaining("lacks the secret API_KEY") },
    });
    expect((await submit(jobWith(""), "--secret", "LOCKSTEP_SERVICE_TOKEN")).status).toBe(2);
  });

  test("--external is resolved on the worker, and fails the job by name where it is not there", async () => {
    const job = returning(`(await import("native")).default.answer`);
    expect((await submit(job)).stderr).toMatch(
      /job\.ts:5:\d+: Could not resolve "native"\. Install the package, or pass --external/,
    );
    expect((await submit(job, ...small, "--external", "native")).json.error).toContain(
      "cannot resolve the external package native",
    );
    mkdirSync(join(cluster.folder, "node_modules/native"), { recursive: true });
    for (const [name, text] of Object.entries(native)) writeFileSync(join(cluster.folder, name), text);
    expect((await submit(job, ...small, "--external", "native")).json.result).toBe(42);
  });

  test("imports are bundled: a neighbour, a CommonJS package, and zod without installing it", async () => {
    const folder = scratch({
      ...native,
      "lib/twice.ts": "export const twice = (n: number) => 2 * n;",
      "job.ts": `import { iterative } from "lockstep"; import { z } from "zod"; import { answer } from "native"; import { twice } from "./lib/twice";
        export default iterative({ params: z.object({ by: z.number().default(1) }), init: () => ({ model: 0 }), compute: () => 0, combine: () => 0,
          update: (_total, _position, { params }) => ({ result: twice(answer) + params.by }) });`,
    });
    const job = join(folder, "job.ts");
    expect((await submit(job, ...small)).json.result).toBe(85);
    expect(await submit(job, "--param", "bye=2")).toMatchObject({
      status: 2,
      stderr: 'Unknown parameter "bye". The job takes by.\n',
    });
    expect(await submit(job, "--param", "by=two")).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/^Parameter "by": .*number/),
    });
  });
});
