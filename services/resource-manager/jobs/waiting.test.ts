import { rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi, onTestFinished } from "vitest";
import { LockstepError } from "../../../base/errors.js";
import { readSubmission } from "../../../cluster/records.js";
import { keys, znodes } from "../../../cluster/storage-layout.js";
import { firstProfile } from "../../../cluster/telemetry/profile.js";
import { scratch } from "../../../test/support/scratch.js";
import { explain } from "../explain/explain.js";
import { statusOf } from "./active-job.js";
import { cancelled, failed, onDisk, retentionMs } from "./fixtures.js";

const written = {
  "part-00001.jsonl": '{"a":3}\n',
  "master.jsonl": '{"a":1}\n',
  "model.json": "{}",
  "deep/k=1/a.csv": "a\n4\n",
};
const namesOf = (files) => files.map(({ path }) => path.split("/").at(-1));
const accepted = ({ schedulerEvents }) =>
  schedulerEvents.flatMap(({ kind, jobId }) => (kind === "job-accepted" ? jobId : []));

async function queued(leader, jobId) {
  await expect.poll(() => accepted(leader)).toContain(jobId);
  return (await leader.jobs.find(jobId)).submission;
}

async function finalOf(leader, jobId) {
  const found = await leader.jobs.find(jobId);
  await found.ended;
  return statusOf(found);
}

describe("a job that names others", () => {
  test("is in no queue until all have succeeded, and then has their files", async () => {
    const { storage, lead } = await onDisk();
    const leader = lead();
    const [a, b] = [await leader.add(), await leader.add({ output: scratch() })];
    const named = (name, value) => ({ name, value });
    const jobId = await leader.add({
      inputs: [`job:${b}`, `job:${a}/master.jsonl`],
      files: [named("model", `job:${a}`), named("other", `job:${b}/master.jsonl`)],
      tables: [named("t", `job:${a}/deep`)],
    });
    const job = await leader.jobs.find(jobId);
    expect(job.status()).toMatchObject({ state: "JOB_STATE_PENDING", partitions: 0, waitingFor: [b, a] });
    await leader.succeed(a, written);
    await expect.poll(() => job.status().reason).toBe(`Waiting for job ${b} to succeed.`);
    expect([accepted(leader), leader.znodePaths.has(znodes.job(jobId))]).toEqual([[a, b], false]);

    await leader.succeed(b, written);
    const submission = await queued(leader, jobId);
    expect(await readSubmission(storage, jobId)).toEqual(submission);
    expect(namesOf(submission.inputs)).toEqual(["master.jsonl", "part-00001.jsonl", "master.jsonl"]);
    expect(submission.inputs.every(({ isOutput }) => isOutput)).toBe(true);
    expect(namesOf(submission.files)).toEqual(["model.json", "master.jsonl"]);
    expect(submission.tables[0].files[0].folders).toEqual(["k=1"]);
    expect(job.status()).toMatchObject({ partitions: 8, waitingFor: [] });
    await expect.poll(() => leader.znodePaths.has(znodes.job(jobId))).toBe(true);
  });

  test("may read a path that a job in `after` has yet to write", async () => {
    const leader = (await onDisk()).lead();
    const output = join(scratch(), "out");
    const a = await leader.add({ output });
    const jobId = await leader.add({ after: [a], inputs: [output] });
    await leader.succeed(a, written);
    expect(namesOf((await queued(leader, jobId)).inputs)).toEqual(["master.jsonl", "part-00001.jsonl"]);
  });

  test("is refused for all that is known at its submission", async () => {
    const leader = (await onDisk()).lead();
    const a = await leader.add();
    const inputs = [`job:${a}`];
    for (const [spec, message] of [
      [{ after: ["job-0"] }, "There is no job job-0."],
      [{ inputs: ["job:"] }, "is not a job's id"],
      [{ inputs: [`job:${a}/../final`] }, "is not of the form"],
      [{ inputs: [...inputs, "/absent.csv"] }, "/absent.csv does not exist"],
      [{ inputs, output: scratch({ old: "" }) }, "is not empty"],
      [{ inputs, inputOptions: [{ name: "delimiter", value: "?" }] }, "--delimiter cannot be"],
      [{ inputs, bundle: undefined, builtin: "k-means", paramsJson: '{"k":"many"}' }, /\bk\b/],
    ]) {
      await expect(leader.add(spec)).rejects.toThrow(message);
    }
    await leader.succeed(a, { "a.txt": "", "b.txt": "" });
    await expect(leader.add({ inputs })).rejects.toThrow("wrote no records. Its output holds a.txt and b.txt.");
    await expect(leader.add({ inputs: [`job:${a}/c.txt`] })).rejects.toThrow("has no file c.txt");
    await expect(leader.add({ files: [{ name: "model", value: inputs[0] }] })).rejects.toThrow("has no single file");
  });

  test.for([
    [failed, "has failed: It threw."],
    [cancelled, "was cancelled."],
  ])("fails with the cause, down the chain, as soon as one of them ends as %o", async ([verdict, cause]) => {
    const leader = (await onDisk()).lead();
    const [slow, a] = [await leader.add(), await leader.add()];
    const b = await leader.add({ after: [slow, a] });
    const c = await leader.add({ inputs: [`job:${b}`] });
    await leader.end(a, verdict);
    const late = await leader.add({ after: [a] });
    for (const jobId of [b, c, late]) {
      expect(await finalOf(leader, jobId)).toMatchObject({
        state: "JOB_STATE_FAILED",
        errorCode: "JOB_ERROR_CODE_DEPENDENCY_FAILED",
        error: expect.stringContaining(`Job ${a}, which this job waited for, ${cause}`),
        waitingFor: [],
      });
    }
  });

  test("fails if a built-in refuses the files, or its own output folder has filled meanwhile", async () => {
    const leader = (await onDisk()).lead();
    const [a, output] = [await leader.add(), scratch()];
    const builtin = { bundle: undefined, builtin: "linear-regression", paramsJson: '{"label":"absent"}' };
    const [b, c] = [await leader.add({ ...builtin, inputs: [`job:${a}`] }), await leader.add({ after: [a], output })];
    writeFileSync(join(output, "new"), "");
    await leader.succeed(a, written);
    const errorCode = "JOB_ERROR_CODE_INVALID";
    expect(await finalOf(leader, b)).toMatchObject({ errorCode, error: expect.stringContaining("absent") });
    expect(await finalOf(leader, c)).toMatchObject({ errorCode, error: expect.stringContaining("is not empty") });
  });

  test.for([
    [
      "has been overwritten",
      (leader, output) =>
        leader
          .add({ output, overwrite: true })
          .then((id) => leader.succeed(id, { ...written, "master.jsonl": '{"a":2}\n' })),
    ],
    ["has no _SUCCESS", (_, output) => rmSync(join(output, "_SUCCESS"))],
    ["master.jsonl is missing", (_, output) => rmSync(join(output, "master.jsonl"))],
    [
      "master.jsonl has been changed",
      (_, output) => {
        writeFileSync(join(output, "master.jsonl"), '{"a":2}\n');
        utimesSync(join(output, "_SUCCESS"), 0, 0);
      },
    ],
  ])("fails rather than read a folder of which it finds: %s", async ([problem, spoil]) => {
    const leader = (await onDisk()).lead();
    const output = scratch();
    const [a, slow] = [await leader.add({ output }), await leader.add()];
    const jobId = await leader.add({ inputs: [`job:${a}`], after: [slow] });
    await leader.succeed(a, written);
    await spoil(leader, output);
    await leader.succeed(slow);
    expect(await finalOf(leader, jobId)).toMatchObject({
      errorCode: "JOB_ERROR_CODE_DEPENDENCY_FAILED",
      error: expect.stringContaining(problem),
    });
  });

  test("is resolved once by leaders that race, and a repeated request gets it before and after", async () => {
    const { storage, lead } = await onDisk();
    const first = lead();
    const a = await first.add();
    const spec = { inputs: [`job:${a}`] };
    const jobId = await first.add(spec, "nightly");
    expect(await first.add(spec, "nightly")).toBe(jobId);
    const dying = lead({ beforeChange: (key, die) => key === keys.resolved(jobId) && die() });
    first.die();
    await dying.jobs.loadActive();
    await dying.succeed(a, written);
    await expect.poll(() => dying.signal.aborted).toBe(true);

    const racing = [lead(), lead()];
    await Promise.all(racing.map(({ jobs }) => jobs.loadActive()));
    for (const leader of racing) expect(await queued(leader, jobId)).toEqual(await readSubmission(storage, jobId));
    expect(racing.flatMap(({ spans }) => spans).filter(({ name }) => name === "dependency")).toHaveLength(1);
    await racing[0].succeed(jobId);
    await racing[0].removal.delete(a, "");
    expect(await racing[0].add(spec, "nightly")).toBe(jobId);
  });

  test("goes on when a leader that has been replaced ends the job before it", async () => {
    const { lead } = await onDisk();
    const [replaced, leader] = [lead(), lead()];
    const a = await replaced.add();
    const jobId = await leader.add({ after: [a] });
    await replaced.succeed(a);
    await leader.jobs.loadActive();
    await queued(leader, jobId);
    expect(leader.schedulerEvents).toContainEqual({ kind: "job-ended", jobId: a });
  });

  test("says so while storage is away, and goes on afterwards", async () => {
    let isAway = true;
    function beforeChange(key) {
      if (isAway && key.endsWith("/resolved")) throw new LockstepError("unavailable", "The disk is full.");
    }
    const leader = (await onDisk()).lead({ beforeChange });
    const a = await leader.add();
    const job = await leader.jobs.find(await leader.add({ after: [a] }));
    await leader.succeed(a);
    await expect.poll(() => job.status().reason).toBe("Waiting for storage. The disk is full.");
    isAway = false;
    await queued(leader, job.submission.jobId);
  });

  test("keeps its deadline, and waits again when it is resumed, unless that is hopeless", async () => {
    const leader = (await onDisk()).lead();
    const a = await leader.add();
    const b = await leader.add({ after: [a], timeoutMs: 1 });
    expect(await finalOf(leader, b)).toMatchObject({
      errorCode: "JOB_ERROR_CODE_TIMEOUT",
      error: expect.stringContaining(a),
    });
    const resume = () => leader.resume({ jobId: b, requestId: "", env: [], timeoutMs: 600_000 });
    expect(await resume()).toMatchObject({ state: "JOB_STATE_PENDING", waitingFor: [a] });
    await leader.end(a, failed);
    await expect(resume()).rejects.toMatchObject({
      code: "conflict",
      message: expect.stringContaining("never started"),
    });
  });

  test("does not start once it is cancelled", async () => {
    const leader = (await onDisk()).lead();
    const a = await leader.add();
    const [b, c] = [await leader.add({ after: [a] }), await leader.add({ after: [a] })];
    await leader.end(b, cancelled);
    await leader.succeed(a);
    await queued(leader, c);
    expect(accepted(leader)).toEqual([a, c]);
  });

  test("keeps what it needs from retention, until it has succeeded", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => vi.useRealTimers());
    const { storage, lead } = await onDisk();
    const leader = lead({ retentionMs: 100 });
    const [read, awaited, slow, unneeded] = [
      await leader.add(),
      await leader.add(),
      await leader.add(),
      await leader.add(),
    ];
    const jobId = await leader.add({ inputs: [`job:${read}`], after: [awaited, slow] });
    await leader.retention.start();
    for (const each of [read, awaited, unneeded]) await leader.succeed(each, written);
    async function keptAfterRetention(gone) {
      vi.setSystemTime(Date.now() + retentionMs);
      await expect.poll(() => storage.list(keys.job())).not.toContain(gone);
      return storage.list(keys.job());
    }
    expect(await keptAfterRetention(unneeded)).toEqual(expect.arrayContaining([read, awaited]));
    await leader.succeed(slow);
    await queued(leader, jobId);
    expect(await keptAfterRetention(slow)).toContain(read);
    await leader.succeed(jobId);
    await keptAfterRetention(read);
  });
});

test("the wait for other jobs is not counted as time in the queue", () => {
  const job = { jobId: "job-1", state: "JOB_STATE_PENDING", reason: "", waitingFor: [], endedAtMs: 0 };
  const explained = (more) =>
    explain(job, { spec: {}, inputs: [] }, firstProfile({ submittedAtMs: 1_000, waitedUntilMs: 0, ...more }), 10_000);
  expect(explained({ isWaiting: true })).toMatchObject({ cause: "dependency", totalMs: 9_000 });
  expect(explained({ waitedUntilMs: 8_000 }).phasesMs.filter(({ value }) => value > 0)).toEqual([
    { name: "dependency", value: 7_000 },
    { name: "queue", value: 2_000 },
  ]);
});
