// How long a cluster, a job and a recovery take to their first superstep.
import { inCheckout, lockstep } from "../support/command.js";
import { memoryBytes } from "../support/usage.js";
import { containers, withCluster } from "./cluster.js";
import { runPeer } from "./peers.js";

const four = containers(4);

async function start() {
  const startedAt = performance.now();
  const job = inCheckout("test/bench/jobs/one-superstep.ts");
  const { status, stderr } = await lockstep(["run", job, "--containers", 4, "--partitions", 4]);
  const ours = (performance.now() - startedAt) / 1000;
  if (status !== 0) throw new Error(stderr);
  return [{ name: "start, s", ours, peer: "Dask", theirs: (await runPeer("dask", "start")).cold_s, target: 1 }];
}

/** The job that is timed is the cluster's second, as Ray's and Dask's are. */
async function warm() {
  const { ms, idleBytes } = await withCluster(async ({ run, pids, untilIdle }) => {
    await run("one-superstep", four);
    await untilIdle();
    const idleBytes = memoryBytes(pids());
    const submittedAt = Date.now();
    return { idleBytes, ms: (await run("one-superstep", four)).result.finishedAt - submittedAt };
  });
  const ray = await runPeer("ray", "start,warm");
  const dask = await runPeer("dask", "warm");
  return [
    { name: "warm, ms", ours: ms, peer: "Dask", theirs: 1000 * dask.warm_s, target: 2 },
    { name: "warm, ms", ours: ms, peer: "Ray actors", theirs: 1000 * ray.warm_s, target: 0.1 },
    { name: "idle, MiB", ours: idleBytes / 2 ** 20, peer: "Ray", theirs: ray.pss_mb, target: 1 },
  ];
}

async function recovery() {
  const { result, epochs } = await withCluster(({ run }) => run("recovery", four));
  if (epochs < 2) throw new Error("The job did not recover from anything.");
  const theirs = 1000 * (await runPeer("ray", "recovery", "workers=4")).recovery_s;
  return [{ name: "recovery, ms", ours: result.recoveryMs, peer: "Ray actors", theirs, target: 0.5 }];
}

export const startRaces = { start, warm, recovery };
