import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Cluster, clusterOf, GiB, options } from "./fixtures.js";
import { launchFailuresToRest } from "./state.js";

fc.configureGlobal({ seed: 5 });

const between = (min, max) => fc.integer({ min, max });
const workers = fc.array(fc.record({ cores: between(2, 6), gib: between(2, 6) }), { minLength: 1, maxLength: 4 });
const job = fc.record({
  least: between(1, 8),
  extra: between(0, 3),
  cores: between(1, 2),
  gib: between(0, 2),
  priority: between(0, 2),
});
const action = fc.oneof(
  { weight: 3, arbitrary: fc.record({ kind: fc.constant("submit"), job }) },
  {
    weight: 7,
    arbitrary: fc.record({
      kind: fc.constantFrom("end", "replace", "crash", "refuse", "restart", "drain", "pass"),
      which: fc.nat(20),
    }),
  },
);
const actions = fc.array(action, { maxLength: 40, size: "max" });

function start(sizes) {
  const cluster = new Cluster();
  sizes.forEach(({ cores, gib }, index) => cluster.addWorker(`w${index}`, cores, { memoryBytes: gib * GiB }));
  return cluster;
}

/** Its minimum is cut to what the empty cluster holds. */
function submit(cluster, jobId, { least, extra, cores, gib, priority }) {
  const holds = ({ capacity }) => Math.floor(Math.min(capacity.cores / cores, capacity.memoryBytes / (gib * GiB)));
  const minimum = Math.min(
    least,
    [...cluster.workers.values()].reduce((sum, worker) => sum + holds(worker), 0),
  );
  cluster.submit(jobId, minimum + extra, { minimum, cores, memoryBytes: gib * GiB, priority });
}

function restart(cluster, name) {
  const { cores, memoryBytes } = cluster.workers.get(name).capacity;
  cluster.nowMs++;
  cluster.addWorker(name, cores, { memoryBytes });
}

function act(cluster, { kind, job, which }, index) {
  const jobId = [...cluster.demands.keys()][which % cluster.demands.size];
  const name = `w${which % cluster.workers.size}`;
  if (kind === "submit") submit(cluster, `job-${index}`, job);
  if (kind === "end" && jobId) cluster.end(jobId);
  if (kind === "replace" && jobId) cluster.replace(jobId);
  if (kind === "crash") cluster.exitAll(name, "FAILURE_CODE_CRASH");
  if (kind === "refuse") cluster.exitAll(name, "FAILURE_CODE_LAUNCH_FAILED");
  if (kind === "restart") restart(cluster, name);
  if (kind === "drain") cluster.report(name, { isDraining: true });
  if (kind === "pass") cluster.pass(250 * which);
}

test("no worker is ever overcommitted, and no container is granted twice", () => {
  fc.assert(
    fc.property(workers, actions, (sizes, all) => {
      const cluster = start(sizes);
      all.forEach((each, index) => act(cluster, each, index));
      const homes = new Map();
      for (const { worker, containers } of cluster.effects.filter(({ kind }) => kind === "plan")) {
        const { capacity } = cluster.workers.get(worker);
        const total = (kind) => containers.reduce((sum, { resources }) => sum + resources[kind], 0);
        expect(total("cores")).toBeLessThanOrEqual(capacity.cores);
        expect(total("memoryBytes")).toBeLessThanOrEqual(capacity.memoryBytes);
        for (const { containerId } of containers) {
          expect(homes.get(containerId) ?? worker).toBe(worker);
          homes.set(containerId, worker);
        }
      }
    }),
  );
});

test("a job's first grant is its whole gang, and until then it has a reason", () => {
  fc.assert(
    fc.property(workers, actions, (sizes, all) => {
      const cluster = start(sizes);
      const started = new Set();
      all.forEach((each, index) => {
        act(cluster, each, index);
        for (const [jobId, { minimum }] of cluster.demands) {
          if (started.has(jobId)) continue;
          const granted = cluster.allocations.get(jobId).containers.filter(({ worker }) => worker !== "").length;
          if (granted === 0) expect(cluster.reason(jobId)).not.toBe("");
          else expect(granted).toBeGreaterThanOrEqual(minimum);
          if (granted > 0) started.add(jobId);
        }
      });
    }),
  );
});

test("after any history there is no deadlock: jobs that end only with their whole gang all end, and free everything", () => {
  fc.assert(
    fc.property(workers, actions, (sizes, all) => {
      const cluster = start(sizes);
      all.forEach((each, index) => act(cluster, each, index));
      for (const name of cluster.workers.keys()) restart(cluster, name);
      for (let rounds = 4 * cluster.demands.size; rounds > 0; rounds--) {
        for (const jobId of cluster.demands.keys()) cluster.replace(jobId);
        cluster.pass(250);
        for (const [jobId, { minimum }] of cluster.demands)
          if (cluster.workersOf(jobId).length >= minimum) cluster.end(jobId);
      }
      expect([...cluster.demands.keys()]).toEqual([]);
      expect([...cluster.plans.values()].flat()).toEqual([]);
    }),
  );
});

test("an endless stream of smaller jobs of no higher priority never starves a large one", () => {
  const lifeMs = 1_000;
  const stream = fc.array(job, { minLength: 1, maxLength: 6 });
  fc.assert(
    fc.property(workers, job, stream, (sizes, large, smalls) => {
      const cluster = start(sizes);
      const startedAtMs = new Map();
      let count = 0;
      const advance = () => {
        submit(cluster, `small-${count}`, {
          ...smalls[count++ % smalls.length],
          least: 1,
          priority: count % (large.priority + 1),
        });
        cluster.pass(250);
        for (const jobId of cluster.demands.keys()) {
          if (cluster.workersOf(jobId).length > 0 && !startedAtMs.has(jobId)) startedAtMs.set(jobId, cluster.nowMs);
          if (cluster.nowMs - startedAtMs.get(jobId) >= lifeMs) cluster.end(jobId);
          else cluster.replace(jobId);
        }
      };
      const earlier = 4;
      while (count < earlier) advance();
      submit(cluster, "large", { ...large, least: Infinity });
      const byMs = cluster.nowMs + options.overtakeMs + (earlier + 2) * lifeMs;
      while (!startedAtMs.has("large") && cluster.nowMs < byMs) advance();
      expect(startedAtMs.has("large")).toBe(true);
    }),
  );
});

test("a job that has lost every container does not start again on the spare one that it had asked for", () => {
  const cluster = start([{ cores: 4, gib: 2 }]);
  cluster.submit("job", 5, { minimum: 3 });
  restart(cluster, "w0");
  expect(cluster.workersOf("job")).toEqual([]);
  cluster.replace("job");
  expect(cluster.workersOf("job")).toHaveLength(4);
});

describe("a worker", () => {
  test("loses its containers after a silent lease, and does not get them back", () => {
    const cluster = clusterOf({ a: 2 });
    cluster.submit("job", 2);
    const containers = cluster.plans.get("a");
    cluster.workers.delete("a");
    cluster.pass(options.leaseMs);
    expect(cluster.workersOf("job")).toEqual(["a", "a"]);
    cluster.pass(250);
    expect(cluster.inState("job", "LOST")).toHaveLength(2);
    cluster.addWorker("a", 2, { containers });
    expect(cluster.plans.get("a")).toEqual([]);
  });

  test("has a whole lease again after the leader was frozen for half of one", () => {
    const cluster = clusterOf({ a: 2 });
    cluster.submit("job", 2);
    cluster.workers.delete("a");
    cluster.pass(options.leaseMs / 2);
    cluster.handle({ kind: "tick", gapMs: options.leaseMs / 2 + 1 });
    cluster.pass(options.leaseMs);
    expect(cluster.workersOf("job")).toEqual(["a", "a"]);
    cluster.pass(250);
    expect(cluster.inState("job", "LOST")).toHaveLength(2);
  });

  test("loses its containers at once when it restarts", () => {
    const cluster = clusterOf({ a: 2 });
    cluster.submit("job", 2);
    cluster.pass(250);
    cluster.addWorker("a", 2);
    expect(cluster.inState("job", "LOST")).toHaveLength(2);
  });

  test("that drains gives up its containers and gets no more", () => {
    const cluster = clusterOf({ a: 2 });
    cluster.submit("job", 1);
    cluster.report("a", { isDraining: true });
    expect(cluster.reclaimed("job")).toEqual(["the draining of a"]);
    cluster.replace("job");
    expect(cluster.reason("job")).toBe("Waiting for a worker. Worker a is draining.");
  });

  test("rests when its launches keep failing, and is tried again later", () => {
    const cluster = clusterOf({ a: 1 });
    cluster.submit("job", 1);
    for (let failures = 0; failures < launchFailuresToRest; failures++) {
      cluster.exitAll("a", "FAILURE_CODE_LAUNCH_FAILED");
      cluster.replace("job");
    }
    expect(cluster.reason("job")).toBe(
      "Waiting for a worker. Worker a is resting, as its last container could not start: the disk is full.",
    );
    cluster.pass(options.restMs);
    expect(cluster.workersOf("job")).toEqual(["a"]);
  });

  test("does not rest for failed launches with finished jobs between them", () => {
    const cluster = clusterOf({ a: 1 });
    for (let jobs = 0; jobs < 2 * launchFailuresToRest; jobs++) {
      cluster.submit(`job-${jobs}`, 1);
      cluster.exitAll("a", "FAILURE_CODE_LAUNCH_FAILED");
      cluster.replace(`job-${jobs}`);
      expect(cluster.workersOf(`job-${jobs}`)).toEqual(["a"]);
      cluster.end(`job-${jobs}`);
    }
  });

  test("has an ended job swept once its last process has gone", () => {
    const cluster = clusterOf({ a: 1 });
    const cleanUps = () => cluster.effects.filter(({ kind }) => kind === "clean-up");
    cluster.submit("job", 1);
    cluster.report("a");
    cluster.end("job");
    cluster.report("a", { stoppingJobs: ["job"] });
    expect(cleanUps()).toEqual([]);
    cluster.report("a");
    expect(cleanUps()).toEqual([{ kind: "clean-up", jobId: "job" }]);
  });
});

describe("a new leader", () => {
  const resources = { cores: 1, memoryBytes: 0 };

  function takingOver() {
    const cluster = new Cluster(["a", "b"]);
    cluster.accept("old");
    cluster.demand("old", { minimum: 1, containers: [{ containerId: "kept", resources, wasGranted: true }] });
    cluster.submit("new", 1);
    cluster.addWorker("a", 1);
    expect(cluster.allocations.size).toBe(0);
    return cluster;
  }

  test("says nothing until the last one's workers have reported, and keeps their containers", () => {
    const cluster = takingOver();
    cluster.addWorker("b", 1, { containers: [{ jobId: "old", containerId: "kept", resources, exit: null }] });
    expect([cluster.workersOf("old"), cluster.workersOf("new")]).toEqual([["b"], ["a"]]);
  });

  test("waits a lease for a worker, and never grants its containers again", () => {
    const cluster = takingOver();
    cluster.pass(options.leaseMs);
    expect(cluster.inState("old", "LOST")).toHaveLength(1);
    expect(cluster.workersOf("new")).toEqual(["a"]);
  });
});
