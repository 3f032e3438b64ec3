import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inCheckout } from "../support/command.js";
import { createProbe, filesIn, partitionsOf } from "../support/probe.js";
import { signal } from "../support/processes.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [4] });

const exchanges = inCheckout("test/e2e/jobs/exchanges.ts");

const jobThatRuns = (body) =>
  join(
    scratch({ "job.ts": `import { peers } from "lockstep"; export default peers({ async run(peer) { ${body} } });` }),
    "job.ts",
  );

async function submit(options) {
  const probe = createProbe({ partitions: 8, ...options });
  const { jobId } = await cluster.client.submit(exchanges, probe.options);
  async function finished() {
    const { state, error, epochs, supersteps, result, counters } = await cluster.client.wait(jobId);
    expect({ state, error }).toEqual({ state: "SUCCEEDED" });
    return { epochs, bits: { supersteps, result, counters, output: filesIn(probe.output) } };
  }
  return { ...probe, jobId, finished };
}

let alone;
const bitsOnOneContainer = () => (alone ??= submit({ containers: 1 }).then(async (job) => (await job.finished()).bits));

describe("a peers job gives the bytes that it gives on one container", () => {
  test.for([
    { containers: 4, threads: 1 },
    { containers: 2, threads: 2 },
  ])("on $containers containers of $threads threads, each holding data", async (size) => {
    const job = await submit(size);
    expect(await job.finished()).toEqual({ epochs: 1, bits: await bitsOnOneContainer() });
    expect(new Set(job.calls("load").map(({ pid, threadId }) => `${pid} ${threadId}`)).size).toBe(4);
  });

  test.for([
    { round: 0, rank: 0, from: "the start" },
    { round: 2, rank: 4, from: "the last checkpoint" },
  ])("when a container dies in the middle of an exchange, by going back to $from", async ({ round, rank }) => {
    const job = await submit({ containers: 4, holds: [`combine-${round}-${rank}`] });
    const { pid } = await job.entered("combine", (call) => call.superstep === round && call.partition === rank);
    const { containers } = await cluster.until(job.jobId, (status) => status.containers?.length === 4);
    signal(pid, "SIGKILL");
    job.release(`combine-${round}-${rank}`);

    expect(await job.finished()).toEqual({ epochs: 2, bits: await bitsOnOneContainer() });
    expect(job.reloaded()).toEqual(partitionsOf(containers.find((container) => container.pid === pid)));
    expect(job.calls("run").map(({ superstep }) => superstep)).toEqual([...Array(8).fill(0), ...Array(8).fill(round)]);
  });
});

test("a million small messages arrive in order under a memory limit of 512Mi", async () => {
  const job = jobThatRuns(`
    if (peer.rank === 1) for (let number = 0; number < 1_000_000; number++) peer.send(0, { number });
    const inbox = await peer.sync();
    return { count: inbox.length, isInOrder: inbox.every(({ from, value }, at) => from === 1 && value.number === at) };`);
  expect(await cluster.run(job, { containers: 2, partitions: 2, memoryBytes: 512 * 2 ** 20 })).toMatchObject({
    epochs: 1,
    result: { count: 1_000_000, isInOrder: true },
  });
});

test("ranks in different containers that disagree fail the job at once", async () => {
  const job = jobThatRuns(`if (peer.rank < 3) await peer.broadcast(peer.rank >> 1, new Uint8Array(100_000));`);
  const { epochs, error } = await cluster.run(job, { containers: 2, partitions: 4 });
  expect(epochs).toBe(1);
  expect(error).toContain("ranks 0-1 called broadcast(root 0); rank 2 called broadcast(root 1); rank 3 returned");
});

describe("the examples", () => {
  const run = (name, params) => cluster.run(inCheckout(`examples/${name}.ts`), { containers: 2, params });

  test("pi", async () => {
    expect((await run("pi", { darts: 200_000 })).result).toBeCloseTo(Math.PI, 2);
  });

  test("heat decays as the exact solution does", async () => {
    const angle = Math.PI / (8 * 16 + 1);
    const exact = Math.cos(angle / 2) ** (2 * 150) / Math.tan(angle / 2);
    expect((await run("heat", { steps: 150 })).result.heat).toBeCloseTo(exact, 9);
  });
});
