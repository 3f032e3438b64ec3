// The state of a job that runs in supersteps, the events and effects of its state machine, and the status that it reports.
import { formatRanges, someOf } from "../../../base/wording.js";
import type { RetryLimit, Streak } from "../../../cluster/failure-table.js";
import type * as Proto from "../../../proto/generated/index.js";
import {
  isGranted,
  waitingFor,
  type CommonEffect,
  type CommonEvent,
  type Container,
  type FinishEffect,
  type Job,
  type JobSettings,
} from "../allocation.js";

export interface SuperstepSettings extends JobSettings {
  /** The number of this adoption of the job. */
  readonly adoption: number;
  /** How many epochs the job's profile shows. The store may have forgotten them. */
  readonly recordedEpochs: number;
  /** How long a granted container may take to attach. */
  readonly launchTimeoutMs: number;
}

/** A container that takes tasks, which are its partitions in each epoch. */
export interface TaskContainer extends Container {
  /** The container counts as lost unless it has reported by then. */
  reportDueAtMs: number;
  /** Its latest report. */
  report?: Proto.AttachRequest;
  /** The partitions that it holds, or will once its latest task reaches it. */
  partitions: readonly number[];
  /** The attempt in which it was asked for, or whose epoch it has since taken up. */
  attempt: number;
  /** Since when the barrier has had no stream from it. */
  disconnectedSinceMs?: number;
}

export interface CurrentEpoch {
  record: Proto.Epoch;
  /** The partitions of each container in the epoch. */
  readonly partitions: ReadonlyMap<string, number[]>;
  /** Undefined until the sync-barrier has opened the epoch. */
  status?: Proto.OpenEpochResponse;
  /** Why it has not opened yet. */
  notReadyReason: string;
  /** True once its master is to commit and pause, so that the job can change its size. */
  isPausing: boolean;
  /** How far into a superstep the cluster, and not the job's code, was last seen to hold it up. */
  clusterDelay?: Pick<Proto.OpenEpochResponse, "superstep" | "waitedMs">;
  /** The attempt in which it was opened. */
  readonly attempt: number;
}

/** What has gone wrong since the job last reached a new superstep. */
interface Retries {
  /** Each failure that counts begins a new attempt. */
  attempt: number;
  /** Failures of an attempt before `nextAttempt` have been counted already. */
  readonly streaks: Map<RetryLimit, Streak & { readonly nextAttempt: number }>;
  /** The message of the latest failure. */
  lastCause: string;
  /** No epoch opens before then. */
  retryAtMs: number;
}

interface Success {
  /** The epoch that made the result. */
  epochId: string;
}

/** A job from its adoption to its end. */
export interface SuperstepJob extends Job<Success> {
  readonly settings: SuperstepSettings;
  readonly containers: Map<string, TaskContainer>;
  /** The highest number with which a container's id begins. */
  lastContainerNumber: number;
  /** Undefined between epochs. */
  epoch: CurrentEpoch | undefined;
  /** The highest number of an epoch that is known to have opened. */
  epochs: number;
  /** The highest number that this owner has given to an epoch. One that seemed not to open may yet reach the store. */
  lastEpochNumber: number;
  /** The highest superstep that is known to have started, or -1. */
  reached: number;
  progress: Proto.Progress | null;
  readonly retries: Retries;
  /** The latest containers that the job's code may have ended. The master of a map job looks for the row behind them. */
  readonly crashes: (Proto.Crash & Pick<Proto.Failure, "code"> & { reached: number })[];
  /** True once a container has said so. */
  isMap: boolean;
  /** True from giving back all containers until the job has some again. */
  isPreempted: boolean;
  /** True from a "reconcile" effect until its event. */
  isReconcileDue: boolean;
}

export type Event =
  | CommonEvent
  /** `isFirst` is true for the first report on a new stream. */
  | { kind: "report"; container: string; report: Proto.AttachRequest; isFirst: boolean }
  | { kind: "barrier-status"; epochId: string; status: Proto.OpenEpochResponse }
  /** The epoch has not opened yet, and is being tried again. */
  | { kind: "barrier-not-ready"; epochId: string; cause: string }
  | { kind: "barrier-lost"; epochId: string; cause: string }
  | { kind: "reconcile" };

export type Effect =
  | CommonEffect
  | FinishEffect<Success>
  /** With `follow`, the epoch is open already. Any earlier epoch is no longer watched. */
  | { kind: "open-epoch"; epoch: Proto.Epoch; follow: boolean }
  | { kind: "task"; container: string; epoch: Proto.Epoch; partitions: number[]; reached: number; shouldPause: boolean }
  | { kind: "epoch-ended"; epoch: Proto.Epoch; cause: string; isPlanned: boolean; preemptedFor?: string }
  /** Asks for the event of this name, after those that have arrived meanwhile. */
  | { kind: "reconcile" }
  /** The job has been adopted since, so this owner must give it up. */
  | { kind: "superseded" };

export const containersOf = (job: SuperstepJob, test: (container: TaskContainer) => boolean): TaskContainer[] =>
  [...job.containers.values()].filter(test);

export const isReclaimed = ({ reclaimedFor }: Container): boolean => reclaimedFor !== "";

export const isUsable = (container: Container): boolean => isGranted(container) && !isReclaimed(container);

/** A container's partitions in the current epoch. Undefined if it is not in that epoch. */
export const placementOf = (job: SuperstepJob, id: string): number[] | undefined => job.epoch?.partitions.get(id);

/** The containers of the current epoch that the job must give back. */
export const leavingOf = (job: SuperstepJob): TaskContainer[] =>
  containersOf(job, (container) => isReclaimed(container) && placementOf(job, container.id) !== undefined);

export const describeContainer = ({ id, worker }: Pick<Container, "id" | "worker">): string =>
  worker === "" ? `container ${id}` : `container ${id} on ${worker}`;

export const describePartitions = (partitions: readonly number[]): string =>
  `${partitions.length === 1 ? "partition" : "partitions"} ${formatRanges(partitions)}`;

/** Says who holds up the current superstep, as in "partitions 6-7 (container 3-9f2a on worker-b)". */
export function describeMissing(job: SuperstepJob, { record, status }: CurrentEpoch): string {
  const describe = (id: string): string => describeContainer(job.containers.get(id) ?? { id, worker: "" });
  const missing = status?.missing ?? [];
  if (missing.length === 0) return `the master (${describe(record.master)})`;
  return someOf(missing.map((id) => `${describePartitions(placementOf(job, id) ?? [])} (${describe(id)})`));
}

/** The status says whom a superstep waits for only once it has taken this long. */
const slowSuperstepMs = 1_000;

/** What the job is waiting for. Empty while it runs as it should. */
export function waitReasonOf(job: SuperstepJob, nowMs: number): string {
  const { epoch, retries } = job;
  if (job.finalState) return waitingFor.finish;
  if (epoch?.status) {
    const { superstep, waitedMs } = epoch.status;
    const [waiting] = containersOf(job, ({ report }) => report?.epochId === epoch.record.id && report.reason !== "");
    if (waiting) return waiting.report!.reason;
    if (waitedMs < slowSuperstepMs) return "";
    return `${superstep < 0 ? "Loading" : `Superstep ${superstep}`} is waiting for ${describeMissing(job, epoch)}.`;
  }
  if (epoch) return `Waiting for the sync-barrier to open epoch ${epoch.record.number}. ${epoch.notReadyReason}`.trim();
  const usable = containersOf(job, isUsable);
  if (usable.length === 0) return job.allocation.waitReason;
  const starting = usable.filter(({ report }) => !report);
  if (starting.length > 0) return `Waiting for ${someOf(starting.map(describeContainer))} to report.`;
  if (nowMs < retries.retryAtMs) return `Pausing before another try. ${retries.lastCause}`;
  return waitingFor.answer;
}

export function statusReportOf(job: SuperstepJob, nowMs: number): Proto.StatusReport {
  return {
    progress: job.progress,
    epochs: job.epochs,
    reason: waitReasonOf(job, nowMs),
    containers: containersOf(job, isGranted).map(({ id, worker, report, partitions }) => ({
      containerId: id,
      worker,
      pid: report?.pid ?? 0,
      partitions: formatRanges(partitions),
      isMaster: job.epoch?.record.master === id,
    })),
  };
}
