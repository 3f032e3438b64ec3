// Real workers in network namespaces of their own, with the bytes counted at their network interfaces.
import { join } from "node:path";
import { expect, test } from "vitest";
import { seededRandom } from "../../engine/runtime/random.js";
import { withHosts } from "../support/host-cluster.js";
import { lacksRedis } from "../support/redis.js";
import { scratch } from "../support/scratch.js";
import { lacksSlowNetwork } from "../support/slow-network.js";

const features = 90;

function table(rows) {
  const random = seededRandom(1);
  const line = (label, cell) => `${label},${Array.from({ length: features }, cell).join()}\n`;
  const row = () => line(Math.round(random()), () => random().toFixed(2));
  return line("label", (_, at) => `x${at}`) + Array.from({ length: rows }, row).join("");
}

/** For each container: the header of its arrival, with its times, and TCP's acknowledgements. */
const allowanceBytes = 2_000;

test.skipIf(lacksSlowNetwork() || lacksRedis())(
  "bytes through the master grow with the logarithm of the hosts",
  async () => {
    const inputs = [join(scratch({ "table.csv": table(2_000) }), "table.csv")];
    const options = { inputs, partitions: 8, params: { label: "label" } };
    const [two, eight] = await withHosts({ delayMs: 1, megabits: 1000 }, async (train) => [
      await train(2, "logistic-regression", options),
      await train(8, "logistic-regression", options),
    ]);
    console.log(
      JSON.stringify(
        [two.steps, eight.steps].map((s) => s.map((x) => Object.values(x).map(Math.round).join(" "))),
        null,
        1,
      ),
    );
    expect([eight.result, eight.model]).toEqual([two.result, two.model]);

    const total = ({ steps }, name) => steps.reduce((sum, step) => sum + step[name], 0) / steps.length;
    // The parts outweigh the allowance, and they did cross the network.
    expect(total(two, "masterIn")).toBeGreaterThan(8 * allowanceBytes);
    for (const name of ["masterIn", "masterOut", "barrierIn", "barrierOut"]) {
      expect(total(eight, name), name).toBeLessThan(Math.log2(8) * total(two, name) + 8 * allowanceBytes);
    }
  },
);
