import { describe, expect, test } from "vitest";
import { failure, killed, leaseMs, storedEpoch, Story } from "./fixtures.js";

/** The job's only container ends, and its replacement waits out any pause and reaches `superstep`. */
function replace(story, grant, superstep) {
  const number = parseInt(story.wanted[0]);
  story.allocate({ [number]: grant });
  if (story.finalState) return;
  story.pass(1_000);
  story.run(superstep);
}

describe("the limit on failures", () => {
  test("ends a job that keeps crashing, with all that is known", () => {
    const story = new Story({ containers: 1, memoryBytes: 2 ** 29 }).run(7);
    for (let crashes = 0; crashes < 4; crashes++)
      replace(story, { exit: { ...killed, lastLogLines: ["Allocating."] } }, 7);
    expect(story.finalState.error).toBe(
      `The job failed 4 times in a row in superstep 7. Container ${story.idOf(4)} on worker-a, which held partitions 0-3, ` +
        "was ended by SIGKILL. Its memory limit was 512Mi. Its last log lines:\n    Allocating.",
    );
  });

  test.for([
    [{ memoryBytes: 2 ** 29 }, /limit was 512Mi\. Raise --memory, .* partition\.batches\(\)/],
    [{ memoryBytes: 2 ** 28, threads: 4 }, /Each of its 4 threads .* fewer --threads need less\.$/],
    [{ builtin: "wcc" }, /no memory limit\. Reserve what it needs with --memory, or spread the data [\w ]+\.$/],
  ])("says what to change about a job that keeps running out of memory: %j", ([spec, advice]) => {
    const story = new Story({ containers: 1, ...spec }).run(7);
    const exit = { ...killed, code: "FAILURE_CODE_OUT_OF_MEMORY" };
    for (let crashes = 0; crashes < 4; crashes++) replace(story, { exit }, 7);
    expect(story.finalState.error).toMatch(advice);
  });

  test.for([
    { commits: "new supersteps", committed: (crashes) => crashes + 1, error: undefined },
    { commits: "the same one", committed: () => 3, error: expect.stringContaining("4 times in a row in superstep 2") },
  ])("goes by the master's commits of $commits when no sync-barrier has lived to tell", ({ committed, error }) => {
    const story = new Story({ containers: 1 }).run(-1);
    for (let crashes = 0; crashes < 8 && !story.finalState; crashes++) {
      story.report(parseInt(story.wanted[0]), { progress: { supersteps: committed(crashes) } });
      replace(story, { exit: killed }, -1);
    }
    expect(story.finalState?.error).toEqual(error);
  });

  test("starts afresh with each new superstep", () => {
    const story = new Story({ containers: 1 }).run(0);
    for (let superstep = 1; superstep < 10; superstep++) replace(story, { exit: killed }, superstep);
    expect([story.finalState, story.epoch.number]).toEqual([undefined, 10]);
  });

  test("starts afresh with a superstep that only the failed epoch reports, and counts the crash in it", () => {
    const story = new Story({ containers: 1 }).run(7);
    const crash = () => story.allocate({ [parseInt(story.wanted[0])]: { exit: killed } });
    for (let crashes = 0; crashes < 2; crashes++) replace(story, { exit: killed }, 7);
    crash();
    story.status({ superstep: 8 });
    for (let crashes = 0; crashes < 2; crashes++) crash();
    expect(story.finalState).toBeUndefined();
    crash();
    expect(story.finalState.error).toMatch(/^The job failed 4 times in a row in superstep 8\./);
  });

  test("never counts a container that was stopped on purpose", () => {
    const story = new Story({ containers: 1 }).run();
    for (let stops = 0; stops < 90; stops++) replace(story, { exit: { ...killed, code: "FAILURE_CODE_STOPPED" } }, 0);
    expect([story.finalState, story.epoch.number]).toEqual([undefined, 91]);
  });

  test("ends a job that keeps losing its worker, keeps it from other such jobs before, and suggests --memory", () => {
    const story = new Story({ containers: 1 }).run(3);
    const wasSuspect = [];
    while (!story.finalState && wasSuspect.push(story.demand.isSuspect) < 10) replace(story, { state: "LOST" }, 3);
    expect(wasSuspect).toEqual([false, false, true, true, true]);
    expect(story.finalState.error).toMatch(
      /^The job failed 5 times in a row in superstep 3\. Container 5-. on worker-a was lost with its worker\. It had no memory limit\. .* Set --memory/,
    );
  });

  test("lets a job that moves lose any number of workers", () => {
    const story = new Story({ containers: 1 }).run();
    for (let superstep = 1; superstep < 20; superstep++) replace(story, { state: "LOST" }, superstep);
    expect([story.finalState, story.demand.isSuspect]).toEqual([undefined, false]);
  });

  test("gives up on launches only once they have failed for 40 leases", () => {
    const story = new Story({ containers: 1 });
    story.allocate();
    const exit = { message: "could not start: the disk is full", code: "FAILURE_CODE_LAUNCH_FAILED", lastLogLines: [] };
    while (!story.finalState && story.nowMs < 100 * leaseMs) {
      story.pass(leaseMs);
      story.allocate({ [parseInt(story.wanted[0])]: { exit } });
    }
    expect(story.nowMs).toBe(41 * leaseMs);
    expect(story.finalState.error).toMatch(/^The job failed 41 times in a row before its first .* the disk is full\.$/);
  });

  test("does not count the workers on which a running job cannot grow", () => {
    const story = new Story({ minContainers: 1 });
    story.allocate({ 2: { state: "WAITING" } });
    story.run();
    for (let launches = 0; launches < 100; launches++) {
      story.allocate({ [parseInt(story.wanted[1])]: { exit: { ...killed, code: "FAILURE_CODE_LAUNCH_FAILED" } } });
      story.pass(leaseMs, { alive: [1] });
    }
    expect([story.finalState, story.epoch.number]).toEqual([undefined, 1]);
  });

  test.each([
    ["a container", (story) => story.report(1, failure("EPOCH_BROKEN", "It is broken."))],
    ["the barrier", (story) => story.hear({ kind: "barrier-lost", epochId: story.epoch.id, cause: "It is broken." })],
  ])("delays the epoch after one that %s has broken, and ends a job that gets no other", (_, breakEpoch) => {
    const story = new Story({ containers: 1 }).run();
    const reasons = new Set();
    while (!story.finalState && story.nowMs < 100 * leaseMs) {
      breakEpoch(story);
      if (story.finalState) break;
      reasons.add(story.reason);
      story.pass(leaseMs, { alive: [1] });
      story.run();
    }
    expect(reasons).toContain("Pausing before another try. It is broken.");
    expect(story.finalState.error).toBe("The job failed 41 times in a row in superstep 0. It is broken.");
  });

  test("counts a crash that is heard of only after it has broken its epoch", () => {
    const story = new Story({ containers: 2 }).run();
    for (let crashes = 0; crashes < 4; crashes++) {
      const victim = parseInt(story.wanted[1]);
      story.report(1, failure("EPOCH_BROKEN", "Its source no longer had it."));
      story.allocate({ [victim]: { exit: killed } });
      if (story.finalState) break;
      story.pass(leaseMs, { alive: [1] });
      story.run();
    }
    expect(story.finalState.error).toMatch(/^The job failed 4 times in a row .* was ended by SIGKILL/);
  });

  test("cuts an error short, so that it fits in the call that ends the job", () => {
    const story = new Story().run();
    story.allocate({ 1: { exit: { ...killed, code: "FAILURE_CODE_BAD_REQUEST", message: "x".repeat(5e6) } } });
    expect(story.finalState.error).toMatch(/^Container 1-a .{0,16000} \[\d+ characters left out\] x{1,16000}\.$/);
  });

  test("backs off, and says so", () => {
    const story = new Story().run();
    story.report(1, failure("RETRY_REQUESTED", "It asked to."));
    story.run().report(1, failure("RETRY_REQUESTED", "It asked to."));
    expect([story.epoch.number, story.reason]).toEqual([2, "Pausing before another try. It asked to."]);
    story.pass(200);
    expect(story.epoch.number).toBe(3);
  });

  const allKilled = { 1: { exit: killed }, 2: { exit: killed }, 3: { exit: killed }, 4: { exit: killed } };

  test("counts once for containers that crash together as they start", () => {
    const story = new Story({ containers: 4 });
    story.allocate();
    story.allocate(allKilled);
    expect([story.finalState, story.dismissed]).toEqual([undefined, [1, 2, 3, 4]]);
  });

  test("counts once for containers that crashed together while the job had no owner", () => {
    const story = new Story({ containers: 4 }, storedEpoch(1, [1, 2, 3, 4]));
    story.allocate(allKilled, { ids: ["1-x", "2-x", "3-x", "4-x"] });
    expect([story.finalState, story.dismissed]).toEqual([undefined, [1, 2, 3, 4]]);
  });
});

describe("a container", () => {
  test("may be silent for as long as the store is away, and for a lease more", () => {
    const story = new Story().run();
    story.pass(10 * leaseMs, { isStoreAway: true });
    story.pass(leaseMs, { alive: [1] });
    expect(story.dismissed).toEqual([]);
    story.pass(200, { alive: [1] });
    expect(story.all("dismiss")).toMatchObject([{ reason: "Container 2-b on worker-a was silent for too long." }]);
  });

  test("is replaced if it cannot reach the barrier for a lease", () => {
    const story = new Story().run();
    story.status({ disconnected: [2] });
    story.pass(leaseMs + 200, { alive: [1, 2] });
    expect(story.all("dismiss")).toMatchObject([
      { reason: "Container 2-b on worker-a could not reach the sync-barrier." },
    ]);
  });

  test("is not blamed for missing the barrier of an epoch that has ended", () => {
    const story = new Story().run();
    story.status({ disconnected: [1, 2] });
    story.allocate({ 1: { exit: killed } });
    story.allocate();
    story.pass(3 * leaseMs, { alive: [2] });
    expect(story.dismissed).toEqual([1]);
  });
});

describe("a superstep's deadline", () => {
  const spec = { partitions: 2, superstepTimeoutMs: 1_000 };

  test("fails the job, naming who was missing", () => {
    const story = new Story(spec).run();
    story.status({ superstep: 41, waitedMs: 1_001, missing: [2] });
    expect(story.finalState.error).toBe(
      "Superstep 41 passed its 1s deadline waiting for partition 1 (container 2-b on worker-a). " +
        "Raise --superstep-timeout if this is expected.",
    );
  });

  test("does not run for a container that went with its worker", () => {
    const story = new Story(spec).run();
    story.status({ waitedMs: 1_500, missing: [2], disconnected: [2] });
    expect(story.finalState).toBeUndefined();
  });

  test("does not fail a job that succeeded while it had no owner", () => {
    const story = new Story(spec, storedEpoch(1, [1, 2]));
    story.status({ superstep: 9, waitedMs: 8_000 });
    story.join(1, { outcome: "succeeded", succeeded: true });
    expect(story.finalState.state).toBe("JOB_STATE_SUCCEEDED");
  });

  test("leaves out the time for which the master waited for the store", () => {
    const story = new Story(spec).run();
    story.report(1, { reason: "Commits are waiting." });
    story.status({ waitedMs: 5_000 });
    story.report(1, { reason: "" });
    story.status({ waitedMs: 6_000 });
    expect(story.finalState).toBeUndefined();
    story.status({ waitedMs: 6_001 });
    expect(story.finalState.error).toMatch(/^Superstep 0 passed its 1s deadline waiting for the master/);
  });
});

test("a job's deadline fails it with what it was waiting for", () => {
  const story = new Story({ timeoutMs: 1_000 }).run();
  story.status({ superstep: 3, missing: [1] });
  story.pass(1_200, { alive: [1, 2] });
  expect(story.finalState.error).toBe(
    "The job passed its 1s deadline in superstep 3, waiting for partitions 0-1 (container 1-a on worker-a). " +
      "Raise --timeout if this is expected.",
  );
});
