// A job of any kind: how it is recognised, imported and loaded, and which roles run it.
import type { Host } from "./engine/host.js";
import { IterativeMaster, IterativePartitions } from "./engine/iterative-roles.js";
import type { LoadedPartition, MasterRole, PartitionRole } from "./engine/roles.js";
import { LockstepError } from "./errors.js";
import type { IterativeJob } from "./iterative.js";
import type { PeersJob } from "./peers/definition.js";
import { PeersMaster, PeersPartitions } from "./peers/roles.js";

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

/** `partitions` must be ascending. The role abandons a superstep as soon as `isWanted` returns false for it. */
export function createPartitionRole(
  job: Job,
  host: Host,
  partitions: readonly LoadedPartition[],
  isWanted: (superstep: number) => boolean,
): PartitionRole {
  return job.kind === "peers"
    ? new PeersPartitions(job, host, partitions, isWanted)
    : new IterativePartitions(job, host, partitions, isWanted);
}

export function createMasterRole(job: Job, host: Host): MasterRole {
  return job.kind === "peers" ? new PeersMaster(host) : new IterativeMaster(job, host);
}
