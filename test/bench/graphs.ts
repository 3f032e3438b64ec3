// PageRank, beside SciPy and GraphX, and on many partitions beside few.
import { peakGrowth } from "../support/usage.js";
import { resultOf, withCluster } from "./cluster.js";
import { beside, install, peersData } from "./peers.js";
import { rmatEdgeList } from "./rmat.js";

const edges = 10_000_000;

const ranking = (job, partitions, targets) => async () => {
  await install("numpy");
  const tenth = await rmatEdgeList(peersData(`rmat-${edges / 10}.bin`));
  const whole = await rmatEdgeList(peersData(`rmat-${edges}.bin`));
  const options = (path) => ({ inputs: [path], containers: 2, partitions, params: { iterations: 40 } });
  const tenthMs = (await resultOf(job, options(tenth))).medianMs;
  const ours = (await resultOf(job, options(whole))).medianMs;
  const { growthBytes } = await withCluster(({ run, pids }) => peakGrowth(pids, () => run(job, options(whole))));
  return [
    ...(await beside(job, ours, targets, "pagerank", `edges=${edges}`)),
    { name: `${job}, ms`, ours, peer: "a tenth of the edges", theirs: tenthMs, target: 11 },
    { name: `${job}, MB`, ours: growthBytes / 1e6, peer: "million edges", theirs: edges / 1e6, target: 40 },
  ];
};

/** The built-in, from submission to result, on a graph so small that most pairs of partitions share no edge. */
async function manyPartitions() {
  await install("numpy");
  const inputs = [await rmatEdgeList(peersData("rmat-1000000.bin"), 100_000)];
  return withCluster(async ({ cluster, untilIdle }) => {
    async function secondsWith(partitions) {
      await untilIdle();
      const startedAt = performance.now();
      const { state, error } = await cluster.run("pagerank", {
        inputs,
        containers: 2,
        partitions,
        params: { iterations: 20 },
      });
      if (state !== "SUCCEEDED") throw new Error(`The pagerank job failed: ${error}`);
      return (performance.now() - startedAt) / 1000;
    }
    // A cluster's first job is slower, which would flatter the ratio.
    await secondsWith(16);
    const theirs = await secondsWith(160);
    return [
      {
        name: "pagerank, 1,600 partitions, s",
        ours: await secondsWith(1_600),
        peer: "160 partitions",
        theirs,
        target: 11,
      },
    ];
  });
}

export const graphRaces = {
  pagerank: ranking("pagerank", 2, { "SciPy, one thread": 1 / 1.5, GraphX: 1 / 30 }),
  "pagerank-partitions": manyPartitions,
  "pagerank-program": ranking("pagerank-program", 8, { GraphX: 1 }),
};
