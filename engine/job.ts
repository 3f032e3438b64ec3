// A job of any kind: how it is recognised, imported and loaded, and which roles run it.
import { pathToFileURL } from "node:url";
import { LockstepError } from "../base/errors.js";
import type { IterativeJob } from "./iterative/definition.js";
import { IterativeMaster, IterativePartitions } from "./iterative/roles.js";
import type { PeersJob } from "./peers/definition.js";
import { PeersMaster, PeersPartitions } from "./peers/roles.js";
import { call, CallContext } from "./runtime/call.js";
import type { Host } from "./runtime/host.js";
import { describeThrown } from "./runtime/job-failure.js";
import type { LoadedPartition, MasterRole, PartitionRole } from "./runtime/roles.js";

/** A job of any kind, with its own types erased. */
export type Job = IterativeJob | PeersJob;

/** Checks that the default export of a job file is a job. */
export function asJob(exported: unknown): Job {
  const kind = (exported as Partial<Job> | undefined)?.kind;
  if (kind === "iterative" || kind === "peers") return exported as Job;
  throw new LockstepError(
    "invalid",
    "The job file must end in `export default iterative({ ... })`, or the same with `peers` or `vertexProgram`.",
  );
}

export function createPartitionRole(...given: ConstructorParameters<typeof PartitionRole<Job>>): PartitionRole {
  const [job, ...rest] = given;
  return job.kind === "peers" ? new PeersPartitions(job, ...rest) : new IterativePartitions(job, ...rest);
}

export function createMasterRole(job: Job, host: Host): MasterRole {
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

/** Runs the job's `load`, if it has one, for one partition. */
export async function loadPartition(job: Job, host: Host, index: number): Promise<LoadedPartition> {
  const cache = new Map<unknown, unknown>();
  const { load } = job;
  if (load === undefined) return { index, data: undefined, cache, loadReport: undefined };
  const { value, report } = await call(host, { fn: "load", partition: index, superstep: 0 }, { cache }, async (ctx) => {
    const partition = host.openPartition(index, {
      countRows: ctx.count,
      warn: (text) => ctx.log.warn(text),
      onRead: () => CallContext.checkOpen(ctx, "The partition was read"),
    });
    const data = await load(partition, ctx);
    partition.checkIdle();
    return { data, recordsRead: partition.recordsRead };
  });
  const { data, recordsRead } = value;
  return { index, data, cache, loadReport: { ...report, partition: index, recordsRead } };
}
