// The state of a job of command groups, the events and effects of its state machine, and the status that it reports.
import { formatRanges, someOf } from "../../../base/wording.js";
import { groupAndIndexOf } from "../../../cluster/command-groups.js";
import { statusReportFrom, type Ledger } from "../../../cluster/command-ledger.js";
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
} from "../allocation.js";

type Report = Pick<Proto.AttachRequest, "pid" | "barriers">;

/** An instance of a command, until its end is in the ledger. */
export interface Instance {
  readonly name: string;
  readonly group: Proto.CommandGroup;
  /** The container that it has or has asked for. */
  container?: Container;
  /** Its end, while that waits to be stored. It keeps its container until then, so a new owner would hear of the exit. */
  end?: Proto.InstanceEnd;
  /** How often it has lost its container since a barrier last opened. */
  readonly streaks: Map<RetryLimit, Streak>;
}

interface Success {
  result: { instances: number; succeeded: number; failed: { group: string; index: number; error: string }[] };
}

/** A job from its adoption to its end. */
export interface CommandJob extends Job<Success> {
  /** By name, with the highest priority first. */
  readonly instances: Map<string, Instance>;
  /** By container, the latest report on each open stream. */
  readonly reports: Map<string, Report>;
  /** Undefined until it has been read. The job acts on an instance's end or an open barrier only once it is in here. */
  ledger?: Ledger;
  /** What the ledger's next entry will say, besides the instances' ends. Each interrupted container has its cause. */
  readonly unstored: { openedBarriers: Set<string>; interrupted: Map<string, string> };
  isStoring: boolean;
  /** Why the latest use of storage has failed. Empty if it has not. */
  storageNotReadyReason: string;
  /** True once this owner has read the ledger and heard from the resource-manager which containers the job has. */
  isRestored: boolean;
  /** Since when every instance has waited at a barrier, with no barrier at which all wait. */
  deadlockedSinceMs?: number;
}

export type Event =
  | CommonEvent
  | { kind: "ledger-read"; ledger: Ledger }
  | { kind: "ledger-unreadable"; cause: string }
  | { kind: "stored"; entry: Proto.LedgerEntry }
  /** A use of storage has failed, and is being tried again. */
  | { kind: "storage-not-ready"; cause: string }
  | { kind: "report"; container: string; report: Report }
  | { kind: "detached"; container: string };

export type Effect =
  | CommonEffect
  | FinishEffect<Success>
  /** Asks for a "stored" event, with whichever entry comes to have that index in the ledger. */
  | { kind: "store"; index: number; entry: Proto.LedgerEntry }
  | { kind: "barrier-opened"; container: string; barrier: string }
  | { kind: "interrupted"; instance: string; message: string };

export function failJob(job: CommandJob, errorCode: Proto.Job["errorCode"], error: string): void {
  job.finalState ??= { state: "JOB_STATE_FAILED", errorCode, error };
}

export const instancesOf = (job: CommandJob, test: (instance: Instance) => boolean): Instance[] =>
  [...job.instances.values()].filter(test);

const reportOf = (job: CommandJob, { container }: Instance): Report | undefined =>
  container && job.reports.get(container.id);

/** The instances that wait at each barrier that has not opened. One that runs again has to arrive again. */
export function arrivalsOf(job: CommandJob): Map<string, Set<Instance>> {
  const arrivals = new Map<string, Set<Instance>>();
  for (const instance of instancesOf(job, ({ end }) => !end)) {
    for (const barrier of reportOf(job, instance)?.barriers ?? []) {
      if (job.ledger!.openedBarriers.has(barrier) || job.unstored.openedBarriers.has(barrier)) continue;
      arrivals.set(barrier, (arrivals.get(barrier) ?? new Set<Instance>()).add(instance));
    }
  }
  return arrivals;
}

/** As in "trainer 1-2 and server 0". */
export function describeInstances(instances: readonly Pick<Instance, "name">[]): string {
  const indices = new Map<string, number[]>();
  for (const { group, index } of instances.map(({ name }) => groupAndIndexOf(name))) {
    if (!indices.has(group)) indices.set(group, []);
    indices.get(group)!.push(index);
  }
  return someOf(Array.from(indices, ([group, all]) => `${group} ${formatRanges(all.sort((a, b) => a - b))}`));
}

const maxShownBarriers = 3;

/** What the job is waiting for. Empty while it runs as it should. */
export function waitReasonOf(job: CommandJob): string {
  if (job.storageNotReadyReason) return `Waiting for storage. ${job.storageNotReadyReason}`;
  if (job.finalState) return waitingFor.finish;
  if (!job.ledger) return "Waiting for storage.";
  if (!job.isRestored) return waitingFor.answer;
  const reasons = [...arrivalsOf(job)].slice(0, maxShownBarriers).map(([barrier, arrived]) => {
    const missing = instancesOf(job, (instance) => !arrived.has(instance));
    return `The barrier "${barrier}" is waiting for ${describeInstances(missing)}.`;
  });
  const unplaced = instancesOf(job, ({ container }) => !isGranted(container));
  if (unplaced.length > 0) {
    if (job.ledger.length === 0) return job.allocation.waitReason;
    return [...reasons, `To run again: ${describeInstances(unplaced)}.`, job.allocation.waitReason].join(" ");
  }
  const silent = instancesOf(job, (instance) => !instance.end && !reportOf(job, instance));
  if (silent.length > 0) reasons.push(`Waiting for ${describeInstances(silent)} to report.`);
  return reasons.join(" ");
}

export function statusReportOf(job: CommandJob): Proto.StatusReport {
  const { progress, epochs } = statusReportFrom(job.settings.spec.commands!, job.ledger);
  return {
    progress: job.ledger ? progress : null,
    epochs,
    reason: waitReasonOf(job),
    containers: instancesOf(job, ({ container }) => isGranted(container)).map((instance) => ({
      containerId: instance.container!.id,
      worker: instance.container!.worker,
      pid: reportOf(job, instance)?.pid ?? 0,
      partitions: "",
      isMaster: false,
    })),
  };
}
