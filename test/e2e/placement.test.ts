import { join } from "node:path";
import { expect, test } from "vitest";
import { jobWith } from "../support/job-files.js";
import { scratch } from "../support/scratch.js";
import { clusterForSuite } from "../support/test-cluster.js";

const cluster = clusterForSuite({ workers: [5] });

test.for([
  { containers: 1, threads: 1 },
  { containers: 1, threads: 2 },
  { containers: 4, threads: 1 },
])("on $containers containers of $threads threads, each try of compute has its own large model", async (size) => {
  const job = jobWith(`init: () => ({ model: new Float64Array(100_000), state: Buffer.from("ab") }),
    compute(_data, model, { cache }) {
      model[0] += 1;
      if (!cache.has("tried") && cache.set("tried", true)) throw new RetryableError("Again.");
      return Buffer.from(model[0] + model.buffer.constructor.name[0]);
    },
    combine: (a, b) => Buffer.concat([a, b]),
    update: (total, { state }) => ({ result: [total.toString(), state.toString("hex")] })`);
  expect(await cluster.run(job, { ...size, partitions: 4 })).toMatchObject({ epochs: 1, result: ["1A1A1A1A", "6162"] });
});

test.runIf(process.platform === "linux")("a container that only relays values keeps none of their files", async () => {
  const source = `import { readdirSync, readlinkSync } from "node:fs";
    import { peers } from "lockstep";
    const isMemoryFile = (fd) => { try { return readlinkSync("/proc/self/fd/" + fd).startsWith("/dev/shm/"); } catch {} };
    export default peers({ async run(peer) {
      const ends = peer.group("ends", [0, 4]);
      for (let round = 0; round < 40; round++) await ends.broadcast(0, new Float64Array(32_768));
      return peer.allGather(readdirSync("/proc/self/fd").filter(isMemoryFile).length);
    } });`;
  const job = join(scratch({ "job.ts": source }), "job.ts");
  const { result } = await cluster.run(job, { containers: 5, partitions: 5 });
  expect(Math.max(...result)).toBeLessThan(10);
});
