import { existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readFinal, records } from "../../../cluster/records.js";
import { formatListing } from "../../../io/output/listing.js";
import { FolderStorage } from "../../../io/storage/folder-storage.js";
import { filesIn } from "../../../test/support/probe.js";
import { scratch } from "../../../test/support/scratch.js";
import { ActiveJob } from "./active-job.js";
import { startLeader } from "./fixtures.js";

const _SUCCESS = formatListing({ files: [{ name: "model", sizeBytes: 3 }] });
const [old, fresh] = [{ model: "older" }, { _SUCCESS, model: "new" }];
const succeeded = { state: "JOB_STATE_SUCCEEDED", error: "", epochId: "1" };
const cancelled = { state: "JOB_STATE_CANCELLED", error: "" };

/** A job whose container has staged its result, and its output over an older one. */
function stagedJob({ isKept = false, stored = {} } = {}) {
  const output = scratch({ ...old, ".lockstep-job/1/_SUCCESS": _SUCCESS, ".lockstep-job/1/model": "new" });
  const submission = records.submission.encode({ jobId: "job", spec: isKept ? {} : { output, overwrite: true } });
  const root = scratch({
    "jobs/job/submission": submission,
    "active/job": "",
    "work/job/1/result.json": "7",
    ...stored,
  });
  return { output, root };
}

/** A leader that dies in place of making change number `fatal` to storage. `end` gives the state that it reports. */
function leaderOver(root, { fatal = Infinity, leaseMs = 5_000 } = {}) {
  let changes = 0;
  const beforeChange = (_key, die) => {
    if (changes === fatal) die();
    changes++;
  };
  const { jobs, signal } = startLeader(new FolderStorage(root), { leaseMs, beforeChange });
  return {
    signal,
    async end(verdict) {
      const job = await jobs.find("job");
      if (!(job instanceof ActiveJob)) return job.job;
      await jobs.end(job, verdict);
      return job.status();
    },
  };
}

function expectTrue({ state }, { output, root }) {
  expect(filesIn(output)).toEqual(state === "JOB_STATE_SUCCEEDED" ? fresh : old);
  if (state === "JOB_STATE_SUCCEEDED") expect(filesIn(root)["jobs/job/result.json"]).toBe("7");
  expect(readdirSync(join(root, "active"))).toEqual([]);
}

test("wherever a leader dies, a cancel to the next finds an end that the files agree with", async () => {
  const states = new Set();
  for (let fatal = 0, hasDied = true; hasDied; fatal++) {
    const job = stagedJob();
    const first = leaderOver(job.root, { fatal });
    await first.end(succeeded);
    hasDied = first.signal.aborted;
    const final = await leaderOver(job.root).end(cancelled);
    expectTrue(final, job);
    states.add(final.state);
  }
  expect([...states]).toEqual([cancelled.state, succeeded.state]);
});

test.for([succeeded, cancelled])("a leader that races another's $state reports the same true end", async (verdict) => {
  for (let round = 0; round < 10; round++) {
    const job = stagedJob();
    const [one, other] = await Promise.all([leaderOver(job.root).end(succeeded), leaderOver(job.root).end(verdict)]);
    expect(other.state).toBe(one.state);
    expectTrue(one, job);
  }
});

test("a job fails by name if its staged result has gone", async () => {
  const job = stagedJob();
  rmSync(join(job.root, "work/job/1/result.json"));
  const { state, error } = await leaderOver(job.root, { leaseMs: 5 }).end(succeeded);
  expect([state, error]).toEqual(["JOB_STATE_FAILED", expect.stringContaining("result.json is missing")]);
  expect(filesIn(job.output)).toMatchObject({ ...old, ".lockstep-job/1/model": "new" });
});

test("kept files that have gone are not taken for a job that wrote none", async () => {
  const wroteNone = stagedJob({ isKept: true });
  expect((await leaderOver(wroteNone.root).end(succeeded)).state).toBe(succeeded.state);
  expect(readdirSync(join(wroteNone.root, "jobs/job"))).toEqual(["final", "result.json", "submission"]);
  const { root } = stagedJob({ isKept: true, stored: { "work/job/1/has-output": "" } });
  expect((await leaderOver(root, { leaseMs: 5 }).end(succeeded)).error).toContain("_SUCCESS is missing");
});

test.for([
  ["not begun", () => undefined, succeeded.state],
  [
    "done",
    (staged, output) => ["model", "_SUCCESS"].map((n) => renameSync(join(staged, n), join(output, n))),
    succeeded.state,
  ],
  ["impossible", (staged) => rmSync(join(staged, "model")), "JOB_STATE_FAILED"],
])("a final record of 0.1.0 whose publishing is %s is completed", async ([, meddle, state]) => {
  const final = records.final.encode({ job: { jobId: "job", state: succeeded.state }, epochId: "1" });
  const { output, root } = stagedJob({ stored: { "jobs/job/final": final } });
  meddle(join(output, ".lockstep-job/1"), output);
  expect((await leaderOver(root, { leaseMs: 50 }).end(cancelled)).state).toBe(state);
  expect((await readFinal(new FolderStorage(root), "job")).job.state).toBe(state);
  expect(filesIn(output)).toMatchObject(state === succeeded.state ? fresh : old);
  expect(existsSync(join(root, "active/job"))).toBe(false);
});
