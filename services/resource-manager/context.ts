// What the parts of a resource-manager are given. start.ts makes one context for the replica, and each term adds to it.
import { hostname } from "node:os";
import { LockstepError } from "../../base/errors.js";
import type { ServiceOptions } from "../../cluster/service.js";
import type { ZnodeClient } from "../../cluster/znode-client.js";
import type { Input } from "../../io/input/records/file-reader.js";
import { lookUp } from "../../io/input/files/pinned-file.js";
import { canonicalPath, checkOutputExcludes, checkOutsideInputs, containsPath } from "../../io/output/overlap.js";
import { prepareStorage } from "../../io/storage/open-storage.js";
import type { Storage } from "../../io/storage/storage.js";
import type { JobTelemetry } from "./jobs/telemetry.js";
import type { PodProvider } from "./pods/pod-provider.js";
import type { SchedulerOptions } from "./scheduler/state.js";
import type { CurrentTeams } from "./teams/teams.js";

/** The locations that a job's `--output` must keep clear of. */
export interface ProtectedPaths {
  /** The cluster's storage. */
  readonly storage: string;
  /** The files that the job reads. */
  readonly files: readonly string[];
  /** The folders and globs that a next run of the job would look through again. */
  readonly inputs: readonly string[];
}

/** What only real folders and S3 settings can answer. */
export interface Machine {
  readonly hostname: string;
  /** Makes a location ready for `World.openStorage`. It rejects as "unavailable" only where waiting may help. */
  prepareStorage(location: string): Promise<void>;
  /** Returns `output` with its links resolved, or rejects as "invalid" if it overlaps a protected path. */
  resolveOutput(output: string, protectedPaths: ProtectedPaths): Promise<string>;
  findKeyColumn(input: Input, given: string): Promise<string>;
  /** A path with its links resolved. */
  canonicalPath(path: string): Promise<string>;
  /** What lies at a path that a job reads. */
  readonly lookUp: typeof lookUp;
}

async function resolveOutput(output: string, { storage, files, inputs }: ProtectedPaths): Promise<string> {
  await checkOutputExcludes(output, "the input", files);
  await checkOutsideInputs(output, inputs);
  await checkOutputExcludes(output, "the cluster's storage", [storage]);
  const resolved = await canonicalPath(output);
  if (containsPath(await canonicalPath(storage), resolved)) {
    throw new LockstepError("invalid", `--output ${output} lies in the cluster's storage. Choose another folder.`);
  }
  return resolved;
}

export const systemMachine: Machine = {
  hostname: hostname(),
  prepareStorage,
  resolveOutput,
  canonicalPath,
  lookUp,
  // The readers of files are loaded only once a job needs them.
  findKeyColumn: async (input, given) => (await import("../../engine/shuffle/shuffle.js")).findKeyColumn(input, given),
};

/** Counts that the simulator lowers, so that its few jobs come to what only many otherwise do. */
export interface Tuning extends Pick<SchedulerOptions, "windowJobs" | "startsToPromote"> {
  /** The ended jobs in one segment of the history. */
  readonly segmentJobs: number;
}

export const defaultTuning: Tuning = { windowJobs: 16, startsToPromote: 100, segmentJobs: 500 };

export interface ReplicaContext extends Pick<ServiceOptions, "world" | "log" | "tracer" | "leaseMs"> {
  readonly machine: Machine;
  readonly storage: Storage;
  readonly storageLocation: string;
  readonly znodes: ZnodeClient;
  readonly pods: PodProvider | undefined;
  readonly telemetry: JobTelemetry;
  /** This replica's advertised address. */
  readonly address: string;
  readonly retentionMs: number;
  /** Absent on a cluster without teams. */
  readonly teams?: CurrentTeams;
  readonly tuning: Tuning;
}

export interface TermContext extends ReplicaContext {
  /** Aborts when this replica stops leading. */
  readonly signal: AbortSignal;
}
