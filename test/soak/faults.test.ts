import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { seededRandom } from "../../sdk/engine/random.js";
import { allKeys, keyOf } from "../../services/sync-barrier/store/redis/keys.js";
import { filesIn, probeJob } from "../support/probe.js";
import { descendantsOf, eventually, isAlive, signal } from "../support/processes.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const faults = Number(process.env.SOAK_FAULTS ?? 200);
const leaseMs = 2_000;
/** One of each runs at all times. The second keeps its state in checkpoints. */
const kinds = [
  { containers: 3, partitions: 7, params: { supersteps: 1_500 } },
  { containers: 2, threads: 2, partitions: 5, params: { supersteps: 1_000, ballast: 30_000 } },
];

/** Runs one kind of job over and over. Its first run has no faults, and every other must give the same bits. */
async function startLane(cluster, options) {
  const folder = scratch();
  const lane = { jobs: 0, status: undefined, advances: 0, isStopping: false };
  async function run() {
    const output = join(folder, `out-${lane.jobs++}`);
    const { jobId } = await cluster.client.submit(probeJob, { ...options, output });
    let reached = 0;
    for await (lane.status of cluster.client.watch(jobId)) {
      if (lane.status.supersteps > reached) lane.advances++;
      reached = Math.max(reached, lane.status.supersteps);
    }
    const { state, error, supersteps, result, counters, metrics } = await cluster.client.wait(jobId);
    expect({ jobId, state, error }).toEqual({ jobId, state: "SUCCEEDED" });
    return { supersteps, result, counters, metrics, entries: readdirSync(output), files: filesIn(output) };
  }
  const faultFree = await run();
  lane.ended = (async () => {
    while (!lane.isStopping) expect(await run()).toEqual(faultFree);
  })();
  return lane;
}

const containerOf = ({ pid }) => ({
  service: "container",
  pid,
  restart: () => signal(pid, "SIGKILL"),
  freeze: () => signal(pid, "SIGSTOP"),
  thaw: () => signal(pid, "SIGCONT"),
});

test.skipIf(lacksRedis())(`${faults} kills and freezes lose no job, change no bit and leave nothing`, async () => {
  const redis = await startRedis({ persist: true });
  onTestFinished(() => redis.stop());
  const replicas = { resourceManagers: 2, applicationMasters: 2, syncBarriers: 2 };
  const cluster = await clusterForTest({ redis: redis.url, workers: [4, 4, 4], lease: `${leaseMs}ms`, ...replicas });
  const lanes = await Promise.all(kinds.map((options) => startLane(cluster, options)));
  const broken = Promise.all(lanes.map(({ ended }) => ended));
  const random = seededRandom(Number(process.env.SOAK_SEED ?? 0));
  const pick = (list) => list[Math.floor(random() * list.length)];
  const containerPids = () => cluster.workers.flatMap(({ pid }) => descendantsOf(pid));
  const seen = new Set();
  const tally = {};

  for (let fault = 0; fault < faults; fault++) {
    const containers = containerPids().map((pid) => (seen.add(pid), containerOf({ pid })));
    const victim = pick([...cluster.all, ...containers, redis]);
    const how = pick(["kill", "freeze"]);
    const name = `${how} ${victim.service ?? "redis"}`;
    tally[name] = (tally[name] ?? 0) + 1;
    if (how === "kill") await victim.restart();
    else {
      victim.freeze();
      await delay(2 * leaseMs * random());
      victim.thaw();
    }
    // A job rightly fails if its containers keep dying while it gets nowhere. Any other fault may overlap the next.
    if (victim.service !== "container" && random() < 0.3) continue;
    const before = lanes.map(({ advances }) => advances);
    const haveMoved = () => lanes.every(({ advances }, at) => advances > before[at] + 1);
    await Promise.race([broken, eventually(`every job to move after fault ${fault}: ${name}`, haveMoved)]).catch(
      (error) => Promise.reject(new Error(JSON.stringify(lanes.map(({ status }) => status)), { cause: error })),
    );
  }
  for (const lane of lanes) lane.isStopping = true;
  await broken;
  const jobs = lanes.reduce((sum, lane) => sum + lane.jobs, 0);
  console.log(`${jobs} jobs came through`, tally);

  const settles = (find) => expect.poll(find, { timeout: 10 * leaseMs });
  await settles(() => [...seen, ...containerPids()].filter(isAlive)).toEqual([]);
  const isKept = (name) =>
    /^(jobs\/[^/]+\/(submission|final|profile|result\.json)|jobs\/[^/]+\/logs\/.+|uploads\/\w+|[^/]+)$/.test(name);
  await settles(() => Object.keys(filesIn(cluster.storage)).filter((name) => !isKept(name))).toEqual([]);
  expect(readdirSync(join(cluster.storage, "jobs"))).toHaveLength(jobs);
  await settles(() => Object.keys(filesIn(join(cluster.folder, "workers")))).toEqual([]);
  // What stays is the idle cluster's own: three znodes, and a lease for each resource-manager and application-master.
  const inRedis = (command, name) => redis.command(command, keyOf(cluster.namespace, name));
  await settles(async () => (await inRedis("HKEYS", "nodes")).sort()).toEqual(["/jobs", "/leader", "/workers"]);
  await settles(() => inRedis("HLEN", "leases")).toBe(4);
  expect((await inRedis("HKEYS", "chunks")).filter((chunk) => chunk.includes("/jobs/"))).toEqual([]);
  const sizes = ["children", "deadlines", "ephemerals"].map((name) => inRedis("ZCARD", name));
  expect(await Promise.all(sizes)).toEqual([3, 4, 1]);
  expect(allKeys(cluster.namespace)).toEqual(expect.arrayContaining(await redis.command("KEYS", "*")));
});
