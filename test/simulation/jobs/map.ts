// A map job whose calls compute or wait, ask for retries, and may be limited in their rate.
import { RetryableError } from "../../../base/errors.js";
import { map } from "../../../engine/map/definition.js";
import { inputPath } from "../world/input-files.js";
import { secret } from "../world/machine.js";
import type { Job, JobKind, Place } from "./job.js";
import { mix } from "./partitioned.js";

const rowsOf = (job: Job): number => 5 * job.partitions + 3 * Math.min(job.supersteps, 8);

/** The row that an ill-tempered job fails on. */
const fatefulRow = (job: Job): number => mix(job.fateful.superstep, job.fateful.partition) % rowsOf(job);

const losesRow = ({ temper }: Job): boolean => temper === "tolerant" || temper === "poisoned";

/** They follow from what the seed has drawn, so that all threads and a job that resumes this one agree. */
function optionsOf(job: Job) {
  const draw = mix(job.supersteps, job.partitions, job.superstepMs);
  return {
    batchSize: [1, 1, 3][draw % 3],
    concurrency: [1, 4][(draw >> 2) % 2],
    callsPerSecond: [undefined, undefined, 40][(draw >> 4) % 3],
    computes: (draw >> 6) % 2 === 0,
  };
}

/** When each of a job's calls has started, and the key that each row has had. */
const histories = new WeakMap<Job, { startsMs: number[]; keys: Map<number, string> }>();

function checkCall(job: Job, ids: number[], keys: readonly string[]): void {
  const { referee, timeline } = job.cluster;
  if (!histories.has(job)) histories.set(job, { startsMs: [], keys: new Map(histories.get(job.resumes)?.keys) });
  const history = histories.get(job);
  ids.forEach((id, at) => {
    if ((history.keys.get(id) ?? keys[at]) !== keys[at])
      referee.fail("same bits", `${job.name} has two keys for row ${id}.`);
    history.keys.set(id, keys[at]);
  });
  history.startsMs.push(timeline.nowMs);
  const { callsPerSecond = Infinity } = optionsOf(job);
  const inLastSecond = history.startsMs.filter((ms) => ms > timeline.nowMs - 1_000).length;
  // Permits that were dealt just before the second began are used within it.
  if (referee.isCalm && inLastSecond > 1.25 * callsPerSecond) {
    referee.fail("capacity", `${job.name} makes ${inLastSecond} calls in a second.`);
  }
}

async function call(job: Job, { container, thread }: Place, ids: number[], asked: Set<number>): Promise<void> {
  const { temper, cluster } = job;
  const ms = Math.ceil(Math.min(job.superstepMs, 900) * 0.3 * cluster.random.fraction());
  await (optionsOf(job).computes ? thread.compute(ms) : thread.clock.sleep(ms));
  if (ids[0] % 7 === 0 && !asked.has(ids[0])) {
    asked.add(ids[0]);
    throw new RetryableError("It asked to.");
  }
  if (!ids.includes(fatefulRow(job))) return;
  if (temper === "throwing" || temper === "tolerant") throw new Error("It threw.");
  if (temper !== "poisoned") return;
  container.process.kill();
  await new Promise(() => undefined);
}

export const mapKind: JobKind = {
  name: "map",
  tempers: ["poisoned", "chaotic", "tolerant", "throwing", "misconfigured", "oversized", "unpublishable"],

  specOf: (job, bundle) => ({
    ...job.size,
    bundle,
    inputs: [inputPath(rowsOf(job))],
    partitions: job.partitions,
    threads: job.resources.cores,
    memoryBytes: job.resources.memoryBytes,
    ...(job.temper === "chaotic" && { chaos: 0.15, seed: job.cluster.random.between(0, 1_000) }),
  }),

  define(job, place) {
    const { batchSize, concurrency, callsPerSecond } = optionsOf(job);
    const asked = new Set<number>();
    return map({
      ...{ batchSize, concurrency, callsPerSecond, toleratedFailures: Number(losesRow(job)) },
      async batch(rows, ctx) {
        const ids = rows.map(({ id }) => id);
        checkCall(job, ids, ctx.keys);
        await call(job, place, ids, asked);
        ctx.count("calls", ids.length);
        job.calledRows += ids.length;
        if (job.has.log) for (const id of ids) ctx.log.info(`Row ${id} has used ${secret.value}.`);
        return ids.map((id) => ({ id, hash: mix(id) }));
      },
    });
  },

  answerOf(job) {
    const rows = rowsOf(job);
    const ids = Array.from({ length: rows }, (_, id) => id);
    const lineBytes = ids.map((id) => JSON.stringify({ id, key: (id * id) % 11 }).length + 1);
    const totalBytes = lineBytes.reduce((sum, bytes) => sum + bytes, 0);
    const ends = Array.from({ length: job.partitions }, (_, partition) => {
      const count = partition + 1;
      return count * Math.floor(totalBytes / job.partitions) + Math.min(count, totalBytes % job.partitions);
    });
    const partitionOf = (id: number): number => {
      const offset = lineBytes.slice(0, id).reduce((sum, bytes) => sum + bytes, 0);
      return ends.findIndex((end) => offset < end);
    };
    const { batchSize } = optionsOf(job);
    const files = {};
    for (const id of ids) {
      if (losesRow(job) && id === fatefulRow(job)) {
        const error = job.temper === "tolerant" ? "Error: It threw." : "It ended its container, again and again.";
        const _failure = {
          file: `${rows}.jsonl`,
          row: id + 1,
          key: histories.get(job)?.keys.get(id) ?? histories.get(job.resumes).keys.get(id),
          error,
        };
        files["failures.jsonl"] = `${JSON.stringify({ id, key: (id * id) % 11, _failure })}\n`;
        continue;
      }
      const name = `part-0000${partitionOf(id - (id % batchSize))}.jsonl`;
      files[name] = `${files[name] ?? ""}${JSON.stringify({ id, hash: mix(id) })}\n`;
    }
    const failed = Number(losesRow(job));
    return { result: { rows, records: rows - failed, failed }, counters: { calls: rows - failed }, files };
  },
};
