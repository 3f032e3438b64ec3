// Training in a container that is far smaller than its table, beside the same job in memory.
import { makeCgroup } from "../support/cgroup.js";
import { withCluster } from "./cluster.js";
import { peersTable } from "./peers.js";

/** Of 28 features, which are 670 MB as doubles. */
const rows = 3_000_000;

const jobs = {
  "logistic-regression": { label: "label" },
  "boosted-trees": { label: "label", trees: 20, validation: 0 },
  "k-means": { exclude: "label", k: 8, maxIterations: 10 },
};

const smallBytes = 256 * 2 ** 20;

export async function spill() {
  const inputs = [await peersTable(rows)];
  // It counts the page cache too, and so has each superstep read from the disk itself.
  const cgroup = makeCgroup(smallBytes);
  const limits = {
    "256Mi": { memoryBytes: smallBytes },
    "a cgroup of 256Mi": { memoryBytes: smallBytes, env: { NODE_OPTIONS: cgroup.nodeOptions } },
  };
  return withCluster(async ({ cluster, untilIdle }) => {
    async function timed(job, options) {
      await untilIdle();
      const startedAt = performance.now();
      const { state, error, result } = await cluster.run(job, { inputs, params: jobs[job], containers: 1, ...options });
      if (state !== "SUCCEEDED") throw new Error(`The ${job} job failed: ${error}`);
      return { seconds: (performance.now() - startedAt) / 1000, json: JSON.stringify(result) };
    }
    const figures = [];
    for (const job of Object.keys(jobs)) {
      const roomy = await timed(job, { memoryBytes: 4 * 2 ** 30 });
      for (const [limit, options] of Object.entries(limits)) {
        const { seconds, json } = await timed(job, options);
        if (json !== roomy.json) throw new Error(`The ${job} job gave another result when it spilled.`);
        figures.push({ name: `${job} in ${limit}, s`, ours: seconds, peer: "4Gi", theirs: roomy.seconds, target: 3 });
      }
    }
    return figures;
  }).finally(cgroup.remove);
}
