import { readdirSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { probeInMidJob, submitProbe } from "../support/probe.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite();

describe("deadlines", () => {
  test("--superstep-timeout names the partitions that were missing", async () => {
    const probe = await submitProbe(cluster, { holds: ["compute-4-3"], superstepTimeoutMs: 1_500 });
    expect((await cluster.client.wait(probe.jobId)).error).toMatch(
      /^Superstep 4 passed its 1\.5s deadline waiting for partitions 2-3 \(container \S+ on worker-1\)\. Raise --superstep-timeout if this is expected\.$/,
    );
  });

  test("--superstep-timeout names a slow master", async () => {
    const probe = await submitProbe(cluster, { holds: ["update-2"], superstepTimeoutMs: 1_500 });
    expect((await cluster.client.wait(probe.jobId)).error).toMatch(
      /^Superstep 2 passed .* waiting for the master \(container /,
    );
  });

  test("--timeout names them too", async () => {
    const probe = await submitProbe(cluster, { holds: ["compute-4-0"], containers: 1, timeoutMs: 6_000 });
    expect((await cluster.client.wait(probe.jobId)).error).toMatch(
      /^The job passed its 6s deadline in superstep 4, waiting for partitions 0-5 \(container \S+ on worker-1\)\. Raise --timeout/,
    );
  });

  test("--timeout ends a job that never got its containers, with what it lacked", async () => {
    const { error } = await cluster.run(jobWith(""), { containers: 1, threads: 9, timeoutMs: 1_500 });
    expect(error).toContain("deadline. A container needs 9 cores, and the largest worker offers 8 cores.");
  });
});

describe("a partial barrier", () => {
  const job = () =>
    jobWith(`async compute(_data, _model, { partition, superstep, params, count }) {
      count("computed");
      while (partition === params.slow && superstep >= 1 && !fs.existsSync(params.folder + "/go")) await new Promise((resolve) => setTimeout(resolve, 5));
      return [[partition, superstep]];
    },
    combine: (a, b) => [...a, ...b],
    update(total, { model }, { arrived, superstep, params }) {
      if (superstep === 3) fs.writeFileSync(params.folder + "/go", "");
      const seen = [...(model || []), { arrived, total }];
      return superstep > 3 && arrived.length === 4 ? { result: seen } : { model: seen };
    }`);

  test.for([0, 3])("goes on without slow partition %i, tells `update`, and drops the late result", async (slow) => {
    const params = { slow, folder: scratch() };
    const { result, counters } = await cluster.run(job(), {
      containers: 4,
      partitions: 4,
      quorum: 0.75,
      graceMs: 300,
      params,
    });
    const others = [0, 1, 2, 3].filter((partition) => partition !== slow);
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

  test("goes through a chain of failed jobs, also one that committed nothing", async () => {
    const probe = await submitProbe(cluster, { holds: ["compute-4"], superstepTimeoutMs: 1_500 });
    expect(await cluster.client.wait(probe.jobId)).toMatchObject({ state: "FAILED", supersteps: 4 });
    const second = await cluster.client.wait((await cluster.client.resume(probe.jobId)).jobId);
    expect(second).toMatchObject({ state: "FAILED", supersteps: 4 });
    rmSync(`${probe.folder}/hold-compute-4`);
    const third = await cluster.client.resume(second.jobId, { superstepTimeoutMs: 60_000 });
    await probe.expectFaultFreeBits(await cluster.client.wait(third.jobId));
    expect(probe.firstRepeated()).toBe(4);
  });
});
