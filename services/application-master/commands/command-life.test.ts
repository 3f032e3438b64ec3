import fc from "fast-check";
import { expect, test } from "vitest";
import { leaseMs, World } from "./fixtures.js";

const groups = { a: { instances: 2 }, b: {} };
const all = ["a-0", "a-1", "b-0"];

test("all instances are asked for as one rigid gang, with the highest priority first", () => {
  const world = new World({ a: { instances: 2, memoryBytes: 64 }, b: { cores: 3, priority: 1 } });
  const { demand } = world.effects.find(({ kind }) => kind === "demand");
  expect(demand).toMatchObject({ minimum: 3, isRigid: true });
  expect(demand.containers.map(({ containerId, resources }) => [containerId, resources])).toEqual([
    ["b-0.n1", { cores: 3, memoryBytes: 0 }],
    ["a-0.n2", { cores: 1, memoryBytes: 64 }],
    ["a-1.n3", { cores: 1, memoryBytes: 64 }],
  ]);
});

test("a finished instance gives up its container, and the job succeeds with the last", () => {
  const world = new World(groups);
  world.exit("a-1", "UNSPECIFIED");
  expect(world.containerOf("a-1")).toBeUndefined();
  expect(world.statusReport).toMatchObject({ epochs: 1, reason: "" });
  expect(world.progress).toMatchObject({ requested: 3, finished: 1, failures: 0 });
  world.exit("a-0", "UNSPECIFIED");
  world.exit("b-0", "UNSPECIFIED");
  expect(world.ending).toEqual({ state: "JOB_STATE_SUCCEEDED", result: { instances: 3, succeeded: 3, failed: [] } });
});

test("the job fails once failures pass those tolerated, whoever owned it when they came", () => {
  const world = new World(groups, { toleratedFailures: 1 });
  world.exit("a-0", "CRASH");
  world.adopt();
  expect(world.ending).toBeUndefined();
  expect(world.progress).toMatchObject({ finished: 1, failures: 1 });
  world.exit("b-0", "CRASH", "was ended by SIGSEGV", ["oops"]);
  expect(world.ending.error).toBe(
    "2 instances failed, and toleratedFailures is 1. Instance b-0 on w was ended by SIGSEGV. Its last log lines:\n    oops",
  );
  expect(world.progress.failures).toBe(2);
});

test("an instance that is lost, preempted or not launched runs again, and is no failure", () => {
  const world = new World(groups);
  const before = all.map((instance) => world.containerOf(instance));
  world.lose("a-0");
  world.change("a-1", { reclaimedFor: "job-2, which has a higher priority" });
  world.exit("b-0", "LAUNCH_FAILED");
  expect(world.grants.size).toBe(3);
  expect(before.filter((container) => world.grants.has(container))).toEqual([]);
  expect(world.progress).toMatchObject({ finished: 0, failures: 0, restarts: 3 });
  world.handle({ kind: "report", container: before[0], report: { pid: 1, barriers: [] } });
  expect(world.effects.at(-1)).toEqual({ kind: "dismiss", container: before[0] });
});

test("an instance that keeps losing its worker or its keeper has failed, unless a barrier opens in between", () => {
  const world = new World(groups, { toleratedFailures: 5 });
  for (let losses = 0; losses < 4; losses++) world.lose("a-0");
  for (const instance of all) world.arrive(instance, "saved");
  for (let losses = 0; losses < 4; losses++) world.exit("a-0", "LOST");
  expect(world.progress).toMatchObject({ failures: 0, restarts: 8 });
  expect(world.effects.findLast(({ kind }) => kind === "demand").demand.isSuspect).toBe(true);
  world.lose("a-0");
  expect(world.statusReport.progress.warnings).toEqual([
    expect.stringMatching(/^Instance a-0 on w lost its container 5 times in a row\..* Set the group's memory/),
  ]);
});

test("an instance that no worker can start fails the job", () => {
  const world = new World(groups, { toleratedFailures: 5 });
  world.exit("b-0", "BAD_REQUEST", "could not start: the worker lacks the secret KEY");
  expect(world.ending.error).toBe("Instance b-0 on w could not start: the worker lacks the secret KEY.");
});

test("a barrier names who is missing, and an arrival goes with a lost instance", () => {
  const world = new World(groups);
  world.arrive("a-1", "ready");
  expect(world.statusReport.reason).toBe('The barrier "ready" is waiting for a 0 and b 0.');
  world.arrive("a-0", "ready");
  world.hasRoom = false;
  world.lose("a-1");
  world.arrive("b-0", "ready");
  world.pass(10 * leaseMs);
  expect(world.statusReport.reason).toBe('The barrier "ready" is waiting for a 1. To run again: a 1. No room.');
  world.hasRoom = true;
  world.allocate();
  world.arrive("a-1", "ready");
  expect(all.filter((instance) => world.isWaiting(instance))).toEqual([]);
});

test("nobody passes a barrier before that is stored, and it then stays open under any owner", () => {
  const world = new World(groups);
  world.isStorageAway = true;
  for (const instance of all) world.arrive(instance, "ready");
  world.handle({ kind: "storage-obstacle", cause: "It is full." });
  world.pass(10 * leaseMs);
  expect(world.statusReport.reason).toBe("Waiting for storage. It is full.");
  expect(all.every((instance) => world.isWaiting(instance))).toBe(true);
  world.isStorageAway = false;
  world.flush();
  world.exit("a-0", "UNSPECIFIED");
  world.lose("b-0");
  world.adopt();
  world.arrive("b-0", "ready");
  expect(world.isWaiting("b-0")).toBe(false);
  expect(world.ending).toBeUndefined();
});

test("a barrier that a finished instance never reached fails the job", () => {
  const world = new World(groups, { toleratedFailures: 1 });
  world.arrive("a-0", "ready");
  world.exit("b-0", "CRASH");
  expect(world.ending.error).toBe(
    'The barrier "ready" can never open: b 0 ended without waiting for it. Instance b-0 on w exited with status 3.',
  );
});

test("instances that all wait at different barriers fail the job after a lease", () => {
  const world = new World(groups);
  world.arrive("a-0", "x");
  world.arrive("a-1", "x");
  world.pass(10 * leaseMs);
  world.arrive("b-0", "y");
  world.pass(leaseMs - 1);
  expect(world.ending).toBeUndefined();
  world.pass(1);
  expect(world.ending.error).toBe(
    'No barrier can open, as the instances wait at different ones: a 0-1 at "x" and b 0 at "y".',
  );
});

test("a timeout names who had not finished, and what for", () => {
  const world = new World(groups, { timeoutMs: 5_000 });
  world.arrive("b-0", "ready");
  world.pass(5_001);
  expect(world.ending.error).toBe(
    'The job passed its 5s deadline with a 0-1 and b 0 unfinished. The barrier "ready" is waiting for a 0-1. ' +
      "Raise its timeout if this is expected.",
  );
});

test("an entry that an earlier owner got in first is taken in, and the own one follows it", () => {
  const world = new World(groups);
  world.entries.push({ ends: [{ instance: "a-0", failure: "" }], openedBarriers: [], interrupted: [] });
  world.exit("a-1", "UNSPECIFIED");
  expect(world.entries).toHaveLength(3);
  expect([...world.grants.keys()]).toEqual([world.containerOf("b-0")]);
});

test("under any losses, adoptions and outages, nobody passes a barrier early and each end counts once", () => {
  const kind = fc.constantFrom("advance", "advance", "advance", "lose", "adopt", "storage", "room", "reconnect");
  const actions = fc.array(fc.tuple(kind, fc.constantFrom(...all)), { maxLength: 60, size: "max" });
  const barriers = ["one", "two"];
  fc.assert(
    fc.property(actions, (list) => {
      const world = new World(groups, { toleratedFailures: 1 });
      /** By container, how many barriers it has arrived at. */
      const arrived = new Map();
      const furthest = new Map();
      const exits = [];
      const isRunning = (instance) => world.grants.get(world.containerOf(instance))?.state === "GRANT_STATE_GRANTED";
      function advance(instance) {
        if (!isRunning(instance) || world.isWaiting(instance)) return;
        const container = world.containerOf(instance);
        const passed = arrived.get(container) ?? 0;
        for (const other of all) expect(furthest.get(other) ?? 0).toBeGreaterThanOrEqual(passed);
        arrived.set(container, passed + 1);
        furthest.set(instance, Math.max(furthest.get(instance) ?? 0, passed + 1));
        if (passed < barriers.length) return world.arrive(instance, barriers[passed]);
        exits.push(instance);
        world.exit(instance, instance === "b-0" ? "CRASH" : "UNSPECIFIED");
      }
      for (const [action, instance] of list) {
        if (action === "advance") advance(instance);
        if (action === "lose" && isRunning(instance)) world.lose(instance);
        if (action === "adopt") world.adopt();
        if (action === "storage") world.isStorageAway = !world.isStorageAway;
        if (action === "room") world.hasRoom = !world.hasRoom;
        if (action === "reconnect") world.handle({ kind: "resource-manager-connected" });
        world.allocate();
        world.pass(leaseMs);
      }
      [world.isStorageAway, world.hasRoom] = [false, true];
      world.allocate();
      for (let round = 0; round < 8; round++) all.forEach(advance);
      expect(exits.toSorted()).toEqual(all);
      expect(world.ending).toMatchObject({ state: "JOB_STATE_SUCCEEDED", result: { instances: 3, succeeded: 2 } });
    }),
    { seed: 3, numRuns: 300 },
  );
});
