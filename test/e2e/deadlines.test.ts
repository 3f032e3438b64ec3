import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { probeInMidJob, submitProbe } from "../support/probe.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite();

// These jobs can never get further, so they end alike however long they took to get there. What the errors say in other
// cases is tested on simulated time, in services/application-master/lifecycle.
describe("deadlines", () => {
  test("--superstep-timeout names the partitions that were missing", async () => {
    const probe = await submitProbe(cluster, { holds: ["compute-0"], containers: 1, superstepTimeoutMs: 200 });
    expect((await cluster.client.wait(probe.jobId)).error).toMatch(
      /^Superstep 0 passed its 200ms deadline waiting for partitions 0-5 \(container \S+ on worker-1\)\. Raise --superstep-timeout if this is expected\.$/,
    );
  });

  test("--timeout ends a job that never got its containers", async () => {
    const { error } = await cluster.run(jobWith(""), { containers: 1, threads: 9, timeoutMs: 200 });
    expect(error).toMatch(/^The job passed its 200ms deadline\. .+ Raise --timeout if this is expected\.$/);
  });
});

describe("a partial barrier", () => {
  const job = () =>
    jobWith(`async compute(_data, _model, { partition, superstep, params, count }) {
      count("computed");
      await waitWhile(() => partition === params.slow && superstep >= 1 && !fs.existsSync(params.folder + "/go"));
      return [[partition, superstep]];
    },
    combine: (a, b) => [...a, ...b],
    update(total, { model }, { arrived, superstep, params }) {
      if (superstep === 3) fs.writeFileSync(params.folder + "/go", "");
      const seen = [...(model || []), { arrived, total }];
      return superstep > 3 && arrived.length === 4 ? { result: seen } : { model: seen };
    }`);

  test("goes on without a slow partition beside the master, tells `update`, and drops the late result", async () => {
    const params = { slow: 0, folder: scratch() };
    const { result, counters } = await cluster.run(job(), {
      containers: 4,
      partitions: 4,
      quorum: 0.75,
      graceMs: 300,
      params,
    });
    const others = [1, 2, 3];
    expect(result.slice(1, 4).map(({ arrived }) => arrived)).toEqual([others, others, others]);
    result.forEach(({ arrived, total }, superstep) =>
      expect(total).toEqual(arrived.map((partition) => [partition, superstep])),
    );
    expect(counters.computed).toBe(result.flatMap(({ arrived }) => arrived).length);
  });
});

describe("resume", () => {
  test("goes on from a cancelled job's last commit, whose own state stands", async () => {
    const probe = await probeInMidJob(cluster);
    const cancelled = await cluster.lockstep(["cancel", probe.jobId, "--json"]);
    expect(cancelled).toMatchObject({ status: 0, json: { state: "CANCELLED", supersteps: 5 } });
    expect(readdirSync(probe.output)).toEqual([]);
    probe.release("compute-5");

    const resumed = await cluster.lockstep(["resume", probe.jobId, "--containers", 2, "--wait", "--json"]);
    expect(resumed.json.jobId).not.toBe(probe.jobId);
    await probe.expectFaultFreeBits(resumed.json);
    expect(probe.firstRepeated()).toBe(5);
    expect((await cluster.lockstep(["status", probe.jobId, "--json"])).json).toEqual(cancelled.json);

    const again = await cluster.lockstep(["resume", resumed.json.jobId]);
    expect(again).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("Only a failed or cancelled job can be resumed"),
    });
  });

  test("goes through a chain of failed jobs, also ones that committed nothing, and keeps their options", async () => {
    const probe = await probeInMidJob(cluster);
    const resumed = async ({ jobId }, options) =>
      cluster.client.wait((await cluster.client.resume(jobId, options)).jobId);
    probe.throwIn("compute-5");
    const first = await cluster.client.wait(probe.jobId);
    expect(first).toMatchObject({ state: "FAILED", supersteps: 5 });

    probe.stopThrowing("compute-5");
    const timedOut = { state: "FAILED", supersteps: 5, error: expect.stringMatching(/^Superstep 5 passed its 200ms/) };
    const second = await resumed(first, { superstepTimeoutMs: 200 });
    expect(second).toMatchObject(timedOut);
    const third = await resumed(second);
    expect(third).toMatchObject(timedOut);

    probe.release("compute-5");
    await probe.expectFaultFreeBits(await resumed(third, { superstepTimeoutMs: 3_600_000 }));
    expect(probe.firstRepeated()).toBe(5);
  });
});
