// A job's records, in the form in which the searches for causes read them.
import { place } from "../../../cluster/placement.js";
import type { KeptProfile, Submission } from "../../../cluster/records.js";
import { extend, isLoading, noStalls, withoutSpans } from "../../../cluster/telemetry/profile.js";
import type * as Proto from "../../../proto/generated/index.js";
import { hasEnded } from "../jobs/active-job.js";
import { sum } from "./numbers.js";

/** One partition's time in one epoch's loading, or in all of its supersteps. */
export interface PartitionTime {
  readonly index: number;
  readonly ms: number;
  readonly rows: number;
  readonly containerId: string;
  readonly worker: string;
}

/** The partitions of each thread, which it works through in turn. */
export type Threads = readonly (readonly PartitionTime[])[];

/** One epoch's supersteps, added up. */
export interface EpochTotals {
  readonly number: number;
  readonly supersteps: number;
  readonly containers: (Proto.ProfiledContainer & Proto.ContainerTime)[];
  readonly threads: Threads;
}

export interface Run {
  readonly job: Proto.Job;
  readonly spec: Proto.JobSpec;
  readonly profile: KeptProfile;
  /** The job's end, or else the present. */
  readonly endMs: number;
  /** The profile's phases, with the time since it was stored. */
  readonly phases: Proto.Phases;
  readonly totalMs: number;
  /** The time in which it was waiting neither for room nor for other jobs. */
  readonly activeMs: number;
  readonly stalls: Proto.Stalls;
  /** Those that have had a superstep. */
  readonly epochs: EpochTotals[];
  /** How many supersteps those have had, with repeats. */
  readonly supersteps: number;
  /** The kind of the user's code. It is "unknown" until the job has loaded, and in a profile of an earlier version. */
  readonly code: "builtin" | "commands" | "iterative" | "peers" | "vertex-program" | "map" | "unknown";
  readonly readsGzip: boolean;
}

function phasesAt(endMs: number, job: Proto.Job, profile: KeptProfile): Proto.Phases {
  // The wait for other jobs is stored last, and shown first.
  const { dependency, ...later } = profile.phases;
  const phases = { dependency, ...later };
  // A job that makes progress is merely ahead of its stored profile, so that time belongs to no phase yet.
  const isMoving = !hasEnded(job) && job.reason === "" && profile.currentPhase === "other";
  if (!isMoving) phases[profile.currentPhase as keyof Proto.Phases] += Math.max(0, endMs - profile.untilMs);
  return phases;
}

/** `times` are by partition. A container deals its partitions to its threads as they are dealt to containers. */
export function threadsOf(
  { spec, profile }: Pick<Run, "spec" | "profile">,
  epoch: Proto.EpochProfile,
  times: readonly number[],
): Threads {
  const idle = new Map(Array.from({ length: spec.threads || 1 }, (_, thread) => [String(thread), []]));
  return epoch.containers.flatMap(({ containerId, worker, partitions: held }) =>
    place(held.length, idle).map(({ partitions }) =>
      partitions.map((at) => {
        const index = held[at]!;
        return { index, containerId, worker, ms: times[index] ?? 0, rows: profile.partitionRows[index] ?? 0 };
      }),
    ),
  );
}

function totalsOf(spec: Proto.JobSpec, profile: KeptProfile, epoch: Proto.EpochProfile): EpochTotals[] {
  const [first, ...later] = profile.timeline.filter((range) => range.epoch === epoch.number && !isLoading(range));
  if (!first) return [];
  const total = withoutSpans(first);
  for (const range of later) extend(total, range);
  const containers = epoch.containers.map((container, index) => ({ ...container, ...total.containers[index]! }));
  const threads = threadsOf({ spec, profile }, epoch, epoch.partitionMs);
  return [{ number: epoch.number, supersteps: total.supersteps, containers, threads }];
}

function codeOf(job: Proto.Job, spec: Proto.JobSpec, { jobKind }: KeptProfile): Run["code"] {
  if (spec.builtin) return "builtin";
  if (spec.commands) return "commands";
  return job.progress?.rows ? "map" : ((jobKind || "unknown") as Run["code"]);
}

export function runOf(job: Proto.Job, { spec, inputs }: Submission, profile: KeptProfile, nowMs: number): Run {
  const endMs = job.endedAtMs || nowMs;
  const phases = phasesAt(endMs, job, profile);
  const totalMs = sum(Object.values(phases) as number[]);
  const epochs = profile.epochs.flatMap((epoch) => totalsOf(spec, profile, epoch));
  return {
    ...{ job, spec, profile, endMs, phases, totalMs, epochs },
    activeMs: totalMs - phases.queue - phases.dependency,
    stalls: profile.stalls ?? noStalls(),
    supersteps: sum(epochs.map(({ supersteps }) => supersteps)),
    code: codeOf(job, spec, profile),
    readsGzip: inputs.some(({ path }) => /\.gz(ip)?$/i.test(path)),
  };
}

/** The function of the user's in which the partitions' time goes. */
export const computeName = ({ code }: Run): string => (code === "peers" ? "run" : "compute");

/** For what share of their compute time the containers' threads had a processor. */
export function processorShare({ epochs, spec }: Run): number {
  const times = epochs.flatMap(({ containers }) => containers);
  const threadMs = sum(times.map(({ computeMs }) => computeMs)) * (spec.threads || 1);
  return sum(times.map(({ processorMs }) => processorMs)) / threadMs;
}

/** Twice the threads are advised only if each would still have this much of `--memory`. */
const ampleThreadBytes = 256 * 2 ** 20;

/** The flags that give a job twice the threads. Each thread takes memory from the data, which a job may be short of. */
export function waysToGrow({ job, spec, profile }: Run): string {
  const isMemoryTight = spec.memoryBytes > 0 && spec.memoryBytes < 2 * spec.threads * ampleThreadBytes;
  const flags = job.progress?.spill || isMemoryTight ? "--containers" : "--containers or --threads";
  const doubled = 2 * (profile.epochs.at(-1)?.containers.length ?? 0) * spec.threads;
  return job.partitions < doubled ? `${flags}, with --partitions ${doubled}` : flags;
}
