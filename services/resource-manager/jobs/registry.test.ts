import { readdirSync } from "node:fs";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { LockstepError } from "../../../base/errors.js";
import { readFinal, readSubmission, records } from "../../../cluster/records.js";
import { keys } from "../../../cluster/storage-layout.js";
import { stagingFolder } from "../../../io/output/listing.js";
import { clearedMark } from "../../../io/output/publish.js";
import { FolderStorage } from "../../../io/storage/folder-storage.js";
import { messageType } from "../../../proto/schema.js";
import { scratch } from "../../../test/support/scratch.js";
import { statusOf } from "./active-job.js";
import { memoryStorage, retentionMs, startLeader } from "./fixtures.js";

const bundle = "b".repeat(64);
const succeeded = { state: "JOB_STATE_SUCCEEDED", error: "", epochId: "1" };
const failed = { state: "JOB_STATE_FAILED", error: "It threw." };
const cancelled = { state: "JOB_STATE_CANCELLED", error: "" };

let files;
let storage;

beforeEach(() => {
  vi.useFakeTimers({ now: 1_000_000 });
  files = new Map([[keys.upload(bundle), Buffer.from("code")]]);
  storage = memoryStorage(files);
});
afterEach(() => vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

function request(requestId, spec = {}) {
  const type = messageType("SubmitJobRequest");
  return type.deserialize(type.serialize({ requestId, spec: { bundle, ...spec } }));
}

/** Submits a job to a leader of its own, and stages the result as the job's container would. */
async function finishedWork() {
  const { jobId } = await startLeader(storage).submit(request("nightly"));
  files.set(keys.stagedResult(jobId, "1"), Buffer.from("7"));
  return jobId;
}

/** The status that a leader gives after it has been asked to end a job. */
async function end({ jobs }, jobId, verdict) {
  const job = await jobs.find(jobId);
  if (jobs.active.has(jobId)) await jobs.end(job, verdict);
  return statusOf(job);
}

const reportedEnds = (...leaders) =>
  leaders.flatMap(({ logLines }) => logLines).filter((line) => line === "The job has ended.").length;

describe("a submission", () => {
  test("is stored, marked active, given to the scheduler and shown to application-masters", async () => {
    const leader = startLeader(storage);
    const { jobId, state, reason } = await leader.submit(request("nightly", { priority: 3 }));
    await pass(0);
    expect([state, reason]).toEqual(["JOB_STATE_PENDING", "Waiting for an application-master to take the job."]);
    expect(await readSubmission(storage, jobId)).toMatchObject({ jobId, spec: { bundle, keepOutput: true } });
    expect(await storage.list(keys.active())).toEqual([jobId]);
    expect(leader.schedulerEvents).toMatchObject([{ kind: "job-accepted", jobId, priority: 3 }]);
    expect(leader.znodePaths).toContain(`/jobs/${jobId}`);
  });

  test("has no znode in the backlog, where the leader keeps its deadline", async () => {
    vi.useRealTimers();
    const leader = startLeader(storage, { hasBacklog: true });
    const { jobId, reason } = await leader.submit(request("nightly", { timeoutMs: 50 }));
    const job = await leader.jobs.find(jobId);
    await job.ended;
    expect([reason, leader.znodePaths.size]).toEqual(["It is in the backlog.", 0]);
    expect(job.status()).toMatchObject({
      errorCode: "JOB_ERROR_CODE_TIMEOUT",
      error: expect.stringContaining("deadline before it could start. It is in the backlog."),
    });
  });

  test("that is refused leaves nothing", async () => {
    const leader = startLeader(storage);
    await expect(leader.submit(request("a", { bundle: "c".repeat(64) }))).rejects.toThrow("There is no upload");
    expect([...files.keys()]).toEqual([keys.upload(bundle)]);
    expect(leader.schedulerEvents).toEqual([]);
  });

  test("is found by the next leader, which passes over a damaged one", async () => {
    const jobId = await finishedWork();
    files.set(keys.active("job-0"), Buffer.from(""));
    files.set(keys.submission("job-0"), Buffer.from("not a record"));
    const next = startLeader(storage);
    await next.jobs.loadActive();
    expect([...next.jobs.active.keys()]).toEqual([jobId]);
    expect(next.schedulerEvents).toMatchObject([{ kind: "job-accepted", jobId }]);
    expect(next.logLines).toEqual(["A stored Submission record is damaged."]);
  });

  test("whose leader died before the active mark is completed by the client's retry", async () => {
    const dying = startLeader(storage, { beforeChange: (key, die) => key.startsWith(keys.active()) && die() });
    await expect(dying.submit(request("nightly"))).rejects.toMatchObject({ code: "unavailable" });
    const { jobId } = await startLeader(storage).submit(request("nightly"));
    expect([await storage.list(keys.job()), await storage.list(keys.active())]).toEqual([[jobId], [jobId]]);
  });
});

describe("a repeated request", () => {
  test("makes one job, also when it reaches two leaders at once", async () => {
    const leaders = [startLeader(storage), startLeader(storage)];
    const answers = await Promise.all([...leaders, ...leaders].map(({ submit }) => submit(request("nightly"))));
    const [jobId, ...others] = await storage.list(keys.job());
    expect(others).toEqual([]);
    expect(answers.map((job) => job.jobId)).toEqual([jobId, jobId, jobId, jobId]);
    for (const { schedulerEvents } of leaders) expect(schedulerEvents).toHaveLength(1);
    expect(leaders.flatMap(({ spans }) => spans)).toMatchObject([{ name: "submit" }]);
  });

  test("gets the end of a job that is over, and does not run it again", async () => {
    await end(startLeader(storage), await finishedWork(), failed);
    const next = startLeader(storage);
    expect(await next.submit(request("nightly"))).toMatchObject(failed);
    expect(next.schedulerEvents).toEqual([]);
  });

  test("is refused if it differs from the first", async () => {
    const leader = startLeader(storage);
    await leader.submit(request("nightly"));
    await expect(leader.submit(request("nightly", { seed: 2 }))).rejects.toMatchObject({ code: "already-exists" });
  });
});

describe("an end", () => {
  test("stores the verdict, then the final record, and only then removes the active mark", async () => {
    const jobId = await finishedWork();
    const changes = [];
    const leader = startLeader(storage, { beforeChange: (key) => changes.push(key) });
    await pass(2_000);
    expect(await end(leader, jobId, failed)).toMatchObject({ ...failed, endedAtMs: 1_002_000 });
    await pass(0);
    const steps = [keys.verdict(jobId), keys.final(jobId), keys.active(jobId)];
    expect(changes.filter((key) => steps.includes(key))).toEqual(steps);
    expect(leader.schedulerEvents.map(({ kind }) => kind)).toEqual(["job-accepted", "job-ended"]);
    expect([leader.jobs.active.size, [...leader.jobs.ended.keys()]]).toEqual([0, [jobId]]);
    expect(leader.znodePaths).not.toContain(`/jobs/${jobId}`);
  });

  test("in success puts the result in place and removes the job's work", async () => {
    const jobId = await finishedWork();
    expect((await end(startLeader(storage), jobId, succeeded)).state).toBe(succeeded.state);
    expect(String(files.get(keys.result(jobId)))).toBe("7");
    expect(await storage.has(keys.work(jobId))).toBe(false);
  });

  test.for([
    [failed, cancelled],
    [cancelled, succeeded],
    [succeeded, cancelled],
  ])("is the same for two leaders that race, and one of them reports it: %#", async (verdicts) => {
    const jobId = await finishedWork();
    const leaders = verdicts.map(() => startLeader(storage));
    const [one, other] = await Promise.all(leaders.map((leader, at) => end(leader, jobId, verdicts[at])));
    const { job } = await readFinal(storage, jobId);
    expect([one.state, other.state]).toEqual([job.state, job.state]);
    expect(verdicts.map(({ state }) => state)).toContain(job.state);
    expect(reportedEnds(...leaders)).toBe(1);
  });

  test.for([
    ["final", 1],
    ["active", 0],
  ])("is completed as it was begun, if the leader dies at the %s key", async ([step, reportsLeft]) => {
    const jobId = await finishedWork();
    const dying = startLeader(storage, { beforeChange: (key, die) => key === keys[step](jobId) && die() });
    expect((await end(dying, jobId, failed)).state).toBe("JOB_STATE_PENDING");
    const next = startLeader(storage);
    expect(await end(next, jobId, cancelled)).toMatchObject(failed);
    expect(next.schedulerEvents.map(({ kind }) => kind)).not.toContain("job-accepted");
    expect([reportedEnds(next), reportedEnds(dying, next)]).toEqual([reportsLeft, 1]);
    expect(await storage.list(keys.active())).toEqual([]);
  });

  test("exports the job's span also if storage took the final record and its answer was lost", async () => {
    const jobId = await finishedWork();
    async function create(key, content) {
      const isNew = await storage.create(key, content);
      if (isNew && key === keys.final(jobId)) throw new LockstepError("unavailable", "The answer was lost.");
      return isNew;
    }
    const leader = startLeader({ ...storage, create }, { isExporting: true });
    void end(leader, jobId, failed);
    await pass(250);
    expect(leader.spans).toMatchObject([{ name: "job", error: failed.error }]);
    expect(reportedEnds(leader)).toBe(1);
    expect(await storage.list(keys.untraced())).toEqual([]);
  });

  test("exports the job's span once, however often a later step is repeated", async () => {
    const jobId = await finishedWork();
    const remove = (key) =>
      key === keys.active(jobId) ? Promise.reject(new LockstepError("unavailable", "No.")) : storage.remove(key);
    const leader = startLeader({ ...storage, remove }, { isExporting: true });
    void end(leader, jobId, failed);
    await pass(10_000);
    expect(leader.spans).toMatchObject([{ name: "job" }]);
  });

  test("waits for as long as storage is away, and says so", async () => {
    const jobId = await finishedWork();
    let isAway = true;
    const beforeChange = () => {
      if (isAway) throw new LockstepError("unavailable", "The disk is full.");
    };
    const leader = startLeader(storage, { beforeChange });
    const job = await leader.jobs.find(jobId);
    void leader.jobs.end(job, cancelled);
    await pass(60_000);
    expect(job.status()).toMatchObject({
      state: "JOB_STATE_PENDING",
      reason: "The job's end is waiting to be stored. The disk is full.",
    });
    isAway = false;
    await pass(250);
    expect(job.status()).toMatchObject({ ...cancelled, reason: "" });
  });
});

describe("what an ended job has left", () => {
  const tidyEveryMs = retentionMs / 10;

  test.for(["at the end", "after the end"])("is removed later if storage refuses that %s", async (when) => {
    const jobId = await finishedWork();
    const staging = `${keys.output(jobId)}/${stagingFolder(jobId)}`;
    let isRefusing = when === "at the end";
    const beforeChange = (key) => {
      if (isRefusing && key === staging) throw new LockstepError("unavailable", "The disk is away.");
    };
    const leader = startLeader(storage, { beforeChange });
    await leader.retention.start();
    await end(leader, jobId, failed);
    files.set(`${staging}/1/model`, Buffer.from("half"));
    isRefusing = true;
    if (when === "after the end") await expect(leader.jobs.cleanUp(jobId)).rejects.toThrow("The disk is away.");
    await pass(tidyEveryMs);
    expect(await storage.has(staging)).toBe(true);
    isRefusing = false;
    await pass(tidyEveryMs);
    expect([await storage.has(staging), await storage.has(keys.work(jobId))]).toEqual([false, true]);
  });

  test("is removed before the job is resumed, which would be refused for files in its output folder", async () => {
    const output = scratch();
    const leader = startLeader(storage);
    const { jobId } = await leader.submit(request("nightly", { output }));
    await end(leader, jobId, cancelled);
    const final = await readFinal(storage, jobId);
    files.set(keys.final(jobId), records.final.encode({ ...final, epochId: "1" }));
    await new FolderStorage(output).write(clearedMark(jobId), "model");
    await new FolderStorage(output).write("model", "half of an output");
    expect(await leader.resume({ jobId, requestId: "", env: [] })).toMatchObject({ state: "JOB_STATE_PENDING" });
    expect(readdirSync(output)).toEqual([]);
  });

  test("is removed again if it is written after the job has succeeded", async () => {
    const jobId = await finishedWork();
    const leader = startLeader(storage);
    await leader.retention.start();
    await end(leader, jobId, succeeded);
    files.set(keys.ledgerEntry(jobId, 0), Buffer.from("late"));
    await pass(tidyEveryMs);
    expect([await storage.has(keys.work(jobId)), await storage.has(keys.result(jobId))]).toEqual([false, true]);
  });

  test("goes with the job, also the mark of a span that storage has kept", async () => {
    const jobId = await finishedWork();
    const leader = startLeader(storage, { isExporting: true });
    await leader.retention.start();
    await end(leader, jobId, failed);
    await pass(tidyEveryMs);
    files.set(keys.untraced(jobId), Buffer.alloc(0));
    await pass(retentionMs + tidyEveryMs);
    expect([...files.keys()].filter((key) => key.includes(jobId))).toEqual([]);
  });
});
