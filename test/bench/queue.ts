// What a long queue and a long history cost, on a real cluster with one worker of two cores. Processor time and
// memory are those of the resource-manager.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { connect } from "../../client/client.js";
import { prepareJob } from "../../client/prepare.js";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { jobService } from "../../proto/schema.js";
import { inCheckout } from "../support/command.js";
import { cpuTicks, memoryBytes } from "../support/usage.js";
import { containers, withCluster } from "./cluster.js";

/** Of the jobs that end, the first few warm the services up, and those that follow are timed. */
const [warmUp, timed] = [15, 60];
const events = 200;
const endedJobs = 100_000;

async function msOf(work) {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

/** Calls `measure` once `count` jobs wait for the worker, which is drained. */
const withQueue = (count, measure) =>
  withCluster(
    async ({ cluster, untilIdle }) => {
      const { client, clientEnv, resourceManagers } = cluster;
      const connection = connect({ address: clientEnv.LOCKSTEP_ADDRESS, token: clientEnv.LOCKSTEP_TOKEN, tls: false });
      const { spec, bundle } = await prepareJob(inCheckout("test/bench/jobs/one-superstep.ts"), containers(1));
      const { id } = await connection.link.upload(jobService.Upload, () => [{ chunk: bundle }]);
      const submit = async () => (await connection.submit({ spec: { ...spec, bundle: id } }, {}, true)).jobId;
      const processorMs = () => 10 * cpuTicks([resourceManagers[0].pid]);
      const memoryMb = () => memoryBytes([resourceManagers[0].pid]) / 1e6;
      try {
        await client.drain("worker-1");
        const jobIds = await pLimit(8).map(Array(count).fill(), submit);
        await untilIdle();
        return await measure({ cluster, client, jobIds, submit, processorMs, memoryMb, untilIdle });
      } finally {
        connection.close();
      }
    },
    { workers: [2] },
  );

/** One job is left out of the queue, so that there is room for another at the cluster's limit. */
const measureQueue = (count) =>
  withQueue(count - 1, async ({ client, jobIds, submit, processorMs, memoryMb }) => {
    async function processorPerEvent() {
      const startMs = processorMs();
      for (let n = 0; n < events; n++) await client.cancel(await submit());
      return (processorMs() - startMs) / (2 * events);
    }
    // A short queue has not had V8 compile this path yet.
    for (let round = 0; round < 3; round++) await processorPerEvent();
    const eventMs = await processorPerEvent();
    const memory = memoryMb();
    const marks = [];
    let undrained;
    for await (const { state } of client.watchMany(jobIds.slice(0, 99))) {
      undrained ??= client.drain("worker-1", { undo: true });
      if (state === "SUCCEEDED" && marks.push([performance.now(), processorMs()]) > warmUp + timed) break;
    }
    const [jobMs, jobProcessorMs] = marks.at(-1).map((last, at) => (last - marks[warmUp][at]) / timed);
    return {
      "from one end to the next, ms": jobMs,
      "processor for a whole job, ms": jobProcessorMs,
      "for a submission or a cancel, ms": eventMs,
      "memory, MB": memory,
    };
  });

export async function queue() {
  const short = await measureQueue(100);
  const rows = [];
  for (const count of [1_000, 2_000, 10_000]) {
    for (const [name, ours] of Object.entries(await measureQueue(count))) {
      const target = count === 2_000 && name.startsWith("from") ? 1 / 0.8 : undefined;
      rows.push({ name: `${count}: ${name}`, ours, peer: "100 queued", theirs: short[name], target });
    }
  }
  return rows;
}

/** Stores copies of an ended job's records, under other ids and earlier times. */
function copyEnded(storage, jobId, count) {
  const [submission, final] = ["submission", "final"].map((kind) =>
    records[kind].decode(readFileSync(join(storage, keys[kind](jobId)))),
  );
  for (let n = 0; n < count; n++) {
    const own = {
      jobId: `job-${crypto.randomUUID().replaceAll("-", "").slice(0, 16)}`,
      submittedAtMs: submission.submittedAtMs - n - 1,
    };
    const labels = [{ name: "number", value: String(n) }];
    mkdirSync(join(storage, keys.job(own.jobId)));
    writeFileSync(join(storage, keys.submission(own.jobId)), records.submission.encode({ ...submission, ...own }));
    writeFileSync(
      join(storage, keys.final(own.jobId)),
      records.final.encode({ ...final, job: { ...final.job, ...own, labels } }),
    );
  }
}

const measureHistory = (queued, ended) =>
  withQueue(queued, async ({ cluster, client, jobIds, submit, memoryMb, untilIdle }) => {
    const firstOf = (filter) => client.jobs(filter)[Symbol.asyncIterator]().next();
    async function restart() {
      const leadsMs = await msOf(() => cluster.resourceManagers[0].restart().then(() => client.workers()));
      return [leadsMs / 1000, (leadsMs + (await msOf(firstOf))) / 1000];
    }
    async function medianMs(work) {
      const times = [];
      for (let n = 0; n < 21; n++) times.push(await msOf(() => work(n)));
      return times.sort((a, b) => a - b)[10];
    }
    const sample = await client.cancel(jobIds.pop());

    copyEnded(cluster.storage, sample.jobId, ended);
    const [, unindexedS] = await restart();
    await untilIdle();
    const [leadsS, listsS] = await restart();
    await untilIdle();
    const headers = { authorization: `Bearer ${cluster.clientEnv.LOCKSTEP_TOKEN}` };
    const { pageUrl } = await client.status(sample.jobId);
    const search = async () => (await fetch(new URL("/api/jobs?search=none", pageUrl), { headers })).json();
    const oldest = [];
    const filterMs = await medianMs(async (n) =>
      oldest.push((await firstOf({ labels: { number: String(ended - 1 - n) } })).value.jobId),
    );
    return {
      "a new leader takes calls, s": leadsS,
      "it lists jobs, s": listsS,
      "the same without the index, s": unindexedS,
      "its memory, MB": memoryMb(),
      "a submission and its cancel, ms": await medianMs(async () => client.cancel(await submit())),
      "a page of 100 jobs, ms": await medianMs(() => firstOf()),
      "finding an old job by its label, ms": filterMs,
      "a search of the page, which goes over all jobs, ms": await medianMs(search),
      "a deletion, ms": await medianMs((n) => client.delete(oldest[n])),
    };
  });

export async function history() {
  const [small, large] = [await measureHistory(100, endedJobs / 100), await measureHistory(10_000, endedJobs)];
  return Object.keys(large).map((name) => ({
    name: name,
    ours: large[name],
    peer: "a hundredth",
    theirs: small[name],
  }));
}
