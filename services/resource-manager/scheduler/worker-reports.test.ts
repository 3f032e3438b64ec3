import { describe, expect, test } from "vitest";
import { Cluster, clusterOf, options } from "./fixtures.js";
import { launchFailuresToRest } from "./state.js";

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
    const sweeps = () => cluster.effects.filter(({ kind }) => kind === "sweep");
    cluster.submit("job", 1);
    cluster.report("a");
    cluster.end("job");
    cluster.report("a", { stoppingJobs: ["job"] });
    expect(sweeps()).toEqual([]);
    cluster.report("a");
    expect(sweeps()).toEqual([{ kind: "sweep", jobId: "job" }]);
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
