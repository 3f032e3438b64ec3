// Large values between the containers of one machine, which go through memory-backed files.
import { spawnSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { runLocal } from "../../sdk/run-local.js";
import { lacks } from "../support/availability.js";
import { cleanEnv, inCheckout, program } from "../support/command.js";
import { createProbe } from "../support/probe.js";
import { signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const jobFile = inCheckout("test/e2e/jobs/kept-values.ts");
const cluster = clusterForSuite({ workers: [8] });

let alone;
const expectedResult = () =>
  (alone ??= import(jobFile).then(async (job) => (await runLocal(job.default, { partitions: 6 })).result));

async function submit(options) {
  const probe = createProbe({ containers: 3, partitions: 6, output: undefined, ...options });
  const { jobId } = await cluster.client.submit(jobFile, probe.options);
  return { ...probe, finished: () => cluster.client.wait(jobId) };
}

test.for([
  { how: "mapped", options: { containers: 6 }, mapping: 6 },
  { how: "mapped by several threads", options: { containers: 2, threads: 2 }, mapping: 6 },
  { how: "where koffi does not load", options: { env: { NODE_OPTIONS: "--no-addons" } }, mapping: 0 },
  { how: "under --memory", options: { memoryBytes: 2 ** 29 }, mapping: 0 },
])("$how, a job may keep, change and reuse its values", async ({ options, mapping }) => {
  const job = await submit(options);
  expect(await job.finished()).toMatchObject({ epochs: 1, result: await expectedResult(), counters: { mapping } });
});

test("a container that dies while the others have its files mapped changes no bit", async () => {
  const job = await submit({ holds: ["compute-12-5"] });
  const { pid } = await job.entered("compute", ({ superstep, partition }) => superstep === 12 && partition === 5);
  signal(pid, "SIGKILL");
  job.release("compute-12-5");
  expect(await job.finished()).toMatchObject({ epochs: 2, result: await expectedResult() });
});

function withShm(size, ...command) {
  const mount = `mount -t tmpfs -o size=${size} tmpfs /dev/shm && exec "$@"`;
  const options = { env: cleanEnv(), encoding: "utf8", timeout: 80_000 };
  return spawnSync("unshare", ["--map-root-user", "--mount", "sh", "-c", mount, "-", ...command], options);
}

describe.skipIf(lacks("mount namespaces", withShm("4k", "true").status === 0))("a /dev/shm", () => {
  test("that fills up while some files are mapped changes no bit", async () => {
    const size = ["--containers", "3", "--partitions", "6", "--output", scratch()];
    const { stdout } = withShm("14m", process.execPath, program, "run", jobFile, ...size, "--json");
    const final = JSON.parse(stdout);
    expect(final).toMatchObject({ epochs: 1, result: await expectedResult() });
    expect(final.counters.mapping).toBeGreaterThan(0);
  });
});
