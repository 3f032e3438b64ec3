// Training in a container that is far smaller than its table, beside the same job in memory.
import { withCluster } from "./cluster.js";
import { peersTable } from "./peers.js";

/** Of 28 features, which are 670 MB as doubles. */
const rows = 3_000_000;

const jobs = {
  "logistic-regression": { label: "label" },
  "boosted-trees": { label: "label", trees: 30, validation: 0 },
  "k-means": { exclude: "label", k: 16, maxIterations: 20 },
};

export async function spill() {
  const inputs = [await peersTable(rows)];
  return withCluster(async ({ cluster, untilIdle }) => {
    async function timed(job, memoryBytes) {
      await untilIdle();
      const startedAt = performance.now();
      const options = { inputs, params: jobs[job], containers: 1, threads: 1, memoryBytes };
      const { state, error, result } = await cluster.run(job, options);
      if (state !== "SUCCEEDED") throw new Error(`The ${job} job failed: ${error}`);
      return { seconds: (performance.now() - startedAt) / 1000, json: JSON.stringify(result) };
    }
    const figures = [];
    for (const job of Object.keys(jobs)) {
      const [small, roomy] = [await timed(job, 256 * 2 ** 20), await timed(job, 4 * 2 ** 30)];
      if (small.json !== roomy.json) throw new Error(`The ${job} job gave another result when it spilled.`);
      figures.push({ name: `${job} in 256Mi, s`, ours: small.seconds, peer: "4Gi", theirs: roomy.seconds, target: 3 });
    }
    return figures;
  });
}
