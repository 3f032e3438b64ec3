// PageRank, beside SciPy and GraphX.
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

export const graphRaces = {
  pagerank: ranking("pagerank", 2, { "SciPy, one thread": 1 / 1.5, GraphX: 1 / 30 }),
  "pagerank-program": ranking("pagerank-program", 8, { GraphX: 1 }),
};
