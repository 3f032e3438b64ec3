// What a job takes with it from its submitter, and what is refused before it starts.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../client/client.js";
import { prepareJob } from "../../client/prepare.js";
import { lockstep } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { descendantsOf, eventually } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const large = "x".repeat(120_000);
const cluster = clusterForSuite({
  workers: [4],
  pool: 1,
  workerEnv: { TZ: "America/Lima", LC_ALL: "fr_FR.UTF-8", LARGE: large },
});
const tokyo = { TZ: "Asia/Tokyo", LC_ALL: "de_DE.UTF-8" };
const small = ["--containers", 1, "--partitions", 2];
const submit = (job, flags, options) => cluster.lockstep(["submit", job, "--wait", "--json", ...flags], options);
const commandJob = (group, rest = {}) =>
  join(scratch({ "job.yaml": JSON.stringify({ groups: [{ name: "a", ...group }], ...rest }) }), "job.yaml");

describe("the time zone and locale", () => {
  const clockJob = () =>
    jobWith(`compute: () => [[new Date(0).getHours(), (1234.5).toLocaleString()]], combine: (a, b) => [...a, ...b],
      update: (total, position, ctx) => (ctx.superstep === 1 ? { result: total } : position)`);
  const inTokyo = Array(2).fill([9, "1.234,5"]);

  test("are the submitter's with `run`", async () => {
    expect((await lockstep(["run", clockJob(), "--json", ...small], { env: tokyo })).json.result).toEqual(inTokyo);
  });

  test("are the submitter's on every thread of a cluster, and stay when another resumes the job", async () => {
    const { json } = await submit(clockJob(), [...small, "--threads", 2, "--max-supersteps", 1], { env: tokyo });
    expect(json.state).toBe("FAILED");
    const resume = ["resume", json.jobId, "--max-supersteps", 2, "--wait", "--json"];
    expect((await cluster.lockstep(resume, { env: { TZ: "UTC", LC_ALL: "C" } })).json.result).toEqual(inTokyo);
  });

  test("yield to --env", async () => {
    const { json } = await submit(clockJob(), [...small, "--env", "TZ=Asia/Dubai", "--env", "LANG=en_US"], {
      env: tokyo,
    });
    expect(json.result[0]).toEqual([4, "1,234.5"]);
  });

  test("are UTC and en-US for a client that names none, and a wrong name is refused", async () => {
    const { LOCKSTEP_ADDRESS: address, LOCKSTEP_TOKEN: token } = cluster.clientEnv;
    const connection = connect({ address, token, tls: false });
    onTestFinished(() => connection.close());
    const { bundle } = await prepareJob(clockJob(), {});
    const { jobId } = await connection.submit({ spec: { containers: 1 }, bundle }, {});
    expect((await cluster.client.wait(jobId)).result[0]).toEqual([0, "1,234.5"]);
    await expect(connection.submit({ spec: { timeZone: "Asia/Tokio" }, bundle }, {})).rejects.toThrow("Asia/Tokio");
    // Node would crash as it starts, and the worker would be blamed.
    await expect(connection.submit({ spec: { locale: "abcdefghijklm" }, bundle }, {})).rejects.toThrow("not a locale");
  });

  test("reach commands", async () => {
    const command = ["sh", "-c", 'test "$(date -d @0 +%H) $LANG $LC_ALL" = "09 de_DE.UTF-8 "'];
    expect((await submit(commandJob({ command }), [], { env: tokyo })).json.state).toBe("SUCCEEDED");
  });

  test("get started containers of their own once a job has asked for them", async () => {
    const env = { TZ: "Africa/Nairobi" };
    const job = jobWith("update: () => ({ result: [process.pid, new Date(0).getHours()] })");
    const [first] = (await submit(job, small, { env })).json.result;
    const isForNairobi = (pid) => pid !== first && readFileSync(`/proc/${pid}/environ`, "utf8").includes(env.TZ);
    const spare = await eventually("a spare", () => descendantsOf(cluster.workers[0].pid).find(isForNairobi));
    expect((await submit(job, small, { env })).json.result).toEqual([spare, 3]);
  });
});

describe("variables that no process could start with", () => {
  const tooLong = { env: { BIG: "é".repeat(65_534) } };
  const many = (count) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`V${at}`, large]));
  const refusal = (words) => ({ code: "too-large", message: expect.stringContaining(words) });

  test("are refused at submission and at a resume, and the longest that fits runs", async () => {
    const [job, { client }] = [jobWith(""), cluster];
    await expect(client.submit(job, tooLong)).rejects.toMatchObject(refusal("the variable BIG takes 131073 bytes"));
    await expect(client.submit(job, { env: many(9) })).rejects.toMatchObject(refusal("together"));
    const env = { ...many(7), BIG: "x".repeat(131_067) };
    const { jobId, error } = await cluster.run(job, { containers: 1, maxSupersteps: 1, env });
    expect(error).toContain("--max-supersteps");
    await expect(client.resume(jobId, { env: { MORE: large } })).rejects.toMatchObject(refusal("together"));
  });

  test("are refused for commands, as are their words", async () => {
    const { client } = cluster;
    await expect(client.submit(commandJob({ command: ["true"] }), tooLong)).rejects.toMatchObject(refusal("BIG"));
    const word = "x".repeat(2 ** 17);
    await expect(client.submit(commandJob({ command: ["echo", word] }))).rejects.toMatchObject(refusal("word 2"));
  });

  test("fail the job at once, and no worker, where a secret makes them so", async () => {
    const final = await cluster.run(jobWith(""), { containers: 1, env: many(8), secrets: ["LARGE"] });
    expect(final).toMatchObject({ state: "FAILED", error: expect.stringContaining("with its secrets, the variables") });
  });
});

test("NODE_OPTIONS that Node refuses fail the job, in Node's words", async () => {
  const final = await cluster.run(jobWith(""), { containers: 1, env: { NODE_OPTIONS: "--no-such-option" } });
  expect(final).toMatchObject({ state: "FAILED", error: expect.stringContaining("not allowed in NODE_OPTIONS") });
});

test("a parameter arrives as typed, also where the client cannot check the schema", async () => {
  const job = jobWith(
    "params: z.object({ version: z.string(), rate: z.number() }), update: (_t, _p, ctx) => ({ result: ctx.params })",
    'import { z } from "zod";',
  );
  for (const flags of [[], ["--secret", "LARGE"]]) {
    const { json } = await submit(job, [...small, "--param", "version=1.10", "--param", "rate=1.10", ...flags]);
    expect(json.result).toEqual({ version: "1.10", rate: 1.1 });
  }
  const cwd = scratch({ "a.csv": "x,1.1,1.10\n1,0,2\n2,0,4\n3,1,6\n" });
  const flags = ["--input", "a.csv", "--param", "label=1.10", "--param", "exclude=1.1", "--header-line", 1, ...small];
  expect((await submit("linear-regression", flags, { cwd })).json.result.coefficients).toEqual([expect.closeTo(2)]);
});

test.for([
  ["an input has changed", (folder) => writeFileSync(join(folder, "in/a.txt"), "longer\n"), "a.txt"],
  ["a side file has changed", (folder) => writeFileSync(join(folder, "side.txt"), "longer\n"), "side.txt"],
  ["a folder has gained a file", (folder) => writeFileSync(join(folder, "in/b.txt"), "b\n"), "b.txt"],
  ["a glob has gained a file", (folder) => writeFileSync(join(folder, "3.log"), "3\n"), "3.log"],
  ["a glob has lost a file", (folder) => rmSync(join(folder, "2.log")), "2.log"],
])("a request id gives the same job until %s", async ([requestId, change, name]) => {
  const folder = scratch({ "in/a.txt": "a\n", "side.txt": "side", "1.log": "1\n", "2.log": "2\n" });
  const inputs = [join(folder, "in"), join(folder, "*.log")];
  const [job, options] = [jobWith(""), { inputs, files: { side: join(folder, "side.txt") }, containers: 1, requestId }];
  const { jobId } = await cluster.run(job, options);
  expect(await cluster.client.submit(job, options)).toMatchObject({ jobId });
  change(folder);
  await expect(cluster.client.submit(job, options)).rejects.toMatchObject({
    code: "already-exists",
    message: expect.stringContaining(name),
  });
});

test("a package finds its files on a worker", async () => {
  const folder = scratch({
    "node_modules/stop-words/package.json": "{}",
    "node_modules/stop-words/words.txt": "a of the",
    "node_modules/stop-words/index.js":
      'exports.read = () => require("fs").readFileSync(`${__dirname}/words.txt`, "utf8");',
    "job.ts":
      'import { peers } from "lockstep"; import { read } from "stop-words"; export default peers({ run: read });',
  });
  expect((await submit(join(folder, "job.ts"), small)).json.result).toBe("a of the");
});

test("`bundle` replaces a bundle and nothing else, also under its default name", async () => {
  const [job, cwd] = [jobWith(""), scratch({ "notes.txt": "precious", "job.bundle.mjs": "precious" })];
  for (const [name, flags] of Object.entries({ "notes.txt": ["--output", "notes.txt"], "job.bundle.mjs": [] })) {
    const refused = await lockstep(["bundle", job, ...flags], { cwd });
    expect(refused).toMatchObject({ status: 2, stderr: expect.stringContaining(`${name} exists and is not a bundle`) });
    expect(readFileSync(join(cwd, name), "utf8")).toBe("precious");
  }
  for (const each of [job, jobWith("compute: () => 12345")])
    await lockstep(["bundle", each, "--output", "b.mjs"], { cwd });
  expect(readFileSync(join(cwd, "b.mjs"), "utf8")).toContain("12345");
});
