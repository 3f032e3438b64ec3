import fc from "fast-check";
import { expect, test } from "vitest";
import { clusterOf, options } from "./fixtures.js";

/** Time passes, and every job asks again for what it has lost. */
function live(cluster, ms) {
  for (let passed = 0; passed < ms; passed += 250) {
    for (const jobId of cluster.demands.keys()) cluster.replace(jobId);
    cluster.pass(250);
  }
}

function lose(cluster, worker) {
  cluster.workers.delete(worker);
  cluster.pass(options.leaseMs + 250);
}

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
  live(cluster, 10_000);
  expect(cluster.workersOf("high")).toHaveLength(2);
  expect(cluster.inState("low", "GRANTED")).toEqual(before.slice(0, 2));
  expect(cluster.reason("low")).toBe("Waiting for 2 containers (2 cores in all). Free now: 0 cores.");
  cluster.end("high");
  expect(cluster.workersOf("low")).toHaveLength(4);
});

test("of two jobs that are each left with half, the later one yields", () => {
  const cluster = clusterOf({ a: 2, b: 2, c: 2, d: 2 });
  cluster.submitRigid("first", [2, 2]);
  cluster.submitRigid("second", [2, 2]);
  for (const worker of [cluster.workersOf("first")[0], cluster.workersOf("second")[0]]) lose(cluster, worker);
  live(cluster, options.overtakeMs / 2);
  expect(cluster.workersOf("second")).toHaveLength(1);
  live(cluster, options.overtakeMs);
  expect(cluster.workersOf("first")).toHaveLength(2);
  expect(cluster.workersOf("second")).toEqual([]);
  cluster.end("first");
  expect(cluster.workersOf("second")).toHaveLength(2);
});

test("a job that the cluster can no longer hold says so, and does not hold up one that fits", () => {
  const cluster = clusterOf({ a: 2, b: 2 });
  cluster.submitRigid("stranded", [2, 2]);
  lose(cluster, "b");
  live(cluster, 2 * options.overtakeMs);
  expect(cluster.workersOf("stranded")).toEqual(["a"]);
  expect(cluster.reason("stranded")).toContain("more than the cluster holds");
  cluster.submit("later", 2);
  live(cluster, 500);
  expect(cluster.workersOf("later")).toHaveLength(2);
});

test("a job whose own containers are in the way of the rest is placed anew", () => {
  const cluster = clusterOf({ a: 3, b: 3 });
  cluster.submitRigid("job", [3, 1]);
  const [large] = cluster.workersOf("job");
  cluster.addWorker("small", 1);
  lose(cluster, large);
  live(cluster, 2 * options.overtakeMs);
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
        if (typeof each === "string") lose(cluster, each);
        else if (each.isRigid) cluster.submitRigid(`job-${index}`, each.sizes, each.priority);
        else cluster.submit(`job-${index}`, each.sizes.length, { priority: each.priority });
        live(cluster, 250);
      });
      for (const worker of "defg") lose(cluster, worker);
      for (let rounds = 40 * cluster.demands.size; rounds > 0 && cluster.demands.size > 0; rounds--) {
        live(cluster, 250);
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
