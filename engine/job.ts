// A job of any kind: how it is recognised, imported and loaded, and which roles run it.
import { pathToFileURL } from "node:url";
import { systemClock } from "../base/clock.js";
import { LockstepError } from "../base/errors.js";
import { openPartition } from "../io/input/open-partition.js";
import type { IterativeJob } from "./iterative/definition.js";
import { IterativeMaster, IterativePartitions } from "./iterative/roles.js";
import { countRows } from "./map/chunks.js";
import type { MapJob } from "./map/definition.js";
import type { PeersJob } from "./peers/definition.js";
import { PeersMaster, PeersPartitions } from "./peers/roles.js";
import { call, CallContext } from "./runtime/call.js";
import type { Host } from "./runtime/host.js";
import { describeThrown } from "./runtime/job-failure.js";
import type { LoadedPartition, MasterRole, PartitionRole } from "./runtime/roles.js";
import { shuffle, type Shuffled } from "./shuffle/shuffle.js";

/** A job of any kind, with its own types erased. */
export type Job = SuperstepJob | MapJob;

/** A job whose own functions run in supersteps. */
export type SuperstepJob = IterativeJob | PeersJob;

/** Checks that the default export of a job file is a job. */
export function asJob(exported: unknown): Job {
  const kind = (exported as Partial<Job> | undefined)?.kind;
  if (kind === "iterative" || kind === "peers" || kind === "map") return exported as Job;
  throw new LockstepError(
    "invalid",
    "The job file must end in `export default iterative({ ... })`, or the same with `map`, `peers` or `vertexProgram`.",
  );
}

export function createPartitionRole(
  ...given: ConstructorParameters<typeof PartitionRole<SuperstepJob>>
): PartitionRole {
  const [job, ...rest] = given;
  return job.kind === "peers" ? new PeersPartitions(job, ...rest) : new IterativePartitions(job, ...rest);
}

export function createMasterRole(job: SuperstepJob, host: Host): MasterRole {
  return job.kind === "peers" ? new PeersMaster(job, host) : new IterativeMaster(job, host);
}

/** Imports a bundle. Stack traces then name the user's own files and lines. */
export async function importJob(path: string): Promise<Job> {
  process.setSourceMapsEnabled(true);
  let module: { default?: unknown };
  try {
    module = (await import(pathToFileURL(path).href)) as typeof module;
  } catch (thrown) {
    throw new LockstepError("invalid", `The job file failed as it was imported: ${describeThrown(thrown)}`, {
      cause: thrown,
    });
  }
  return asJob(module.default);
}

/** The options that only some kinds of job take. Zero and the empty text are none. */
export interface KindOptions {
  readonly quorum?: number;
  readonly maxSupersteps?: number;
  readonly superstepTimeoutMs?: number;
  readonly partitionBy?: string;
}

export function checkOptionsFit({ kind }: Job, options: KindOptions): void {
  const refusals: Record<Job["kind"], { [Name in keyof KindOptions]: string }> = {
    iterative: {},
    peers: { quorum: "--quorum is for iterative jobs. Every rank takes part in each superstep of this one." },
    map: {
      quorum: "--quorum is for iterative jobs. To go on past rows that fail, set toleratedFailures.",
      maxSupersteps: "--max-supersteps is not for a map job, which ends with its last row.",
      superstepTimeoutMs: "--superstep-timeout is not for a map job. Set its timeoutMs, or pass --timeout.",
      partitionBy: "--partition-by is for iterative and peers jobs. A map job sees one row at a time.",
    },
  };
  for (const [name, refusal] of Object.entries(refusals[kind])) {
    if (options[name as keyof KindOptions]) throw new LockstepError("invalid", refusal);
  }
}

/** Does what `--partition-by` needs before these partitions can load. Undefined if there is nothing to do. */
export async function shuffleFor(host: Host, wanted: readonly number[]): Promise<Shuffled | undefined> {
  const { input, partitionBy: column, partitions, prepared: files, clock = systemClock } = host;
  if (!column || wanted.length === 0) return undefined;
  return shuffle({ input, column, partitions, files }, wanted, clock);
}

/** Runs the job's `load`, if it has one, for one partition. For a map job it counts the partition's rows. */
export async function loadPartition(
  job: Job,
  host: Host,
  index: number,
  shuffled?: Shuffled,
): Promise<LoadedPartition> {
  const cache = new Map<unknown, unknown>();
  // What concerns the whole job is reported once, by the first partition.
  const warnings = index === 0 ? [...(host.tableWarnings ?? []), ...(shuffled?.warnings ?? [])] : [];
  const largeKey = index === 0 ? shuffled?.largeKey : undefined;
  if (job.kind !== "map" && !job.load) {
    return {
      index,
      data: undefined,
      cache,
      loadReport: warnings.length > 0 ? { partition: index, warnings } : undefined,
    };
  }
  const site = { fn: "load", partition: index, superstep: 0 } as const;
  const { value, report } = await call(host, site, { cache }, async (ctx) => {
    const slices = shuffled?.slices.get(index) ?? host.slicesOf(index);
    const input = { ...host.input, slices, countRows: ctx.count, warn: (text: string) => ctx.log.warn(text) };
    warnings.forEach(input.warn);
    if (job.kind === "map") return { data: undefined, found: await countRows(input, index, host.prepared) };
    const onRead = (): void => CallContext.checkOpen(ctx, "The partition was read");
    const partition = openPartition({ ...input, index, count: host.partitions, onRead });
    const data = await job.load!(partition, ctx);
    partition.checkIdle();
    return { data, found: { recordsRead: partition.recordsRead, largeKey } };
  });
  return { index, data: value.data, cache, loadReport: { ...report, ...value.found, partition: index } };
}
