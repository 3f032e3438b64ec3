// Graph jobs on several threads: what their partitions cost, and that placement changes no bit.
import fc from "fast-check";
import { readFileSync } from "node:fs";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { CheckpointSchedule } from "../../engine/graph/checkpoint-schedule.js";
import { interrupted, loadGraph, runGraph } from "../../engine/graph/fixtures.js";
import { decodeValue } from "../../engine/values/decode.js";
import { inCheckout } from "../../test/support/command.js";
import { graphJobs, tangle } from "./fixtures.js";

beforeEach(() => {
  const isDue = vi.spyOn(CheckpointSchedule.prototype, "isDue").mockReturnValue(true);
  return () => isDue.mockRestore();
});

/** For each job, its three ranks' states as version 0.2.0 encoded them in its first checkpoint, on `tangle(12)`. */
const oldStates = JSON.parse(readFileSync(inCheckout("test/formats/graph-checkpoints.json"), "utf8"));

describe.for(graphJobs)("$name", ({ name, job, params }) => {
  test("moves and stores bytes by its partitions, and not by their pairs", async () => {
    const threads = 4;
    async function costOf(partitions) {
      const run = await loadGraph(job, tangle(400), { params, partitions });
      const placement = Array.from({ length: partitions }, (_, rank) => 2 * Math.floor((threads * rank) / partitions));
      const { pulls, barrierBytes, storedBytes, supersteps } = await run([placement]);
      const bytes = pulls.reduce((total, pull) => total + pull.bytes, barrierBytes + storedBytes);
      return { bytes: bytes / supersteps, pulls: pulls.length / supersteps };
    }
    const [few, many] = [await costOf(20), await costOf(200)];
    expect(many.bytes).toBeLessThan(10 * few.bytes);
    expect(many.pulls).toBeLessThan(threads ** 2);
  });

  test("gives the same bits under any placement, also if it changes after a failure", async () => {
    const run = await loadGraph(job, tangle(60), { params, partitions: 7 });
    const { json, supersteps, output } = await run([Array(7).fill(0)]);
    const placement = fc.array(fc.nat(3), { minLength: 7, maxLength: 7 });
    const property = fc.asyncProperty(placement, placement, async (...placements) => {
      // On a graph this small, lcc is done before its first checkpoint.
      const epochs = name === "lcc" ? 1 : 2;
      expect(await run(placements, interrupted(job).job)).toMatchObject({ json, supersteps, output, epochs });
    });
    await fc.assert(property, { seed: 4, numRuns: 5 });
  });

  test("goes on from a checkpoint of version 1", async () => {
    const restored = (peer) => decodeValue(Buffer.from(oldStates[name][peer.rank], "base64"));
    const resumed = { ...job, run: (peer) => job.run(Object.create(peer, { restored: { value: restored(peer) } })) };
    const { result, pairs, supersteps } = await runGraph(job, tangle(12), { params });
    const outcome = await runGraph(resumed, tangle(12), { params });
    expect(outcome).toMatchObject({ result, pairs });
    expect(outcome.supersteps).toBeLessThan(supersteps);
  });
});
