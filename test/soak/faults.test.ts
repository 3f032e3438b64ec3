import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { seededRandom } from "../../engine/runtime/random.js";
import { allKeys, keyOf } from "../../services/sync-barrier/store/redis/scripts.js";
import { inCheckout } from "../support/command.js";
import { jobWith } from "../support/job-files.js";
import { filesIn, probeJob } from "../support/probe.js";
import { descendantsOf, eventually, isAlive, signal } from "../support/processes.js";
import { lacksRedis, startRedis } from "../support/redis.js";
import { startRelay } from "../support/relay.js";
import { scratch } from "../support/scratch.js";
import { clusterForTest } from "../support/test-cluster.js";

const faults = Number(process.env.SOAK_FAULTS ?? 200);
const leaseMs = 2_000;

/** One of each runs at all times. The second keeps its state in checkpoints. */
const soundJobs = (daemons) => [
  [probeJob, { containers: 3, partitions: 7, params: { supersteps: 1_500 } }],
  [probeJob, { containers: 2, threads: 2, partitions: 5, params: { supersteps: 1_000, ballast: 30_000 } }],
  [inCheckout("test/soak/jobs/ring.ts"), { containers: 2, partitions: 3, params: { daemons } }],
];

/** Jobs that must fail, each with its error. One is submitted before every fault. */
const faultyJobs = () => [
  [jobWith(`compute() { throw new Error("x ".repeat(3e6)); }`), /Error: x x /],
  [
    jobWith(`compute(_data, _model, ctx) { setTimeout(() => ctx.write(1), 5); return 1; }`),
    /after compute had returned/,
  ],
  [jobWith(`compute() { Promise.reject(new Error("Too late.")); return 1; }`), /Too late/],
];

/** Stands in for an out-of-memory kill of a whole Pod. Once the worker has died, the parent is some other process. */
const endsItsWorker = () =>
  jobWith(`compute() {
    const parent = process.ppid;
    if (fs.readFileSync("/proc/" + parent + "/cmdline", "utf8").includes("\\0serve\\0worker")) process.kill(parent, "SIGKILL");
    process.kill(process.pid, "SIGKILL");
  }`);

/** Runs one kind of job over and over. Its first run has no faults, and every other must give the same bits. */
async function startLane(cluster, job, options) {
  const folder = scratch();
  const lane = { jobs: 0, status: undefined, advances: 0, isStopping: false };
  async function run() {
    const output = join(folder, `out-${lane.jobs++}`);
    const { jobId } = await cluster.client.submit(job, { ...options, output });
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

/** Puts a relay between a resource-manager and each sync-barrier, and returns what cuts them all for a while. */
async function makeCuttable(cluster, manager) {
  const relays = await Promise.all(cluster.syncBarriers.map(({ address }) => startRelay(address)));
  const { start } = manager;
  manager.start = () => start({ LOCKSTEP_SYNC_BARRIER: relays.map(({ address }) => address).join() });
  await manager.restart();
  return async (forMs) => {
    for (const relay of relays) relay.cut();
    await delay(forMs);
    for (const relay of relays) relay.restore();
  };
}

/** Runs a job that ends each worker that it gets, and starts those again until it has failed. */
async function runRuinousJob(cluster) {
  const { jobId } = await cluster.client.submit(endsItsWorker(), { containers: 1, partitions: 1 });
  const restartWorkers = () => Promise.all(cluster.workers.map((worker) => worker.isRunning || worker.start()));
  await eventually(
    `${jobId} to fail`,
    async () => {
      await restartWorkers();
      return (await cluster.client.status(jobId)).endedAtMs;
    },
    { patienceMs: 60 * leaseMs, everyMs: 100 },
  );
  await restartWorkers();
  return jobId;
}

test.skipIf(lacksRedis())(
  `${faults} faults lose no job, change no bit, end every faulty job and leave nothing`,
  async () => {
    const redis = await startRedis({ persist: true });
    onTestFinished(() => redis.stop());
    const replicas = { resourceManagers: 2, applicationMasters: 2, syncBarriers: 2 };
    const cluster = await clusterForTest({ redis: redis.url, workers: [4, 4, 4], lease: `${leaseMs}ms`, ...replicas });
    const cuts = await Promise.all(cluster.resourceManagers.map((manager) => makeCuttable(cluster, manager)));
    const daemons = join(scratch({ daemons: "" }), "daemons");
    const lanes = await Promise.all(soundJobs(daemons).map(([job, options]) => startLane(cluster, job, options)));
    const broken = Promise.all(lanes.map(({ ended }) => ended));
    const random = seededRandom(Number(process.env.SOAK_SEED ?? 0));
    const pick = (list) => list[Math.floor(random() * list.length)];
    const containerPids = () => cluster.workers.flatMap(({ pid }) => descendantsOf(pid));
    const seen = new Set();
    const tally = {};
    const faulty = faultyJobs();
    const doomed = [];
    const rareFaults = {
      "empty redis": () => redis.command("FLUSHALL"),
      "cut a resource-manager off from the store": () => pick(cuts)(3 * leaseMs * random()),
      "run a job that ends its worker": async () =>
        doomed.push({ jobId: await runRuinousJob(cluster), error: /^The job failed 5 times in a row .* --memory/ }),
    };

    for (let fault = 0; fault < faults; fault++) {
      const containers = containerPids().map((pid) => (seen.add(pid), containerOf({ pid })));
      const victim = pick([...cluster.all, ...containers, redis]);
      const rare = random() < 0.15 ? pick(Object.keys(rareFaults)) : undefined;
      const how = pick(["kill", "freeze"]);
      const name = rare ?? `${how} ${victim.service ?? "redis"}`;
      tally[name] = (tally[name] ?? 0) + 1;
      const [job, error] = pick(faulty);
      doomed.push({ jobId: (await cluster.client.submit(job, { containers: 1 })).jobId, error });
      if (rare) await rareFaults[rare]();
      else if (how === "kill") await victim.restart();
      else {
        victim.freeze();
        await delay(2 * leaseMs * random());
        victim.thaw();
      }
      // A job rightly fails if it keeps losing containers while it gets nowhere. Any other fault may overlap the next.
      if (!rare && victim.service !== "container" && random() < 0.3) continue;
      const before = lanes.map(({ advances }) => advances);
      const haveMoved = () => lanes.every(({ advances }, at) => advances > before[at] + 1);
      await Promise.race([broken, eventually(`every job to move after fault ${fault}: ${name}`, haveMoved)]).catch(
        (error) => Promise.reject(new Error(JSON.stringify(lanes.map(({ status }) => status)), { cause: error })),
      );
    }
    for (const lane of lanes) lane.isStopping = true;
    await broken;
    for (const { jobId, error } of doomed)
      expect(await cluster.client.wait(jobId)).toMatchObject({ state: "FAILED", error: expect.stringMatching(error) });
    const jobs = lanes.reduce((sum, lane) => sum + lane.jobs, doomed.length);
    console.log(`${jobs} jobs came through`, tally);

    const settles = (find) => expect.poll(find, { timeout: 10 * leaseMs });
    const daemonPids = readFileSync(daemons, "utf8").trim().split("\n").map(Number);
    await settles(() => [...seen, ...containerPids(), ...daemonPids].filter(isAlive)).toEqual([]);
    // A job that has failed keeps its commits, for `resume`.
    const resumable = new Set(doomed.map(({ jobId }) => `work/${jobId}`));
    const isKept = (name) =>
      /^(jobs\/[^/]+\/(submission|verdict|final|profile|result\.json|(logs|adoptions)\/.+)|uploads\/\w+|terms\/\d+|[^/]+)$/.test(
        name,
      ) || resumable.has(name.split("/", 2).join("/"));
    await settles(() => Object.keys(filesIn(cluster.storage)).filter((name) => !isKept(name))).toEqual([]);
    expect(readdirSync(join(cluster.storage, "jobs"))).toHaveLength(jobs);
    await settles(() => Object.keys(filesIn(join(cluster.folder, "workers")))).toEqual([]);
    // What stays is the idle cluster's own: four znodes, and a lease for each resource-manager and application-master.
    const inRedis = (command, name) => redis.command(command, keyOf(cluster.namespace, name));
    await settles(async () => (await inRedis("HKEYS", "nodes")).sort()).toEqual([
      "/id",
      "/jobs",
      "/leader",
      "/workers",
    ]);
    await settles(() => inRedis("HLEN", "leases")).toBe(4);
    expect((await inRedis("HKEYS", "chunks")).filter((chunk) => chunk.includes("/jobs/"))).toEqual([]);
    const sizes = ["children", "deadlines", "ephemerals"].map((name) => inRedis("ZCARD", name));
    expect(await Promise.all(sizes)).toEqual([4, 4, 1]);
    expect(allKeys(cluster.namespace)).toEqual(expect.arrayContaining(await redis.command("KEYS", "*")));
  },
);
