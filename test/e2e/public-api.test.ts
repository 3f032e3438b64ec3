import { Client as GrpcClient, credentials } from "@grpc/grpc-js";
import { service as healthService } from "grpc-health-check";
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { GrpcLink } from "../../cluster/rpc/grpc-link.js";
import { clusterService, jobService } from "../../proto/schema.js";
import { lacks } from "../support/availability.js";
import { cleanEnv, program } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { filesIn, probeInMidJob, submitProbe } from "../support/probe.js";
import { eventually, signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite, clusterForTest } from "../support/test-cluster.js";

const cluster = clusterForSuite({ pool: 2 });
const small = { containers: 1, partitions: 1 };
const unplaceable = { threads: 200 };

function linkTo({ clientEnv: { LOCKSTEP_ADDRESS, LOCKSTEP_TOKEN: token } }) {
  const link = new GrpcLink({ peer: "it", addresses: [LOCKSTEP_ADDRESS], credentials: { token }, leaseMs: 30_000 });
  onTestFinished(() => link.close());
  return link;
}

async function gathered(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

test("jobs are listed newest first, by state and label, in pages that a new job does not shift", async () => {
  const own = await clusterForTest({ workers: [1] });
  const job = jobWith("");
  const submit = async (team) => (await own.client.submit(job, { ...unplaceable, labels: { team } })).jobId;
  const [a, b, c] = [await submit("ml"), await submit("web"), await submit("ml")];
  await own.client.cancel(a);
  const idsOf = async (filter) => (await gathered(own.client.jobs(filter))).map(({ jobId }) => jobId);
  expect(await idsOf({ labels: { team: "ml" } })).toEqual([c, a]);
  expect(await idsOf({ labels: { team: "ml" }, states: ["PENDING"] })).toEqual([c]);

  const link = linkTo(own);
  const first = await link.call(jobService.ListJobs, { pageSize: 2 });
  const d = await submit("web");
  const second = await link.call(jobService.ListJobs, { pageSize: 2, pageToken: first.nextPageToken });
  expect([...first.jobs, ...second.jobs].map(({ jobId }) => jobId)).toEqual([c, b, a]);
  expect(second.nextPageToken).toBe("");

  await own.resourceManagers[0].restart();
  expect(await idsOf({})).toEqual([d, c, b, a]);
  const { stdout } = await own.lockstep(["jobs", "--state", "Canceled"]);
  expect(stdout).toMatch(new RegExp(`^JOB +NAME +STATE.*\n${a} +job +CANCELLED +0 .* team=ml\n$`));
  expect((await own.lockstep(["jobs", "--label", "team=web", "--limit", 1, "--json"])).json).toMatchObject([
    { jobId: d },
  ]);
});

describe("logs", () => {
  test("hold what was logged and printed, with its place, also by a container that died", async () => {
    const mark = join(scratch(), "crashed");
    const job = jobWith(`async compute(_data, _model, ctx) {
      if (ctx.partition === 1 && ctx.superstep === 1 && !fs.existsSync(ctx.params.mark)) {
        console.log("about to crash");
        fs.writeFileSync(ctx.params.mark, "");
        process.kill(process.pid, "SIGKILL");
      }
      if (ctx.superstep === 2) ctx.log.warn("last \\x1b[2J of", ctx.partition);
      return 1;
    }`);
    const { jobId } = await cluster.run(job, { containers: 2, partitions: 2, params: { mark } });
    const lines = await gathered(cluster.client.logs(jobId));
    expect(lines.slice(0, 2)).toMatchObject([
      { level: "info", message: "about to crash", partition: 1, superstep: 1 },
      { level: "error", message: "The container was ended by SIGKILL.", containerId: lines[0].containerId },
    ]);
    expect(lines).toHaveLength(4);
    expect(await gathered(cluster.client.logs(jobId, { containerId: lines[0].containerId }))).toEqual(
      lines.slice(0, 2),
    );
    expect((await cluster.lockstep(["logs", jobId])).stdout).toMatch(
      /warn {2}\[partition 0, superstep 2\] last \uFFFD\[2J of 0\n/,
    );
  });

  test("are followed to the last line, with none lost or repeated when the resource-manager dies", async () => {
    const own = await clusterForTest({ workers: [2], lease: "2s" });
    const go = join(scratch(), "go");
    const job = jobWith(`async compute(_data, _model, ctx) {
      await waitWhile(() => ctx.superstep === 1 && !fs.existsSync(ctx.params.go));
      for (let line = 0; line < 2000; line++) ctx.log(2000 * ctx.superstep + line, "x".repeat(100));
      return 1;
    }`);
    const { jobId } = await own.client.submit(job, { containers: 2, partitions: 2, params: { go } });
    const numbers = [[], []];
    for await (const { partition, message } of own.client.logs(jobId, { follow: true })) {
      numbers[partition].push(parseInt(message));
      if (numbers[0].length + numbers[1].length !== 4000) continue;
      await own.resourceManagers[0].restart();
      writeFileSync(go, "");
    }
    const all = Array.from({ length: 6000 }, (_, line) => line);
    expect(numbers).toEqual([all, all]);
  });
});

const canUnshare = spawnSync("unshare", ["-rm", "mount", "-t", "tmpfs", "none", "/mnt"]).status === 0;

describe("a client with a disk of its own", () => {
  test.skipIf(lacks("a mount namespace", canUnshare))(
    "uploads what the cluster cannot see, and fetches the output",
    async () => {
      const job = jobWith(`async load(partition, ctx) { for await (const row of partition.rows()) ctx.write(row); },
      init: (ctx) => (ctx.save("a/b.txt", fs.readFileSync(ctx.file("side"))), { model: 0 })`);
      // What a file's place says of it must arrive too: the column of its folder, and that a job wrote it.
      const written = "x\n'@a\n";
      const files = {
        ...{ "in/1.csv": "x\n1\n2\n", "in/k=a%2Fb/2.tsv": "x\n1\n2\n", "in/_SUCCESS": "", "side.txt": "side" },
        "in/out/master.csv": written,
        "in/out/_SUCCESS": JSON.stringify({ files: [{ name: "master.csv", sizeBytes: written.length }] }),
      };
      // The cluster sees a stale file at one of these paths.
      const [source, disk, back] = [scratch(files), scratch({ "in/1.csv": "x\n9\n9\n" }), scratch()];
      const shared = join(scratch({ "3.csv": "x\n3\n" }), "3.csv");
      const args = [
        job,
        "--wait",
        "--json",
        "--input",
        "in",
        "--input",
        shared,
        "--file",
        "side=side.txt",
        "--containers",
        "1",
      ];
      const script =
        'mount -t tmpfs none "$DISK" && cp -r "$SOURCE"/. "$DISK" && cd "$DISK" && "$@" && cp -r runs "$BACK"';
      const { stdout, stderr, status } = spawnSync(
        "unshare",
        ["-rm", "sh", "-c", script, "sh", process.execPath, program, "submit", ...args, "--output", "runs/out"],
        { encoding: "utf8", env: { ...cleanEnv(), ...cluster.clientEnv, SOURCE: source, DISK: disk, BACK: back } },
      );
      expect(status, stderr).toBe(0);
      const uploaded = Object.keys(filesIn(join(cluster.storage, "jobs", JSON.parse(stdout).jobId, "inputs")));
      expect(uploaded.map((path) => path.split("/")[1])).toEqual(["1.csv", "2.tsv", "master.csv", "side.txt"]);
      expect(existsSync(join(disk, "runs"))).toBe(false);
      expect(await cluster.client.status(JSON.parse(stdout).jobId)).toMatchObject({
        inputs: [join(disk, "in"), shared],
        files: { side: join(disk, "side.txt") },
        outputFolder: join(disk, "runs/out"),
      });

      await cluster.lockstep(["submit", ...args, "--output", "runs/out"], { cwd: source });
      expect(filesIn(join(source, "runs/out"))["a/b.txt"]).toBe("side");
      expect(Object.values(filesIn(join(back, "runs"))).join("")).toContain('{"x":"2","k":"a/b"}\n{"x":"@a"}');
      expect(filesIn(join(back, "runs"))).toEqual(filesIn(join(source, "runs")));
    },
  );

  test("`download` keeps old files without --overwrite, and notices a file that has changed", async () => {
    const probe = await submitProbe(cluster, { containers: 1 });
    await probe.finished();
    const folder = scratch({ "old.txt": "old" });
    const download = (...flags) => cluster.lockstep(["download", probe.jobId, "--output", folder, ...flags]);
    expect(await download()).toMatchObject({ status: 2, stderr: expect.stringMatching(/is not empty.*--overwrite/) });
    expect((await download("--overwrite")).status).toBe(0);
    const whole = filesIn(probe.output);
    expect(filesIn(folder)).toEqual(whole);

    const request = { jobId: probe.jobId, name: "models/final.txt", offset: 3 };
    const [{ chunk }] = await gathered(linkTo(cluster).stream(jobService.Download, request));
    expect(String(chunk)).toBe(whole["models/final.txt"].slice(3));
    writeFileSync(join(probe.output, "models/final.txt"), "other");
    expect((await download("--overwrite")).stderr).toMatch(/models\/final.txt has changed/);
    expect(filesIn(folder)).toEqual(whole);
  });
});

test("a wrong request gets the status code that fits, and a message that names the cause", async () => {
  const link = linkTo(cluster);
  const { jobId: ended } = await cluster.run(jobWith(""), small);
  const { jobId: waiting } = await cluster.client.submit(jobWith(""), unplaceable);
  const spec = { builtin: "k-means", paramsJson: '{"k":1}' };
  const hash = "0".repeat(64);
  const cases = [
    ["SubmitJob", {}, "invalid", /no spec/],
    ["SubmitJob", { spec: { bundle: hash } }, "invalid", /no upload 0+\. Upload it first/],
    ["SubmitJob", { spec: { ...spec, inputs: [`upload://${hash}/../../x`] } }, "invalid", /not an absolute path/],
    ["SubmitJob", { spec: { ...spec, output: "/tmp/x", keepOutput: true } }, "invalid", /keep_output/],
    ["SubmitJob", { spec: { ...spec, labels: [{ name: "a b" }] } }, "invalid", /not a valid name for a label/],
    ["SubmitJob", { spec: { ...spec, partitions: 1e6 } }, "too-large", /at most 16384 partitions/],
    [
      "SubmitJob",
      { spec: { ...spec, paramsJson: `${'{"a":'.repeat(99)}1${"}".repeat(99)}` } },
      "too-large",
      /64 levels/,
    ],
    ["SubmitJob", { spec: { ...spec, paramsJson: " ".repeat(5e6) } }, "too-large", /larger than max/],
    ["SubmitJob", { spec, requestId: "x".repeat(999) }, "too-large", /request id/],
    ["GetJob", { jobId: "../active" }, "not-found", /no job/],
    ["ListJobs", { pageToken: "?" }, "invalid", /page token/],
    ["GetLogs", { jobId: ended, cursor: "../x:0:0" }, "invalid", /cursor/],
    ["GetResult", { jobId: waiting }, "conflict", /no result: it is PENDING/],
    ["ResumeJob", { jobId: ended }, "conflict", /failed or cancelled/],
    ["Download", { jobId: ended, name: "../final" }, "invalid", /not a name in an output/],
    ["Download", { jobId: ended, name: "part-00000.jsonl" }, "not-found", /is missing/],
    ["StatPaths", { paths: ["relative"] }, "invalid", /not an absolute path/],
    ["DrainWorker", { name: "nobody" }, "not-found", /no worker "nobody"/],
  ];
  for (const [name, request, code, message] of cases) {
    const method = jobService[name] ?? clusterService[name];
    const answer = method.responseStream ? gathered(link.stream(method, request)) : link.call(method, request);
    await expect(answer, name).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  }
  await cluster.client.cancel(waiting);
});

test("every service answers a health check without a token", async () => {
  for (const { address } of cluster.logs.filter(({ msg }) => msg === "Listening.")) {
    const client = new GrpcClient(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
    const { path, requestSerialize, responseDeserialize } = healthService.Check;
    const answer = await new Promise((resolve) =>
      client.makeUnaryRequest(path, requestSerialize, responseDeserialize, {}, (error, reply) =>
        resolve(error ?? reply),
      ),
    );
    client.close();
    expect(answer).toEqual({ status: "SERVING" });
  }
  expect.assertions(4);
});

test("a watcher that stops reading holds up nobody, and then gets the end", async () => {
  const probe = await probeInMidJob(cluster, { params: { supersteps: 200 } });
  const watcher = cluster.startCommand(["watch", probe.jobId, "--json"]);
  await watcher.printed(/superstep 5/);
  signal(watcher.pid, "SIGSTOP");
  probe.release("compute-5");
  const final = await cluster.client.wait(probe.jobId).finally(() => signal(watcher.pid, "SIGCONT"));
  expect(final.state).toBe("SUCCEEDED");
  expect((await watcher.ended).json).toEqual(final);
});

test("a job and its files go once its retention has passed, unless a resumed job still needs them", async () => {
  const own = await clusterForTest({ workers: [4], env: { LOCKSTEP_RETENTION: "2s" } });
  const probe = await probeInMidJob(own, { containers: 1 });
  await own.client.cancel(probe.jobId);
  const resumed = await own.client.resume(probe.jobId);
  const other = await own.run(jobWith('init: (ctx) => (ctx.log("line"), { model: 0 })'), small);
  const kept = () => readdirSync(join(own.storage, "jobs"));
  await eventually("the job to be removed", () => !kept().includes(other.jobId));
  await expect(own.client.status(other.jobId)).rejects.toMatchObject({ code: "not-found" });
  expect(kept()).toContain(probe.jobId);

  probe.release("compute-5");
  await probe.expectFaultFreeBits(await own.client.wait(resumed.jobId));
  await expect.poll(() => Object.keys(filesIn(own.storage))).toEqual(["lockstep-storage", "terms/1"]);
  expect(await gathered(own.client.jobs())).toEqual([]);
  expect(Object.keys(filesIn(probe.output))).toContain("_SUCCESS");
});
