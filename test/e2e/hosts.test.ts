// Real workers in network namespaces of their own, with the bytes counted at their network interfaces.
import { expect, test } from "vitest";
import { withHosts } from "../support/host-cluster.js";
import { jobWith } from "../support/job-files.js";
import { lacksRedis } from "../support/redis.js";
import { lacksSlowNetwork } from "../support/slow-network.js";

/** The size of the model and of each part. Among two containers they ride the barrier. */
const valueBytes = 48_000;
/** For each container: its arrival with its times, the release, and the headers and acknowledgements of TCP. */
const overheadBytes = 2_500;

const averaging = () =>
  jobWith(`
    init: () => ({ model: new Float64Array(${valueBytes / 8}) }),
    compute: (_data, model, ctx) => model.map((weight) => weight + ctx.random()),
    combine: (a, b) => a.map((sum, at) => sum + b[at]),
    update(sums, _last, ctx) {
      const model = sums.map((sum) => sum / ctx.partitions);
      if (ctx.superstep < 20) return { model };
      ctx.save("model.json", JSON.stringify([...model]));
      return { result: model[0] };
    },`);

test.skipIf(lacksSlowNetwork() || lacksRedis())(
  "bytes through the master grow with the logarithm of the hosts",
  async () => {
    const [two, eight] = await withHosts({ delayMs: 1, megabits: 1000 }, async (train) => [
      await train(2, averaging(), { partitions: 8 }),
      await train(8, averaging(), { partitions: 8 }),
    ]);
    expect([eight.result, eight.model]).toEqual([two.result, two.model]);

    // A reading may fall in the middle of a transfer, so only the mean is exact. Connections are made in the first superstep.
    const steps = eight.steps.slice(1);
    const bytes = (name) => steps.reduce((sum, step) => sum + step[name], 0) / steps.length;
    const bound = (values) => values * valueBytes + 8 * overheadBytes;
    // The master pulls one part for each level of the tree, and they do cross the network.
    expect(bytes("masterIn")).toBeGreaterThan(Math.log2(8) * valueBytes);
    expect(bytes("masterIn")).toBeLessThan(bound(Math.log2(8)));
    // It gives the model to three containers, and commits it through the sync-barrier once in a superstep at most.
    expect(bytes("masterOut")).toBeLessThan(bound(3 + 1));
    expect(bytes("barrierIn")).toBeLessThan(bound(1));
    expect(bytes("barrierOut")).toBeLessThan(bound(1));
  },
);
