import fc from "fast-check";
import { expect, test } from "vitest";
import { leaseMs, Story } from "./fixtures.js";

const groups = { a: { instances: 2 }, b: {} };
const all = ["a-0", "a-1", "b-0"];

test("all instances are asked for as one rigid gang, with the highest priority first", () => {
  const story = new Story({ a: { instances: 2, memoryBytes: 64 }, b: { cores: 3, priority: 1 } });
  const { demand } = story.effects.find(({ kind }) => kind === "demand");
  expect(demand).toMatchObject({ minimum: 3, isRigid: true });
  expect(demand.containers.map(({ containerId, resources }) => [containerId, resources])).toEqual([
    ["b-0.n1", { cores: 3, memoryBytes: 0 }],
    ["a-0.n2", { cores: 1, memoryBytes: 64 }],
    ["a-1.n3", { cores: 1, memoryBytes: 64 }],
  ]);
});

test("a finished instance gives up its container, and the job succeeds with the last", () => {
  const story = new Story(groups);
  story.exit("a-1", "UNSPECIFIED");
  expect(story.containerOf("a-1")).toBeUndefined();
  expect(story.statusReport).toMatchObject({ epochs: 1, reason: "" });
  expect(story.progress).toMatchObject({ requested: 3, finished: 1, failures: 0 });
  story.exit("a-0", "UNSPECIFIED");
  story.exit("b-0", "UNSPECIFIED");
  expect(story.finalState).toEqual({
    state: "JOB_STATE_SUCCEEDED",
    result: { instances: 3, succeeded: 3, failed: [] },
  });
});

test("the job fails once failures pass those tolerated, whoever owned it when they came", () => {
  const story = new Story(groups, { toleratedFailures: 1 });
  story.exit("a-0", "CRASH");
  story.adopt();
  expect(story.finalState).toBeUndefined();
  expect(story.progress).toMatchObject({ finished: 1, failures: 1 });
  story.exit("b-0", "CRASH", "was ended by SIGSEGV", ["oops"]);
  expect(story.finalState.error).toBe(
    "2 instances failed, and toleratedFailures is 1. Instance b-0 on w was ended by SIGSEGV. Its last log lines:\n    oops",
  );
  expect(story.progress.failures).toBe(2);
});

test("an instance that is lost, preempted or not launched runs again, and is no failure", () => {
  const story = new Story(groups);
  const before = all.map((instance) => story.containerOf(instance));
  story.lose("a-0");
  story.change("a-1", { reclaimedFor: "job-2, which has a higher priority" });
  story.exit("b-0", "LAUNCH_FAILED");
  expect(story.grants.size).toBe(3);
  expect(before.filter((container) => story.grants.has(container))).toEqual([]);
  expect(story.progress).toMatchObject({ finished: 0, failures: 0, restarts: 3 });
  story.handle({ kind: "report", container: before[0], report: { pid: 1, barriers: [] } });
  expect(story.effects.at(-1)).toEqual({
    kind: "dismiss",
    container: before[0],
    reason: "The job has gone on without it.",
  });
});

test("each group counts its restarts, their latest cause and the time that they have lost, also under a new owner", () => {
  const story = new Story(groups);
  story.pass(4_000);
  story.hasRoom = false;
  story.change("a-1", { reclaimedFor: "job-2, which has a higher priority", isPreempted: true });
  const restartCause = "Instance a-1 on w was preempted for job-2, which has a higher priority.";
  const untouched = { name: "b", restarts: 0, lostMs: 0 };
  expect(story.progress.groups).toMatchObject([{ name: "a", restarts: 1, lostMs: 4_000, restartCause }, untouched]);

  story.pass(3_000);
  story.hasRoom = true;
  story.adopt();
  story.pass(2_000);
  expect(story.progress.groups).toMatchObject([{ restarts: 1, lostMs: 7_000, restartCause }, untouched]);

  story.lose("a-0");
  expect(story.progress.groups).toMatchObject([
    { restarts: 2, lostMs: 9_000, restartCause: expect.stringContaining("a-0 on w lost its container") },
    untouched,
  ]);
});

test("an instance that keeps losing its worker or its supervisor has failed, unless a barrier opens in between", () => {
  const story = new Story(groups, { toleratedFailures: 5 });
  for (let losses = 0; losses < 4; losses++) story.lose("a-0");
  for (const instance of all) story.arrive(instance, "saved");
  for (let losses = 0; losses < 4; losses++) story.exit("a-0", "LOST");
  expect(story.progress).toMatchObject({ failures: 0, restarts: 8 });
  expect(story.effects.findLast(({ kind }) => kind === "demand").demand.isSuspect).toBe(true);
  story.lose("a-0");
  expect(story.statusReport.progress.warnings).toEqual([
    expect.stringMatching(/^Instance a-0 on w lost its container 5 times in a row\..* Set the group's memory/),
  ]);
});

test("an instance that no worker can start fails the job", () => {
  const story = new Story(groups, { toleratedFailures: 5 });
  story.exit("b-0", "BAD_REQUEST", "could not start: the worker lacks the secret KEY");
  expect(story.finalState.error).toBe("Instance b-0 on w could not start: the worker lacks the secret KEY.");
});

test("a barrier names who is missing, and an arrival goes with a lost instance", () => {
  const story = new Story(groups);
  story.arrive("a-1", "ready");
  expect(story.statusReport.reason).toBe('The barrier "ready" is waiting for a 0 and b 0.');
  story.arrive("a-0", "ready");
  story.hasRoom = false;
  story.lose("a-1");
  story.arrive("b-0", "ready");
  story.pass(10 * leaseMs);
  expect(story.statusReport.reason).toBe('The barrier "ready" is waiting for a 1. To run again: a 1. No room.');
  story.hasRoom = true;
  story.allocate();
  story.arrive("a-1", "ready");
  expect(all.filter((instance) => story.isWaiting(instance))).toEqual([]);
});

test("nobody passes a barrier before that is stored, and it then stays open under any owner", () => {
  const story = new Story(groups);
  story.isStorageAway = true;
  for (const instance of all) story.arrive(instance, "ready");
  story.handle({ kind: "storage-not-ready", cause: "It is full." });
  story.pass(10 * leaseMs);
  expect(story.statusReport.reason).toBe("Waiting for storage. It is full.");
  expect(all.every((instance) => story.isWaiting(instance))).toBe(true);
  story.isStorageAway = false;
  story.flush();
  story.exit("a-0", "UNSPECIFIED");
  story.lose("b-0");
  story.adopt();
  story.arrive("b-0", "ready");
  expect(story.isWaiting("b-0")).toBe(false);
  expect(story.finalState).toBeUndefined();
});

test("a barrier that a finished instance never reached fails the job", () => {
  const story = new Story(groups, { toleratedFailures: 1 });
  story.arrive("a-0", "ready");
  story.exit("b-0", "CRASH");
  expect(story.finalState.error).toBe(
    'The barrier "ready" can never open: b 0 ended without waiting for it. Instance b-0 on w exited with status 3.',
  );
});

test("instances that all wait at different barriers fail the job after a lease", () => {
  const story = new Story(groups);
  story.arrive("a-0", "x");
  story.arrive("a-1", "x");
  story.pass(10 * leaseMs);
  story.arrive("b-0", "y");
  story.pass(leaseMs - 1);
  expect(story.finalState).toBeUndefined();
  story.pass(1);
  expect(story.finalState.error).toBe(
    'No barrier can open, as the instances wait at different ones: a 0-1 at "x" and b 0 at "y".',
  );
});

test("a timeout names who had not finished, and what for", () => {
  const story = new Story(groups, { timeoutMs: 5_000 });
  story.arrive("b-0", "ready");
  story.pass(5_001);
  expect(story.finalState.error).toBe(
    'The job passed its 5s deadline with a 0-1 and b 0 unfinished. The barrier "ready" is waiting for a 0-1. ' +
      "Raise its timeout if this is expected.",
  );
});

test("an entry that an earlier owner got in first is taken in, and the own one follows it", () => {
  const story = new Story(groups);
  story.entries.push({
    ends: [{ instance: "a-0", failure: "" }],
    openedBarriers: [],
    interrupted: [],
    causes: [],
    restarted: [],
  });
  story.exit("a-1", "UNSPECIFIED");
  expect(story.entries).toHaveLength(3);
  expect([...story.grants.keys()]).toEqual([story.containerOf("b-0")]);
});

test("under any losses, adoptions and outages, nobody passes a barrier early and each end counts once", () => {
  const kind = fc.constantFrom("advance", "advance", "advance", "lose", "adopt", "storage", "room", "reconnect");
  const actions = fc.array(fc.tuple(kind, fc.constantFrom(...all)), { maxLength: 60, size: "max" });
  const barriers = ["one", "two"];
  fc.assert(
    fc.property(actions, (list) => {
      const story = new Story(groups, { toleratedFailures: 1 });
      /** By container, how many barriers it has arrived at. */
      const arrived = new Map();
      const furthest = new Map();
      const exits = [];
      const isRunning = (instance) => story.grants.get(story.containerOf(instance))?.state === "GRANT_STATE_GRANTED";
      function advance(instance) {
        if (!isRunning(instance) || story.isWaiting(instance)) return;
        const container = story.containerOf(instance);
        const passed = arrived.get(container) ?? 0;
        for (const other of all) expect(furthest.get(other) ?? 0).toBeGreaterThanOrEqual(passed);
        arrived.set(container, passed + 1);
        furthest.set(instance, Math.max(furthest.get(instance) ?? 0, passed + 1));
        if (passed < barriers.length) return story.arrive(instance, barriers[passed]);
        exits.push(instance);
        story.exit(instance, instance === "b-0" ? "CRASH" : "UNSPECIFIED");
      }
      for (const [action, instance] of list) {
        if (action === "advance") advance(instance);
        if (action === "lose" && isRunning(instance)) story.lose(instance);
        if (action === "adopt") story.adopt();
        if (action === "storage") story.isStorageAway = !story.isStorageAway;
        if (action === "room") story.hasRoom = !story.hasRoom;
        if (action === "reconnect") story.handle({ kind: "resource-manager-connected" });
        story.allocate();
        story.pass(leaseMs);
      }
      story.isStorageAway = false;
      story.hasRoom = true;
      story.allocate();
      for (let round = 0; round < 8; round++) all.forEach(advance);
      expect(exits.toSorted()).toEqual(all);
      expect(story.finalState).toMatchObject({ state: "JOB_STATE_SUCCEEDED", result: { instances: 3, succeeded: 2 } });
    }),
    { seed: 3, numRuns: 300 },
  );
});
