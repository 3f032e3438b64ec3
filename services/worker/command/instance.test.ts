import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { systemTimers } from "../../../base/retry.js";
import { heartbeatMs, launchTimeoutMs } from "../../../cluster/failure-table.js";
import { startInstance } from "./instance.js";

const leaseMs = 1_000;

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

/** A supervisor that says only what the test has it say, and ends only when it is killed. */
async function startSupervisor() {
  let listener;
  const machine = {
    env: {},
    regionalSettings: { timeZone: "UTC", locale: "en-US", localeCategories: [] },
    spawn(_program, _env, given) {
      listener = given;
      return { pid: 1, kill: () => listener.exited({ kind: "signalled", signal: "SIGKILL" }) };
    },
  };
  const groups = [{ name: "train", instances: 1, command: ["train"], env: [], files: [] }];
  const spec = { env: [], secrets: [], timeZone: "", commands: { groups, stopGraceMs: 0 } };
  const folder = { makeInstanceFolder: async () => ({ workFolder: "/work", binFolder: "/bin", socket: "/socket" }) };
  const { supervisor } = await startInstance(
    { world: systemTimers, machine, leaseMs, submission: { jobId: "job", spec }, folder, containerId: "train-0.a" },
    new AbortController().signal,
  );
  const ends = [];
  void supervisor.ended.then((failure) => ends.push(failure));
  return { ends, say: (kind) => listener.received({ kind }) };
}

describe("a silent supervisor", () => {
  test.for([[[]], [["ready"]]])("that has said only %j is killed as a failed launch", async ([said]) => {
    const { ends, say } = await startSupervisor();
    said.forEach(say);
    await pass(launchTimeoutMs(leaseMs));
    expect(ends).toEqual([]);
    await pass(heartbeatMs(leaseMs));
    expect(ends).toEqual([{ code: "FAILURE_CODE_LAUNCH_FAILED", message: "was silent for too long" }]);
  });

  test("is killed as lost a lease after its last heartbeat", async () => {
    const { ends, say } = await startSupervisor();
    await pass(5 * leaseMs);
    say("alive");
    await pass(leaseMs);
    expect(ends).toEqual([]);
    await pass(heartbeatMs(leaseMs));
    expect(ends).toEqual([{ code: "FAILURE_CODE_LOST", message: "was silent for too long" }]);
  });
});
