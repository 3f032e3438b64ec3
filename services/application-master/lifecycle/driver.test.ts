import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { LockstepError } from "../../../base/errors.js";
import { records } from "../../../cluster/records.js";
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
