import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inCheckout } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { partitionsOf, pidsOf, probeInMidJob, submitProbe } from "../support/probe.js";
import { eventually, isAlive, signal, untilGone } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [4], lease: "3s" });

const isPlaced = ({ containers = [] }) =>
  containers.length === 3 && containers.every(({ partitions }) => partitions !== "");

describe("a container dies", () => {
  test.for([
    { when: "while it loads", fn: "load", superstep: 0, isMaster: false },
    { when: "while it loads", fn: "load", superstep: 0, isMaster: true },
    { when: "in the first superstep", fn: "compute", superstep: 0, isMaster: true },
    { when: "in mid-job", fn: "compute", superstep: 5, isMaster: false },
    { when: "in mid-job", fn: "compute", superstep: 5, isMaster: true },
    { when: "in the last superstep", fn: "compute", superstep: 9, isMaster: false },
    { when: "in the last update", fn: "update", superstep: 9, isMaster: true },
  ])("$when (the master's: $isMaster)", async ({ fn, superstep, isMaster }) => {
    const probe = await submitProbe(cluster, { holds: [`${fn}-${superstep}`] });
    const before = await probe.until((status) => isPlaced(status) && status.supersteps === superstep);
    const victim = before.containers.find((container) => container.isMaster === isMaster);
    await probe.entered(fn, (call) => call.pid === victim.pid && call.superstep === superstep);

    signal(victim.pid, "SIGKILL");
    const after = await probe.until(({ epochs }) => epochs === 2);
    probe.release(`${fn}-${superstep}`);

    expect(await probe.finished()).toMatchObject({ epochs: 2 });
    expect(pidsOf(after)).toEqual(expect.arrayContaining(pidsOf(before).filter((pid) => pid !== victim.pid)));
    expect(probe.reloaded()).toEqual(partitionsOf(victim).slice(0, fn === "load" ? 1 : undefined));
    expect(probe.firstRepeated()).toBeGreaterThanOrEqual(superstep);
  });

  test("with a state that is kept as a checkpoint", async () => {
    const probe = await submitProbe(cluster, { holds: ["compute-5"], params: { ballast: 100_000 } });
    await probe.entered("compute", ({ superstep }) => superstep === 5);
    const before = await probe.until(isPlaced);
    signal(before.containers.find(({ isMaster }) => isMaster).pid, "SIGKILL");
    await probe.until(({ epochs }) => epochs === 2);
    probe.release("compute-5");
    await probe.finished();
    expect(probe.firstRepeated()).toBeGreaterThanOrEqual(before.supersteps);
  });
});

test("a frozen container is replaced after its lease, and leaves nothing behind", async () => {
  const probe = await probeInMidJob(cluster);
  const victim = probe.status.containers.find(({ isMaster }) => isMaster);
  signal(victim.pid, "SIGSTOP");
  await probe.until(({ epochs }) => epochs === 2);
  signal(victim.pid, "SIGCONT");
  await untilGone([victim.pid]);
  probe.release("compute-5");

  await probe.finished();
  expect(probe.reloaded()).toEqual(partitionsOf(victim));
  expect(probe.firstRepeated()).toBe(5);
  await eventually("its files to go", () => !existsSync(join(cluster.storage, "work", probe.jobId)));
});

test("code that is busy for longer than two leases is not taken for dead", async () => {
  const job = jobWith(`compute(_data, _model, ctx) {
    if (ctx.superstep === 1 && ctx.partition === 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6500);
    return 1;
  }`);
  const { jobId } = await cluster.client.submit(job, { containers: 2, partitions: 4 });
  const { reason } = await cluster.until(jobId, (status) => status.reason?.startsWith("Superstep"));
  expect(reason).toMatch(/^Superstep 1 is waiting for partitions 0-1 \(container \S+ on worker-1\)\.$/);
  expect(await cluster.client.wait(jobId)).toMatchObject({ state: "SUCCEEDED", epochs: 1, result: 12 });
});

describe("a job's code throws", () => {
  test("RetryableError: the call runs again in place with the same random numbers, and counts once", async () => {
    const job = jobWith(`compute(_data, _model, ctx) {
      const tries = ctx.cache.get(ctx.superstep) ?? [];
      ctx.cache.set(ctx.superstep, [...tries, ctx.random()]);
      ctx.count("calls");
      if (tries.length < 2) throw new RetryableError("not yet");
      return new Set(ctx.cache.get(ctx.superstep)).size;
    }`);
    expect(await cluster.run(job, { containers: 2, partitions: 2 })).toMatchObject({
      epochs: 1,
      result: 6,
      counters: { calls: 6 },
    });
  });

  test("RetryableError for good: the tries end", async () => {
    const job = jobWith(
      `compute(_data, _model, ctx) { if (ctx.superstep === 1) throw new RetryableError("still down"); return 1; }`,
    );
    const { state, error } = await cluster.run(job, { containers: 1, partitions: 1 });
    expect(state).toBe("FAILED");
    expect(error).toContain("compute failed in partition 0, superstep 1 after 5 tries: RetryableError: still down");
  });

  test("anything else: the job fails at once, with the user's file and line, and no output", async () => {
    const job = jobWith(`compute(_data, _model, ctx) {
      ctx.write({ lost: true });
      if (ctx.superstep === 1 && ctx.partition === 3) throw new RangeError("out of range");
      return 1;
    }`);
    const output = join(scratch(), "out");
    const { state, error, epochs } = await cluster.run(job, { containers: 2, partitions: 4, output });
    expect({ state, epochs }).toEqual({ state: "FAILED", epochs: 1 });
    expect(error).toMatch(/^compute failed in partition 3, superstep 1: RangeError: out of range\n/);
    expect(error).toContain(`${job}:7:`);
    expect(readdirSync(output)).toEqual([]);
  });

  test("outside any call: the job fails", async () => {
    const job = jobWith(
      `async compute() { void Promise.reject(new Error("forgotten")); await new Promise(() => {}); }`,
    );
    expect((await cluster.run(job, { containers: 1, partitions: 1 })).error).toMatch(
      /outside any call: Error: forgotten/,
    );
  });
});

describe("a container that keeps crashing", () => {
  test("fails the job with its partition, exit status, memory limit and last log lines", async () => {
    const job = jobWith(`compute(_data, _model, ctx) {
      if (ctx.superstep === 1 && ctx.partition === 1) { console.error("about to crash"); process.exit(3); }
      return 1;
    }`);
    const { state, error, epochs } = await cluster.run(job, { containers: 2, partitions: 2 });
    expect({ state, epochs }).toEqual({ state: "FAILED", epochs: 4 });
    expect(error).toMatch(
      /^The job failed 4 times in a row in superstep 1\. Container \S+ on worker-1, which held partition 1, exited with status 3\. It had no memory limit\. Its last log lines:\n +about to crash$/,
    );
  });

  test("out of memory says so, with the limit", async () => {
    const job = jobWith(`async load() {
      for (const kept = []; ; await new Promise((resolve) => setTimeout(resolve, 5))) kept.push(new Uint8Array(2 ** 23).fill(1));
    }`);
    const { error, errorCode } = await cluster.run(job, { containers: 1, partitions: 1, memoryBytes: 200 * 2 ** 20 });
    expect(errorCode).toBe("out-of-memory");
    expect(error).toMatch(/which held partition 0, ran out of memory at .*SIGKILL\. Its memory limit was 200Mi\./);
  });
});

test("a container's children die with it", async () => {
  const folder = scratch();
  const job = jobWith(`async load(_partition, ctx) {
    const child = (await import("node:child_process")).spawn("sleep", ["600"]);
    fs.appendFileSync(ctx.params.folder + "/pids", process.pid + " " + child.pid + "\\n");
    await new Promise(() => {});
  }`);
  const { jobId } = await cluster.client.submit(job, { containers: 1, partitions: 1, params: { folder } });
  const started = (count) =>
    eventually(
      "a child",
      () =>
        existsSync(`${folder}/pids`) &&
        readFileSync(`${folder}/pids`, "utf8").split("\n")[count - 1]?.match(/\d+/g)?.map(Number),
    );
  const [container, child] = await started(1);
  expect(isAlive(child)).toBe(true);
  signal(container, "SIGKILL");
  await untilGone([child]);
  const replacement = await started(2);
  await cluster.client.cancel(jobId);
  await untilGone(replacement);
});

test("--chaos crashes tasks and containers in the broadcast example, and changes no bit", async () => {
  const run = (chaos) => cluster.run(inCheckout("examples/broadcast.ts"), { containers: 2, partitions: 4, chaos });
  const [calm, stormy] = [await run(0), await run(0.4)];
  expect(stormy.epochs).toBeGreaterThan(4);
  expect(
    cluster.logs.some(({ jobId, msg }) => jobId === stormy.jobId && msg.includes("--chaos crashed this call")),
  ).toBe(true);
  expect(calm).toMatchObject({ epochs: 1, counters: { received: 40 } });
  expect([stormy.result, stormy.counters]).toEqual([calm.result, calm.counters]);
});
