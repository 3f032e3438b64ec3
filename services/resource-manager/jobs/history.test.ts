import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { keys } from "../../../cluster/storage-layout.js";
import { messageType } from "../../../proto/schema.js";
import { defaultTuning } from "../context.js";
import { bundle, cancelled, failed, memoryStorage, retentionMs, startLeader } from "./fixtures.js";

let files;
let storage;

beforeEach(() => {
  vi.useFakeTimers({ now: 1_000_000 });
  files = new Map([[keys.upload(bundle), Buffer.from("code")]]);
  storage = memoryStorage(files);
});
afterEach(() => vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

/** A leader that has read its history. `reads` are the keys that it has read. */
async function lead() {
  const reads = [];
  const read = (key) => (reads.push(key), storage.read(key));
  const leader = startLeader({ ...storage, read }, { tuning: { ...defaultTuning, segmentJobs: 4 } });
  await leader.retention.start();
  async function run(requestId, verdict = failed) {
    const type = messageType("SubmitJobRequest");
    const { jobId } = await leader.submit(type.deserialize(type.serialize({ requestId, spec: { bundle } })));
    await leader.jobs.end(await leader.jobs.find(jobId), verdict);
    await pass(1);
    return jobId;
  }
  return {
    ...leader,
    reads,
    run,
    listed: () =>
      [...leader.jobs.ended.values()].map(({ summary }) => summary).sort((a, b) => a.endedAtMs - b.endedAtMs),
  };
}

async function withEnded(count) {
  const first = await lead();
  const jobIds = [];
  for (let n = 0; n < count; n++) jobIds.push(await first.run(`request-${n}`));
  return { first, jobIds };
}

test("a new leader reads the records only of the jobs that fill no segment", async () => {
  const { first, jobIds } = await withEnded(9);
  const next = await lead();
  expect(next.listed()).toMatchObject(first.listed().map(({ jobId, endedAtMs }) => ({ jobId, endedAtMs, ...failed })));
  expect(next.reads.filter((key) => key.startsWith(keys.job()))).toEqual([
    keys.final(jobIds[8]),
    keys.submission(jobIds[8]),
  ]);
  expect(next.removal.needsUpload(bundle)).toBe(true);
});

test("a damaged segment loses no job, and is written anew", async () => {
  await withEnded(4);
  const [damaged] = await storage.list(keys.history());
  files.set(keys.history(damaged), Buffer.from("not a record"));
  expect((await lead()).listed()).toHaveLength(4);
  await pass(1);
  expect(await storage.list(keys.history())).toEqual([expect.not.stringContaining(damaged)]);
});

test("a deleted job leaves its segment, so a new job can have its id", async () => {
  const { first, jobIds } = await withEnded(4);
  await first.removal.delete(jobIds[0], "");
  expect([...files.values()].filter((bytes) => bytes.includes(jobIds[0]))).toEqual([]);
  await first.run("request-0", cancelled);
  expect((await lead()).jobs.ended.get(jobIds[0]).summary.state).toBe(cancelled.state);
});

test("a segment that is out of date cannot have a job removed before its time", async () => {
  const { first, jobIds } = await withEnded(4);
  const segments = [...files].filter(([key]) => key.startsWith(keys.history()));
  await first.removal.delete(jobIds[0], "");
  await pass(retentionMs / 2);
  await first.run("request-0", cancelled);
  first.die();
  for (const [key, bytes] of segments) files.set(key, bytes);
  const next = await lead();
  await pass(0.9 * retentionMs);
  expect(next.listed()).toMatchObject([{ jobId: jobIds[0], state: cancelled.state }]);
});

test("retention leaves nothing, and writes no segment again for each of its jobs", async () => {
  const { first } = await withEnded(8);
  first.die();
  const changes = [];
  await startLeader(storage, { beforeChange: (key) => changes.push(key) }).retention.start();
  await pass(1.2 * retentionMs);
  expect(changes.filter((key) => key.startsWith(keys.history()))).toHaveLength(2);
  expect([...files.keys()].filter((key) => !key.startsWith(keys.upload()))).toEqual([]);
});
