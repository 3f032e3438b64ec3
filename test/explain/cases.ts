// Jobs with planted causes of slowness, and jobs with none. A seed chooses their sizes, and where the causes lie.
//
// `truth` lists the findings that a case should get. `run` submits it and gives the job's id. Where `hasCure` is set,
// `run` can also make the change that the first finding advises.
import { setTimeout as delay } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { seededRandom } from "../../engine/runtime/random.js";
import { signal } from "../support/processes.js";
import { jobFile } from "./rig.js";

const range = (count, from = 0) => Array.from({ length: count }, (_, at) => from + at);
const each = (count, ms) => range(count).map(() => ms);

const iterative = (rig, params, options = {}) =>
  rig.submit(jobFile("iterative"), { containers: 2, partitions: params.computeMs?.length ?? 8, ...options, params });

const peers = (rig, params) =>
  rig.submit(jobFile("peers"), { containers: 2, partitions: params.computeMs.length, params });

function map(rig, rows, members) {
  const source = `import { map, RetryableError } from "lockstep";
    import { pbkdf2Sync } from "node:crypto";
    import { setTimeout as delay } from "node:timers/promises";
    const refused = new Set();
    export default map({ ${members} });`;
  const job = rig.file(`map-${Buffer.from(members).reduce((hash, byte) => (31 * hash + byte) >>> 0)}.ts`, () => source);
  return rig.submit(job, { containers: 2, rows: range(rows).map((id) => ({ id })) });
}

/** A table of eight numbers from a thousand different rows. */
function table(rows) {
  const random = seededRandom(rows);
  const lines = range(1_000).map(() => `${range(8).map(() => random().toFixed(3))}\n`);
  return `a,b,c,d,e,f,g,h\n${lines.join("").repeat(rows / 1_000)}`;
}

function draws(seed, part) {
  const random = seededRandom(seed, part);
  const between = (least, most) => least + Math.floor(random() * (most - least + 1));
  const some = (count, from) =>
    from
      .map((item) => [random(), item])
      .sort(([a], [b]) => a - b)
      .slice(0, count)
      .map(([, item]) => item)
      .sort((a, b) => a - b);
  return { between, some };
}

function soundJobs({ between }) {
  const ms = between(15, 30);
  const rough = range(16).map(() => between(17, 23));
  const sound = (name, run) => ({ name, truth: [], run });
  return [
    sound("even partitions", (rig) => iterative(rig, { supersteps: 25, computeMs: each(8, ms) })),
    sound("partitions that differ a little", (rig) => iterative(rig, { supersteps: 15, computeMs: rough })),
    sound("even work for the processor", (rig) =>
      iterative(rig, { supersteps: 20, computeMs: each(8, ms), way: "hash" }),
    ),
    sound("two workers of two threads", (rig) =>
      iterative(rig, { supersteps: 25, computeMs: each(16, ms) }, { threads: 2 }),
    ),
    sound("a little of everything", (rig) =>
      iterative(rig, { supersteps: 25, computeMs: each(8, ms), loadMs: each(8, 60), updateMs: 6, doubles: 20_000 }),
    ),
    sound("a job that is over at once", (rig) => iterative(rig, { supersteps: 3 })),
    sound("even ranks", (rig) => peers(rig, { steps: 40, computeMs: each(4, ms), checkpointEvery: 20 })),
    sound("a map that computes", (rig) =>
      map(rig, 20 * ms, `each: () => pbkdf2Sync("", "", 20_000, 8, "sha256").length`),
    ),
    sound("a built-in", (rig) =>
      rig.submit("boosted-trees", {
        inputs: [rig.file("small.csv", () => table(200_000))],
        params: { label: "a", trees: 60 + ms, validation: 0 },
        containers: 1,
      }),
    ),
    sound("commands", (rig) => rig.submit(rig.sleeper(100 * ms, 3), {})),
    sound("a job that fails", (rig) => iterative(rig, { supersteps: 25, computeMs: each(8, ms), failsAt: 20 })),
    sound("a job that is cancelled", async (rig) => {
      const jobId = await iterative(rig, { supersteps: 1_000, computeMs: each(8, ms) });
      await rig.reached(jobId, 25);
      await rig.cluster.client.cancel(jobId);
      return jobId;
    }),
  ];
}

function stragglers({ between, some }) {
  /** A few slow partitions are cured by making them quick, and most of them by spreading their work. */
  function skew(name, count, partitions, slowMs, options = {}) {
    const usualMs = count > 32 ? 0 : 5;
    const computeMs = range(count).map((partition) => (partitions.includes(partition) ? slowMs : usualMs));
    const evenMs = 2 * partitions.length > count ? computeMs.reduce((a, b) => a + b) / count : usualMs;
    const run = (rig, isCured) =>
      iterative(rig, { supersteps: 15, computeMs: isCured ? each(count, evenMs) : computeMs }, options);
    return { name, truth: [{ kind: "skew", partitions }], hasCure: true, run };
  }
  function slowHost(name, worker, share, options) {
    const start = (rig) => iterative(rig, { supersteps: 20, computeMs: each(16, 14), way: "ticks" }, options);
    async function run(rig, isCured) {
      if (isCured) return rig.withSpare(() => start(rig), worker);
      const jobId = await start(rig);
      await rig.throttle(jobId, worker, share);
      return jobId;
    }
    return { name, truth: [{ kind: "slow-host", workers: [worker] }], hasCure: true, run };
  }
  const slowRank = between(0, 7);
  const [rankMs, dealMs, wanderingMs, hotShare] = [
    between(60, 120),
    between(80, 120),
    between(100, 160),
    between(2, 3),
  ];
  const events = (isEven) => () =>
    `user,amount\n${range(24_000)
      .map((row) => `${!isEven && row % hotShare === 0 ? "bot" : `u${row % 4_001}`},1\n`)
      .join("")}`;
  return [
    skew("one slow partition", 8, [between(0, 7)], between(100, 200)),
    skew("four slow neighbours of 200", 200, range(4, between(0, 96)), between(40, 60)),
    skew("slow partitions far apart", 64, [between(0, 9), between(27, 36), between(54, 63)], between(80, 140)),
    skew("many scattered slow partitions", 32, some(between(6, 12), range(32)), between(30, 45)),
    skew("most partitions slow", 16, range(between(9, 10)), between(30, 45)),
    skew("slow partitions on two workers", 16, [between(0, 7), between(8, 15)], between(100, 200), { containers: 4 }),
    {
      name: "a key with many rows",
      truth: [{ kind: "skew" }],
      hasCure: true,
      run: (rig, isCured) =>
        iterative(
          rig,
          { supersteps: 15, rowMs: 0.02 },
          { inputs: [rig.file(`events-${isCured}.csv`, events(isCured))], partitionBy: "user", containers: 4 },
        ),
    },
    {
      name: "a slow rank",
      truth: [{ kind: "skew", partitions: [slowRank] }],
      hasCure: true,
      run: (rig, isCured) => peers(rig, { steps: 25, computeMs: each(8, 4).with(slowRank, isCured ? 4 : rankMs) }),
    },
    slowHost("a slow host", `worker-${between(1, 2)}`, 1 / between(4, 5), { containers: 4 }),
    slowHost("a slow host with threads", `worker-${between(1, 2)}`, 1 / between(4, 6), { threads: 2 }),
    {
      name: "five partitions on four containers",
      truth: [{ kind: "placement" }],
      hasCure: true,
      run: (rig, isCured) =>
        iterative(
          rig,
          { supersteps: 15, computeMs: isCured ? each(8, (5 * dealMs) / 8) : each(5, dealMs) },
          { containers: 4 },
        ),
    },
    {
      name: "slowness that wanders",
      truth: [{ kind: "jitter" }],
      hasCure: true,
      run: (rig, isCured) =>
        iterative(
          rig,
          isCured
            ? { supersteps: 24, computeMs: each(8, 5 + wanderingMs / 8) }
            : { supersteps: 24, computeMs: each(8, 5), wanderingMs },
          { containers: 4 },
        ),
    },
  ];
}

const curable = (name, kind, run, more = {}) => ({ name, truth: [{ kind, ...more }], hasCure: true, run });

function overheads({ between, some }) {
  const light = { supersteps: 10, computeMs: each(8, 2) };
  const [loadMs, updateMs, combineMs] = [between(500, 800), between(80, 160), between(20, 40)];
  const slowLoads = some(between(1, 3), range(8));
  const [doubles, objects, points] = [between(15, 25) * 1e5, between(20, 30) * 1e3, between(40, 60) * 1e3];
  const [supersteps, rows, slow] = [between(30, 40) * 100, between(20, 26) * 1e5, between(0, 7)];
  return [
    curable("a slow load", "load", (rig, isCured) =>
      iterative(rig, { ...light, loadMs: each(8, loadMs) }, { containers: isCured ? 4 : 2 }),
    ),
    curable(
      "a slow load in some partitions",
      "load",
      (rig, isCured) =>
        iterative(rig, {
          ...light,
          loadMs: range(8).map((at) => (!isCured && slowLoads.includes(at) ? 3 * loadMs : 20)),
        }),
      { partitions: slowLoads },
    ),
    {
      name: "a built-in that reads one gzip file",
      truth: [{ kind: "load" }],
      run: (rig) =>
        rig.submit("linear-regression", {
          inputs: [rig.file("large.csv.gz", () => gzipSync(table(rows), { level: 1 }))],
          params: { label: "a" },
          containers: 2,
        }),
    },
    curable("a slow update", "update", (rig, isCured) =>
      iterative(
        rig,
        { supersteps: 25, computeMs: each(8, isCured ? 5 + updateMs / 8 : 5), updateMs: isCured ? 0 : updateMs },
        { containers: 4 },
      ),
    ),
    {
      name: "a built-in with a slow update",
      truth: [{ kind: "update" }],
      run: (rig) =>
        rig.submit("k-means", {
          inputs: [rig.file("tiny.csv", () => table(20_000))],
          params: { k: 400 + updateMs, maxIterations: 5 },
          containers: 1,
        }),
    },
    curable("too many partitions", "placement", (rig, isCured) =>
      iterative(rig, { supersteps: supersteps / 25 }, { partitions: isCured ? 4 : 1_000 }),
    ),
    curable("a slow combine", "combine", (rig, isCured) =>
      iterative(rig, { ...light, supersteps: 25, combineMs: isCured ? combineMs / 2 : combineMs }),
    ),
    curable("a large typed array", "large-values", (rig, isCured) =>
      iterative(rig, { supersteps: 25, doubles: isCured ? doubles / 2 : doubles }, { partitions: 4 }),
    ),
    curable("a model of many objects", "large-values", (rig, isCured) =>
      iterative(rig, { supersteps: 12, objects: isCured ? objects / 2 : objects }, { partitions: 4 }),
    ),
    curable("very short supersteps", "short-supersteps", (rig, isCured) =>
      iterative(rig, { supersteps: isCured ? supersteps / 2 : supersteps }, { containers: 4, partitions: 4 }),
    ),
    curable("a checkpoint in every step", "commits", (rig, isCured) =>
      peers(rig, { steps: 40, computeMs: each(4, 2), doubles: doubles / 4, checkpointEvery: isCured ? 10 : 1 }),
    ),
    curable("spilling", "spill", (rig, isCured) =>
      iterative(
        rig,
        { supersteps: 25, spills: true },
        {
          inputs: [rig.file("large.csv", () => table(rows))],
          containers: 1,
          memoryBytes: (isCured ? 512 : 256) * 2 ** 20,
        },
      ),
    ),
    curable("garbage", "gc", (rig, isCured) =>
      iterative(rig, { supersteps: 12, points, isTyped: isCured }, { containers: 1, partitions: 4 }),
    ),
    {
      name: "a slow partition and a slow update",
      truth: [{ kind: "skew", partitions: [slow] }, { kind: "update" }],
      run: (rig) => iterative(rig, { supersteps: 15, computeMs: each(8, 4).with(slow, 120), updateMs }),
    },
  ];
}

function waits({ between }) {
  const steady = { supersteps: 25, computeMs: each(8, 20) };
  const [heldMs, failures, rate, callMs] = [between(25, 40) * 100, between(2, 3), between(30, 50), between(20, 40)];
  const sleeping = async (rig) => {
    const jobId = await rig.submit(rig.sleeper(3_000, 4), {});
    const containers = await rig.reached(jobId, 0);
    await delay(2_000);
    return { jobId, containers };
  };
  return [
    curable("containers that are killed", "recovery", async (rig, isCured) => {
      const jobId = await iterative(rig, { ...steady, loadMs: each(8, 150), supersteps: 30 });
      for (const failure of isCured ? [] : range(failures, 1)) {
        await rig.cluster.until(jobId, ({ epochs }) => epochs >= failure);
        signal((await rig.reached(jobId, 7 * failure)).at(-1).pid, "SIGKILL");
      }
      return jobId;
    }),
    curable("a preemption", "preemption", async (rig, isCured) => {
      const jobId = await iterative(rig, steady, { priority: isCured ? 2 : 0 });
      await rig.reached(jobId, 5);
      await rig.occupy(heldMs, 4, { priority: 1 });
      return jobId;
    }),
    curable("a full cluster", "cores", async (rig, isCured) => {
      const run = () => rig.occupy(heldMs, 4).then(() => iterative(rig, steady));
      return isCured ? rig.withSpare(run) : run();
    }),
    curable("a team at its ceiling", "quota", async (rig, isCured) => {
      const team = isCured ? "wide" : "narrow";
      await rig.occupy(heldMs, 2, { team });
      return iterative(rig, steady, { team });
    }),
    curable("a long job before it", "dependency", async (rig, isCured) =>
      iterative(rig, steady, { after: [await rig.occupy(isCured ? heldMs / 2 : heldMs, 1)] }),
    ),
    curable("commands that are preempted", "preemption", async (rig, isCured) => {
      const { jobId } = await sleeping(rig);
      await rig.occupy(heldMs, 4, { priority: isCured ? -1 : 1 });
      return jobId;
    }),
    curable("a rate limit", "rate-limit", (rig, isCured) =>
      map(rig, 160, `callsPerSecond: ${isCured ? 2 * rate : rate}, each: (row) => row`),
    ),
    curable("a server that refuses first tries", "retries", (rig, isCured) =>
      map(
        rig,
        200,
        `each(row) {
          if (${isCured} || refused.has(row.id)) return row;
          refused.add(row.id);
          throw new RetryableError("Busy.", { retryAfterMs: ${callMs} });
        }`,
      ),
    ),
    curable("one call at a time", "concurrency", (rig, isCured) =>
      map(rig, 240, `concurrency: ${isCured ? 2 : 1}, each: (row) => delay(${callMs}, row)`),
    ),
  ];
}

export const casesOf = (seed) =>
  [soundJobs, stragglers, overheads, waits].flatMap((group, part) => group(draws(seed, part)));
