import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { limits } from "../../base/limits.js";
import { lockstep } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { filesIn } from "../support/probe.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [2], workerEnv: { PASSWORD: 'p@ss"word/12345', PEM: "first-line\nab1\n" } });
const secrets = ["PASSWORD", "PEM"];

async function logOf(jobId) {
  const lines = [];
  for await (const { message } of cluster.client.logs(jobId, { follow: true })) lines.push(message);
  return lines;
}

test("a secret is hidden in a job's log, counters, metrics and profile, in whatever form", async () => {
  const job = jobWith(`compute(_data, _model, ctx) {
    const password = process.env.PASSWORD;
    ctx.count("as " + password);
    ctx.metric("of " + password, 1);
    if (ctx.superstep > 0) return 1;
    ctx.log(JSON.stringify({ password }), "postgres://app:" + encodeURIComponent(password) + "@db/shop");
    console.log("Basic " + btoa("app:" + password), { pem: process.env.PEM });
    for (const character of password + "\\n") process.stdout.write(character);
    console.log(".".repeat(${limits.logLineBytes - 12}) + password);
    return 1;
  }`);
  const final = await cluster.run(job, { containers: 1, partitions: 1, secrets });
  expect([final.counters, final.metrics]).toEqual([{ "as [PASSWORD]": 3 }, { "of [PASSWORD]": 1 }]);
  expect(await logOf(final.jobId)).toEqual([
    '{"password":"[PASSWORD]"} postgres://app:[PASSWORD]@db/shop',
    "Basic [PASSWORD] { pem: '[PEM]' }",
    "[PASSWORD]",
    `${".".repeat(limits.logLineBytes - 12)}[PASSWORD]`,
  ]);
  expect(JSON.stringify([cluster.logs, filesIn(cluster.storage)])).not.toContain("p@ss");
});

test("no half of a secret shows where a warning or an error is cut", async () => {
  // Wherever the cut falls, it falls in a secret for one of the shifts.
  const job = jobWith(`async compute(_data, _model, ctx) {
    const long = (shift) => ".".repeat(shift) + (process.env.PASSWORD + " ").repeat(5_000);
    for (const shift of [0, 8]) ctx.log.warn(long(shift));
    if (ctx.superstep === 0) return 1;
    await waitWhile(() => !fs.existsSync(ctx.params.mayFail));
    throw new Error(long(ctx.params.shift));
  }`);
  for (const shift of [0, 8]) {
    const params = { shift, mayFail: join(scratch(), "may-fail") };
    const { jobId } = await cluster.client.submit(job, { containers: 1, partitions: 1, secrets, params });
    // A failed job's status has the warnings of its last commit.
    await cluster.until(jobId, ({ supersteps }) => supersteps === 1);
    writeFileSync(params.mayFail, "");
    const { error, warnings } = await cluster.client.wait(jobId);
    expect([error, ...warnings]).toEqual(Array(3).fill(expect.stringContaining("[PASSWORD] [PASSWORD]")));
    expect([error, ...warnings].join()).not.toMatch(/p@|2345/);
  }
});

test("a secret is hidden in a command's output and in its error", async () => {
  const script = 'printf "%s" "$PEM"; printf "app:%s" "$PASSWORD" | base64; exit 1';
  const file = JSON.stringify({ secrets, groups: [{ name: "a", command: ["sh", "-c", script] }] });
  const { jobId, error } = await cluster.run(join(scratch({ "job.yaml": file }), "job.yaml"));
  expect((await logOf(jobId)).slice(0, 3)).toEqual(["[PEM]", "[PEM]", "[PASSWORD]"]);
  expect(error).toMatch(/\[PEM\]\s+\[PEM\]\s+\[PASSWORD\]/);
});

test.for([
  ["serve", "worker", "--storage", "s3a://key:hunter/2@bucket/path"],
  ["submit", "k-means", "--redis=redis://:hunter2@127.0.0.1"],
])("a refusal does not repeat the password in a URL (%#)", async (args) => {
  const { status, stderr } = await lockstep(args);
  expect([status, stderr.includes(":***@"), stderr.includes("hunter")]).toEqual([2, true, false]);
});
