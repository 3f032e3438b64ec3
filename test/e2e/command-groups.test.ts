import { createHash } from "node:crypto";
import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { GrpcLink } from "../../cluster/rpc/grpc-link.js";
import { tarOf, zipOf } from "../../io/fixtures.js";
import { jobService } from "../../proto/schema.js";
import { lockstep, startCommand } from "../support/command.js";
import { eventually, isAlive, signal, untilGone } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite, clusterForTest } from "../support/test-cluster.js";

/** `note WHAT` adds a line to the job's diary, and `hold NAME` waits until the test calls `release(NAME)`. */
const prelude = `set -e
me=$LOCKSTEP_GROUP-$LOCKSTEP_INDEX
note() { echo "$me $*" >> "$HERE/diary"; }
hold() { until [ -e "$HERE/$1" ]; do sleep 0.02; done; }
`;

/** A job file in which each group runs a `script`. */
function jobOf(groups, settings = {}, files = {}) {
  const folder = scratch({ diary: "", ...files });
  const path = join(folder, "job.yaml");
  const list = Object.entries(groups).map(([name, { script, ...group }]) => ({
    name,
    command: ["sh", "-c", prelude + script],
    ...group,
  }));
  writeFileSync(path, stringify({ ...settings, env: { HERE: folder, ...settings.env }, groups: list }));
  const notes = (what) =>
    readFileSync(join(folder, "diary"), "utf8")
      .split("\n")
      .filter((line) => line.split(" ")[1] === what)
      .sort();
  const untilNoted = (what, count) => eventually(`${count} notes of ${what}`, () => notes(what).length >= count);
  return {
    folder,
    path,
    notes,
    untilNoted,
    who: (what) => notes(what).map((line) => line.split(" ")[0]),
    /** The processes of `note pid PID`. */
    pids: async (count) => (await untilNoted("pid", count), notes("pid").map((line) => Number(line.split(" ")[2]))),
    release: (name) => writeFileSync(join(folder, name), ""),
  };
}

/** A child that ends on SIGTERM, and a grandchild and a daemon that do not. */
const stubborn = `
trap 'note term; exit 1' TERM
ignore='trap "" TERM; echo "x pid $$" >> "$HERE/diary"; while :; do sleep 1; done'
sh -c 'sh -c "$0" & wait' "$ignore" &
"${process.execPath}" -e 'child_process.spawn("sh", ["-c", process.argv[1]], { detached: true, stdio: "ignore" }).unref()' "$ignore"
note pid $$
wait`;

const reasonIs = (reason) => (status) => status.reason === reason;
const containerOf = (instance, { containers }) =>
  containers.find((each) => each.containerId.startsWith(`${instance}.`));

describe("lockstep run", () => {
  test("gives the line of a mistake, and refuses flags that are for other jobs", async () => {
    const cwd = scratch({ "job.yaml": "groups:\n  - name: a\n    command: [ls]\n    files: [gone.txt]\n" });
    expect(await lockstep(["run", "job.yaml"], { cwd })).toMatchObject({
      status: 2,
      stderr: `job.yaml line 4: Cannot use "gone.txt". There is no ${cwd}/gone.txt.\n`,
    });
    expect(await lockstep(["run", "job.yaml", "--containers", "2"], { cwd })).toMatchObject({
      status: 2,
      stderr: "--containers cannot be used with a job of command groups. Set instances in the file.\n",
    });
    expect(await lockstep(["barrier", "ready"])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("YAML job"),
    });
  });

  test("takes its commands' whole trees with it when it is killed", async () => {
    const job = jobOf({ a: { script: stubborn } });
    const { child } = startCommand(["run", job.path], { env: { TMPDIR: job.folder } });
    const pids = await job.pids(3);
    child.kill("SIGKILL");
    await untilGone(pids);
  });
});

describe("on a cluster", () => {
  const cluster = clusterForSuite({ workers: [4], workerEnv: { API_KEY: "hush-hush", OWN: "the worker's" } });
  const start = async (job, options) => (await cluster.client.submit(job.path, options)).jobId;

  test("a command gets its place, its variables, its words as they are, and its own copy of its files", async () => {
    const script = `
      note env $LOCKSTEP_GROUP_SIZE $MODE $LEVEL "\${OWN:-}\${LOCKSTEP_SERVICE_TOKEN:-}$API_KEY"
      note trace $TRACEPARENT
      echo mine >> data/a.txt
      lockstep barrier written
      note files $(./tools/hello) $(cat data/a.txt deps/b.txt more/c.txt)
      echo "key $API_KEY" > /dev/stderr`;
    const files = [
      "tools/hello",
      "data",
      { path: "deps.tgz", unpack: true },
      { path: "x.zip", as: "more", unpack: true },
    ];
    const job = jobOf(
      {
        a: { script, instances: 2, memory: "32Mi", env: { MODE: "own", LEVEL: "own" } },
        b: { command: ["sh", "-c", 'echo "b-0 words $0" >> "$HERE/diary"; lockstep barrier written', "$HOME; *"] },
      },
      { env: { MODE: "job" }, files },
      {
        "tools/hello": "#!/bin/sh\necho hello",
        "data/a.txt": "a\n",
        "deps.tgz": gzipSync(tarOf([{ path: "b.txt", text: "b\n" }])),
        "x.zip": zipOf([{ path: "c.txt", text: "c\n" }]),
      },
    );
    chmodSync(join(job.folder, "tools/hello"), 0o755);
    const flags = ["--env", "LEVEL=flag", "--secret", "API_KEY", "--name", "mine", "--wait", "--json"];
    const { json } = await cluster.lockstep(["submit", job.path, ...flags]);
    expect(json).toMatchObject({ state: "SUCCEEDED", name: "mine", instances: { requested: 3, finished: 3 } });
    expect(job.notes("env")).toEqual(["a-0 env 2 own flag hush-hush", "a-1 env 2 own flag hush-hush"]);
    expect(job.notes("files")).toEqual(["a-0 files hello a mine b c", "a-1 files hello a mine b c"]);
    expect(job.notes("words")).toEqual(["b-0 words $HOME; *"]);
    expect(job.notes("trace")[0]).toMatch(new RegExp(` 00-${json.traceId}-[0-9a-f]{16}-01$`));
    await cluster.logged(
      ({ source, instance, msg }) => source === "job" && instance === "a-1" && msg === "key [API_KEY]",
    );
  });

  test("toleratedFailures: 1 survives one failure, and fails on two", async () => {
    const failing = (count) => ({
      a: { instances: 3, script: `echo so far; [ $LOCKSTEP_INDEX -ge ${count} ] || exit 7` },
    });
    const one = await cluster.run(jobOf(failing(1), { toleratedFailures: 1 }).path);
    expect(one).toMatchObject({ state: "SUCCEEDED", failures: 1, instances: { finished: 3 } });
    expect(one.result.failed).toEqual([
      { group: "a", index: 0, error: "Instance a-0 on worker-1 exited with status 7." },
    ]);

    const two = await cluster.run(jobOf(failing(2), { toleratedFailures: 1 }).path);
    expect(two).toMatchObject({ state: "FAILED", failures: 2 });
    expect(two.error).toMatch(/^2 instances failed, and toleratedFailures is 1\. .* status 7\..*\n {4}so far$/);
    expect((await cluster.lockstep(["status", two.jobId])).stdout).toMatch(/^failures +2 \(1 tolerated\)$/m);
    await expect(cluster.client.resume(two.jobId)).rejects.toThrow("no commit to resume from");
  });

  test("a job that fails sends SIGTERM, and then ends a grandchild and a daemon that ignore it", async () => {
    const job = jobOf({ a: { script: stubborn }, b: { script: "hold fail; exit 1" } }, { stopGrace: "300ms" });
    const jobId = await start(job);
    const pids = await job.pids(3);
    job.release("fail");
    expect(await cluster.client.wait(jobId)).toMatchObject({ state: "FAILED", failures: 1 });
    await untilGone(pids);
    expect(job.who("term")).toEqual(["a-0"]);
  });

  test("a timeout fails the job, and the submitter's wins over the file's", async () => {
    const jobId = await start(jobOf({ a: { script: "hold never" } }, { timeout: "1h" }), { timeoutMs: 200 });
    expect(await cluster.client.wait(jobId)).toMatchObject({
      state: "FAILED",
      failures: 0,
      error: expect.stringMatching(
        /^The job passed its 200ms deadline with a 0 unfinished\. .*Raise its timeout if this is expected\.$/,
      ),
    });
  });

  test("a cancel leaves a command its grace time", async () => {
    const script = "trap 'note term; hold saved; note saved; exit' TERM; note pid $$; sleep 600 & wait";
    const job = jobOf({ a: { script } }, { stopGrace: "5m" });
    const jobId = await start(job);
    const pids = await job.pids(1);
    expect(await cluster.client.cancel(jobId)).toMatchObject({ state: "CANCELLED", failures: 0 });
    await job.untilNoted("term", 1);
    job.release("saved");
    await untilGone(pids);
    expect(job.who("saved")).toEqual(["a-0"]);
  });

  test("what a command leaves running is ended, and its children's memory counts against its limit", async () => {
    const hog = `"${process.execPath}" -e 'const held = Buffer.alloc(2e8, 1); setInterval(() => held, 1000)'`;
    const groups = { leaver: { script: "sleep 600 & note pid $!" }, hog: { script: `${hog} & wait`, memory: "128Mi" } };
    const job = jobOf(groups, { toleratedFailures: 1 });
    const { warnings } = await cluster.run(job.path);
    expect(warnings).toEqual([expect.stringMatching(/hog-0 .* ran out of memory at .* Its memory limit was 128Mi\.$/)]);
    expect((await job.pids(1)).filter(isAlive)).toEqual([]);
  });

  test("a barrier that can never open, a missing program and a missing secret each fail the job", async () => {
    const errorOf = async (groups, options) => (await cluster.run(jobOf(groups).path, options)).error;
    expect(await errorOf({ a: { script: "lockstep barrier ready" }, b: { script: "true" } })).toContain(
      'The barrier "ready" can never open: b 0 ended without waiting for it.',
    );
    expect(await errorOf({ a: { command: ["echo hello"] } })).toContain('there is no program "echo hello" on its PATH');
    expect(await errorOf({ a: { script: "true" } }, { secrets: ["ABSENT"] })).toContain("lacks the secret ABSENT");
  });

  test("a higher priority preempts the lowest group, which runs again and does not count", async () => {
    const script = "trap 'note term; exit 1' TERM; note start; hold go & wait";
    const low = jobOf({ spare: { script, instances: 2, priority: -1 }, main: { script, instances: 2 } });
    const lowId = await start(low);
    await low.untilNoted("start", 4);
    const high = jobOf({ urgent: { script: "note start; hold go", cores: 2 } });
    const highId = await start(high, { priority: 1 });
    await high.untilNoted("start", 1);
    expect(low.who("term")).toEqual(["spare-0", "spare-1"]);
    const why = `Preempted for ${highId}, which has a higher priority. Waiting for 2 containers`;
    await cluster.until(lowId, ({ reason }) => reason?.startsWith(`To run again: spare 0-1. ${why}`));

    high.release("go");
    expect(await cluster.client.wait(highId)).toMatchObject({ state: "SUCCEEDED" });
    low.release("go");
    expect(await cluster.client.wait(lowId)).toMatchObject({
      state: "SUCCEEDED",
      failures: 0,
      instances: { restarts: 2 },
    });
    expect(low.who("start")).toEqual(["main-0", "main-1", "spare-0", "spare-0", "spare-1", "spare-1"]);
  });

  test("any client can submit groups, and neither a bad request nor a bad upload gets through", async () => {
    const { LOCKSTEP_ADDRESS: address, LOCKSTEP_TOKEN: token } = cluster.clientEnv;
    const link = new GrpcLink({ peer: "it", addresses: [address], credentials: { token }, leaseMs: 8_000 });
    onTestFinished(() => link.close());
    const upload = async (chunk) => (await link.upload(jobService.Upload, () => [{ chunk }])).id;
    const submit = async (group, spec = {}) => {
      const commands = { groups: [{ name: "a", command: ["grep", "hello", "in"], ...group }] };
      return (await link.call(jobService.SubmitJob, { spec: { commands, ...spec } })).job;
    };
    const run = async (file) => cluster.client.wait((await submit({ files: [{ name: "in", ...file }] })).jobId);

    const id = await upload(Buffer.from("hello"));
    expect((await submit({ files: [{ name: "in", upload: id }] })).progress.commands).toMatchObject({ requested: 1 });
    expect(await run({ upload: id })).toMatchObject({ state: "SUCCEEDED" });
    await expect(submit({ files: [{ name: "../in", upload: id }] })).rejects.toThrow("In groups[0].files[0]:");
    await expect(submit({ files: [{ name: "in", upload: "../marker" }] })).rejects.toMatchObject({ code: "invalid" });
    await expect(submit({ instances: 5_000 })).rejects.toMatchObject({ code: "too-large" });
    await expect(submit({}, { partitions: 2 })).rejects.toThrow("cannot have the spec's partitions");

    const escaped = join(scratch(), "escaped");
    const hostile = await upload(tarOf([{ path: escaped, text: "x" }]));
    expect((await run({ upload: hostile, isArchive: true })).error).toContain("leads out of its folder");
    expect(existsSync(escaped)).toBe(false);
    const other = createHash("sha256").update("other").digest("hex");
    writeFileSync(join(cluster.storage, "uploads", other), "hello");
    expect((await run({ upload: other })).error).toContain("in storage is damaged");
  });
});

test("two groups of different sizes meet at a barrier, also after instances are lost and run again", async () => {
  const cluster = await clusterForTest({ workers: [3, 3], lease: "2s" });
  const meet = "lockstep barrier ready; note passed; hold end";
  const job = jobOf({
    trainer: { instances: 3, script: `note pid $$; ${meet}` },
    server: { script: `note pid $$; hold late; ${meet}` },
  });
  const { jobId } = await cluster.client.submit(job.path);
  const waiting = await cluster.until(jobId, reasonIs('The barrier "ready" is waiting for server 0.'));
  const [, ...trainers] = await job.pids(4);

  // Before the barrier opens, the trainers' worker is killed.
  const worker = cluster.workers.find(({ name }) => name === containerOf("trainer-0", waiting).worker);
  await worker.kill();
  await untilGone(trainers);
  job.release("late");
  await cluster.until(jobId, ({ reason }) => reason?.startsWith('The barrier "ready" is waiting for trainer 0-2.'));
  expect(job.who("passed")).toEqual([]);
  await worker.start();
  await job.untilNoted("passed", 4);

  // After it has opened, one container is killed and another freezes.
  const passed = await cluster.until(jobId, ({ reason, instances }) => !reason && instances.restarts === 3);
  const [server] = await job.pids(7);
  signal(containerOf("server-0", passed).pid, "SIGKILL");
  signal(containerOf("trainer-1", passed).pid, "SIGSTOP");
  await untilGone([server]);
  await job.untilNoted("passed", 6);
  job.release("end");
  expect(await cluster.client.wait(jobId)).toMatchObject({
    state: "SUCCEEDED",
    failures: 0,
    instances: { restarts: 5 },
  });
});

test("services die: commands run on, an open barrier stays open, and every end counts once", async () => {
  const cluster = await clusterForTest({ workers: [3], lease: "2s" });
  const script = "note start; lockstep barrier one; hold $me; lockstep barrier one; lockstep barrier two; note passed";
  const job = jobOf(
    {
      a: { script: `${script}; hold end` },
      b: { script: `${script}; hold fail; note pid $$; exit 1` },
      c: { script },
    },
    { toleratedFailures: 1 },
  );
  const [master, manager, store] = [
    cluster.applicationMasters[0],
    cluster.resourceManagers[0],
    cluster.syncBarriers[0],
  ];
  const { jobId } = await cluster.client.submit(job.path);
  job.release("a-0");
  job.release("b-0");
  const waitsForC = reasonIs('The barrier "two" is waiting for c 0.');
  await cluster.until(jobId, waitsForC);

  await master.kill();
  await cluster.until(jobId, reasonIs("Waiting for an application-master to adopt the job."));
  await master.start();
  await cluster.until(jobId, waitsForC);
  job.release("c-0");
  await cluster.until(jobId, ({ instances }) => instances.finished === 1);

  await Promise.all([master, manager, store].map((service) => service.kill()));
  job.release("fail");
  await untilGone(await job.pids(1));
  await Promise.all([manager, store].map((service) => service.start()));
  expect(await cluster.client.status(jobId)).toMatchObject({ state: "RUNNING", instances: { finished: 1 } });
  await master.start();
  await cluster.until(jobId, ({ failures }) => failures === 1);
  job.release("end");
  const final = await cluster.client.wait(jobId);
  expect(final).toMatchObject({ state: "SUCCEEDED", failures: 1, instances: { finished: 3, restarts: 0 } });
  expect(job.who("start")).toEqual(["a-0", "b-0", "c-0"]);
});
