import { expect, test } from "vitest";
import { whyInBacklog } from "./backlog.js";
import { clusterOf, GiB, options } from "./fixtures.js";

function queue(cluster, prefix, count, containers = 1, given = {}) {
  for (let n = 0; n < count; n++) cluster.submit(`${prefix}-${n}`, containers, given);
}

const why = (cluster, jobId) => whyInBacklog(cluster.scheduler, jobId, cluster.nowMs);

test("only the front of a long queue is scheduled, and all of it runs in order", () => {
  const cluster = clusterOf({ a: 1 }, { ads: [1, 2] });
  queue(cluster, "job", 500, 1, { team: "ads" });
  expect(why(cluster, "job-499")).toBe(
    "Waiting in its team's queue, behind 498 jobs. Team ads uses 1 core and is guaranteed 1, with a ceiling of 2.",
  );
  for (let n = 0; n < 500; n++) {
    expect(cluster.scheduler.jobs.size).toBe(Math.min(1 + options.windowJobs, 500 - n));
    expect(cluster.workersOf(`job-${n}`)).toEqual(["a"]);
    cluster.end(`job-${n}`);
  }
});

test("a job's end has the same effects with any length of queue behind it", () => {
  const effectsWith = (count) => {
    const cluster = clusterOf({ a: 2 });
    queue(cluster, "job", count);
    const before = cluster.effects.length;
    cluster.end("job-0");
    return cluster.effects.slice(before).map(({ kind, jobId }) => [kind, jobId]);
  };
  expect(effectsWith(2_000)).toEqual(effectsWith(100));
});

test("a higher priority passes the backlog", () => {
  const cluster = clusterOf({ a: 1 });
  queue(cluster, "job", 100);
  cluster.submit("urgent", 1, { priority: 1 });
  expect(cluster.reclaimed("job-0")).toEqual(["urgent, which has a higher priority"]);
});

test("a small job is not hidden behind larger ones", () => {
  const cluster = clusterOf({ a: 5 });
  queue(cluster, "large", 100, 4);
  cluster.submit("small", 1);
  expect(cluster.workersOf("small")).toEqual(["a"]);
});

test("jobs that no worker can hold hide none that fits, say why, and run once one can", () => {
  const cluster = clusterOf({ a: 1 });
  for (let n = 0; n < 100; n++) cluster.submit(`heavy-${n}`, 1, { memoryBytes: 9 * GiB + n });
  cluster.submit("light", 1, { memoryBytes: GiB });
  expect(cluster.workersOf("light")).toEqual(["a"]);
  expect(cluster.scheduler.jobs.size).toBe(options.windowJobs + 1);
  expect(why(cluster, "heavy-99")).toContain("the largest worker offers 1 core and 8Gi");
  cluster.addWorker("b", 100, { memoryBytes: 1000 * GiB });
  expect(cluster.workersOf("heavy-99")).toEqual(["b"]);
});

test("a team takes back more cores at once than a window has jobs", () => {
  const cluster = clusterOf({ a: 64 }, { search: [14], ads: [50] });
  cluster.submit("wide", 64, { minimum: 1, team: "search" });
  queue(cluster, "small", 200, 1, { team: "ads" });
  expect(cluster.reclaimed("wide")).toHaveLength(50);
});

test("a job that ends in the backlog is never scheduled", () => {
  const cluster = clusterOf({ a: 1 }, {}, { windowJobs: 1 });
  queue(cluster, "job", 4);
  for (const jobId of ["job-2", "job-0", "job-1"]) cluster.end(jobId);
  expect(cluster.effects.flatMap(({ kind, jobId }) => (kind === "activated" ? jobId : []))).toEqual([
    "job-0",
    "job-1",
    "job-3",
  ]);
});
