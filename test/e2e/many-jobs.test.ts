import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../client/client.js";
import { toSpec } from "../../client/job-options.js";
import { prepareJob } from "../../client/prepare.js";
import { seededRandom } from "../../engine/runtime/random.js";
import { textFile } from "../support/datasets.js";
import { jobWith } from "../support/job-files.js";
import { descendantsOf } from "../support/processes.js";
import { clusterForTest } from "../support/test-cluster.js";

const [clients, jobsEach] = [20, 10];

test(
  `${clients * jobsEach} mixed jobs from ${clients} clients end correctly, and free all capacity`,
  { timeout: 900_000 },
  async () => {
    const cluster = await clusterForTest({ workers: [2, 2], lease: "20s" });
    const { LOCKSTEP_ADDRESS: address, LOCKSTEP_TOKEN: token } = cluster.clientEnv;
    const { bundle } = await prepareJob(
      jobWith("compute(_d, _m, { params }) { if (params.fails) throw new Error(`No ${params.n}.`); return params.n; }"),
      {},
    );
    const own = (options) => ({ bundle, spec: toSpec({ containers: 1, partitions: 4, ...options }) });
    const summed = (n, options) => ({ job: own({ params: { n }, ...options }), state: "SUCCEEDED", result: 12 * n });
    const inputs = [textFile("line.csv", "x,y\n1,3\n2,5\n4,9\n")];
    const regression = await prepareJob("linear-regression", { inputs, params: { label: "y" }, containers: 1 });
    const kinds = [
      (n) => summed(n),
      (n) => summed(n, { threads: 2, memoryBytes: 2 ** 29 }),
      (n) => summed(n, { containers: 3 }),
      (n) => summed(n, { containers: 2, minContainers: 1, priority: -1 }),
      (n) => summed(n, { priority: 1 }),
      () => ({
        job: regression,
        state: "SUCCEEDED",
        result: expect.objectContaining({ intercept: expect.closeTo(1) }),
      }),
      (n) => ({
        job: own({ params: { n, fails: true } }),
        state: "FAILED",
        error: expect.stringContaining(`No ${n}.`),
      }),
      () => ({ job: own({ threads: 3 }), state: "CANCELLED" }),
      () => ({
        job: own({ containers: 4, threads: 2, timeoutMs: 200 }),
        state: "FAILED",
        error: expect.stringMatching(/deadline/),
      }),
    ];

    async function runClient(client) {
      const connection = connect({ address, token, tls: false, patienceMs: 60_000 });
      const random = seededRandom(client);
      try {
        for (let n = client * jobsEach; n < (client + 1) * jobsEach; n++) {
          const { job, ...expected } = kinds[Math.floor(random() * kinds.length)](n);
          const { jobId } = await connection.submit(job, {});
          if (expected.state === "CANCELLED") await connection.cancel(jobId);
          const { state, result, error } = await cluster.client.wait(jobId);
          expect({ state, result, error }).toEqual(expected);
        }
      } finally {
        connection.close();
      }
    }
    await Promise.all(Array.from({ length: clients }, (_, client) => runClient(client)));

    for (const worker of await cluster.client.workers()) {
      expect(worker).toMatchObject({
        state: "READY",
        containers: 0,
        freeCores: 2,
        freeMemoryBytes: worker.memoryBytes,
      });
    }
    await expect.poll(() => cluster.workers.flatMap(({ pid }) => descendantsOf(pid))).toEqual([]);
    const listed = new Set();
    for await (const { jobId } of cluster.client.jobs()) listed.add(jobId);
    expect(listed.size).toBe(clients * jobsEach);
    expect(readdirSync(join(cluster.storage, "active"))).toEqual([]);
  },
);
