import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { driverContext, leaseMs, storedSubmission } from "./fixtures.js";
import { ownJobs } from "./ownership.js";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

test("a job whose znode a roll-back has removed is kept until its end is stored, and then given up", async () => {
  const { context } = driverContext();
  await context.storage.write(keys.submission("job"), storedSubmission);
  let jobIds = ["job"];
  let changed;
  const znodes = {
    get: async () => undefined,
    children: async () => jobIds,
    watch: (_request, _signal, listener) => (changed = listener),
  };
  const drivers = new Map();
  ownJobs(context, znodes, drivers);
  changed({ kind: "CHANGE_KIND_RESET", path: "" });
  await pass(0);

  jobIds = [];
  changed({ kind: "CHANGE_KIND_RESET", path: "" });
  await pass(3 * leaseMs);
  expect([...drivers.keys()]).toEqual(["job"]);

  const final = records.final.encode({ job: { jobId: "job", state: "JOB_STATE_CANCELLED" } });
  await context.storage.write(keys.final("job"), final);
  await pass(leaseMs);
  expect([...drivers.keys()]).toEqual([]);
});
