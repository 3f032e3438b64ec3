// Training on 2 to 16 hosts in network namespaces, each figure beside that of the fewest hosts. BENCH_HOSTS=2,8 chooses
// other counts.
import { isDeepStrictEqual } from "node:util";
import { withHosts } from "../support/host-cluster.js";
import { peersTable } from "./peers.js";

const link = { delayMs: 1, megabits: 1000 };
const counts = (process.env.BENCH_HOSTS ?? "2,4,8,16")
  .split(",")
  .map(Number)
  .sort((a, b) => a - b);

/** `preparing` counts the first supersteps, in which a job surveys its input and chooses bins, and which come once. */
const jobs = {
  trees: { job: "boosted-trees", params: { trees: 5, depth: 6, validation: 0 }, preparing: 2 },
  logistic: { job: "logistic-regression", params: {}, preparing: 1 },
};

const directions = {
  masterIn: "to master",
  masterOut: "from master",
  barrierIn: "to barrier",
  barrierOut: "from barrier",
};

const total = (steps, name) => steps.reduce((sum, step) => sum + step[name], 0);

function figuresOf(steps, preparing) {
  // In the first superstep of training, each partition also lays out its rows.
  const training = steps.slice(preparing + 1);
  const mean = (name) => total(training, name) / training.length;
  return {
    "ms a superstep": mean("ms"),
    ...Object.fromEntries(Object.entries(directions).map(([name, words]) => [`kB ${words}`, mean(name) / 1000])),
    "kB to prepare": total(steps.slice(0, preparing), "masterIn") / 1000,
  };
}

export async function hosts() {
  const inputs = [await peersTable(1_000_000)];
  const runs = await withHosts(link, async (train) => {
    const all = [];
    for (const count of counts) {
      for (const [model, { job, params, preparing }] of Object.entries(jobs)) {
        const { steps, ...outcome } = await train(count, job, {
          inputs,
          partitions: 16,
          params: { label: "label", ...params },
        });
        all.push({ model, count, outcome, figures: figuresOf(steps, preparing) });
      }
    }
    return all;
  });
  return Object.keys(jobs).flatMap((model) => {
    const own = runs.filter((run) => run.model === model);
    const [fewest] = own;
    const other = own.find(({ outcome }) => !isDeepStrictEqual(outcome, fewest.outcome));
    if (other) throw new Error(`The ${model} model differs on ${other.count} hosts from that on ${fewest.count}.`);
    return Object.entries(fewest.figures).flatMap(([name, theirs]) =>
      own.map(({ count, figures }) => ({
        name: `${model}, ${count} hosts, ${name}`,
        ours: figures[name],
        peer: `${fewest.count} hosts`,
        theirs,
      })),
    );
  });
}
