// What ten times as much of one thing costs. Time may grow tenfold, and a tenth more for noise.
import { containers, withCluster } from "./cluster.js";

const rounds = 300;
const sizes = {
  "40 to 400 partitions": ["empty", (scale) => ({ partitions: 40 * scale, params: { rounds } })],
  "40,000 to 400,000 rows": ["logreg", (scale) => ({ params: { rows: 40_000 * scale } })],
  "a model of 0.8 to 8 MB": ["vector", (scale) => ({ params: { n: 100_000 * scale } })],
};

const row = (name, theirs, ours) => ({ name: `${name}, ms`, ours, peer: "a tenth", theirs, target: 11 });

/** Calls `measure` with a function that runs some jobs at once, and gives the median superstep of the slowest. */
const withTimedJobs = (measure) =>
  withCluster(
    ({ run, untilIdle }) =>
      measure(async (job, options, jobs = 1) => {
        await untilIdle();
        const finals = await Promise.all(
          Array.from({ length: jobs }, () => run(job, { ...containers(4), ...options })),
        );
        return Math.max(...finals.map(({ result }) => result.medianMs));
      }),
    { workers: [20] },
  );

const growth = () =>
  withTimedJobs(async (msOf) => {
    const rows = [];
    for (const [name, [job, options]] of Object.entries(sizes)) {
      rows.push(row(name, await msOf(job, options(1)), await msOf(job, options(10))));
    }
    return rows;
  });

const tenJobs = () =>
  withTimedJobs(async (msOf) => {
    const pair = { ...containers(2), params: { rounds: 1_000 } };
    // The first job would pay for compiling the services' code, and so flatter the ten.
    await msOf("empty", pair);
    return [row("1 to 10 jobs at once", await msOf("empty", pair), await msOf("empty", pair, 10))];
  });

export const growthRaces = { growth, "ten-jobs": tenJobs };
