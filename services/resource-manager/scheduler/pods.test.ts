import { expect, test } from "vitest";
import { Cluster, options } from "./fixtures.js";
import { Scheduler } from "./state.js";

const timeoutMs = 8_000;
const ended = (message, code = "FAILURE_CODE_LAUNCH_FAILED") => ({ end: { message, code, lastLogLines: [] } });

/** A cluster whose Pods come and go only when the test says so. */
class PodCluster extends Cluster {
  pods = new Map();
  private draws = 0;

  constructor(listed = []) {
    super();
    const random = () => (++this.draws * 0.618) % 1;
    this.scheduler = new Scheduler({ ...options, pods: { timeoutMs, random } }, [], 0);
    this.handle({ kind: "tick" });
    if (listed) this.handle({ kind: "pods-listed", pods: listed });
  }

  accept(jobId, given = {}) {
    super.accept(jobId, { podTemplate: "default", ...given });
  }

  /** Takes the effects of this kind that have come since it was last asked. */
  take(kind) {
    const taken = this.effects.filter((effect) => effect.kind === kind);
    this.effects = this.effects.filter((effect) => effect.kind !== kind);
    return taken.map(({ pod, name }) => pod ?? name);
  }

  show(pod, changes = {}, kind = "pod-changed") {
    this.handle({ kind, pod: { notReadyReason: "", deletionReason: "", end: undefined, ...pod, ...changes } });
  }

  start(pod) {
    this.show(pod);
    this.workers.set(pod.name, {
      name: pod.name,
      startedAtMs: 1,
      isPod: true,
      capacity: pod.resources,
      stoppingJobs: [],
    });
    this.handle({ kind: "worker-report", report: { ...this.workers.get(pod.name), containers: [] }, isFirst: true });
  }
}

function withPods(count, demand) {
  const cluster = new PodCluster();
  cluster.submit("job", count, demand);
  return [cluster, cluster.take("create-pod")];
}

test("a gang is granted once all its Pods have started, and the rest as they come", () => {
  const [cluster, pods] = withPods(3, { minimum: 2 });
  cluster.addWorker("shared", 8);
  cluster.start(pods[2]);
  expect(cluster.workersOf("job")).toEqual([]);
  expect(cluster.reason("job")).toBe("Waiting for Pods: 1 of 2 have started.");
  cluster.start(pods[0]);
  expect(cluster.workersOf("job")).toEqual([pods[0].name, pods[2].name]);
  cluster.start(pods[1]);
  expect(cluster.workersOf("job")).toHaveLength(3);
  cluster.end("job");
  expect(cluster.take("delete-pod").sort()).toEqual(pods.map(({ name }) => name).sort());
  expect(cluster.take("create-pod")).toEqual([]);
});

test("no other job gets a Pod's worker", () => {
  const [cluster, pods] = withPods(2);
  cluster.start(pods[0]);
  Cluster.prototype.accept.call(cluster, "plain");
  cluster.demand("plain", { minimum: 1, containers: [{ containerId: "a", resources: pods[0].resources }] });
  expect(cluster.reason("plain")).toBe("Waiting for a worker. None has registered.");
  expect(cluster.allocations.get("plain").largest).toBeNull();
});

test("a gang that is not whole in time gives its Pods back, says why, and tries later", () => {
  const [cluster, pods] = withPods(2);
  cluster.start(pods[0]);
  cluster.show(pods[1], { notReadyReason: "has no node (Unschedulable)" });
  cluster.pass(timeoutMs - 250);
  expect(cluster.take("delete-pod")).toEqual([]);
  cluster.pass(250);
  expect(cluster.take("delete-pod")).toEqual(pods.map(({ name }) => name));
  expect(cluster.reason("job")).toMatch(/did not all start in 8s.*has no node \(Unschedulable\)\.$/);
  cluster.pass(timeoutMs / 4 - 250);
  expect(cluster.take("create-pod")).toEqual([]);
  cluster.pass(timeoutMs / 4 + 250);
  cluster.take("create-pod").forEach((pod) => cluster.start(pod));
  expect(cluster.workersOf("job")).toHaveLength(2);
});

test("a refusal withdraws the job's other requests, and Retry-After is kept", () => {
  const [cluster, pods] = withPods(3);
  cluster.handle({ kind: "pod-refused", name: pods[0].name, cause: "Too many requests.", retryAfterMs: 2_000 });
  expect(cluster.scheduler.pods.size).toBe(0);
  expect(cluster.reason("job")).toContain("Too many requests.");
  // This one was on its way, and is used.
  cluster.show(pods[1]);
  cluster.pass(1_750);
  expect(cluster.take("create-pod")).toEqual([]);
  cluster.pass(250);
  expect(cluster.take("create-pod").map(({ containerId }) => containerId)).toEqual([
    pods[0].containerId,
    pods[2].containerId,
  ]);
  cluster.show(pods[0]);
  expect(cluster.take("delete-pod")).toEqual([pods[0].name]);
});

test("a Pod that keeps failing before it registers is tried ever more slowly", () => {
  const [cluster, pods] = withPods(1);
  let tries = 0;
  for (let waiting = pods; cluster.nowMs < timeoutMs - 250; cluster.pass(250), waiting = cluster.take("create-pod")) {
    for (const pod of waiting) cluster.show(pod, ended("exited with status 2"));
    tries += waiting.length;
  }
  expect(tries).toBe(6);
  expect(cluster.reason("job")).toContain("exited with status 2.");
});

test.for([
  ["ran out of memory (OOMKilled)", "FAILURE_CODE_CRASH"],
  ["was evicted (The node was low on resource: memory)", "FAILURE_CODE_LAUNCH_FAILED"],
])("a Pod that %s ends its container at once, and the reason names it", ([cause, code]) => {
  const [cluster, [pod]] = withPods(1);
  cluster.start(pod);
  cluster.show(pod, ended(cause, code));
  expect(cluster.inState("job", "EXITED")[0].exit).toMatchObject({
    code,
    message: `ended with its Pod, which ${cause}`,
  });
  expect(cluster.take("delete-pod")).toEqual([pod.name]);
  cluster.replace("job");
  expect(cluster.take("create-pod")).toHaveLength(1);
  expect(cluster.reason("job")).toContain(cause);
});

test("a Pod that went while nobody watched is missed in the next listing", () => {
  const [cluster, [pod]] = withPods(1);
  cluster.start(pod);
  cluster.handle({ kind: "pods-listed", pods: [] });
  expect(cluster.inState("job", "EXITED")[0].exit.message).toContain("was deleted");
});

test("a Pod that appears after its job has ended is deleted", () => {
  const [cluster, [pod]] = withPods(1);
  cluster.end("job");
  cluster.show(pod);
  expect(cluster.take("delete-pod")).toEqual([pod.name]);
});

test("a new leader asks for no Pod before it has seen them all, and keeps a job's until its owner has spoken", () => {
  const cluster = new PodCluster(null);
  cluster.accept("silent");
  cluster.submit("job", 1);
  cluster.handle({ kind: "pods-unknown", cause: "Cannot list Pods." });
  expect(cluster.reason("job")).toBe("Waiting for Kubernetes. Cannot list Pods.");
  const [{ containerId }] = cluster.demands.get("job").containers;
  const pods = ["job", "silent", "ended"].map((jobId) => ({ name: `${jobId}-a`, jobId, containerId }));
  cluster.handle({ kind: "pods-listed", pods });
  expect([cluster.take("create-pod"), cluster.take("delete-pod")]).toEqual([[], ["ended-a"]]);
});

test("a job that runs says that some of its Pods have not started", () => {
  const cluster = new PodCluster();
  cluster.submit("job", 3, { minimum: 1 });
  const [first, second] = cluster.take("create-pod");
  cluster.start(first);
  cluster.show(second, { notReadyReason: "cannot be scheduled" });
  expect(cluster.effects.findLast(({ kind }) => kind === "allocation").shortfall).toBe(
    `Waiting for Pods: 1 of 3 have started. Pod ${second.name} cannot be scheduled.`,
  );
});

test("Pods count against their team's ceiling from the moment that they are asked for", () => {
  const cluster = new PodCluster();
  cluster.setQuotas({ ads: [0, 4] });
  cluster.addWorker("a", 8);
  cluster.submit("first", 3, { team: "ads" });
  cluster.submit("second", 2, { team: "ads" });
  cluster.submit("on-workers", 2, { team: "ads", podTemplate: "" });
  expect(cluster.take("create-pod").map(({ jobId }) => jobId)).toEqual(["first", "first", "first"]);
  for (const jobId of ["second", "on-workers"])
    expect(cluster.reason(jobId)).toBe(
      "Waiting for 2 containers (2 cores in all). Team ads uses 3 cores, and its ceiling is 4.",
    );
  cluster.end("first");
  expect([cluster.take("create-pod").length, cluster.workersOf("on-workers").length]).toEqual([2, 2]);
});

test("a Pod that has not started is given back if a lowered ceiling has no room for it", () => {
  const cluster = new PodCluster();
  cluster.submit("job", 2, { minimum: 1, team: "ads" });
  const [first, second] = cluster.take("create-pod");
  cluster.start(first);
  cluster.show(second);
  cluster.setQuotas({ ads: [0, 1] });
  expect([cluster.take("delete-pod"), cluster.workersOf("job")]).toEqual([[second.name], [first.name]]);
});
