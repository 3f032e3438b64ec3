import type { Host } from "./engine/host.js";
import { IterativeMaster } from "./engine/iterative-master.js";
import { IterativePartitions } from "./engine/iterative-partitions.js";
import type { LoadedPartition, MasterRole, PartitionRole } from "./engine/roles.js";
import { LockstepError } from "./errors.js";
import type { IterativeJob } from "./iterative.js";

/** A job of any kind, with its own types erased. */
export type Job = IterativeJob;

export function asJob(exported: unknown): Job {
  if ((exported as Partial<Job> | undefined)?.kind === "iterative") return exported as Job;
  throw new LockstepError("invalid", "The job file must end in `export default iterative({ ... })`.");
}

export function createPartitionRole(
  job: Job,
  host: Host,
  partitions: readonly LoadedPartition[],
  isWanted: (superstep: number) => boolean,
): PartitionRole {
  return new IterativePartitions(job, host, partitions, isWanted);
}

export function createMasterRole(job: Job, host: Host): MasterRole {
  return new IterativeMaster(job, host);
}
