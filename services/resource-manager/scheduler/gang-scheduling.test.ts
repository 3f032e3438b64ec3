import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { clusterOf, GiB, options } from "./fixtures.js";

describe("gangs", () => {
  test("are granted whole or not at all, and kept on one worker where they fit", () => {
    const cluster = clusterOf({ a: 2, b: 4 });
    cluster.submit("first", 3);
    cluster.submit("second", 4);
    expect(cluster.workersOf("first")).toEqual(["b", "b", "b"]);
    expect(cluster.workersOf("second")).toEqual([]);
    expect(cluster.reason("second")).toBe("Waiting for 4 containers (4 cores in all). Free now: 3 cores.");
    cluster.end("first");
    expect(cluster.workersOf("second")).toHaveLength(4);
    expect(cluster.reason("second")).toBe("");
  });

  test("go by priority, and then by submission", () => {
    const cluster = clusterOf({});
    for (const [jobId, priority] of Object.entries({ early: 0, late: 0, urgent: 1 }))
      cluster.submit(jobId, 1, { priority });
    cluster.addWorker("a", 2);
    expect(cluster.plans.get("a").map(({ jobId }) => jobId)).toEqual(["urgent", "early"]);
  });

  test("let small jobs fill the gaps for a while, and then have the room kept", () => {
    const cluster = clusterOf({ a: 4 });
    cluster.submit("running", 1);
    cluster.submit("large", 4);
    cluster.submit("small", 1);
    expect(cluster.workersOf("small")).toEqual(["a"]);
    cluster.pass(options.overtakeMs);
    cluster.submit("too-late", 1);
    expect(cluster.reason("too-late")).toBe(
      "Waiting for 1 container (1 core), behind large, for which room is being kept.",
    );
  });

  test("hold up nobody if they can never fit", () => {
    const cluster = clusterOf({ a: 4 });
    cluster.submit("huge", 5);
    cluster.pass(2 * options.overtakeMs);
    cluster.submit("small", 1);
    expect(cluster.workersOf("small")).toEqual(["a"]);
  });

  test("start at their minimum, and grow when there is room", () => {
    const cluster = clusterOf({ a: 3 });
    cluster.submit("elastic", 5, { minimum: 2 });
    expect(cluster.workersOf("elastic")).toHaveLength(3);
    cluster.addWorker("b", 4);
    expect(cluster.workersOf("elastic")).toEqual(["a", "a", "a", "b", "b"]);
  });

  test("keep a crashed container's room for its replacement", () => {
    const cluster = clusterOf({ a: 1 });
    cluster.submit("crashing", 1);
    cluster.submit("next", 1);
    cluster.exitAll("a", "FAILURE_CODE_CRASH");
    cluster.replace("crashing");
    expect([cluster.workersOf("crashing"), cluster.workersOf("next")]).toEqual([["a"], []]);
  });
});

describe("preemption", () => {
  const forUrgent = "urgent, which has a higher priority";

  test("shrinks a job to its minimum before it stops any, and takes no more than it needs", () => {
    const cluster = clusterOf({ a: 5 });
    cluster.submit("elastic", 4, { minimum: 1 });
    cluster.submit("rigid", 1);
    cluster.submit("urgent", 2, { priority: 1 });
    cluster.pass(500);
    expect([cluster.reclaimed("elastic"), cluster.reclaimed("rigid")]).toEqual([[forUrgent, forUrgent], []]);
    expect(cluster.reason("urgent")).toBe(
      "Waiting for 2 containers (2 cores in all), which jobs of lower priority are giving back.",
    );
    cluster.replace("elastic");
    expect([cluster.workersOf("urgent").length, cluster.workersOf("elastic").length]).toEqual([2, 2]);
  });

  test("takes back what a job does not give in time", () => {
    const cluster = clusterOf({ a: 2 });
    cluster.submit("stubborn", 2);
    cluster.submit("urgent", 1, { priority: 1 });
    cluster.pass(options.reclaimMs - 250);
    expect(cluster.workersOf("urgent")).toEqual([]);
    cluster.pass(250);
    expect(cluster.inState("stubborn", "LOST").map(({ reclaimedFor }) => reclaimedFor)).toEqual([forUrgent, forUrgent]);
    expect(cluster.workersOf("urgent")).toEqual(["a"]);
  });

  test("spares equals, and lower jobs whose room would not be enough", () => {
    const cluster = clusterOf({ a: 3 });
    cluster.submit("equal", 2, { priority: 1 });
    cluster.submit("low", 1);
    cluster.submit("urgent", 2, { priority: 1 });
    expect([cluster.reclaimed("equal"), cluster.reclaimed("low")]).toEqual([[], []]);
  });
});

test.each([
  [{}, 1, {}, "Waiting for a worker. None has registered."],
  [{ a: 2, b: 4 }, 1, { cores: 8 }, "A container needs 8 cores, and the largest worker offers 4 cores."],
  [
    { a: 4 },
    1,
    { memoryBytes: 9 * GiB },
    "A container needs 1 core and 9Gi of memory, and the largest worker offers 4 cores and 8Gi of memory.",
  ],
  [
    { a: 2, b: 2 },
    5,
    {},
    "Waiting for 5 containers (5 cores in all), more than the cluster holds: it has 4 cores on 2 workers. Add workers or ask for less.",
  ],
])("a job that cannot fit on %j says why", (workers, count, size, reason) => {
  const cluster = clusterOf(workers);
  cluster.submit("job", count, size);
  expect(cluster.reason("job")).toBe(reason);
});

test("two jobs that keep losing their workers get none in common, and hold up no other job", () => {
  const cluster = clusterOf({ a: 4 });
  for (const jobId of ["first", "second"]) {
    cluster.accept(jobId);
    const containers = [{ containerId: jobId, resources: { cores: 1, memoryBytes: 0 }, wasGranted: false }];
    cluster.demand(jobId, { minimum: 1, isSuspect: true, containers });
  }
  cluster.pass(10_000);
  cluster.submit("sound", 1);
  expect(["first", "second", "sound"].map((jobId) => cluster.workersOf(jobId))).toEqual([["a"], [], ["a"]]);
  expect(cluster.reason("second")).toBe(
    "Waiting for 1 container (1 core), apart from other jobs that keep losing their workers.",
  );
  cluster.demand("first", { ...cluster.demands.get("first"), isSuspect: false });
  expect(cluster.workersOf("second")).toEqual(["a"]);
});

test("a leader without its store takes no worker for lost, since it may itself be cut off", () => {
  const cluster = clusterOf({ a: 1 });
  cluster.submit("job", 1);
  for (; cluster.nowMs < 10_000; cluster.nowMs += 250) cluster.handle({ kind: "tick", gapMs: 250, isStoreAway: true });
  cluster.pass(250);
  expect(cluster.workersOf("job")).toEqual(["a"]);
});

describe("rigid jobs", () => {
  test("containers of several sizes are granted where only a tight placement holds them", () => {
    const cluster = clusterOf({ a: 4, b: 3 });
    cluster.submitRigid("job", [3, 2, 2]);
    expect(cluster.workersOf("job")).toEqual(["b", "a", "a"]);
  });

  test("a higher priority takes only what it needs, from the end of the demand, and keeps it", () => {
    const cluster = clusterOf({ a: 4 });
    cluster.submitRigid("low", [1, 1, 1, 1]);
    const before = cluster.inState("low", "GRANTED");
    cluster.submit("high", 2, { priority: 1 });
    cluster.live(10_000);
    expect(cluster.workersOf("high")).toHaveLength(2);
    expect(cluster.inState("low", "GRANTED")).toEqual(before.slice(0, 2));
    expect(cluster.reason("low")).toBe(
      "Preempted for high, which has a higher priority. Waiting for 2 containers (2 cores in all). Free now: 0 cores.",
    );
    cluster.end("high");
    expect(cluster.workersOf("low")).toHaveLength(4);
  });

  test("of two jobs that are each left with half, the later one yields", () => {
    const cluster = clusterOf({ a: 2, b: 2, c: 2, d: 2 });
    cluster.submitRigid("first", [2, 2]);
    cluster.submitRigid("second", [2, 2]);
    for (const worker of [cluster.workersOf("first")[0], cluster.workersOf("second")[0]]) cluster.lose(worker);
    cluster.live(options.overtakeMs / 2);
    expect(cluster.workersOf("second")).toHaveLength(1);
    cluster.live(options.overtakeMs);
    expect(cluster.workersOf("first")).toHaveLength(2);
    expect(cluster.workersOf("second")).toEqual([]);
    cluster.end("first");
    expect(cluster.workersOf("second")).toHaveLength(2);
  });

  test("a job that the cluster can no longer hold says so, and does not hold up one that fits", () => {
    const cluster = clusterOf({ a: 2, b: 2 });
    cluster.submitRigid("stranded", [2, 2]);
    cluster.lose("b");
    cluster.live(2 * options.overtakeMs);
    expect(cluster.workersOf("stranded")).toEqual(["a"]);
    expect(cluster.reason("stranded")).toContain("more than the cluster holds");
    cluster.submit("later", 2);
    cluster.live(500);
    expect(cluster.workersOf("later")).toHaveLength(2);
  });

  test("a job whose own containers are in the way of the rest is placed anew", () => {
    const cluster = clusterOf({ a: 3, b: 3 });
    cluster.submitRigid("job", [3, 1]);
    const [large] = cluster.workersOf("job");
    cluster.addWorker("small", 1);
    cluster.lose(large);
    cluster.live(2 * options.overtakeMs);
    expect(cluster.workersOf("job")).toEqual([expect.stringMatching(/^[ab]$/), "small"]);
  });

  test("whatever is lost, jobs that end only with their whole gang all end, once they fit", () => {
    const job = fc.record({
      sizes: fc.array(fc.integer({ min: 1, max: 2 }), { minLength: 1, maxLength: 3 }),
      priority: fc.integer({ min: 0, max: 1 }),
      isRigid: fc.integer({ min: 0, max: 3 }).map(Boolean),
    });
    const action = fc.oneof(job, fc.constantFrom("d", "e", "f", "g"));
    fc.assert(
      fc.property(fc.array(action, { maxLength: 14, size: "max" }), (actions) => {
        const cluster = clusterOf({ a: 2, d: 2, e: 3, b: 2, f: 2, g: 3, c: 2 });
        actions.forEach((each, index) => {
          if (typeof each === "string") cluster.lose(each);
          else if (each.isRigid) cluster.submitRigid(`job-${index}`, each.sizes, each.priority);
          else cluster.submit(`job-${index}`, each.sizes.length, { priority: each.priority });
          cluster.live(250);
        });
        for (const worker of "defg") cluster.lose(worker);
        for (let rounds = 40 * cluster.demands.size; rounds > 0 && cluster.demands.size > 0; rounds--) {
          cluster.live(250);
          for (const [jobId, { minimum, isRigid }] of cluster.demands) {
            const held = cluster.workersOf(jobId).length - cluster.reclaimed(jobId).length;
            if (held >= (isRigid ? minimum : 1)) cluster.end(jobId);
          }
        }
        expect([...cluster.demands.keys()]).toEqual([]);
      }),
      { seed: 5, numRuns: 200 },
    );
  });
});
