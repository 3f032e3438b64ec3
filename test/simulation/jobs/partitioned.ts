// What iterative and peers jobs share: their spec, their calls' reports, and values that show any mix-up.
import type { PartitionContext } from "../../../engine/runtime/context.js";
import { partitionOf } from "../../../engine/shuffle/keys.js";
import type { Partition } from "../../../io/input/records/partition.js";
import type { JobSpecInit } from "../../../proto/generated/index.js";
import { inputPath, inputRows } from "../world/input-files.js";
import { secret } from "../world/machine.js";
import { leaseMs } from "../world/timeline.js";
import type { Job, Place } from "./job.js";
import { work } from "./tempers.js";

/** A hash to which every number, and their order, makes a difference. It is small enough to be added up exactly. */
export const mix = (...numbers: number[]): number =>
  numbers.reduce((hash, number) => (Math.imul(hash ^ (hash >>> 9), 0x2c1b3c6d) + number) & 0xffffff, 1);

/** A value that has `number` at both its ends. */
export function pack(number: number, isLarge: boolean, largeBytes = 66 * 1024): Int32Array {
  const cells = new Int32Array(isLarge ? largeBytes / 4 : 2);
  cells[0] = number;
  cells[cells.length - 1] = number;
  return cells;
}

const keyedRows = 40;

export const largeStateBytes = 130 * 1024;

export function unpack(job: Job, cells: Int32Array): number {
  if (cells[0] !== cells.at(-1)) job.cluster.referee.fail("same bits", `${job.name} has got a value that is torn.`);
  return cells[0];
}

export function partitionedSpec(job: Job, bundle: string): JobSpecInit {
  const { temper, partitions, resources } = job;
  const { random } = job.cluster;
  const mayHaveDeadline = temper !== "partial" && temper !== "retrying" && job.superstepMs < leaseMs;
  return {
    ...job.size,
    bundle,
    partitions,
    threads: resources.cores,
    memoryBytes: resources.memoryBytes,
    ...(job.has.keys && { inputs: [inputPath(keyedRows)], partitionBy: "key" }),
    outputFormat: job.has.csv ? "csv" : "",
    superstepTimeoutMs: temper === "hanging" || (mayHaveDeadline && random.chance(0.3)) ? leaseMs : 0,
    ...(temper === "partial" && { quorum: random.pick([0.3, 0.5, 0.8]), graceMs: random.pick([0, 20]) }),
    ...(temper === "chaotic" && { chaos: 0.2, seed: random.between(0, 1_000) }),
  };
}

/** A partition has all rows of its keys and no others, in the order of the input, also those that have spilled. */
async function checkKeys(job: Job, { cache, partition }: PartitionContext): Promise<void> {
  const ids = [];
  for await (const { numbers } of cache.get("batches")) ids.push(...numbers[0]);
  const own = inputRows(keyedRows).filter(({ key }) => partitionOf(key, job.partitions) === partition);
  job.cluster.transcript.reach("rows loaded by key");
  if (ids.join() === own.map(({ id }) => id).join()) return;
  job.cluster.referee.fail("same bits", `${job.name} has the rows ${ids} in partition ${partition}.`);
}

/** The `load` of both kinds. */
export async function load(job: Job, place: Place, input: Partition, ctx: PartitionContext): Promise<number> {
  const { partition } = ctx;
  job.referee.checkLoad(place.container, partition);
  try {
    if (job.has.keys) ctx.cache.set("batches", await input.batches({ numbers: ["id"] }));
    await work(job, place, -1, partition);
  } catch (error) {
    job.referee.noteFailedLoad(place.container, partition);
    throw error;
  }
  ctx.count("calls");
  if (job.has.log) ctx.log.info(`Partition ${partition} has loaded with ${secret.value}.`);
  return partition;
}

/** What a partition does in each superstep of both kinds. */
export async function compute(job: Job, place: Place, ctx: PartitionContext, hash: number): Promise<void> {
  const { superstep, partition } = ctx;
  job.referee.checkCompute(place, partition, superstep);
  if (job.has.keys) await checkKeys(job, ctx);
  await work(job, place, superstep, partition);
  ctx.count("calls");
  if (job.has.output) ctx.write({ superstep, hash });
}

/** Collects the records that a job must write, as the text of its files. */
export class ExpectedFiles {
  readonly files: Record<string, string> = {};

  constructor(private readonly job: Job) {}

  /** Without a partition, it is the master that writes. */
  write(partition: number | undefined, superstep: number, hash: number): void {
    const { output, csv } = this.job.has;
    if (!output) return;
    const stem = partition === undefined ? "master" : `part-0000${partition}`;
    const name = `${stem}.${csv ? "csv" : "jsonl"}`;
    this.files[name] ??= csv ? "superstep,hash\n" : "";
    this.files[name] += csv ? `${superstep},${hash}\n` : `${JSON.stringify({ superstep, hash })}\n`;
  }
}
