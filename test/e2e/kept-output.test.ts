import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { lockstep, startCommand } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { filesIn } from "../support/probe.js";
import { eventually, signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const small = ["--containers", 1, "--partitions", 1];
const copyRows = () =>
  jobWith("async load(partition, ctx) { for await (const row of partition.rows()) ctx.write(row); }");

/** A job file with a group for each script, which finds the job file's folder in $HERE. */
function commandsOf(scripts, settings = {}) {
  const here = scratch({ given: "given" });
  const groups = Object.entries(scripts).map(([name, script]) => ({ name, command: ["sh", "-c", script] }));
  writeFileSync(join(here, "job.yaml"), stringify({ env: { HERE: here }, files: ["given"], groups, ...settings }));
  return { here, path: join(here, "job.yaml") };
}

describe("lockstep run", () => {
  test("leaves the output in a new folder, which a next run does not read", async () => {
    const cwd = scratch({ "a.csv": "x\n1\n" });
    const run = (...flags) => lockstep(["run", copyRows(), ...small, "--json", ...flags], { cwd });
    for (const name of [".lockstep-job-output", ".lockstep-job-output-2"]) {
      const { json, stderr } = await run("--input", ".");
      expect(json.output).toMatchObject({ files: 1, folder: join(cwd, name) });
      expect(stderr).toContain(`in ${join(cwd, name)}\n`);
      expect(filesIn(join(cwd, name))["part-00000.jsonl"]).toBe('{"x":"1"}\n');
    }
    expect((await run("--input", "a.csv")).json.output.folder).toBe(join(cwd, "job-output"));
    expect(await run("--input", ".", "--output", "out")).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("the next run would read it as data"),
    });
  });

  test("does not send a command the output of its last run", async () => {
    const { here } = commandsOf({ a: "found=$(ls -A); echo $found > found" }, { files: ["."] });
    for (let round = 0; round < 2; round++) {
      const { json } = await lockstep(["run", "job.yaml", "--json"], { cwd: here });
      expect(filesIn(json.output.folder)["a-0/found"]).toBe("given job.yaml\n");
    }
  });

  test("makes no folder for a job that wrote nothing", async () => {
    const cwd = scratch();
    const { json } = await lockstep(["run", jobWith(""), ...small, "--json"], { cwd });
    expect([json.state, json.output, readdirSync(cwd)]).toEqual(["SUCCEEDED", undefined, []]);
  });

  test("leaves the files elsewhere if the current folder cannot take them, also those of a crash", async () => {
    const [cwd, TMPDIR] = [scratch(), scratch()];
    const job = commandsOf({
      a: "echo weights > model.pt; echo made; until [ -e $HERE/go ]; do sleep 0.02; done; exit 3",
    });
    const run = startCommand(["run", job.path, "--json"], { cwd, env: { TMPDIR } });
    await run.printed(/made/);
    rmSync(cwd, { recursive: true });
    writeFileSync(join(job.here, "go"), "");
    const { status, json } = await run.ended;
    expect([status, json.output.folder]).toEqual([1, join(TMPDIR, "job-output")]);
    expect(filesIn(json.output.folder)).toEqual({ "a-0/model.pt": "weights\n" });
  });
});

describe("on a cluster", () => {
  const cluster = clusterForSuite();

  async function downloaded(jobId) {
    const folder = scratch();
    await cluster.client.download(jobId, folder);
    return filesIn(folder);
  }

  test("output is kept with the job, also across a resume, and the commands say how to fetch it", async () => {
    const input = join(scratch({ "a.csv": "x\n1\n" }), "a.csv");
    const failed = await cluster.run(copyRows(), { inputs: [input], partitions: 1, maxSupersteps: 2 });
    const { json, stderr } = await cluster.lockstep([
      "resume",
      failed.jobId,
      "--max-supersteps",
      9,
      "--wait",
      "--json",
    ]);
    const fetch = `lockstep download ${json.jobId} --output DIR`;
    expect(json.output).toEqual({ files: 1, sizeBytes: 10 });
    expect(stderr).toContain(fetch);
    expect((await cluster.lockstep(["status", json.jobId])).stdout).toContain(fetch);
    expect((await downloaded(json.jobId))["part-00000.jsonl"]).toBe('{"x":"1"}\n');
  });

  test("--output gets each instance's files once, from its last run", async () => {
    const again = "if mkdir $HERE/first; then touch lost; echo $PPID > $HERE/pid; sleep 600; fi; echo 2 > run";
    const job = commandsOf({ a: again, b: "mkdir deep; echo b > deep/file", c: "true" });
    const output = join(scratch(), "out");
    const { jobId } = await cluster.client.submit(job.path, { output });
    const pidFile = join(job.here, "pid");
    signal(await eventually("the supervisor", () => existsSync(pidFile) && Number(readFileSync(pidFile))), "SIGKILL");
    expect(await cluster.client.wait(jobId)).toMatchObject({
      state: "SUCCEEDED",
      output: { files: 2, folder: output },
    });
    expect(filesIn(output)).toEqual({ _SUCCESS: expect.any(String), "a-0/run": "2\n", "b-0/deep/file": "b\n" });
    expect(await downloaded(jobId)).toEqual(filesIn(output));
  });

  test("an instance that passes the limit fails the job by name, and all that fits can be fetched", async () => {
    const job = commandsOf({
      large: "echo small > small; truncate -s 17G huge; lockstep barrier ready",
      stopped: "trap 'sleep 0.3; echo last > checkpoint; exit 1' TERM; lockstep barrier ready; sleep 600 & wait",
    });
    const output = scratch({ old: "old" });
    const { jobId, state, error } = await cluster.run(job.path, { output, overwrite: true });
    expect([state, error]).toEqual(["FAILED", expect.stringMatching(/"huge" could not be kept: .* 16Gi/)]);
    expect(await downloaded(jobId)).toEqual({ "large-0/small": "small\n", "stopped-0/checkpoint": "last\n" });
    expect(filesIn(output)).toEqual({ old: "old" });
  });
});
