// The words of an explanation, for jobs on simulated time. profiler.test.ts checks which cause is found.
import { expect, test } from "vitest";
import { describeExplanation } from "../../../cli/report.js";
import { firstProfile } from "../../../cluster/telemetry/profile.js";
import { evenly, Story } from "../../application-master/profile/fixtures.js";
import { explain } from "./explain.js";

const explained = (options: object) => new Story().begin(evenly(2, 4)).run(0, 20, options).end();

test("one slow partition is named, with its worker and its share of the time", () => {
  const explanation = explained({ partitionMs: (partition) => (partition === 5 ? 400 : 5) });
  expect(explanation).toMatchObject({ cause: "straggler", straggler: { partition: 5, follows: "data" } });
  expect(explanation.verdict).toBe(
    "A straggler cost 94% of the job's 8.4s. Partition 5, on on-c1, takes 400ms in a superstep, and the others 5ms. " +
      "The other partitions on on-c1 are not as slow, so it follows the data.",
  );
});

test("a slow worker is told from slow data", () => {
  const explanation = explained({ partitionMs: (_partition, containerId) => (containerId === "c1" ? 200 : 5) });
  expect(explanation).toMatchObject({ cause: "straggler", straggler: { worker: "on-c1", follows: "machine" } });
  expect(explanation.straggler).not.toHaveProperty("partition");
  expect(explanation.advice).toContain("lockstep drain on-c1");
});

test("a slow update is named, above its bar and its advice", () => {
  const explanation = explained({ updateMs: 400 });
  const phasesMs = Object.fromEntries(explanation.phasesMs.map(({ name, value }) => [name, value]));
  expect(explanation.cause).toBe("update");
  expect(describeExplanation({ ...explanation, phasesMs })).toMatch(
    /^The master's update took \d+% .*\n {2}update +[\d.]+s +\d+% +#+\n.*Move work from update/s,
  );
});

test("a job that has spilled is told how much, and a --memory that is rounded up", () => {
  const spill = { spilledBytes: 900 * 2 ** 20, neededMemoryBytes: 1.21 * 2 ** 30 };
  const explanation = new Story().begin(evenly(2, 4)).run(0, 20, { updateMs: 400 }).end({ spill });
  expect(explanation.spill).toEqual(spill);
  expect(explanation.verdict).toMatch(/^The master's update took .* The job spilled 900Mi to disk\.$/);
  expect(explanation.advice).toMatch(/Move work from update .* --memory 1\.3Gi would keep its data in memory\.$/);
});

function adviceOn(phase, { spec, path = "rows.parquet", spill }) {
  const job = { state: "JOB_STATE_SUCCEEDED", endedAtMs: 1, reason: "", partitions: 8, progress: { spill } };
  const submission = { spec: { builtin: "k-means", threads: 1, memoryBytes: 0, ...spec }, inputs: [{ path }] };
  const profile = firstProfile({ submittedAtMs: 1, waitedUntilMs: 0 });
  return explain(job, submission, { ...profile, phases: { ...profile.phases, [phase]: 1_000 } }, 1).advice;
}

test.each(["load", "compute"])("more threads are advised for %s only where memory allows", (phase) => {
  expect(adviceOn(phase, {})).toContain("--containers or --threads");
  expect(adviceOn(phase, { spec: { memoryBytes: 2 ** 30 } })).toContain("--containers or --threads");
  expect(adviceOn(phase, { spec: { memoryBytes: 2 ** 30, threads: 4 } })).not.toContain("--threads");
  expect(adviceOn(phase, { spill: { spilledBytes: 1, neededMemoryBytes: 2 ** 30 } })).not.toContain("--threads");
});

test("the advice on loading fits the job's code and its files", () => {
  expect(adviceOn("load", {})).toBe("Raise --containers or --threads, or read less.");
  expect(adviceOn("load", { spec: { builtin: undefined } })).toMatch(/columns\(\) is far faster\.$/);
  expect(adviceOn("load", { path: "rows.csv.gz" })).toMatch(/read less\. One thread reads the whole of a gzip file/);
});
