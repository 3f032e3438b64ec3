import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { LockstepError } from "../../../base/errors.js";
import { records } from "../../../cluster/records.js";
import { taskService } from "../../../proto/schema.js";
import { driverContext, storedSubmission } from "../fixtures.js";
import { LifecycleDriver } from "./driver.js";

const opened = { barrierAddress: "barrier-a", superstep: 0, reached: 0, waitedMs: 0, missing: [], disconnected: [] };
const broken = new LockstepError("unavailable", "The stream has ended.");

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

/** A job whose only container has reported, so that its first epoch is being opened. */
async function openingJob() {
  const { context, epochStreams, granted } = driverContext();
  const { signal } = context.leaseSession;
  const submission = records.submission.decode(storedSubmission);
  const driver = new LifecycleDriver(context, { number: 1, submission, signal });
  driver.start();
  await pass(0);
  const report = driver.attach({ caller: { containerId: granted[0] }, signal, send: vi.fn(), end: vi.fn() });
  report({ pid: 1, epochAdoption: 0, epochNumber: 0, epochId: "", partitions: [], reason: "" });
  await pass(10);
  const streams = () =>
    epochStreams.map(
      ({ address, request }) => `${request.follow ? "follow" : "open"} ${request.epoch.number} on ${address}`,
    );
  return { credentials: context.credentials, first: epochStreams[0], streams };
}

describe("when the stream to the sync-barrier ends", () => {
  test("because its token was withdrawn, the epoch is rejoined on the replica that has it", async () => {
    const { credentials, first, streams } = await openingJob();
    first.send(opened);
    credentials.token = "second";
    first.fail(broken);
    await pass(500);
    expect(streams()).toEqual(["open 1 on any", "follow 1 on barrier-a"]);
  });

  test("for another reason, a new epoch is opened", async () => {
    const { first, streams } = await openingJob();
    first.send(opened);
    first.fail(broken);
    await pass(500);
    expect(streams()).toEqual(["open 1 on any", "open 2 on any"]);
  });

  test("before the epoch has opened, the same epoch is tried again on any replica", async () => {
    const { credentials, first, streams } = await openingJob();
    credentials.token = "second";
    first.fail(broken);
    await pass(500);
    expect(streams()).toEqual(["open 1 on any", "open 1 on any"]);
  });
});

/** What the application-master sends to a job's containers until its first epoch is open. */
async function bytesToOpen(containers) {
  const { context, epochStreams, granted } = driverContext();
  const { signal } = context.leaseSession;
  const stored = records.submission.decode(storedSubmission);
  const submission = { ...stored, spec: { ...stored.spec, containers, partitions: containers } };
  const driver = new LifecycleDriver(context, { number: 1, submission, signal });
  driver.start();
  await pass(0);
  const tasks = [];
  const send = (response) => tasks.push(taskService.Attach.responseSerialize(response));
  for (const containerId of [...granted]) {
    const report = driver.attach({ caller: { containerId }, signal: new AbortController().signal, send, end: vi.fn() });
    report({ pid: 1, epochAdoption: 0, epochNumber: 0, epochId: "", partitions: [], reason: "", dataAddress: "a:1" });
    await pass(1);
  }
  await pass(100);
  epochStreams[0].send(opened);
  await pass(100);
  expect(tasks).toHaveLength(containers);
  return Buffer.concat(tasks).length;
}

test("ten times the containers cost at most eleven times the bytes of tasks", async () => {
  const [tenth, whole] = [await bytesToOpen(200), await bytesToOpen(2_000)];
  expect(whole / tenth).toBeLessThanOrEqual(11);
});
